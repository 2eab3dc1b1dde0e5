name: Where compatibility safe differs from strict
namespaces:
  shop:
    annotations:
      scheduler.alpha.kubernetes.io/node-selector: env=prod
      scheduler.alpha.kubernetes.io/tolerationsWhitelist: '[{"key": "team", "operator": "Equal", "value": "shop"}]'
  broken:
    annotations: {scheduler.alpha.kubernetes.io/tolerationsWhitelist: oops}
namespace: shop

cases:
  # 1. Tolerations that Kubernetes adds by itself
  - name: not-ready, unreachable and memory-pressure pass a whitelist that forgot them
    pod: &burstable {containers: [{name: app, image: app:1, resources: {requests: {cpu: 100m}}}]}
    expect: {allowed: true}

  - name: strict refuses all three
    settings: &strict {compatibility: strict}
    pod: *burstable
    expect: {allowed: false, message: [not-ready, unreachable, memory-pressure]}

  - name: longer than Kubernetes' 300 seconds counts
    pod: {tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 301}]}
    expect: {allowed: false, message: "tolerationSeconds: 301} is not covered"}

  - name: a toleration for an extended resource counts
    settings: {plugins: [PodTolerationRestriction, ExtendedResourceToleration]}
    pod: {containers: [{name: app, image: app:1, resources: {limits: {nvidia.com/gpu: 1}}}]}
    expect: {allowed: false, message: [nvidia.com/gpu, added by plugin ExtendedResourceToleration]}

  - name: the DaemonSet controller's tolerations pass
    user: &controller {username: "system:serviceaccount:kube-system:daemon-set-controller"}
    object: &daemon
      apiVersion: v1
      kind: Pod
      metadata: {name: agent, ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: agent, controller: true}]}
      spec:
        containers: [{name: agent, image: agent:1}]
        tolerations: &cordon [{key: node.kubernetes.io/unschedulable, operator: Exists, effect: NoSchedule}]
    expect: {allowed: true}

  - name: also from a controller manager that has one identity
    user: &manager {username: "system:kube-controller-manager"}
    object: *daemon
    expect: {allowed: true}

  - name: but not for that manager's other Pods
    user: *manager
    pod: {tolerations: *cordon}
    expect: {allowed: false, message: node.kubernetes.io/unschedulable}

  - name: nor for a user who writes the ownerReference
    object: *daemon
    expect: {allowed: false, message: node.kubernetes.io/unschedulable}

  - name: network-unavailable is the controller's only on the host's network
    user: *controller
    pod: {tolerations: [{key: node.kubernetes.io/network-unavailable, operator: Exists, effect: NoSchedule}]}
    expect: {allowed: false, message: network-unavailable}

  - name: an audit has no user, and trusts the stored object
    user: {}
    object: *daemon
    expect: {allowed: true}

  # 2. The default operator
  - name: an omitted operator is Equal
    defaults: false
    pod: &omitted {tolerations: [{key: team, value: shop}]}
    expect: {allowed: true}

  - name: strict does not think so
    settings: *strict
    defaults: false
    pod: *omitted
    expect: {allowed: false, message: "{key: team, value: shop} is not covered"}

  # 3. Updates
  - name: a rule that was tightened later does not block an update, and nothing is mutated
    oldPod: &legacy
      nodeSelector: {env: dev}
      tolerations: [&gpu {key: gpu, operator: Exists}]
      containers: [{name: app, image: app:1, resources: {requests: {cpu: 100m}}}]
    pod: {<<: *legacy, activeDeadlineSeconds: 60}
    expect: {allowed: true, unchanged: true}

  - name: strict blocks it
    settings: *strict
    oldPod: *legacy
    pod: *legacy
    expect: {allowed: false, message: "{key: gpu, operator: Exists} is not covered"}

  - name: such an update needs no Namespace
    namespace: unknown
    oldPod: *legacy
    pod: *legacy
    expect: {allowed: true}

  - name: a toleration that the update adds is judged
    oldPod: *legacy
    pod: {<<: *legacy, tolerations: [*gpu, {key: arm, operator: Exists}]}
    expect: {allowed: false, message: "{key: arm, operator: Exists} is not covered"}

  - name: and cannot slip past a malformed whitelist
    namespace: broken
    oldPod: {}
    pod: {tolerations: [*gpu]}
    expect: {allowed: false, message: is malformed}

  - name: a selector label that a gated Pod gains is judged
    settings: {podNodeSelector: {whitelists: {shop: env=prod}}}
    oldPod: {nodeSelector: {env: prod}}
    pod: {nodeSelector: {env: prod, gpu: "true"}}
    expect: {allowed: false, message: gpu=true is not in setting podNodeSelector.whitelists.shop}

  - name: its older labels are not
    oldPod: {nodeSelector: {env: dev}}
    pod: {nodeSelector: {env: dev, disk: ssd}}
    expect: {allowed: true, unchanged: true}

  - name: a new image on a container that is not Always is refused with the reason
    oldPod: {}
    pod: {containers: [{name: app, image: app:2}]}
    expect: {allowed: false, message: [container "app" gets image "app:2", immutable]}

  - name: a new image on one that is, is fine
    oldPod: {containers: [{name: app, image: app:1, imagePullPolicy: Always}, &old {name: old, image: old:1}]}
    pod: {containers: [{name: app, image: app:2, imagePullPolicy: Always}, *old]}
    expect: {allowed: true, unchanged: true}

  # 4. Ephemeral containers
  - name: a newly added ephemeral container gets Always, and earlier ones stay
    subResource: ephemeralcontainers
    oldPod: &debugged {ephemeralContainers: [&first {name: first, image: shell:1, imagePullPolicy: Never}]}
    pod: &debugged-again {ephemeralContainers: [*first, {name: second, image: shell:1, imagePullPolicy: Never}]}
    expect:
      allowed: true
      pod:
        containers: [{imagePullPolicy: IfNotPresent}]
        ephemeralContainers: [{imagePullPolicy: Never}, {imagePullPolicy: Always}]

  - name: strict lets it use the node's cache
    settings: *strict
    subResource: ephemeralcontainers
    oldPod: *debugged
    pod: *debugged-again
    expect: {allowed: true, unchanged: true}

  # 5. Mirror Pods
  - name: a node's mirror Pod is left alone
    user: &kubelet {username: "system:node:n1", groups: ["system:nodes"]}
    object: &mirror
      apiVersion: v1
      kind: Pod
      metadata: {name: static, annotations: {kubernetes.io/config.mirror: abc}}
      spec: {nodeName: n1, containers: [{name: app, image: app:1}], tolerations: [{operator: Exists}]}
    expect: {allowed: true, unchanged: true}

  - name: strict refuses it
    settings: *strict
    user: *kubelet
    object: *mirror
    expect: {allowed: false, message: "{operator: Exists} is not covered"}

  - name: the annotation alone makes no mirror Pod
    object: *mirror
    expect: {allowed: false, message: "{operator: Exists} is not covered"}
