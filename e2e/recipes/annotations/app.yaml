apiVersion: v1
kind: Pod
metadata:
  name: checkout
  namespace: shop
spec:
  containers:
    - name: checkout
      image: registry.example/checkout:1.4
      resources:
        requests: {cpu: 250m}
