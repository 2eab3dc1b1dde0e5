apiVersion: v1
kind: Pod
metadata:
  name: postgres
  namespace: orders-db
spec:
  containers:
    - name: postgres
      image: registry.example/postgres:1.4
      resources:
        requests: {cpu: 250m}
