apiVersion: v1
kind: Pod
metadata:
  name: report
  namespace: tools
spec:
  containers:
    - name: app
      image: registry.example/app:1.4
