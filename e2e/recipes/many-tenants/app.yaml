apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: solar-web
spec:
  containers:
    - name: web
      image: registry.example/web:1.4
