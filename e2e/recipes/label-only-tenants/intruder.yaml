apiVersion: v1
kind: Pod
metadata:
  name: intruder
  namespace: tools
spec:
  nodeSelector: {tenant: solar}
  containers:
    - name: app
      image: registry.example/app:1.4
