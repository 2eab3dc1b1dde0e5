apiVersion: v1
kind: Namespace
metadata:
  name: podfence-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: podfence-kubewarden
  namespace: podfence-system
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
data:
  settings.yaml: |
    pools:
    - name: blue
      namespaces:
      - blue
      - blue-*
      nodeSelector: pool=blue
      taints:
      - key: pool
        value: blue
        effect: NoSchedule
      exclusive: true
    - name: red
      namespaces:
      - red
      - red-*
      nodeSelector: pool=red
      taints:
      - key: pool
        value: red
        effect: NoSchedule
      exclusive: true
    - name: green
      namespaces:
      - green
      - green-*
      nodeSelector: pool=green
      taints:
      - key: pool
        value: green
        effect: NoSchedule
      exclusive: true
  installation.yaml: |
    name: podfence
    host: kubewarden
    module: registry://registry.example/podfence:v0.1.0
    policyServer: default
    enforce: true
    version: "0.1.0"
---
apiVersion: policies.kubewarden.io/v1
kind: ClusterAdmissionPolicy
metadata:
  name: podfence
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
  annotations:
    io.kubewarden.policy.category: Multi-tenancy
    io.kubewarden.policy.severity: high
    podfence/digest: sha256:0031e5cf37faf4de7f0072590d2cb51d8563c44b1b6c95383af9fc9e88c9a8ea
spec:
  policyServer: default
  module: registry://registry.example/podfence:v0.1.0
  mode: protect
  mutating: true
  backgroundAudit: false
  failurePolicy: Fail
  contextAwareResources:
  - apiVersion: v1
    kind: Namespace
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - pods
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - pods/ephemeralcontainers
    operations:
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - pods/binding
    - bindings
    operations:
    - "*"
    scope: Namespaced
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - namespaces
    operations:
    - CREATE
    - UPDATE
    scope: Cluster
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - namespaces/status
    - namespaces/finalize
    operations:
    - UPDATE
    scope: Cluster
  - apiGroups:
    - apps
    apiVersions:
    - v1
    resources:
    - deployments
    - statefulsets
    - daemonsets
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - batch
    apiVersions:
    - v1
    resources:
    - jobs
    - cronjobs
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
  matchConditions:
  - name: skip-pod-updates-that-keep-the-spec
    expression: "request.operation != 'UPDATE' || request.kind.kind != 'Pod' || object.spec.?nodeName != oldObject.spec.?nodeName || object.spec.?nodeSelector != oldObject.spec.?nodeSelector || object.spec.?affinity != oldObject.spec.?affinity || object.spec.?tolerations != oldObject.spec.?tolerations || object.spec.?hostNetwork != oldObject.spec.?hostNetwork || object.spec.?initContainers != oldObject.spec.?initContainers || object.spec.?containers != oldObject.spec.?containers || object.spec.?ephemeralContainers != oldObject.spec.?ephemeralContainers || object.spec.?volumes != oldObject.spec.?volumes || object.spec.?resources != oldObject.spec.?resources"
  - name: skip-trusted-bindings
    expression: "request.kind.kind != 'Binding' || !(!(request.?name.orValue('') == 'podfence-dry-run-as-tenant' && request.?dryRun.orValue(false)) && ((request.userInfo.?username.orValue('') in ['system:kube-scheduler', 'system:serviceaccount:kube-system:daemon-set-controller'] || request.userInfo.?groups.orValue([]).exists(name, name == 'system:masters')) || (authorizer.group('').resource('pods').subresource('binding').check('create').allowed() || authorizer.group('').resource('bindings').check('create').allowed())))"
  - name: skip-namespace-status-that-keeps-the-metadata
    expression: "request.kind.kind != 'Namespace' || !has(request.subResource) || object.metadata.?labels != oldObject.metadata.?labels || object.metadata.?annotations != oldObject.metadata.?annotations"
  - name: skip-trusted-namespace-writes
    expression: "(request.kind.kind != 'Namespace' || ['scheduler.alpha.kubernetes.io/node-selector', 'scheduler.alpha.kubernetes.io/defaultTolerations', 'scheduler.alpha.kubernetes.io/tolerationsWhitelist'].exists(key, object.metadata.?annotations[?key].hasValue() && (oldObject == null || object.metadata.annotations[?key] != oldObject.metadata.?annotations[?key]))) || !(!(request.?name.orValue('') == 'podfence-dry-run-as-tenant' && request.?dryRun.orValue(false)) && (request.userInfo.?groups.orValue([]).exists(name, name == 'system:masters') || authorizer.group('').resource('namespaces').check('update').allowed()))"
  settings:
    pools:
    - name: blue
      namespaces:
      - blue
      - blue-*
      nodeSelector: pool=blue
      taints:
      - key: pool
        value: blue
        effect: NoSchedule
      exclusive: true
    - name: red
      namespaces:
      - red
      - red-*
      nodeSelector: pool=red
      taints:
      - key: pool
        value: red
        effect: NoSchedule
      exclusive: true
    - name: green
      namespaces:
      - green
      - green-*
      nodeSelector: pool=green
      taints:
      - key: pool
        value: green
        effect: NoSchedule
      exclusive: true
    phase: mutate
