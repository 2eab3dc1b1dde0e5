apiVersion: v1
kind: Pod
metadata:
  name: trainer
  namespace: ml-training
spec:
  containers:
    - name: trainer
      image: registry.example/trainer:1.4
      resources:
        limits: {nvidia.com/gpu: 1}
