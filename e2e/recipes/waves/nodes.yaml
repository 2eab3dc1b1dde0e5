apiVersion: v1
kind: Node
metadata:
  name: blue-1
  labels: {pool: blue}
---
apiVersion: v1
kind: Node
metadata:
  name: shared-1
  labels: {pool: shared}
