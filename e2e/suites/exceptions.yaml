name: Exceptions and monitoring
settings:
  plugins: [PodNodeSelector, PodTolerationRestriction, AlwaysPullImages]
  pools:
    - name: blue
      namespaces: [blue-*]
      nodeSelector: pool=blue
      taints: [{key: pool, value: blue, effect: NoSchedule}]
      exclusive: true
  namespaceGuard: {trustedUsers: [platform]}
  exceptions:
    - {name: agents, namespaces: [monitoring], daemonSets: [node-*], rules: [placement, tolerations]}
    - {name: helpers, users: ["system:serviceaccount:storage:*"], rules: [nodeName]}
    - {name: runners, namespaces: [blue-ci], rules: [nodeName, imagePull]}
    - {name: fargate, namespaces: [blue-web], podSelector: {matchLabels: {compute: fargate}}, rules: [placement]}
    - {name: later, namespaceSelector: {matchLabels: {wave: later}}, mode: warn}
namespaces:
  monitoring:
    annotations: {scheduler.alpha.kubernetes.io/node-selector: pool=infra}
  storage: {}
  blue-ci: {}
  blue-web: {}
  blue-api: {}
  blue-old:
    labels: {wave: later}

cases:
  - name: an excepted DaemonSet may tolerate everything, and is not told to pin itself
    namespace: monitoring
    object: &agent
      apiVersion: apps/v1
      kind: DaemonSet
      metadata: {name: node-metrics}
      spec: {template: {spec: &anywhere {containers: &app [{name: app, image: app:1}], tolerations: [{operator: Exists}]}}}
    expect: {allowed: true, unchanged: true, warnings: [], exceptions: [agents]}

  - name: another DaemonSet is refused, and told of exceptions
    namespace: monitoring
    object: {<<: *agent, metadata: {name: miner}}
    expect: {allowed: false, message: [exclusive pool "blue", "with daemonSets and rules: [placement, tolerations]"]}

  - name: so is the same name in another namespace
    namespace: storage
    object: *agent
    expect: {allowed: false, message: exclusive pool "blue"}

  - name: its Pods are not placed, but still pull their images
    namespace: monitoring
    user: {username: "system:serviceaccount:kube-system:daemon-set-controller"}
    object: &owned
      apiVersion: v1
      kind: Pod
      metadata: {ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: node-metrics, controller: true}]}
      spec: *anywhere
    expect: {allowed: true, exceptions: [agents], pod: {nodeSelector: null, containers: [{imagePullPolicy: Always}]}}

  - name: a Pod that merely names that owner is refused
    namespace: monitoring
    object: *owned
    expect: {allowed: false, message: exclusive pool "blue", exceptions: []}

  - name: a controller manager that has one identity vouches for that owner too
    namespace: monitoring
    user: &manager {username: "system:kube-controller-manager"}
    object: *owned
    expect: {allowed: true, exceptions: [agents]}

  - name: but not for an extension's kind of that name
    namespace: monitoring
    user: *manager
    object:
      apiVersion: v1
      kind: Pod
      metadata: {ownerReferences: [{apiVersion: apps.kruise.io/v1alpha1, kind: DaemonSet, name: node-metrics, controller: true}]}
      spec: *anywhere
    expect: {allowed: false, message: exclusive pool "blue", exceptions: []}

  - name: other Pods of the namespace are placed as before
    namespace: monitoring
    pod: {}
    expect: {allowed: true, exceptions: [], pod: {nodeSelector: {pool: infra}}}

  - name: a volume helper may name its node
    namespace: storage
    user: {username: "system:serviceaccount:storage:provisioner"}
    pod: &named {nodeName: worker-1}
    expect: {allowed: true, exceptions: [helpers]}

  - name: anyone else is pointed to exceptions
    namespace: storage
    pod: *named
    expect: {allowed: false, message: "add an exception with rules: [nodeName]"}

  - name: a workload does not inherit the exception of the user who applies it
    namespace: storage
    user: {username: "system:serviceaccount:storage:provisioner"}
    object: {apiVersion: apps/v1, kind: Deployment, spec: {template: {spec: {containers: *app, <<: *named}}}}
    expect: {allowed: false, message: skips the scheduler}

  - name: a runner names its node and keeps its cached images, and is still placed
    namespace: blue-ci
    pod: *named
    expect: {allowed: true, pod: {nodeSelector: {pool: blue}, containers: [{imagePullPolicy: IfNotPresent}]}}

  - name: a label lifts placement in the namespace that the exception names
    namespace: blue-web
    object: &labelled {apiVersion: v1, kind: Pod, metadata: {labels: {compute: fargate}}, spec: {containers: *app}}
    expect: {allowed: true, exceptions: [fargate], pod: {nodeSelector: null}}

  - name: and nowhere else
    namespace: blue-api
    object: *labelled
    expect: {allowed: true, exceptions: [], pod: {nodeSelector: {pool: blue}}}

  - name: a workload has the labels of its template
    namespace: blue-web
    object:
      apiVersion: apps/v1
      kind: Deployment
      spec: {template: {metadata: {labels: {compute: fargate}}, spec: &elsewhere {containers: *app, nodeSelector: {pool: red}}}}
    expect: {allowed: true, exceptions: [fargate]}

  - name: and not its own
    namespace: blue-web
    object: {apiVersion: apps/v1, kind: Deployment, metadata: {labels: {compute: fargate}}, spec: {template: {spec: *elsewhere}}}
    expect: {allowed: false, message: pool "blue" requires pool=blue}

  - name: a later wave is told what would change
    namespace: blue-old
    pod: {}
    expect: {allowed: true, unchanged: true, warnings: "podfence would change this: nodeSelector pool=blue"}

  - name: and what would be refused
    namespace: blue-old
    pod: *elsewhere
    expect: {allowed: true, unchanged: true, warnings: "podfence would refuse this: pod node label selector conflicts"}

  - name: validate is silent about it
    settings: {phase: validate}
    namespace: blue-old
    pod: *elsewhere
    expect: {allowed: true, warnings: []}

  - name: a tenant cannot label itself into a later wave
    oldObject: &enforced {apiVersion: v1, kind: Namespace, metadata: {name: blue-api}}
    object: &postponed {apiVersion: v1, kind: Namespace, metadata: {name: blue-api, labels: {wave: later}}}
    expect: {allowed: false, message: into exception "later"}

  - name: the platform team can
    user: {username: platform}
    oldObject: *enforced
    object: *postponed
    expect: {allowed: true}

  - name: monitor covers the rules for Namespaces too
    settings: {monitor: true}
    oldObject: *enforced
    object: *postponed
    expect: {allowed: true, warnings: ["podfence would refuse this: user", into exception "later"]}

  - name: monitor does not hold an unplaced Pod against the second phase
    settings: {monitor: true, phase: validate}
    namespace: blue-api
    pod: {}
    expect: {allowed: true, warnings: []}
