apiVersion: v1
kind: Pod
metadata:
  name: intruder
  namespace: shop-staging
spec:
  nodeSelector: {env: prod}
  containers:
    - name: app
      image: registry.example/app:1.4
