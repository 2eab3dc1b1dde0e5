apiVersion: v1
kind: Node
metadata:
  name: infra-1
  labels: {pool: infra}
---
apiVersion: v1
kind: Node
metadata:
  name: blue-1
  labels: {pool: blue}
spec:
  taints: [{key: pool, value: blue, effect: NoSchedule}]
