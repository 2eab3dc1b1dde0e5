pools:
  - name: tenants
    namespaceSelector:
      matchExpressions: [{key: tenant, operator: Exists}]
    nodeSelector: tenant=$(namespace.labels.tenant)
    exclusive: true
    reservedLabel: tenant
