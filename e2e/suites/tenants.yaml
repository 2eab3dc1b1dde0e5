name: Variables, pools on request and allowed labels
settings:
  plugins: [PodNodeSelector, PodTolerationRestriction]
  podNodeSelector: {clusterDefaultNodeSelector: pool=shared}
  pools:
    - name: tenants
      namespaces: [team-*]
      nodeSelector: tenant=$(namespace.labels.tenant)
      taints: [{key: dedicated, value: $(namespace.labels.tenant), effect: NoSchedule}]
      exclusive: true
    - name: gpu
      namespaces: [team-a]
      nodeSelector: pool=gpu
      taints: [{key: dedicated, value: gpu, effect: NoSchedule}, {key: nvidia.com/gpu, effect: NoSchedule}]
      exclusive: true
      onRequest: {resources: [nvidia.com/gpu], podSelector: {matchLabels: {workload: training}}, replaces: [tenants]}
    - name: own
      namespaces: [guest]
      nodeSelector: pool=own-$(namespace.name)
      taints: [{key: pool, value: own, effect: NoSchedule}]
      onRequest: {}
namespaces:
  team-a: {labels: {tenant: a}}
  team-b: {labels: {tenant: b}}
  team-unlabelled: {}
  team-empty: {labels: {tenant: ""}}
  team-greedy: {labels: {tenant: gpu}}
  guest: {}
namespace: team-a

cases:
  - name: a tenant gets its own value
    pod: {}
    expect: {allowed: true, pod: &own {nodeSelector: {tenant: a, pool: null}, tolerations: [{}, {}, {value: a}]}}

  - name: it may tolerate that value itself
    pod: {tolerations: [{key: dedicated, value: a}]}
    expect: {allowed: true}

  - name: but not its neighbour's
    pod: {tolerations: [{key: dedicated, value: b}]}
    expect: {allowed: false, message: [exclusive pool "tenants", may tolerate only dedicated=a]}

  - name: nor every value
    namespace: team-b
    pod: {tolerations: [{key: dedicated, operator: Exists}]}
    expect: {allowed: false, message: exclusive pool "tenants"}

  - name: a member without the label is refused
    namespace: team-unlabelled
    pod: {}
    expect: {allowed: false, message: [pool "tenants", lacks the label tenant]}

  - name: so is one whose label is empty
    namespace: team-empty
    pod: {}
    expect: {allowed: false, message: [pool "tenants", $(namespace.labels.tenant)]}

  - name: and one whose label gives another pool's value
    namespace: team-greedy
    pod: {}
    expect: {allowed: false, message: [pool "tenants", of pool "gpu"]}

  - name: a request for a GPU replaces the tenant's pool
    pod: &requesting {containers: [{name: app, image: app:1, resources: {limits: {nvidia.com/gpu: 1}}}]}
    expect:
      allowed: true
      pod: &gpu {nodeSelector: {pool: gpu, tenant: null}, tolerations: [{}, {}, {value: gpu}, {key: nvidia.com/gpu}]}

  - name: a request for none asks for nothing, whatever the cloud adds
    pod:
      containers: [{name: app, image: app:1, resources: {limits: {nvidia.com/gpu: 0}}}]
      tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
    expect: {allowed: true, pod: {nodeSelector: {tenant: a, pool: null}}}

  - name: a label asks
    object: {apiVersion: v1, kind: Pod, metadata: {labels: {workload: training}}, spec: {containers: [{name: app, image: app:1}]}}
    expect: {allowed: true, pod: *gpu}

  - name: a selector asks
    pod: {nodeSelector: {pool: gpu}}
    expect: {allowed: true, pod: *gpu}

  - name: a toleration asks, and confines the Pod
    pod: {tolerations: [{key: dedicated, value: gpu}]}
    expect: {allowed: true, pod: {nodeSelector: {pool: gpu, tenant: null}}}

  - name: a non-member's request is not answered
    namespace: team-b
    pod: *requesting
    expect: {allowed: true, pod: {nodeSelector: {tenant: b, pool: null}}}

  - name: the default holds until a Pod asks
    namespace: guest
    pod: {}
    expect: {allowed: true, pod: {nodeSelector: {pool: shared}}}

  - name: and then yields
    namespace: guest
    pod: {nodeSelector: {pool: own-guest}}
    expect: {allowed: true, pod: {nodeSelector: {pool: own-guest}, tolerations: [{}, {}, {key: pool, value: own}]}}

  - name: a waiting Pod cannot gain the toleration later
    oldPod: {nodeSelector: {tenant: a}}
    pod: {nodeSelector: {tenant: a}, tolerations: [{key: dedicated, value: gpu}]}
    expect: {allowed: false, message: pool=gpu}

  - name: a Pod may choose nodes by an allowed label, and by what it is given
    settings: &limited {allowedNodeLabels: [kubernetes.io/*]}
    pod: {nodeSelector: {kubernetes.io/os: linux, tenant: a}}
    expect: {allowed: true}

  - name: but by no other in its selector
    settings: *limited
    pod: {nodeSelector: {role: infra}}
    expect: {allowed: false, message: [by role, setting allowedNodeLabels]}

  - name: or in its affinity
    settings: {allowedNodeLabels: []}
    pod:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 1, preference: {matchExpressions: [{key: role, operator: Exists}]}}
    expect: {allowed: false, message: [by role, setting allowedNodeLabels]}

  - name: an exception for placement lifts that, and leaves the fence
    settings: {allowedNodeLabels: [], exceptions: [{name: x, namespaces: [team-a], rules: [placement]}]}
    pod: {nodeSelector: {role: infra}, tolerations: [{key: dedicated, value: a}]}
    expect: {allowed: true, unchanged: true}
