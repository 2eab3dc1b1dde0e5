# The settings form for Kubewarden's UI. A pool's nodeAffinity is too deep for a form: edit it as YAML.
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
  - {variable: denyNodeName, label: Refuse Pods that name their node, group: General, type: boolean, default: false}
  - {variable: mutateDaemonSets, label: Write placement into DaemonSets, group: General, type: boolean, default: false}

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
  - variable: podTolerationRestriction.default
    label: Default tolerations
    group: Plugins
    type: sequence[
    sequence_questions:
      - {variable: key, label: Key, type: string}
      - {variable: operator, label: Operator, type: enum, options: [Equal, Exists], default: Equal}
      - {variable: value, label: Value, type: string}
      - {variable: effect, label: Effect, type: enum, options: ["", NoSchedule, PreferNoSchedule, NoExecute]}
  - variable: podTolerationRestriction.whitelist
    label: Toleration whitelist
    group: Plugins
    type: sequence[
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
    sequence_questions:
      - {variable: name, label: Name, type: string, required: true}
      - {variable: namespaces, label: Members by name pattern, type: "array["}
      - {variable: namespaceSelector.matchLabels, label: Members by labels, type: "map["}
      - {variable: nodeSelector, label: Node labels, type: "map["}
      - {variable: zones, label: Zones, type: "array["}
      - {variable: zoneIds, label: AWS zone IDs (instead of zones), type: "array["}
      - variable: taints
        label: Taints that its nodes carry
        type: sequence[
        sequence_questions:
          - {variable: key, label: Key, type: string, required: true}
          - {variable: value, label: Value, type: string}
          - {variable: effect, label: Effect, type: enum, options: [NoSchedule, PreferNoSchedule, NoExecute], default: NoSchedule}
      - {variable: exclusive, label: Keep other namespaces off, type: boolean, default: false}

  - {variable: exempt.namespaces, label: Exempt namespaces, group: Exemptions, type: "array["}
  - {variable: exempt.users, label: Exempt users, group: Exemptions, type: "array["}
  - {variable: exempt.groups, label: Exempt groups, group: Exemptions, type: "array["}

  - variable: namespaceGuard.trustedUsers
    label: Users who may change a Namespace's placement
    description: Setting this or the groups, even to an empty list, switches the guard on.
    group: Namespaces
    type: array[
  - {variable: namespaceGuard.trustedGroups, label: Groups who may, group: Namespaces, type: "array["}
  - {variable: podSecurity.enforce, label: Default enforce level, group: Namespaces, type: enum, options: [privileged, baseline, restricted]}
  - {variable: podSecurity.warn, label: Default warn level, group: Namespaces, type: enum, options: [privileged, baseline, restricted]}
  - {variable: podSecurity.audit, label: Default audit level, group: Namespaces, type: enum, options: [privileged, baseline, restricted]}
