apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: podfence-pods
  labels: {app.kubernetes.io/name: podfence, app.kubernetes.io/instance: podfence, app.kubernetes.io/component: mutating}
  annotations:
    podfence/settings-digest: sha256:7c425ad004396a32524e2cf238e9d2590eb25e6d8bf18a8f49c65ffd19cb76fe
    podfence/seal: "937e45d7ba022fc6bdf2a3801da1ba2c885451d266eae9c1e25325bdeaacec19"
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}]
    namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}]}
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  variables:
  - {name: isInPool, expression: "request.namespace == 'shop' || request.namespace.startsWith('cloud-')"}
  - {name: poolSelector, expression: "!variables.isInPool ? {} : dyn({'pool': 'old'})"}
  - name: isJudged
    expression: |
      !request.namespace.startsWith('cloud-') && !('system:nodes' in request.userInfo.?groups.orValue([])
        && dyn(object).?metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue())
  - name: usualTolerations
    expression: |
      dyn([{'effect': dyn('NoExecute'), 'key': dyn('node.kubernetes.io/not-ready'), 'operator': dyn('Exists'),
        'tolerationSeconds': dyn(300)}, {'effect': dyn('NoExecute'), 'key': dyn('node.kubernetes.io/unreachable'),
          'operator': dyn('Exists'), 'tolerationSeconds': dyn(300)}])
  - name: choosesNothing
    expression: |
      dyn(object).spec.?tolerations.orValue([]) == variables.usualTolerations && dyn(object).spec.?nodeSelector.orValue({}) == {}
        && dyn(object).spec.?affinity.?nodeAffinity.orValue({}) == {}
  - name: takesFastPath
    expression: |
      // The fast path: a new Pod that chose nothing itself, or has just what it is given, under rules that only add.
      dyn(object).spec.containers != null && variables.isJudged && (variables.choosesNothing
        || dyn(object).spec.?tolerations.orValue([]) == variables.usualTolerations
          && dyn(object).spec.?nodeSelector.orValue({}) == variables.poolSelector
          && dyn(object).spec.?affinity.?nodeAffinity.orValue({}) == {})
  - {name: ownSelector, expression: "dyn(object).spec.?nodeSelector.orValue({})"}
  - name: selector
    expression: |
      [[variables.ownSelector] + (variables.isInPool ? [dyn({'pool': 'old'})] : [])].map(all, all.transformMapEntry(i, labels,
        labels.transformMap(key, value, !all.exists(j, earlier, j < i && key in earlier), value)))[0]
  - name: edits
    expression: |
      variables.takesFastPath ? (variables.choosesNothing ? (!variables.isInPool ? []
        : [{'path': dyn('/spec/nodeSelector'), 'value': dyn(variables.poolSelector)}])
        : [])
        : !variables.isJudged ? [] : size(variables.selector) == size(variables.ownSelector) ? []
        : [{'path': dyn('/spec/nodeSelector'), 'value': dyn(variables.selector)}]
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: |
        // If the cost limit is exceeded here, the object has too many tolerations or affinity requirements for CEL.
        // A test that fails spares the API server from decoding an unchanged object.
        size(variables.edits) == 0 ? [JSONPatch{op: 'test', path: '/kind', value: ''}] :
          variables.edits.map(edit, JSONPatch{op: 'add', path: edit.path, value: edit.value})
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: podfence-pods
  labels: {app.kubernetes.io/name: podfence, app.kubernetes.io/instance: podfence, app.kubernetes.io/component: mutating}
  annotations:
    podfence/settings: |
      {"plugins": [],"bindingGuard": {},"pools": [{"name": "old","namespaces": ["shop","cloud-*"],
      "nodeSelector": "pool=old"}]}
    podfence/excluded-namespaces: kube-system,cloud-*
spec: {policyName: podfence-pods}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: podfence-daemon-sets
  labels: {app.kubernetes.io/name: podfence, app.kubernetes.io/instance: podfence, app.kubernetes.io/component: mutating}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [unused.invalid], apiVersions: [v1], resources: [unused], operations: [CREATE]}]}
  reinvocationPolicy: Never
  mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'test', path: '/kind', value: ''}]"}}]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: podfence-daemon-sets
  labels: {app.kubernetes.io/name: podfence, app.kubernetes.io/instance: podfence, app.kubernetes.io/component: mutating}
