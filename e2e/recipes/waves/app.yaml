apiVersion: v1
kind: Pod
metadata:
  name: report
  namespace: blue-batch
spec:
  containers:
    - name: report
      image: registry.example/report:1.4
