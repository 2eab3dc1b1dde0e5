name: Writes to Namespaces
settings:
  exempt: {namespaces: [monitoring-*]}
  pools:
    - {name: blue, namespaces: [blue-*], namespaceSelector: {matchLabels: {team: blue}}, nodeSelector: pool=blue}
    - {name: everyone, namespaces: ["*"], nodeSelector: os=linux}

cases:
  - name: a malformed annotation is refused at the source
    user: {clusterWide: true}
    object: &malformed
      <<: &namespace {apiVersion: v1, kind: Namespace}
      metadata:
        name: shop
        annotations:
          scheduler.alpha.kubernetes.io/node-selector: env
          scheduler.alpha.kubernetes.io/defaultTolerations: '[{"key": "a", "operator": "Equals"}]'
          scheduler.alpha.kubernetes.io/tolerationsWhitelist: "[{'key': 'a'}]"
    expect:
      allowed: false
      message: ['"env" is not a key=value pair', operator "Equals", "tolerationsWhitelist of Namespace \"shop\" is malformed"]

  - name: one that was there before blocks nothing
    oldObject: *malformed
    object: *malformed
    expect: {allowed: true}

  - name: with the guard off, anyone may change an annotation
    settings: {namespaceGuard: false}
    oldObject: &plain {<<: *namespace, metadata: {name: shop}}
    object: &annotated
      <<: *namespace
      metadata: {name: shop, annotations: {scheduler.alpha.kubernetes.io/node-selector: env=prod}}
    expect: {allowed: true, unchanged: true}

  - name: by default a tenant may not, and is told which right would do
    oldObject: *plain
    object: *annotated
    expect: {allowed: false, message: [may not add annotation, whoever may update namespaces cluster-wide]}

  - name: whoever has that right may
    user: &administrator {username: operator, clusterWide: true}
    oldObject: *plain
    object: *annotated
    expect: {allowed: true, unchanged: true}

  - name: a guard with a list does not trust that right
    settings: {namespaceGuard: {}}
    user: *administrator
    object: *annotated
    expect: {allowed: false, message: "add clusterWide: true"}

  - name: unless it says so
    settings: {namespaceGuard: {trustedGroups: [platform], clusterWide: true}}
    user: *administrator
    object: *annotated
    expect: {allowed: true}

  - name: with a list, others may not add one
    settings: &guard {namespaceGuard: {trustedUsers: [gitops-*], trustedGroups: [platform]}}
    oldObject: *plain
    object: *annotated
    expect: {allowed: false, message: [may not add annotation scheduler.alpha.kubernetes.io/node-selector, namespaceGuard]}

  - name: nor remove one
    settings: *guard
    oldObject: *annotated
    object: *plain
    expect: {allowed: false, message: may not remove annotation}

  - name: a trusted user may
    settings: *guard
    user: {username: gitops-prod}
    object: *annotated
    expect: {allowed: true}

  - name: so may a trusted group
    settings: *guard
    user: {username: operator, groups: [platform]}
    object: *annotated
    expect: {allowed: true}

  - name: and always system:masters
    settings: {namespaceGuard: {}}
    user: {username: admin, groups: ["system:masters"]}
    object: *annotated
    expect: {allowed: true}

  - name: an audit of the stored Namespace passes the guard
    settings: *guard
    user: {}
    object: *annotated
    expect: {allowed: true}

  - name: others may not join a pool by a label
    settings: *guard
    oldObject: *plain
    object: &member {<<: *namespace, metadata: {name: shop, labels: {team: blue}}}
    expect: {allowed: false, message: move Namespace "shop" into pool "blue"}

  - name: nor leave one
    settings: *guard
    oldObject: *member
    object: *plain
    expect: {allowed: false, message: out of pool "blue"}

  - name: nor join one by a name, even a generated one
    settings: *guard
    object: {<<: *namespace, metadata: {generateName: blue-}}
    expect: {allowed: false, message: into pool "blue"}

  - name: nor create a Namespace that is exempt
    settings: *guard
    object: {<<: *namespace, metadata: {name: monitoring-mine}}
    expect: {allowed: false, message: which would be exempt}

  - name: they may create one that falls only into a pool for everyone
    settings: *guard
    object: *plain
    expect: {allowed: true}

  - name: and edit labels that decide nothing
    settings: *guard
    oldObject: *member
    object: {<<: *namespace, metadata: {name: shop, labels: {team: blue, owner: web}}}
    expect: {allowed: true}

  - name: podSecurity adds only the labels that are missing
    settings: {podSecurity: &levels {enforce: baseline, warn: restricted}}
    user: *administrator
    object: &privileged
      <<: *namespace
      metadata: {name: shop, labels: {pod-security.kubernetes.io/enforce: privileged}}
    expect:
      allowed: true
      object:
        metadata:
          labels:
            pod-security.kubernetes.io/enforce: privileged
            pod-security.kubernetes.io/warn: restricted
            pod-security.kubernetes.io/audit: null

  - name: the guard covers weakening them
    settings: &guarded-levels {namespaceGuard: {}, podSecurity: *levels}
    object: *privileged
    expect: {allowed: false, message: from baseline to privileged}

  - name: also by removing a label that is stricter than the default
    settings: *guarded-levels
    oldObject: &restricted {<<: *namespace, metadata: {name: shop, labels: {pod-security.kubernetes.io/enforce: restricted}}}
    object: *plain
    expect: {allowed: false, message: from restricted to baseline}

  - name: or by pinning an old version
    settings: *guarded-levels
    object: {<<: *namespace, metadata: {name: shop, labels: {pod-security.kubernetes.io/enforce-version: v1.0}}}
    expect: {allowed: false, message: enforce-version of Namespace "shop" to v1.0}

  - name: anyone may tighten them
    settings: *guarded-levels
    object: *restricted
    expect: {allowed: true}

  - name: an older Namespace gets the labels at its next update, with a warning
    settings: {podSecurity: *levels}
    oldObject: *plain
    object: *plain
    expect: {allowed: true, unchanged: false, warnings: adds label pod-security.kubernetes.io/enforce=baseline}

  - name: the guard also holds on the status subresource, which stores labels too
    settings: *guard
    subResource: status
    oldObject: *plain
    object: *member
    expect: {allowed: false, message: into pool "blue"}

  - name: validate catches a generated Namespace that skipped mutation
    settings: {podSecurity: *levels, phase: validate}
    object: {<<: *namespace, metadata: {name: t-x7k2p, generateName: t-}}
    expect: {allowed: false, message: lacks label pod-security.kubernetes.io/enforce=baseline}
