apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {pool: gpu}
spec:
  taints: [{key: dedicated, value: gpu, effect: NoSchedule}]
status:
  allocatable: {nvidia.com/gpu: "4"}
---
apiVersion: v1
kind: Node
metadata:
  name: general-1
  labels: {pool: general}
status:
  allocatable: {cpu: "8"}
