name: Workloads
settings:
  pools:
    - {name: blue, namespaces: [blue], nodeSelector: pool=blue, taints: [{key: pool, value: blue, effect: NoSchedule}]}
namespaces:
  blue: {}
  spot:
    annotations: {scheduler.alpha.kubernetes.io/defaultTolerations: '[{"key": "spot"}]'}
  shop:
    annotations:
      scheduler.alpha.kubernetes.io/node-selector: env=prod
      scheduler.alpha.kubernetes.io/tolerationsWhitelist: '[{"key": "team", "operator": "Exists"}]'
namespace: shop

cases:
  - name: a Deployment is never mutated
    object:
      apiVersion: apps/v1
      kind: Deployment
      spec: &sound {template: {spec: {containers: &app [{name: app, image: app:1}]}}}
    expect: {allowed: true, unchanged: true, warnings: []}

  - name: nor does validate miss in it what its Pods will get
    settings: {phase: validate}
    object: {apiVersion: apps/v1, kind: Deployment, spec: *sound}
    expect: {allowed: true}

  - name: it is refused at once when its Pods would be
    object: &deployment
      apiVersion: apps/v1
      kind: Deployment
      spec: &conflicting {template: {spec: {containers: *app, nodeSelector: {env: dev}}}}
    expect: &refused {allowed: false, code: 403, message: the Pod has env=dev}

  - name: so is a StatefulSet
    object: {apiVersion: apps/v1, kind: StatefulSet, spec: *conflicting}
    expect: *refused

  - name: a DaemonSet
    object: {apiVersion: apps/v1, kind: DaemonSet, spec: *conflicting}
    expect: *refused

  - name: a Job
    object: {apiVersion: batch/v1, kind: Job, spec: *conflicting}
    expect: *refused

  - name: and a CronJob
    object: {apiVersion: batch/v1, kind: CronJob, spec: {jobTemplate: {spec: *conflicting}}}
    expect: *refused

  - name: a ReplicaSet is ignored
    object: {apiVersion: apps/v1, kind: ReplicaSet, spec: *conflicting}
    expect: {allowed: true}

  - name: a changed template is judged
    oldObject: {apiVersion: apps/v1, kind: Deployment, spec: *sound}
    object: *deployment
    expect: *refused

  - name: scaling is not
    oldObject: *deployment
    object: {<<: *deployment, spec: {<<: *conflicting, replicas: 0}}
    expect: {allowed: true}

  - name: the Pod is judged with the defaults that it will get
    settings: {compatibility: strict}
    object: {apiVersion: apps/v1, kind: Deployment, spec: *sound}
    expect: {allowed: false, message: node.kubernetes.io/not-ready}

  - name: a DaemonSet without the namespace's selector gets the lines to add
    object: &agent {apiVersion: apps/v1, kind: DaemonSet, spec: *sound}
    expect: {allowed: true, unchanged: true, warnings: [will stay Pending, 'nodeSelector: {"env":"prod"}']}

  - name: one that has it gets no warning
    object: {<<: *agent, spec: {template: {spec: {containers: *app, nodeSelector: {env: prod}}}}}
    expect: {allowed: true, warnings: []}

  - name: mutateDaemonSets adds the placement, and nothing else
    settings: {mutateDaemonSets: true}
    namespace: blue
    object: *agent
    expect:
      allowed: true
      warnings: []
      object:
        spec:
          template:
            spec:
              containers: [{imagePullPolicy: null}]
              nodeSelector: {pool: blue}
              tolerations: [{key: pool, value: blue}]

  - name: but does not roll a DaemonSet whose template was not touched
    settings: {mutateDaemonSets: true}
    oldObject: *agent
    object: {<<: *agent, metadata: {labels: {edited: "yes"}}}
    expect: {allowed: true, unchanged: true}

  - name: it adds the namespace's default tolerations, also where no selector is missing
    settings: {mutateDaemonSets: true}
    namespace: spot
    object: *agent
    expect: {allowed: true, object: {spec: {template: {spec: {tolerations: [{key: spot}]}}}}}

  - name: without mutateDaemonSets, it is told of those
    namespace: spot
    object: *agent
    expect: {allowed: true, unchanged: true, warnings: ["no Pods on the namespace's tainted nodes", '"key":"spot"']}