spec: {policyName: podfence-daemon-sets}
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicy
metadata:
  name: podfence-namespaces
  labels: {app.kubernetes.io/name: podfence, app.kubernetes.io/instance: podfence, app.kubernetes.io/component: mutating}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [unused.invalid], apiVersions: [v1], resources: [unused], operations: [CREATE]}]}
  reinvocationPolicy: Never
  mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'test', path: '/kind', value: ''}]"}}]
---
apiVersion: admissionregistration.k8s.io/v1beta1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: podfence-namespaces
  labels: {app.kubernetes.io/name: podfence, app.kubernetes.io/instance: podfence, app.kubernetes.io/component: mutating}
spec: {policyName: podfence-namespaces}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podfence-pods
  labels: {app.kubernetes.io/name: podfence, app.kubernetes.io/instance: podfence, app.kubernetes.io/component: validating}
  annotations:
    podfence/settings-digest: sha256:7c425ad004396a32524e2cf238e9d2590eb25e6d8bf18a8f49c65ffd19cb76fe
    podfence/seal: "23434970eee58527b80ab699d3bfdc1d4a8e1f4cc8b1540c618ea8cb3fdcdb71"
    argocd.argoproj.io/sync-wave: "1"
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
    - {apiGroups: [""], apiVersions: [v1], resources: [pods/binding, bindings], operations: [CREATE]}
    - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets], operations: [CREATE, UPDATE]}
    - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE]}
    namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}]}
  failurePolicy: Fail
  variables:
  - {name: isCreate, expression: "request.operation == 'CREATE'"}
  - name: subjects
    expression: |
      // A variable that goes through these has a value for the object of the request, [0], and for the stored one, [1].
      variables.isCreate ? [dyn(object)] : [dyn(object), dyn(oldObject)]
  - {name: isPod, expression: "request.kind.kind == 'Pod'"}
  - name: pod
    expression: |
      // The Pod, or the workload's template.
      variables.subjects.transformList(of, subject, variables.isPod ? subject
        : request.kind.kind == 'CronJob' ? subject.spec.jobTemplate.spec.template : subject.spec.template)
  - {name: isInPool, expression: "request.namespace == 'shop' || request.namespace.startsWith('cloud-')"}
  - {name: ownPools, expression: "variables.isInPool ? ['old'] : []"}
  - {name: poolSelectors, expression: "dyn({'old': {'pool': 'old'}})"}
  - name: passesAtOnce
    expression: |
      // The fast path: a new Pod that has just what it is given, under rules that only add.
      variables.isPod && variables.isCreate && variables.pod[0].spec.containers != null
        && variables.pod[0].spec.?tolerations.orValue([]) == dyn([{'effect': dyn('NoExecute'), 'key': dyn('node.kubernetes.io/not-ready'),
          'operator': dyn('Exists'), 'tolerationSeconds': dyn(300)}, {'effect': dyn('NoExecute'),
            'key': dyn('node.kubernetes.io/unreachable'), 'operator': dyn('Exists'), 'tolerationSeconds': dyn(300)}])
        && variables.pod[0].spec.?nodeSelector.orValue({}) == (!variables.isInPool ? {} : dyn({'pool': 'old'}))
        && variables.pod[0].spec.?affinity.?nodeAffinity.orValue({}) == {}
  - {name: isExempt, expression: "request.namespace.startsWith('cloud-')"}
  - name: nodeAffinity
    expression: "variables.subjects.transformList(of, subject, variables.pod[of].spec.?affinity.?nodeAffinity.orValue({}))"
  - name: anyNode
    expression: |
      // Every node meets this. It stands for the affinity of a Pod that has none; an empty term would match no node.
      {'key': dyn(''), 'operator': dyn('NotIn'), 'values': dyn([])}
  - name: ownTerms
    expression: |
      variables.subjects.transformList(of, subject, variables.nodeAffinity[of].?requiredDuringSchedulingIgnoredDuringExecution
        .?nodeSelectorTerms.orValue(null) == null ? [[variables.anyNode]]
        : variables.nodeAffinity[of].requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms
          .map(term, term.?matchExpressions.orValue([]).map(r, {'key': dyn(r.key), 'operator': dyn(r.operator),
            'values': dyn(r.?values.orValue([]).map(value, value))}) + term.?matchFields.orValue([])
              .map(r, {'key': dyn('field:' + r.key), 'operator': dyn(r.operator), 'values': dyn(r.?values.orValue([]).map(value, value))})))
  - {name: ownSelector, expression: "variables.subjects.transformList(of, subject, variables.pod[of].spec.?nodeSelector.orValue({}))"}
  - name: selector
    expression: |
      variables.subjects.transformList(of, subject, [[variables.ownSelector[of]] + (variables.isInPool ? [dyn({'pool': 'old'})] : [])]
        .map(all, all.transformMapEntry(i, labels, labels.transformMap(key, value, !all.exists(j, earlier, j < i && key in earlier),
          value)))[0])
  - name: canRunAfter
    expression: |
      // Whether a node could run the Pod: before any of its pools, and then after each.
      variables.subjects.transformList(of, subject, ([''] + variables.ownPools).transformList(count, last,
        [variables.isInPool && 0 < count ? ['old'] : []].all(soFar, [variables.selector[of].transformMap(key, value,
          !(variables.isInPool && dyn({'pool': 'old'})[?key] == optional.of(value))
            || soFar.exists(giver, variables.poolSelectors[?giver][?key] == optional.of(value)), value)]
          .exists(labels, variables.ownTerms[of].exists(term, size(term) > 0
            && term.all(r, r.key in labels || r.operator == 'In' ? (r.key in labels ? [labels[r.key]] : r.values)
              .exists(value, term.all(other, other.key != r.key || (other.operator == 'In' ? value in other.values
                : other.operator == 'NotIn' ? !(value in other.values) : other.operator != 'DoesNotExist'
                  && other.values.all(bound, !bound.matches('^[-+]?[0-9]{1,18}$')
                    || value.matches('^[-+]?[0-9]{1,18}$')
                      && (other.operator == 'Gt' ? int(value) > int(bound) : int(value) < int(bound))))))
              : term.all(other, other.key != r.key || (r.operator == 'DoesNotExist' ? other.operator in ['NotIn', 'DoesNotExist']
                : r.operator != 'Gt' || other.operator != 'Lt' || r.values.all(low, other.values.all(high,
                  !low.matches('^[-+]?[0-9]{1,18}$') || !high.matches('^[-+]?[0-9]{1,18}$') || int(low) + 1 < int(high)))))))))))
  - {name: poolDemands, expression: "dyn({'old': 'pool=old'})"}
  - name: contradictions
    expression: |
      variables.subjects.transformList(of, subject, variables.ownTerms[of] == [[variables.anyNode]] || !variables.canRunAfter[of][0]
        || variables.canRunAfter[of][variables.isInPool ? 1 : 0] ? []
        : [variables.ownPools[variables.canRunAfter[of].indexOf(false) - 1]].map(pool, 'pool ' + strings.quote(pool) + ' requires '
          + variables.poolDemands[pool]
          + ', which contradicts the Pod\'s nodeSelector or node affinity, or another rule of its namespace, so no node could '
            + 'run the Pod; remove or widen what conflicts'))
  - name: selectorConflicts
    expression: |
      variables.subjects.transformList(of, subject, !variables.isInPool || variables.selector[of]['pool'] == 'old' ? []
        : ['pod node label selector conflicts with its namespace node label selector: %s %s=%s, but %s requires %s=%s; %s'
          .format(['the Pod has', 'pool', variables.selector[of]['pool'], 'pool "old"', 'pool', 'old',
            'remove pool from its nodeSelector, or set it to "old"'])])
  - name: nodeConflicts
    expression: "variables.subjects.transformList(of, subject, variables.selectorConflicts[of] + variables.contradictions[of])"
  - name: lackingLabels
    expression: |
      variables.subjects.transformList(of, subject, size(variables.selector[of]) != size(variables.ownSelector[of]) && variables.isInPool
        && !('pool' in variables.ownSelector[of]) && variables.selector[of]['pool'] == 'old' ? [{'what': 'nodeSelector pool=old',
          'source': 'pool "old"'}]
        : [])
  - name: omissions
    expression: |
      variables.subjects.transformList(of, subject, variables.lackingLabels[of].map(it, 'the Pod lacks ' + it.what + ', which ' + it.source
        + ' requires'))
  - name: choiceHasChanged
    expression: |
      // A Pod with scheduling gates can still change its choice of nodes.
      variables.pod[0].spec.?nodeSelector != variables.pod[1].spec.?nodeSelector
        || variables.pod[0].spec.?affinity.?nodeAffinity != variables.pod[1].spec.?affinity.?nodeAffinity
  - name: choiceViolations
    expression: "variables.subjects.transformList(of, subject, variables.nodeConflicts[of] + variables.omissions[of])"
  - name: placementViolations
    expression: |
      // An update is judged by what it changes.
      variables.isCreate || !variables.isPod ? variables.nodeConflicts[0] + (variables.isPod ? variables.omissions[0] : [])
        : !variables.choiceHasChanged ? [] : variables.choiceViolations[0].filter(v, !(v in variables.choiceViolations[1]))
  - name: violations
    expression: |
      request.kind.kind == 'Binding' ? (request.userInfo.?username.orValue('') in ['system:kube-scheduler',
        'system:serviceaccount:kube-system:daemon-set-controller']
        || request.userInfo.?groups.orValue([]).exists(name, name == 'system:masters') || variables.isExempt ? []
        : ['user ' + strings.quote(request.userInfo.?username.orValue(''))
          + ' may not bind a Pod to a node; setting bindingGuard leaves that to kube-scheduler, and to its trustedUsers and '
            + 'trustedGroups'])
        : !(!variables.isExempt && (variables.isPod ? !('system:nodes' in request.userInfo.?groups.orValue([])
          && variables.pod[0].?metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue())
          : variables.isCreate || variables.pod[0] != variables.pod[1])) ? []
        : variables.placementViolations
  - name: refusal
    expression: |
      [variables.violations.join('. ').replace('\n', ' ')].map(text, size(bytes(text)) <= 4800 ? text : text.substring(0, 1200) + '...')[0]
  validations:
  - expression: |
      // If the cost limit is exceeded here, the object has too many tolerations or affinity requirements for CEL.
      variables.passesAtOnce || size(variables.violations) == 0
    messageExpression: "string(variables.passesAtOnce || size(variables.violations) == 0 ? '' : variables.refusal)"
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podfence-pods
  labels: {app.kubernetes.io/name: podfence, app.kubernetes.io/instance: podfence, app.kubernetes.io/component: validating}
  annotations: {argocd.argoproj.io/sync-wave: "1"}
