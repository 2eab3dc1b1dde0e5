name: phase validate
settings:
  phase: validate
  pools:
    - name: eu
      namespaces: [eu]
      zones: [eu-1a, eu-1b]
      taints: [{key: eu, effect: NoSchedule}]
      nodeAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
          - {weight: 1, preference: {matchExpressions: [{key: spot, operator: Exists}]}}
namespaces:
  shop:
    annotations:
      scheduler.alpha.kubernetes.io/node-selector: env=prod
      scheduler.alpha.kubernetes.io/defaultTolerations: '[{"key": "team", "operator": "Exists"}]'
  eu: {}
namespace: shop

cases:
  - name: a missing selector label and a missing Always are both violations
    pod: {}
    expect:
      allowed: false
      code: 403
      message: [lacks nodeSelector env=prod, 'lacks imagePullPolicy: Always on container "app"']

  - name: missing default tolerations are none, and nothing is changed
    pod: {nodeSelector: {env: prod}, containers: &always [{name: app, image: app:1, imagePullPolicy: Always}]}
    expect: {allowed: true, unchanged: true}

  - name: what mutate refuses is refused
    pod: {nodeSelector: {env: dev}, containers: *always}
    expect: {allowed: false, message: conflicts with its namespace node label selector}

  - name: missing required affinity is a violation
    namespace: eu
    pod: {containers: *always}
    expect: {allowed: false, message: "lacks required node affinity topology.kubernetes.io/zone in (eu-1a,eu-1b)"}

  - name: one term that escapes is enough
    namespace: eu
    pod:
      containers: *always
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [eu-1a, eu-1b]}]
              - matchExpressions: [{key: disk, operator: Exists}]
    expect: {allowed: false, message: lacks required node affinity}

  - name: a Pod that is narrower than its pool passes, without the pool's preference or toleration
    namespace: eu
    pod: {containers: *always, nodeSelector: {topology.kubernetes.io/zone: eu-1a}}
    expect: {allowed: true, unchanged: true}
