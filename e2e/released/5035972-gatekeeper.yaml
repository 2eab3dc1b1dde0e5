apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata:
  name: podfence-always-6a8b54b0
  labels:
    app.kubernetes.io/managed-by: podfence
spec:
  match:
    excludedNamespaces:
    - kube-system
    - podfence-system
  location: "spec.containers[name: *].imagePullPolicy"
  parameters:
    assign:
      value: Always
    pathTests:
    - subPath: "spec.containers[name: *]"
      condition: MustExist
  applyTo:
  - groups:
    - ""
    versions:
    - v1
    kinds:
    - Pod
---
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata:
  name: podfence-always-cfaa05d1
  labels:
    app.kubernetes.io/managed-by: podfence
spec:
  match:
    excludedNamespaces:
    - kube-system
    - podfence-system
  location: "spec.initContainers[name: *].imagePullPolicy"
  parameters:
    assign:
      value: Always
    pathTests:
    - subPath: "spec.initContainers[name: *]"
      condition: MustExist
  applyTo:
  - groups:
    - ""
    versions:
    - v1
    kinds:
    - Pod
---
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata:
  name: podfence-always-2d278466
  labels:
    app.kubernetes.io/managed-by: podfence
spec:
  match:
    excludedNamespaces:
    - kube-system
    - podfence-system
  location: "spec.volumes[name: *].image.pullPolicy"
  parameters:
    assign:
      value: Always
    pathTests:
    - subPath: "spec.volumes[name: *].image"
      condition: MustExist
  applyTo:
  - groups:
    - ""
    versions:
    - v1
    kinds:
    - Pod
---
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata:
  name: podfence-pool-blue-8bef6923
  labels:
    app.kubernetes.io/managed-by: podfence
spec:
  match:
    namespaces:
    - blue
    - blue-*
    excludedNamespaces:
    - kube-system
    - podfence-system
  location: "spec.nodeSelector.\"pool\""
  parameters:
    assign:
      value: blue
    pathTests:
    - subPath: "spec.nodeSelector.\"pool\""
      condition: MustNotExist
  applyTo:
  - groups:
    - ""
    versions:
    - v1
    kinds:
    - Pod
---
apiVersion: mutations.gatekeeper.sh/v1
kind: ModifySet
metadata:
  name: podfence-pool-blue-8a82695d
  labels:
    app.kubernetes.io/managed-by: podfence
spec:
  match:
    namespaces:
    - blue
    - blue-*
    excludedNamespaces:
    - kube-system
    - podfence-system
  location: spec.tolerations
  parameters:
    operation: merge
    values:
      fromList:
      - effect: NoSchedule
        key: pool
        operator: Equal
        value: blue
  applyTo:
  - groups:
    - ""
    versions:
    - v1
    kinds:
    - Pod
---
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata:
  name: podfence-pool-red-24b0e54c
  labels:
    app.kubernetes.io/managed-by: podfence
spec:
  match:
    namespaces:
    - red
    - red-*
    excludedNamespaces:
    - kube-system
    - podfence-system
  location: "spec.nodeSelector.\"pool\""
  parameters:
    assign:
      value: red
    pathTests:
    - subPath: "spec.nodeSelector.\"pool\""
      condition: MustNotExist
  applyTo:
  - groups:
    - ""
    versions:
    - v1
    kinds:
    - Pod
---
apiVersion: mutations.gatekeeper.sh/v1
kind: ModifySet
metadata:
  name: podfence-pool-red-e518c852
  labels:
    app.kubernetes.io/managed-by: podfence
spec:
  match:
    namespaces:
    - red
    - red-*
    excludedNamespaces:
    - kube-system
    - podfence-system
  location: spec.tolerations
  parameters:
    operation: merge
    values:
      fromList:
      - effect: NoSchedule
        key: pool
        operator: Equal
        value: red
  applyTo:
  - groups:
    - ""
    versions:
    - v1
    kinds:
    - Pod
---
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata:
  name: podfence-pool-green-3a0642bb
  labels:
    app.kubernetes.io/managed-by: podfence
spec:
  match:
    namespaces:
    - green
    - green-*
    excludedNamespaces:
    - kube-system
    - podfence-system
  location: "spec.nodeSelector.\"pool\""
  parameters:
    assign:
      value: green
    pathTests:
    - subPath: "spec.nodeSelector.\"pool\""
      condition: MustNotExist
  applyTo:
  - groups:
    - ""
    versions:
    - v1
    kinds:
    - Pod
