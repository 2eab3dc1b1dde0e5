name: Reserved labels, shared taints, classes and Bindings
settings:
  plugins: []
  pools:
    - name: tenants
      namespaces: [team-*]
      nodeSelector: tenant=$(namespace.labels.tenant)
      exclusive: true
      reservedLabel: tenant
    - {name: tools, namespaces: [tools], nodeSelector: tenant=tools}
namespaces:
  team-a: {labels: {tenant: a}}
  team-posing: {labels: {tenant: tools}}
  tools: {}
  guest: {}
namespace: guest

cases:
  - name: an outsider is kept off every tenant's nodes
    pod: {}
    expect:
      allowed: true
      pod: &kept-off
        affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
          {matchExpressions: [{key: tenant, operator: DoesNotExist}]}]}}}

  - name: one that keeps off by itself gets nothing
    pod: *kept-off
    expect: {allowed: true, unchanged: true}

  - name: one that demands such a node is refused
    pod: {nodeSelector: {tenant: a}}
    expect: {allowed: false, message: exclusive pool "tenants" reserves}

  - name: a member gets its selector, and no affinity
    namespace: team-a
    pod: {}
    expect: {allowed: true, pod: {nodeSelector: {tenant: a}, affinity: null}}

  - name: another pool may give the key a fixed value
    namespace: tools
    pod: {}
    expect: {allowed: true, pod: {nodeSelector: {tenant: tools}, affinity: null}}

  - name: and no tenant may have that value
    namespace: team-posing
    pod: {}
    expect: {allowed: false, message: tenant=tools of pool "tools"}

  - name: an exception for the placement does not lift it
    settings: {exceptions: [{name: free, namespaces: [guest], rules: [placement]}]}
    pod: {}
    expect: {allowed: true, pod: *kept-off}

  - name: one for the tolerations does
    settings: {exceptions: [{name: free, namespaces: [guest], rules: [tolerations]}]}
    pod: {nodeSelector: {tenant: a}}
    expect: {allowed: true, unchanged: true}

  - name: what it adds does not count as the Pod's own choice
    settings: {allowedNodeLabels: []}
    pod: *kept-off
    expect: {allowed: true}

  - name: fixed values of one key share one NotIn
    settings: &fixed
      pools:
        - {name: blue, namespaces: [blue], nodeSelector: pool=blue, exclusive: true, reservedLabel: pool}
        - {name: red, namespaces: [red], nodeSelector: pool=red, exclusive: true, reservedLabel: pool}
    pod: {}
    expect:
      allowed: true
      pod:
        affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
          {matchExpressions: [{key: pool, operator: NotIn, values: [blue, red]}]}]}}}

  - name: the refusal names the pool whose value is demanded
    settings: *fixed
    pod: {nodeSelector: {pool: red}}
    expect: {allowed: false, message: exclusive pool "red"}

  - name: another value of that key is free
    settings: *fixed
    pod: {nodeSelector: {pool: shared}}
    expect: {allowed: true, unchanged: true}

  - name: a taint that tenants share is only for a Pod that the pool places
    settings: &shared
      pools:
        - name: gpu
          namespaces: [team-*]
          nodeSelector: gpu-owner=$(namespace.labels.tenant)
          taints: [{key: dedicated, value: gpu, effect: NoSchedule}]
          exclusive: true
          onRequest: {podSelector: {matchLabels: {gpu: "true"}}}
    namespace: team-a
    pod: {tolerations: [{operator: Exists}]}
    expect: {allowed: false, message: only in a Pod that the pool places}

  - name: as it does one that names the taint
    settings: *shared
    namespace: team-a
    pod: {tolerations: [{key: dedicated, operator: Exists}]}
    expect: {allowed: true, pod: {nodeSelector: {gpu-owner: a}}}

  - name: a label that was added first is no excuse for lacking the selector
    settings: *shared
    namespace: team-a
    oldObject: {apiVersion: v1, kind: Pod, metadata: {name: p, labels: {gpu: "true"}}, spec: {containers: &app [{name: app, image: "app:1"}]}}
    object:
      apiVersion: v1
      kind: Pod
      metadata: {name: p, labels: {gpu: "true"}}
      spec: {containers: *app, tolerations: [{key: dedicated, value: gpu, effect: NoSchedule}]}
    expect: {allowed: false, message: lacks nodeSelector gpu-owner=a}

  - name: a gated Pod that asks later is given the selector
    settings: *shared
    namespace: team-a
    oldPod: {schedulingGates: [{name: queue}]}
    pod: {schedulingGates: [{name: queue}], tolerations: [{key: dedicated, value: gpu, effect: NoSchedule}]}
    expect: {allowed: true, pod: {nodeSelector: {gpu-owner: a}}}

  - name: and is told if it keeps that of a pool that is replaced
    settings: &devices
      pools:
        - {name: home, namespaces: [guest], nodeSelector: home=yes}
        - name: gpu
          namespaces: [guest]
          nodeSelector: pool=gpu
          onRequest: {resources: [nvidia.com/*], resourceClaims: true, replaces: [home]}
        - name: spot
          namespaces: [guest]
          nodeSelector: pool=spot
          taints: [{key: spot, effect: NoSchedule}]
          onRequest: {}
    oldPod: {schedulingGates: [{name: queue}], nodeSelector: {home: "yes"}}
    pod: {schedulingGates: [{name: queue}], nodeSelector: {home: "yes", pool: gpu}}
    expect: {allowed: true, warnings: [cannot lose the selector home=yes]}

  - name: a slice of a device asks by a pattern
    settings: *devices
    pod: {containers: &slice [{name: app, image: "app:1", resources: {limits: {nvidia.com/mig-1g.5gb: 1}}}]}
    expect: {allowed: true, pod: {nodeSelector: {pool: gpu}}}

  - name: a claim asks too
    settings: *devices
    pod: {resourceClaims: [{name: gpu, resourceClaimTemplateName: one-gpu}]}
    expect: {allowed: true, pod: {nodeSelector: {pool: gpu}}}

  - name: a Pod that asks for two pools which conflict is told how
    settings: *devices
    pod: {containers: *slice, tolerations: [{key: spot, operator: Exists}]}
    expect: {allowed: false, message: [asks for both, by requesting nvidia.com/mig-1g.5gb, by tolerating its taint]}

  - name: a pool gives its RuntimeClass
    settings: &classes
      allowedPriorityClasses: [normal]
      pools: [{name: sandbox, namespaces: [guest], runtimeClassName: gvisor, allowedPriorityClasses: [system-cluster-*]}]
    pod: {}
    expect: {allowed: true, pod: {runtimeClassName: gvisor}}

  - name: and refuses another
    settings: *classes
    pod: {runtimeClassName: kata}
    expect: {allowed: false, message: pool "sandbox" requires "gvisor"}

  - name: a pool's priority classes are for its members
    settings: *classes
    pod: {priorityClassName: system-cluster-critical}
    expect: {allowed: true}

  - name: and not for others
    settings: *classes
    namespace: tools
    pod: {priorityClassName: system-cluster-critical}
    expect: {allowed: false, message: setting allowedPriorityClasses}

  - name: a tenant may not bind
    settings: &guarded {bindingGuard: {trustedUsers: [volcano]}}
    object: &binding {apiVersion: v1, kind: Binding, metadata: {name: p}, target: {name: n1}}
    expect: {allowed: false, message: may not bind}

  - name: nor by default, where nodeName is refused
    settings: {denyNodeName: true}
    object: *binding
    expect: {allowed: false, message: [may not bind, whoever may create pods/binding cluster-wide]}

  - name: a scheduler with that right may, unlisted
    settings: {denyNodeName: true}
    user: &scheduler {username: yunikorn, clusterWide: true}
    object: *binding
    expect: {allowed: true}

  - name: but not past a guard with a list
    settings: *guarded
    user: *scheduler
    object: *binding
    expect: {allowed: false, message: "add clusterWide: true"}

  - name: with the guard off, anyone may
    settings: {denyNodeName: true, bindingGuard: false}
    object: *binding
    expect: {allowed: true}

  - name: a listed scheduler may
    settings: *guarded
    user: {username: volcano}
    object: *binding
    expect: {allowed: true}

  - name: an exception for nodeName covers a Binding
    settings: {bindingGuard: {}, exceptions: [{name: own, namespaces: [guest], rules: [nodeName]}]}
    object: *binding
    expect: {allowed: true}

  - name: unless it goes by the Pod, which a Binding does not show
    settings:
      bindingGuard: {}
      exceptions: [{name: own, namespaces: [guest], podSelector: {matchExpressions: [{key: a, operator: DoesNotExist}]}}]
    object: *binding
    expect: {allowed: false, message: may not bind}
