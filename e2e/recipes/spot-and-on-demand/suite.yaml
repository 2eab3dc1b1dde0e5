name: Spot and on-demand
settings: settings.yaml
namespaces: namespaces.yaml

cases:
  - name: production never runs on spot
    namespace: shop
    pod: {}
    expect: {allowed: true, pod: {nodeSelector: {karpenter.sh/capacity-type: on-demand}}}

  - name: the rest prefers spot, and may fall back
    object: app.yaml
    defaults: false
    expect:
      allowed: true
      pod:
        nodeSelector: null
        affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 100}]}}
        tolerations: [{key: node.kubernetes.io/memory-pressure}, {key: spot, value: "true"}]