---
apiVersion: mutations.gatekeeper.sh/v1
kind: ModifySet
metadata:
  name: podfence-pool-green-95352507
  labels:
    app.kubernetes.io/managed-by: podfence
spec:
  match:
    namespaces:
    - green
    - green-*
    excludedNamespaces:
    - kube-system
    - podfence-system
  location: spec.tolerations
  parameters:
    operation: merge
    values:
      fromList:
      - effect: NoSchedule
        key: pool
        operator: Equal
        value: green
  applyTo:
  - groups:
    - ""
    versions:
    - v1
    kinds:
    - Pod
---
apiVersion: externaldata.gatekeeper.sh/v1beta1
kind: Provider
metadata:
  name: podfence
  annotations:
    podfence/settings: |
      {"pools": [{"name": "blue","namespaces": ["blue","blue-*"],"nodeSelector": "pool=blue","taints": [{
      "key": "pool","value": "blue","effect": "NoSchedule"}],"exclusive": true},{"name": "red","namespaces": ["red",
      "red-*"],"nodeSelector": "pool=red","taints": [{"key": "pool","value": "red","effect": "NoSchedule"}],
      "exclusive": true},{"name": "green","namespaces": ["green","green-*"],"nodeSelector": "pool=green","taints": [
      {"key": "pool","value": "green","effect": "NoSchedule"}],"exclusive": true}],"namespaceGuard": {
      "trustedGroups": ["platform"]},"bindingGuard": {},"exempt": {"namespaces": ["kube-system"]}}
    podfence/excluded-namespaces: kube-system,podfence-system
spec:
  url: https://podfence.podfence-system.svc/gatekeeper
  timeout: 2
---
apiVersion: templates.gatekeeper.sh/v1
kind: ConstraintTemplate
metadata:
  name: podfence
spec:
  crd:
    spec:
      names:
        kind: Podfence
      validation:
        openAPIV3Schema:
          type: object
          required:
          - provider
          properties:
            provider:
              type: string
            ask:
              type: string
              enum:
              - warnings
              - monitor
  targets:
  - target: admission.k8s.gatekeeper.sh
    rego: |
      package podfence

      import future.keywords.contains
      import future.keywords.if
      import future.keywords.in

      # Gatekeeper logs and caches keys, so whatever may hold a secret stays out of them.
      private(path) if {
        path[count(path) - 3] in {"containers", "initContainers", "ephemeralContainers"}
        not path[count(path) - 1] in {"name", "image", "imagePullPolicy", "resources"}
      }

      private(path) if {
        path[count(path) - 2] == "annotations"
        not regex.match(`^(scheduler\.alpha\.kubernetes\.io/|kubernetes\.io/config\.mirror$)`, path[count(path) - 1])
      }

      fields := {"kind", "operation", "subResource", "namespace", "userInfo", "object", "oldObject"}

      noise := {"userInfo/extra", "object/status", "oldObject/status", "object/metadata/managedFields", "oldObject/metadata/managedFields"}

      review := json.remove(object.filter(input.review, fields), noise)

      private_paths := [[sprintf("%v", [step]) | some step in path] | walk(review, [path, _]); private(path)]

      default ask := "verdict"

      ask := input.parameters.ask

      # The time makes each key new: a cached verdict would outlive a change to the Namespace.
      key := json.marshal({"request": json.remove(review, private_paths), "ask": ask, "at": time.now_ns()})

      response := external_data({"provider": input.parameters.provider, "keys": [key]})

      verdict := response.responses[0][1]

      violation contains {"msg": verdict.message} if verdict.allowed == false

      violation contains {"msg": warning} if some warning in verdict.warnings

      violation contains {"msg": "podfence gave no verdict, so the request is refused; check that its provider is running"} if not answered

      answered if is_boolean(verdict.allowed)
---
apiVersion: constraints.gatekeeper.sh/v1beta1
kind: Podfence
metadata:
  name: podfence
spec:
  enforcementAction: warn
  match:
    kinds:
    - apiGroups:
      - ""
      kinds:
      - Pod
    - apiGroups:
      - ""
      kinds:
      - Namespace
    - apiGroups:
      - apps
      kinds:
      - Deployment
      - StatefulSet
      - DaemonSet
    - apiGroups:
      - batch
      kinds:
      - Job
      - CronJob
    excludedNamespaces:
    - kube-system
    - podfence-system
  parameters:
    provider: podfence
