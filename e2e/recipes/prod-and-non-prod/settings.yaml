podNodeSelector:
  clusterDefaultNodeSelector: env=non-prod
pools:
  - name: prod
    namespaceSelector:
      matchLabels: {env: prod}
    nodeSelector: env=prod
    taints: [{key: env, value: prod, effect: NoSchedule}]
    exclusive: true