---
apiVersion: policies.kubewarden.io/v1
kind: ClusterAdmissionPolicy
metadata:
  name: podfence-validate
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
  annotations:
    io.kubewarden.policy.category: Multi-tenancy
    io.kubewarden.policy.severity: high
    podfence/digest: sha256:0031e5cf37faf4de7f0072590d2cb51d8563c44b1b6c95383af9fc9e88c9a8ea
spec:
  policyServer: default
  module: registry://registry.example/podfence:v0.1.0
  mode: protect
  mutating: false
  backgroundAudit: true
  failurePolicy: Fail
  contextAwareResources:
  - apiVersion: v1
    kind: Namespace
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - pods
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - pods/ephemeralcontainers
    operations:
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - pods/binding
    - bindings
    operations:
    - "*"
    scope: Namespaced
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - namespaces
    operations:
    - CREATE
    - UPDATE
    scope: Cluster
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - namespaces/status
    - namespaces/finalize
    operations:
    - UPDATE
    scope: Cluster
  - apiGroups:
    - apps
    apiVersions:
    - v1
    resources:
    - deployments
    - statefulsets
    - daemonsets
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - batch
    apiVersions:
    - v1
    resources:
    - jobs
    - cronjobs
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
  matchConditions:
  - name: skip-pod-updates-that-keep-the-spec
    expression: "request.operation != 'UPDATE' || request.kind.kind != 'Pod' || object.spec.?nodeName != oldObject.spec.?nodeName || object.spec.?nodeSelector != oldObject.spec.?nodeSelector || object.spec.?affinity != oldObject.spec.?affinity || object.spec.?tolerations != oldObject.spec.?tolerations || object.spec.?hostNetwork != oldObject.spec.?hostNetwork || object.spec.?initContainers != oldObject.spec.?initContainers || object.spec.?containers != oldObject.spec.?containers || object.spec.?ephemeralContainers != oldObject.spec.?ephemeralContainers || object.spec.?volumes != oldObject.spec.?volumes || object.spec.?resources != oldObject.spec.?resources"
  - name: skip-trusted-bindings
    expression: "request.kind.kind != 'Binding' || !(!(request.?name.orValue('') == 'podfence-dry-run-as-tenant' && request.?dryRun.orValue(false)) && ((request.userInfo.?username.orValue('') in ['system:kube-scheduler', 'system:serviceaccount:kube-system:daemon-set-controller'] || request.userInfo.?groups.orValue([]).exists(name, name == 'system:masters')) || (authorizer.group('').resource('pods').subresource('binding').check('create').allowed() || authorizer.group('').resource('bindings').check('create').allowed())))"
  - name: skip-namespace-status-that-keeps-the-metadata
    expression: "request.kind.kind != 'Namespace' || !has(request.subResource) || object.metadata.?labels != oldObject.metadata.?labels || object.metadata.?annotations != oldObject.metadata.?annotations"
  - name: skip-trusted-namespace-writes
    expression: "(request.kind.kind != 'Namespace' || ['scheduler.alpha.kubernetes.io/node-selector', 'scheduler.alpha.kubernetes.io/defaultTolerations', 'scheduler.alpha.kubernetes.io/tolerationsWhitelist'].exists(key, object.metadata.?annotations[?key].hasValue() && (oldObject == null || object.metadata.annotations[?key] != oldObject.metadata.?annotations[?key]))) || !(!(request.?name.orValue('') == 'podfence-dry-run-as-tenant' && request.?dryRun.orValue(false)) && (request.userInfo.?groups.orValue([]).exists(name, name == 'system:masters') || authorizer.group('').resource('namespaces').check('update').allowed()))"
  settings:
    pools:
    - name: blue
      namespaces:
      - blue
      - blue-*
      nodeSelector: pool=blue
      taints:
      - key: pool
        value: blue
        effect: NoSchedule
      exclusive: true
    - name: red
      namespaces:
      - red
      - red-*
      nodeSelector: pool=red
      taints:
      - key: pool
        value: red
        effect: NoSchedule
      exclusive: true
    - name: green
      namespaces:
      - green
      - green-*
      nodeSelector: pool=green
      taints:
      - key: pool
        value: green
        effect: NoSchedule
      exclusive: true
    phase: validate
