apiVersion: v1
kind: Node
metadata:
  name: sandbox-1
  labels: {pool: sandbox}
---
apiVersion: v1
kind: Node
metadata:
  name: shared-1
  labels: {pool: shared}
