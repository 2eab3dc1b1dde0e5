name: Pools
settings:
  plugins: [PodNodeSelector, PodTolerationRestriction]
  podNodeSelector: {clusterDefaultNodeSelector: pool=shared}
  pools:
    - name: blue
      namespaces: [blue-*]
      namespaceSelector: {matchLabels: {team: blue}}
      nodeSelector: pool=blue
      taints: [{key: pool, value: blue, effect: NoSchedule}]
      exclusive: true
    - name: red
      namespaces: [red-*]
      nodeSelector: pool=red
      taints: [{key: pool, value: red, effect: NoSchedule}]
      exclusive: true
    - name: pinned
      namespaces: ["*-db"]
      nodeSelector: {}
      zones: [eu-1c]
    - name: by-id
      namespaces: [aws]
      nodeSelector: {}
      zoneIds: [euc1-az1]
    - name: fast
      namespaces: [fast]
      nodeSelector: {}
      nodeAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
          nodeSelectorTerms:
            - matchExpressions: [&ssd {key: disk, operator: In, values: [ssd]}]
            - matchExpressions: [&big {key: cores, operator: Gt, values: ["8"]}]
        preferredDuringSchedulingIgnoredDuringExecution:
          - &cheap {weight: 50, preference: {matchExpressions: [{key: spot, operator: Exists}]}}
namespaces:
  blue-web: {}
  blue-db: {}
  labelled: {labels: {team: blue}}
  red-labelled: {labels: {team: blue}}
  blue-strict:
    annotations: {scheduler.alpha.kubernetes.io/tolerationsWhitelist: '[{"key": "spot", "operator": "Exists"}]'}
  blue-annotated:
    annotations: {scheduler.alpha.kubernetes.io/node-selector: pool=red}
  sly:
    annotations: {scheduler.alpha.kubernetes.io/defaultTolerations: '[{"key": "pool", "value": "blue"}]'}
  shop-db: {}
  moved-db:
    annotations: {scheduler.alpha.kubernetes.io/node-selector: topology.kubernetes.io/zone=eu-1a}
  aws: {}
  fast: {}
defaults: false

