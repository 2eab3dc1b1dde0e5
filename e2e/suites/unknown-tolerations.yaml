name: Tolerations that a later Kubernetes may have
settings:
  pools:
    - {name: blue, namespaces: [blue], taints: [{key: pool, value: blue, effect: NoSchedule}], exclusive: true}
namespaces:
  blue:
  web:
namespace: web

cases:
  - name: an unknown operator counts as tolerating every exclusive taint
    pod: &operator {tolerations: [{key: other, operator: Matches, value: b.*}]}
    expect: &refused {allowed: false, message: [cannot interpret, of exclusive pool "blue"]}

  - name: so does a key with a star
    pod: &key {tolerations: [{key: po*, operator: Exists, effect: NoExecute}]}
    expect: *refused

  - name: a member has no foreign taint to tolerate, and still gets its own
    namespace: blue
    pod: *key
    expect: {allowed: true, unchanged: false}

  - name: strict takes them as kube-apiserver does today
    settings: {compatibility: strict}
    pod: *operator
    expect: {allowed: true}

  - name: no whitelist covers one
    settings: &whitelist {pools: [], podTolerationRestriction: {whitelist: [{operator: Exists}]}}
    pod: *key
    expect: {allowed: false, message: [cannot interpret, is not covered by]}

  - name: though it covers any other
    settings: *whitelist
    pod: {tolerations: [{key: pool, operator: Exists}]}
    expect: {allowed: true}

  - name: a default that seems to cover one does not hide it
    settings: {podTolerationRestriction: {default: [{key: other, operator: Exists}]}}
    pod: *operator
    expect: *refused
