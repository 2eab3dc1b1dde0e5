# The settings form for Kubewarden's UI. Inside a sequence, a dotted variable would be written as one
# key, so whatever is nested there is a map with subquestions, which the form shows as YAML.
questions:
  - variable: plugins
    label: Plugins
    description: Any of PodNodeSelector, PodTolerationRestriction, AlwaysPullImages and ExtendedResourceToleration.
    group: General
    type: array[
    default: [PodNodeSelector, PodTolerationRestriction, AlwaysPullImages]
  - variable: compatibility
    label: Compatibility
    description: strict gives kube-apiserver's answers; safe avoids their known traps.
    group: General
    type: enum
    options: [safe, strict]
    default: safe
  - variable: phase
    label: Phase
    description: validate changes nothing, and is for a second, non-mutating policy.
    group: General
    type: enum
    options: [mutate, validate]
    default: mutate
  - {variable: monitor, label: Only warn about what would be refused or changed, group: General, type: boolean}
  - {variable: denyNodeName, label: Refuse Pods that name their node, group: General, type: boolean}
  - {variable: mutateDaemonSets, label: Write placement into DaemonSets, group: General, type: boolean}

  - variable: podNodeSelector.clusterDefaultNodeSelector
    label: Default node selector
    description: Such as env=dev,disk=ssd. For namespaces that get none from an annotation or a pool.
    group: Plugins
    type: string
  - variable: podNodeSelector.whitelists
    label: Selector whitelists
    description: From a namespace's name to the only labels that its Pods may select.
    group: Plugins
    type: "map["
  # The form can add to a dotted sequence only once its parent exists.
  - variable: podTolerationRestriction
    label: Tolerations
    group: Plugins
    type: "map["
    hide_input: true
    default: {}
    subquestions:
      - variable: podTolerationRestriction.default
        label: Default tolerations
        type: sequence[
        default: []
        sequence_questions:
          - {variable: key, label: Key, type: string}
          - {variable: operator, label: Operator, type: enum, options: [Equal, Exists], default: Equal}
          - {variable: value, label: Value, type: string}
          - {variable: effect, label: Effect, type: enum, options: ["", NoSchedule, PreferNoSchedule, NoExecute]}
      - variable: podTolerationRestriction.whitelist
        label: Toleration whitelist
        type: sequence[
        default: []
        sequence_questions:
          - {variable: key, label: Key, type: string}
          - {variable: operator, label: Operator, type: enum, options: [Equal, Exists], default: Exists}
          - {variable: value, label: Value, type: string}
          - {variable: effect, label: Effect, type: enum, options: ["", NoSchedule, PreferNoSchedule, NoExecute]}
  - {variable: alwaysPullImages.exceptImages, label: Images that keep their pull policy, group: Plugins, type: "array["}

  - variable: pools
    label: Node pools
    group: Pools
    type: sequence[
    default: []
    sequence_questions:
      - {variable: name, label: Name, type: string, required: true}
      - {variable: namespaces, label: Members by name pattern, type: "array["}
      - variable: namespaceSelector
        label: Members by labels
        type: "map["
        subquestions: [{variable: namespaceSelector.matchLabels, type: "map[", default: {example: label}}]
      - {variable: nodeSelector, label: Node labels, description: A value may be $(namespace.labels.KEY)., type: "map["}
      - variable: nodeAffinity
        label: Node affinity, as in a Pod
        type: "map["
        subquestions:
          - {variable: nodeAffinity.preferredDuringSchedulingIgnoredDuringExecution, type: "array[", default: []}
      - {variable: zones, label: Zones, type: "array["}
      - {variable: zoneIds, label: AWS zone IDs (instead of zones), type: "array["}
      - variable: taints
        label: Taints that its nodes carry
        type: sequence[
        default: []
        sequence_questions:
          - {variable: key, label: Key, type: string, required: true, default: pool}
          - {variable: value, label: Value, type: string, default: example}
          - {variable: effect, label: Effect, type: enum, options: [NoSchedule, PreferNoSchedule, NoExecute], default: NoSchedule}
      - {variable: exclusive, label: Keep other namespaces off, type: boolean, default: false}
      - {variable: reservedLabel, label: Key of the selector that keeps other Pods off, type: string}
      - {variable: runtimeClassName, label: RuntimeClass, type: string}
      - {variable: allowedPriorityClasses, label: More priority classes for its members, type: "array["}
      - variable: onRequest
        label: Only for Pods that ask (leave unedited to place all)
        type: "map["
        subquestions:
          - {variable: onRequest.resources, type: "array[", default: []}
          - {variable: onRequest.resourceClaims, type: boolean, default: false}
          - {variable: onRequest.podSelector, type: "map["}
          - {variable: onRequest.replaces, type: "array[", default: []}
  - variable: allowedNodeLabels
    label: Node labels that a Pod may choose by
    description: Patterns of keys. Unset allows all, and an empty list none.
    group: Pools
    type: "array["
  - variable: allowedPriorityClasses
    label: Priority classes that a Pod may name
    description: Patterns. Unset allows all, and an empty list none. List the cluster's default class too.
    group: Pools
    type: "array["
  - variable: bindingGuard.trustedUsers
    label: Users who may bind Pods, beside kube-scheduler
    description: Once any of these three is set, the guard trusts only what they say.
    group: Pools
    type: "array["
  - {variable: bindingGuard.trustedGroups, label: Groups who may bind Pods, group: Pools, type: "array["}
  - {variable: bindingGuard.clusterWide, label: And whoever may bind Pods cluster-wide, group: Pools, type: boolean}

  - variable: exceptions
    label: Exceptions
    description: Each lifts some rules for some Pods, and needs namespaces, their labels, users or groups.
    group: Exceptions
    type: sequence[
    default: []
    sequence_questions:
      - {variable: name, label: Name, type: string, required: true}
      - {variable: namespaces, label: In these namespaces, type: "array["}
      - variable: namespaceSelector
        label: Or in Namespaces with these labels
        type: "map["
        subquestions: [{variable: namespaceSelector.matchLabels, type: "map[", default: {wave: later}}]
      - {variable: users, label: For these users, type: "array["}
      - {variable: groups, label: Or for these groups, type: "array["}
      - {variable: daemonSets, label: Only for these DaemonSets, type: "array["}
      - variable: podSelector
        label: Only for Pods with these labels
        type: "map["
        subquestions: [{variable: podSelector.matchLabels, type: "map[", default: {example: label}}]
      - variable: rules
        label: Rules to lift
        description: Any of placement, tolerations, nodeName, imagePull and priority. By default, all.
        type: "array["
      - {variable: mode, label: Mode, type: enum, options: [skip, warn], default: skip}
  - {variable: exempt.namespaces, label: Exempt namespaces, group: Exceptions, type: "array["}
  - {variable: exempt.kubeSystem, label: kube-system is exempt, group: Exceptions, type: boolean, default: true}
  - {variable: exempt.users, label: Exempt users, group: Exceptions, type: "array["}
  - {variable: exempt.groups, label: Exempt groups, group: Exceptions, type: "array["}

  - variable: namespaceGuard.trustedUsers
    label: Users who may change a Namespace's placement
    description: Once any of these three is set, the guard trusts only what they say.
    group: Namespaces
    type: array[
  - {variable: namespaceGuard.trustedGroups, label: Groups who may, group: Namespaces, type: "array["}
  - {variable: namespaceGuard.clusterWide, label: And whoever may update every Namespace, group: Namespaces, type: boolean}
  - {variable: podSecurity.enforce, label: Default enforce level, group: Namespaces, type: enum, options: [privileged, baseline, restricted]}
  - {variable: podSecurity.warn, label: Default warn level, group: Namespaces, type: enum, options: [privileged, baseline, restricted]}
  - {variable: podSecurity.audit, label: Default audit level, group: Namespaces, type: enum, options: [privileged, baseline, restricted]}
