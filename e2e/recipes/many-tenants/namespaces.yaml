apiVersion: v1
kind: Namespace
metadata:
  name: solar-web
  labels: {capsule.clastix.io/tenant: solar}
---
apiVersion: v1
kind: Namespace
metadata:
  name: wind-web
  labels: {capsule.clastix.io/tenant: wind}
