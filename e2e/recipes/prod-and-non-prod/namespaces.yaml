apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {env: prod}
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop-staging
