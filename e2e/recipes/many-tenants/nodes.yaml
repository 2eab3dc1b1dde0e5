apiVersion: v1
kind: Node
metadata:
  name: solar-1
  labels: {tenant: solar}
spec:
  taints: [{key: tenant, value: solar, effect: NoSchedule}]
---
apiVersion: v1
kind: Node
metadata:
  name: wind-1
  labels: {tenant: wind}
spec:
  taints: [{key: tenant, value: wind, effect: NoSchedule}]
---
apiVersion: v1
kind: Node
metadata:
  name: shared-1
  labels: {pool: shared}
