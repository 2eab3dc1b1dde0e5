pools:
  - name: tenants
    namespaceSelector:
      matchExpressions: [{key: capsule.clastix.io/tenant, operator: Exists}]
    nodeSelector: tenant=$(namespace.labels.capsule.clastix.io/tenant)
    taints:
      - {key: tenant, value: $(namespace.labels.capsule.clastix.io/tenant), effect: NoSchedule}
    exclusive: true
