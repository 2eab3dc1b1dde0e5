apiVersion: v1
kind: Node
metadata:
  name: prod-1
  labels: {env: prod}
spec:
  taints: [{key: env, value: prod, effect: NoSchedule}]
---
apiVersion: v1
kind: Node
metadata:
  name: non-prod-1
  labels: {env: non-prod}
