apiVersion: v1
kind: Node
metadata:
  name: on-demand-1
  labels: {karpenter.sh/capacity-type: on-demand}
---
apiVersion: v1
kind: Node
metadata:
  name: spot-1
  labels: {karpenter.sh/capacity-type: spot}
spec:
  taints: [{key: spot, value: "true", effect: NoSchedule}]
