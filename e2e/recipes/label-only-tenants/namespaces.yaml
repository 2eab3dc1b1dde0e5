apiVersion: v1
kind: Namespace
metadata:
  name: solar-web
  labels: {tenant: solar}
---
apiVersion: v1
kind: Namespace
metadata:
  name: tools
