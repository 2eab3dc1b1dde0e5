name: GPU nodes
settings: settings.yaml
namespaces: namespaces.yaml

cases:
  - name: machine learning may use them
    object: app.yaml
    defaults: false
    expect: {allowed: true, pod: {tolerations: [{key: dedicated, value: gpu}]}}

  - name: nobody else may
    namespace: shop
    pod: {tolerations: [{key: dedicated, operator: Exists}]}
    expect: {allowed: false, message: exclusive pool "gpu"}
