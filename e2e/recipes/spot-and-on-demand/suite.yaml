# Pods run on on-demand nodes, unless a label says that they may be interrupted. Remove the label to see that.
name: Spot and on-demand
settings: settings.yaml
namespaces: namespaces.yaml

cases:
  - name: a Pod asks for spot by its label
    object: app.yaml
    defaults: false
    expect:
      allowed: true
      pod: {nodeSelector: {karpenter.sh/capacity-type: spot}, tolerations: [{key: spot, value: "true"}]}

  - name: the others run on demand
    namespace: reports
    pod: {}
    expect: {allowed: true, pod: &on-demand {nodeSelector: {karpenter.sh/capacity-type: on-demand}}}

  - name: in production, the label asks for nothing
    namespace: shop
    object: app.yaml
    expect: {allowed: true, pod: *on-demand}

  - name: and the toleration is refused
    namespace: shop
    pod: {tolerations: [{key: spot, operator: Exists}]}
    expect: {allowed: false, message: exclusive pool "spot"}