spec: {validationActions: [Deny], policyName: podfence-pods}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podfence-namespaces
  labels: {app.kubernetes.io/name: podfence, app.kubernetes.io/instance: podfence, app.kubernetes.io/component: validating}
  annotations: {argocd.argoproj.io/sync-wave: "1"}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [unused.invalid], apiVersions: [v1], resources: [unused], operations: [CREATE]}]}
  validations: [{expression: "true"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podfence-namespaces
  labels: {app.kubernetes.io/name: podfence, app.kubernetes.io/instance: podfence, app.kubernetes.io/component: validating}
  annotations: {argocd.argoproj.io/sync-wave: "1"}
spec: {validationActions: [Deny], policyName: podfence-namespaces}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podfence-pod-warnings
  labels: {app.kubernetes.io/name: podfence, app.kubernetes.io/instance: podfence, app.kubernetes.io/component: validating}
  annotations: {argocd.argoproj.io/sync-wave: "1"}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [unused.invalid], apiVersions: [v1], resources: [unused], operations: [CREATE]}]}
  validations: [{expression: "true"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podfence-pod-warnings
  labels: {app.kubernetes.io/name: podfence, app.kubernetes.io/instance: podfence, app.kubernetes.io/component: validating}
  annotations: {argocd.argoproj.io/sync-wave: "1"}
spec: {validationActions: [Warn, Audit], policyName: podfence-pod-warnings}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podfence-namespace-warnings
  labels: {app.kubernetes.io/name: podfence, app.kubernetes.io/instance: podfence, app.kubernetes.io/component: validating}
  annotations: {argocd.argoproj.io/sync-wave: "1"}
spec:
  matchConstraints: {resourceRules: [{apiGroups: [unused.invalid], apiVersions: [v1], resources: [unused], operations: [CREATE]}]}
  validations: [{expression: "true"}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podfence-namespace-warnings
  labels: {app.kubernetes.io/name: podfence, app.kubernetes.io/instance: podfence, app.kubernetes.io/component: validating}
  annotations: {argocd.argoproj.io/sync-wave: "1"}
spec: {validationActions: [Warn, Audit], policyName: podfence-namespace-warnings}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podfence-daemon-set-warnings
  labels: {app.kubernetes.io/name: podfence, app.kubernetes.io/instance: podfence, app.kubernetes.io/component: validating}
  annotations:
    podfence/settings-digest: sha256:7c425ad004396a32524e2cf238e9d2590eb25e6d8bf18a8f49c65ffd19cb76fe
    podfence/seal: a3a88297cadfe9dec20b2fea2f026d492a73e56e6cc4bc9747c399c3c2e8312b
    argocd.argoproj.io/sync-wave: "1"
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], resources: [daemonsets], operations: [CREATE, UPDATE]}]
    namespaceSelector: {matchExpressions: [{key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system]}]}
  failurePolicy: Ignore
  variables:
  - {name: isInPool, expression: "request.namespace == 'shop' || request.namespace.startsWith('cloud-')"}
  - {name: ownSelector, expression: "dyn(object).spec.template.spec.?nodeSelector.orValue({})"}
  - name: selector
    expression: |
      [[variables.ownSelector] + (variables.isInPool ? [dyn({'pool': 'old'})] : [])].map(all, all.transformMapEntry(i, labels,
        labels.transformMap(key, value, !all.exists(j, earlier, j < i && key in earlier), value)))[0]
  - name: lackingChoices
    expression: |
      // What makes its Pods stay Pending on some nodes.
      !request.namespace.startsWith('cloud-')
        && (request.operation == 'CREATE' || dyn(object).spec.template != dyn(oldObject).spec.template)
        && size(variables.selector) != size(variables.ownSelector) && variables.isInPool && !('pool' in variables.ownSelector)
        && variables.selector['pool'] == 'old' ? [{'what': 'nodeSelector pool=old', 'source': 'pool "old"'}]
        : []
  - {name: isUnplaced, expression: "size(variables.lackingChoices) > 0"}
  - name: advice
    expression: |
      [['this DaemonSet\'s template lacks its namespace\'s placement, so ' + (size(variables.lackingChoices) > 0
        ? 'its Pods will stay Pending on every other node'
        : 'it will get no Pods on the namespace\'s tainted nodes') + '; in spec.template.spec add '
        + variables.lackingChoices.map(it, it.what).join(' and ')
        + '; if it is a node agent, have an administrator add an exception for it'].join('. ').replace('\n', ' ')]
        .map(text, size(bytes(text)) <= 4800 ? text : text.substring(0, 1200) + '...')[0]
  validations: [{expression: "!variables.isUnplaced", messageExpression: string(variables.advice), reason: Forbidden}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podfence-daemon-set-warnings
  labels: {app.kubernetes.io/name: podfence, app.kubernetes.io/instance: podfence, app.kubernetes.io/component: validating}
  annotations: {argocd.argoproj.io/sync-wave: "1"}
spec: {validationActions: [Warn, Audit], policyName: podfence-daemon-set-warnings}
