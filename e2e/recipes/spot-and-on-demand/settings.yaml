podNodeSelector:
  clusterDefaultNodeSelector: karpenter.sh/capacity-type=on-demand
pools:
  - name: spot
    namespaceSelector:
      matchExpressions: [{key: env, operator: NotIn, values: [prod]}]
    nodeSelector: karpenter.sh/capacity-type=spot
    taints: [{key: spot, value: "true", effect: NoSchedule}]
    exclusive: true
    onRequest:
      podSelector:
        matchLabels: {interruptible: "true"}
