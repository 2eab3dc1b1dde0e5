# A namespace is pinned to a zone, so that its Pods stay beside their volumes.
name: One zone
settings: settings.yaml
namespaces: namespaces.yaml

cases:
  - name: Pods stay in the zone of their volumes
    object: app.yaml
    expect:
      allowed: true
      pod:
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms: [{matchExpressions: [{key: topology.kubernetes.io/zone, values: [eu-central-1c]}]}]

  - name: a Pod that asks for another zone is refused
    namespace: orders-db
    pod: {nodeSelector: {topology.kubernetes.io/zone: eu-central-1a}}
    expect: {allowed: false, message: no node could run the Pod}
