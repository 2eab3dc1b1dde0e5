# Tenants' Nodes have a label, and no taint. Every other Pod gets node affinity that keeps it off them.
name: Tenants on Nodes without taints
settings: settings.yaml
namespaces: namespaces.yaml

cases:
  - name: an outsider is kept off the tenants' Nodes
    object: app.yaml
    expect:
      allowed: true
      pod:
        affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
          {matchExpressions: [{key: tenant, operator: DoesNotExist}]}]}}}

  - name: it may not ask for one
    object: intruder.yaml
    expect: {allowed: false, message: exclusive pool "tenants"}

  - name: a tenant's Pod goes to its own
    namespace: solar-web
    pod: {}
    expect: {allowed: true, pod: {nodeSelector: {tenant: solar}, affinity: null}}
