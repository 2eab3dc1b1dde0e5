# The Namespace says where its Pods run, in the annotations that Kubernetes' own plugins read. The Pod gets the
# selector and the toleration, and no settings are needed.
name: Namespace annotations
settings: settings.yaml
namespaces: namespaces.yaml

cases:
  - name: a Pod gets its Namespace's selector and toleration
    object: app.yaml
    expect:
      allowed: true
      pod:
        nodeSelector: {env: prod}
        containers: [{imagePullPolicy: Always}]
        tolerations:
          - key: node.kubernetes.io/not-ready
          - key: node.kubernetes.io/unreachable
          - {key: env, value: prod}
          - key: node.kubernetes.io/memory-pressure

  - name: and cannot pick other nodes
    namespace: shop
    pod: {nodeSelector: {env: dev}}
    expect: {allowed: false, message: the Pod has env=dev}
