apiVersion: v1
kind: Node
metadata:
  name: blue-1
  labels: {pool: blue}
spec:
  taints: [{key: pool, value: blue, effect: NoSchedule}]
---
apiVersion: v1
kind: Node
metadata:
  name: red-1
  labels: {pool: red}
spec:
  taints: [{key: pool, value: red, effect: NoSchedule}]
---
apiVersion: v1
kind: Node
metadata:
  name: green-1
  labels: {pool: green}
spec:
  taints: [{key: pool, value: green, effect: NoSchedule}]
---
apiVersion: v1
kind: Node
metadata:
  name: shared-1
  labels: {pool: shared}
