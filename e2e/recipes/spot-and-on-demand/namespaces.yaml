apiVersion: v1
kind: Namespace
metadata:
  name: reports
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
  labels: {env: prod}
