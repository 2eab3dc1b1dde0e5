apiVersion: v1
kind: Node
metadata:
  name: solar-1
  labels: {tenant: solar}
---
apiVersion: v1
kind: Node
metadata:
  name: shared-1
  labels: {pool: shared}
