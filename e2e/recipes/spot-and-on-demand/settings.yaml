pools:
  - name: on-demand
    namespaceSelector:
      matchLabels: {env: prod}
    nodeSelector: karpenter.sh/capacity-type=on-demand
  - name: spot
    namespaceSelector:
      matchExpressions: [{key: env, operator: NotIn, values: [prod]}]
    taints: [{key: spot, value: "true", effect: NoSchedule}]
    nodeAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          preference:
            matchExpressions: [{key: karpenter.sh/capacity-type, operator: In, values: [spot]}]
