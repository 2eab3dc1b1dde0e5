# Every rule that any settings can need. `podfence manifest` prints only those that yours do.
rules:
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [pods]
    operations: [CREATE, UPDATE]
  # On its own, because the audit scanner gives up on a CREATE rule that has a subresource.
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [pods/ephemeralcontainers]
    operations: [UPDATE]
  # A Binding can only be created. The audit scanner passes over a rule that does not say so.
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [pods/binding, bindings]
    operations: ["*"]
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [namespaces]
    operations: [CREATE, UPDATE]
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [namespaces/status, namespaces/finalize]
    operations: [UPDATE]
  - apiGroups: [apps]
    apiVersions: [v1]
    resources: [deployments, statefulsets, daemonsets]
    operations: [CREATE, UPDATE]
  - apiGroups: [batch]
    apiVersions: [v1]
    resources: [jobs, cronjobs]
    operations: [CREATE, UPDATE]
mutating: true
backgroundAudit: true
executionMode: kubewarden-wapc
contextAwareResources:
  - apiVersion: v1
    kind: Namespace
hostCapabilities:
  - kubernetes/can_i
  - kubernetes/get_resource
annotations:
  io.artifacthub.displayName: podfence
  io.artifacthub.keywords: node selector, tolerations, node pools, zones, multi-tenancy, image pull policy
  io.artifacthub.resources: Pod, Binding, Namespace, Deployment, StatefulSet, DaemonSet, Job, CronJob
  io.kubewarden.policy.title: podfence
  io.kubewarden.policy.version: 0.1.0
  io.kubewarden.policy.description: Keeps each namespace's Pods on that namespace's nodes
  # Change this to the repository that you publish the module in.
  io.kubewarden.policy.ociUrl: registry.example/podfence
  io.kubewarden.policy.license: Apache-2.0
  io.kubewarden.policy.category: Multi-tenancy
  io.kubewarden.policy.severity: high
  io.kubewarden.policy.usage: |
    Stands in for the PodNodeSelector, PodTolerationRestriction and AlwaysPullImages admission
    plugins, and adds node pools, zones and exclusive nodes. With no settings it follows the
    scheduler.alpha.kubernetes.io annotations of each Namespace, and keeps tenants from changing
    them. Deploy it as a ClusterAdmissionPolicy that may read Namespaces; `podfence manifest`
    prints one, and `podfence settings schema` describes every setting.
