apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: blue-web
spec:
  containers:
    - name: web
      image: registry.example/web:1.4
      resources:
        requests: {cpu: 250m}
