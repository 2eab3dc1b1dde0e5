# Only a Pod that requests a GPU is sent to the GPU nodes. A Pod from another namespace is kept out.
name: GPU nodes
settings: settings.yaml
namespaces: namespaces.yaml

cases:
  - name: a member's Pod that requests a GPU goes to them
    object: app.yaml
    defaults: false
    expect: {allowed: true, pod: {nodeSelector: {pool: gpu}, tolerations: [{key: dedicated, value: gpu}]}}

  - name: so does one that requests a slice of one
    namespace: ml-training
    pod: {containers: [{name: app, image: "app:1", resources: {limits: {nvidia.com/mig-1g.5gb: 1}}}]}
    expect: {allowed: true, pod: {nodeSelector: {pool: gpu}}}

  - name: and one that claims a device
    namespace: ml-training
    pod: {resourceClaims: [{name: gpu, resourceClaimTemplateName: one-gpu}]}
    expect: {allowed: true, pod: {nodeSelector: {pool: gpu}}}

  - name: its web Pod gets nothing from the pool
    namespace: ml-training
    pod: {}
    defaults: false
    expect: {allowed: true, pod: {nodeSelector: {pool: general}, tolerations: null}}

  - name: nobody else may use them
    namespace: shop
    pod: {tolerations: [{key: dedicated, operator: Exists}]}
    expect: {allowed: false, message: exclusive pool "gpu"}