cases:
  - name: a member by name gets the selector instead of the cluster default, and a toleration
    namespace: blue-web
    pod: {}
    expect: &blue
      allowed: true
      pod:
        nodeSelector: {pool: blue}
        tolerations: [{key: pool, operator: Equal, value: blue, effect: NoSchedule}]

  - name: so does a member by labels
    namespace: labelled
    pod: {}
    expect: *blue

  - name: pools act whatever plugins lists
    settings: {plugins: []}
    namespace: blue-web
    pod: {}
    expect: *blue

  - name: what a pool grants passes both whitelists
    settings: {podNodeSelector: {whitelists: {blue-strict: disk=ssd}}}
    namespace: blue-strict
    pod: {}
    expect: *blue

  - name: a conflict names the pool
    namespace: blue-web
    pod: {nodeSelector: {pool: red}}
    expect: {allowed: false, message: 'the Pod has pool=red, but pool "blue" requires pool=blue'}

  - name: an annotation cannot override a pool
    namespace: blue-annotated
    pod: {}
    expect: {allowed: false, message: 'Namespace "blue-annotated" requires pool=red, but pool "blue" requires pool=blue'}

  - name: two pools that disagree are both named
    namespace: red-labelled
    pod: {}
    expect: {allowed: false, message: 'pool "blue" requires pool=blue, but pool "red" requires pool=red'}

  - name: every matching pool applies
    namespace: blue-db
    pod: {}
    expect:
      allowed: true
      pod:
        nodeSelector: {pool: blue}
        affinity: &in-zone
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
                - matchExpressions: [&zone {key: topology.kubernetes.io/zone, operator: In, values: [eu-1c]}]

  - name: a second pass adds nothing
    namespace: shop-db
    pod: {affinity: *in-zone}
    expect: {allowed: true, unchanged: true}

  - name: zone IDs use AWS's label
    namespace: aws
    pod: {}
    expect:
      allowed: true
      pod:
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms: [{matchExpressions: [{key: topology.k8s.aws/zone-id, values: [euc1-az1]}]}]

  - name: terms are multiplied, never appended; an empty term stays empty; a preference is added once
    namespace: fast
    pod:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - {matchExpressions: [&arm {key: arch, operator: In, values: [arm64]}], futureField: kept}
              - {matchFields: [&named {key: metadata.name, operator: In, values: [n1]}]}
              - {}
          preferredDuringSchedulingIgnoredDuringExecution: [*cheap]
    expect:
      allowed: true
      pod:
        affinity:
          nodeAffinity:
            requiredDuringSchedulingIgnoredDuringExecution:
              nodeSelectorTerms:
                - {matchExpressions: [*arm, *ssd], futureField: kept}
                - {matchExpressions: [*arm, *big], futureField: kept}
                - {matchFields: [*named], matchExpressions: [*ssd]}
                - {matchFields: [*named], matchExpressions: [*big]}
                - {matchExpressions: null}
            preferredDuringSchedulingIgnoredDuringExecution: [*cheap]

  - name: a selector outside the zones is refused rather than left Pending
    namespace: shop-db
    pod: {nodeSelector: {topology.kubernetes.io/zone: eu-1a}}
    expect:
      allowed: false
      message: ['pool "pinned" requires topology.kubernetes.io/zone in (eu-1c)', topology.kubernetes.io/zone=eu-1a]

  - name: where an annotation is at fault, it is named instead of the Pod
    namespace: moved-db
    pod: {}
    expect: {allowed: false, message: which contradicts annotation scheduler.alpha.kubernetes.io/node-selector}

  - name: affinity against the pool's selector is refused too
    namespace: blue-web
    pod: &not-blue
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: NotIn, values: [blue]}]}]
    expect: {allowed: false, message: ['pool "blue" requires pool=blue, which contradicts', pool notin (blue)]}

  - name: also when a gated Pod gains it later
    namespace: blue-web
    oldPod: {nodeSelector: {pool: blue}}
    pod: {<<: *not-blue, nodeSelector: {pool: blue}}
    expect: {allowed: false, message: which contradicts}

  - name: one term that can still match is enough
    namespace: shop-db
    pod:
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: topology.kubernetes.io/zone, operator: In, values: [eu-1a]}]
              - matchExpressions: [*arm]
    expect: {allowed: true, unchanged: false}

  - name: an outsider may not tolerate an exclusive pool's taint
    pod: {tolerations: &intruding [{key: pool, value: blue}]}
    expect: {allowed: false, message: 'tolerates taint pool=blue:NoSchedule of exclusive pool "blue"'}

  - name: nor by wildcard
    pod: {tolerations: [{operator: Exists}]}
    expect: {allowed: false, message: 'exclusive pool "blue" (also of "red")'}

  - name: nor through its Namespace's default tolerations
    namespace: sly
    pod: {}
    expect: {allowed: false, message: [added by annotation scheduler.alpha.kubernetes.io/defaultTolerations, exclusive pool]}

  - name: nor by an update
    oldPod: {}
    pod: {tolerations: *intruding}
    expect: {allowed: false, message: exclusive pool "blue"}

  - name: under strict too
    settings: {compatibility: strict}
    oldPod: {}
    pod: {tolerations: *intruding}
    expect: {allowed: false, message: exclusive pool "blue"}

  - name: a Pod from before the pool can still be updated
    settings: {compatibility: strict}
    oldPod: {tolerations: *intruding}
    pod: {tolerations: *intruding}
    expect: {allowed: true}

  - name: a member of one pool is an outsider to the others
    namespace: blue-web
    pod: {tolerations: [{key: pool, operator: Exists}]}
    expect: {allowed: false, message: exclusive pool "red"}

  - name: another effect does not tolerate the taint
    pod: {tolerations: [{operator: Exists, effect: NoExecute}]}
    expect: {allowed: true}

  - name: an exclusive pool implies denyNodeName
    pod: &bound {nodeName: blue-1}
    expect: {allowed: false, message: [sets nodeName "blue-1", exclusive pool "blue" implies denyNodeName]}

  - name: denyNodeName works alone
    settings: {pools: [], denyNodeName: true}
    pod: *bound
    expect: {allowed: false, message: setting denyNodeName forbids it}

  - name: a scheduled Pod can be updated
    oldPod: *bound
    pod: *bound
    expect: {allowed: true}

  - name: and an audit does not take it for one that named its node
    user: {}
    pod: *bound
    expect: {allowed: true}
