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
  name: podfence-gatekeeper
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
    host: gatekeeper
    namespace: podfence-system
    providerUrl: https://podfence.podfence-system.svc/gatekeeper
    caBundle: |
      -----BEGIN CERTIFICATE-----
      MIIBmzCCAUGgAwIBAgIUTsDVWl+6ILzeAqdNlkXxg2+LgHYwCgYIKoZIzj0EAwIw
      IjEgMB4GA1UEAwwXcmVwbGFjZSB0aGlzIGV4YW1wbGUgQ0EwIBcNMjYxMjMxMDIw
      OTA3WhgPMjEyNjEyMDcwMjA5MDdaMCIxIDAeBgNVBAMMF3JlcGxhY2UgdGhpcyBl
      eGFtcGxlIENBMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAExnRjXTQGDCK9b+to
      02Qd9VJoypa/iKFfe8p/fQkM6sNY63xSQP3IlxT1u1COOlazgxeYfB1gWECLHOTB
      6LUTRqNTMFEwHQYDVR0OBBYEFPYc8REMOj+mFXKjfw76WKkptOmaMB8GA1UdIwQY
      MBaAFPYc8REMOj+mFXKjfw76WKkptOmaMA8GA1UdEwEB/wQFMAMBAf8wCgYIKoZI
      zj0EAwIDSAAwRQIgDnGqepcG4lnfUJXrz1rGwIiA7Avt3wQXtCHapQjEFtMCIQDS
      4zsCyF5BJuWvf9MsGZwznl61X2z96V3PyeruX+f0kQ==
      -----END CERTIFICATE-----
    version: "0.1.0"
---
apiVersion: mutations.gatekeeper.sh/v1
kind: Assign
metadata:
  name: podfence-always-6a8b54b0
  labels:
    app.kubernetes.io/managed-by: podfence
  annotations:
    podfence/digest: sha256:d13016483f760de0c37d688e93231a337a3e5b999c3029192c0f29dd74592658
    podfence/server-namespace: podfence-system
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
  annotations:
    podfence/digest: sha256:d13016483f760de0c37d688e93231a337a3e5b999c3029192c0f29dd74592658
    podfence/server-namespace: podfence-system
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
  annotations:
    podfence/digest: sha256:d13016483f760de0c37d688e93231a337a3e5b999c3029192c0f29dd74592658
    podfence/server-namespace: podfence-system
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
  annotations:
    podfence/digest: sha256:d13016483f760de0c37d688e93231a337a3e5b999c3029192c0f29dd74592658
    podfence/server-namespace: podfence-system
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
  annotations:
    podfence/digest: sha256:d13016483f760de0c37d688e93231a337a3e5b999c3029192c0f29dd74592658
    podfence/server-namespace: podfence-system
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
  annotations:
    podfence/digest: sha256:d13016483f760de0c37d688e93231a337a3e5b999c3029192c0f29dd74592658
    podfence/server-namespace: podfence-system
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
  annotations:
    podfence/digest: sha256:d13016483f760de0c37d688e93231a337a3e5b999c3029192c0f29dd74592658
    podfence/server-namespace: podfence-system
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
  annotations:
    podfence/digest: sha256:d13016483f760de0c37d688e93231a337a3e5b999c3029192c0f29dd74592658
    podfence/server-namespace: podfence-system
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
  annotations:
    podfence/digest: sha256:d13016483f760de0c37d688e93231a337a3e5b999c3029192c0f29dd74592658
    podfence/server-namespace: podfence-system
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podfence-gatekeeper-pods
  labels:
    app.kubernetes.io/managed-by: podfence
  annotations:
    podfence/settings-digest: sha256:6df910e173f0a2adc0feb95d10245c1ec5e644ade3b2cce5c7713129cfc0db82
    podfence/seal: ecf39dfc3cfb568921df9152d6f4abbcefec08994031f74424f3be1127a9ce97
    podfence/digest: sha256:d13016483f760de0c37d688e93231a337a3e5b999c3029192c0f29dd74592658
    podfence/server-namespace: podfence-system
spec:
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      resources:
      - pods
      operations:
      - CREATE
      - UPDATE
    - apiGroups:
      - ""
      apiVersions:
      - v1
      resources:
      - pods/ephemeralcontainers
      operations:
      - UPDATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - podfence-system
  failurePolicy: Fail
  variables:
  - name: isCreate
    expression: "request.operation == 'CREATE'"
  - name: subjects
    expression: |
      // A variable that goes through these has a value for the object of the request, [0], and for the stored one, [1].
      variables.isCreate ? [dyn(object)] : [dyn(object), dyn(oldObject)]
  - name: ownPools
    expression: |
      [request.namespace == 'blue' || request.namespace.startsWith('blue-') ? 'blue' : '', request.namespace == 'red'
        || request.namespace.startsWith('red-') ? 'red'
        : '', request.namespace == 'green' || request.namespace.startsWith('green-') ? 'green' : ''].filter(name, name != '')
  - name: onlyPool
    expression: "size(variables.ownPools) == 0 ? '' : variables.ownPools[0]"
  - name: isAnnotated
    expression: |
      // Whether the Namespace has any of them.
      namespaceObject.metadata.?annotations.orValue({}).exists(key, key.startsWith('scheduler.alpha.kubernetes.io/'))
  - name: selectorKey
    expression: "'scheduler.alpha.kubernetes.io/node-selector'"
  - name: annotations
    expression: "namespaceObject.metadata.?annotations.orValue({})"
  - name: selectorPairs
    expression: |
      variables.annotations[?variables.selectorKey].orValue('') == '' ? []
        : variables.annotations[variables.selectorKey].split(',').map(pair, pair.split('=', 2).map(part, part.trim()))
  - name: selectorIsReadable
    expression: |
      variables.selectorPairs.all(pair, size(pair) == 2 && !format.qualifiedName().validate(pair[0]).hasValue()
        && !format.labelValue().validate(pair[1]).hasValue())
  - name: annotatedSelector
    expression: |
      variables.selectorPairs.transformMapEntry(i, pair, variables.selectorIsReadable
        && !variables.selectorPairs.exists(j, later, j > i && later[0] == pair[0]), {pair[0]: pair[1]})
  - name: defaultYieldsTo
    expression: "['blue', 'red', 'green']"
  - name: baseSelector
    expression: "variables.isAnnotated && variables.selectorKey in variables.annotations ? variables.annotatedSelector : {}"
  - name: poolSelectors
    expression: "dyn({'blue': {'pool': 'blue'}, 'red': {'pool': 'red'}, 'green': {'pool': 'green'}})"
  - name: poolSelector
    expression: "variables.poolSelectors[?variables.onlyPool].orValue({})"
  - name: defaultsKey
    expression: "'scheduler.alpha.kubernetes.io/defaultTolerations'"
  - name: readDefaults
    expression: |
      [variables.annotations[?variables.defaultsKey].orValue('')].map(text, text == ''
        || !text.contains('\u000c') && text.replace('}', ',}').replace(']', ',]')
          .matches(r'^\s*(null|\[((\s*(null|\{((\s*"[ !#-Z^-z|~]*"\s*:\s*("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?)\s*,)+|\s*,)\})\s*,)+|\s*,)\])\s*$')
          && !text.matches(r'(?i)"(key|operator|value|effect)"\s*:\s*[^"n\s]|"tolerationSeconds"\s*:\s*(["tf]|-?\d*[.e]|-?\d{16})')
          && !text.matches(r'(?i)"key"\s*:[^}]*"key"\s*:|"value"\s*:[^}]*"value"\s*:|"effect"\s*:[^}]*"effect"\s*:')
          && !text.matches(r'(?i)"operator"\s*:[^}]*"operator"\s*:|"tolerationSeconds"\s*:[^}]*"tolerationSeconds"\s*:'),
        text.findAll(r'\{[^}]*\}|null').map(item, text.contains('['), {'key': dyn((item.find(r'(?i)"key"\s*:\s*"[^"]*"') + '""""')
          .split('"')[3]), 'operator': dyn((item.find(r'(?i)"operator"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
          'value': dyn((item.find(r'(?i)"value"\s*:\s*"[^"]*"') + '""""').split('"')[3]), 'effect': dyn((item
            .find(r'(?i)"effect"\s*:\s*"[^"]*"') + '""""').split('"')[3]), ?'tolerationSeconds': optional.ofNonZeroValue(item
              .find(r'(?i)"tolerationSeconds"\s*:\s*-?[0-9]+')).optMap(found, dyn(int(found.split(':')[1].trim())))}))
  - name: namespaceDefaults
    expression: "variables.isAnnotated && variables.defaultsKey in variables.annotations ? variables.readDefaults[?0].orValue([]) : []"
  - name: invalidNamespaceDefaults
    expression: |
      variables.namespaceDefaults.filter(d, !((d.operator in ['', 'Equal'] ? !format.labelValue().validate(d.value).hasValue()
        : d.operator == 'Exists' ? d.value == '' : d.operator in ['Gt', 'Lt'])
        && (d.key == '' ? d.operator == 'Exists' : !format.qualifiedName().validate(d.key).hasValue())
        && (d.effect == 'NoExecute' || d.effect in ['', 'NoSchedule', 'PreferNoSchedule'] && !has(d.tolerationSeconds))))
  - name: poolTaints
    expression: |
      dyn({'blue': [{'key': 'pool', 'operator': 'Equal', 'value': 'blue', 'effect': 'NoSchedule'}],
        'red': [{'key': 'pool', 'operator': 'Equal', 'value': 'red', 'effect': 'NoSchedule'}], 'green': [{'key': 'pool',
          'operator': 'Equal', 'value': 'green', 'effect': 'NoSchedule'}]})
  - name: defaultsArePlain
    expression: |
      // With a key of its own, a toleration neither covers another nor is covered.
      size(variables.readDefaults) > 0 && size(variables.namespaceDefaults) <= 16
        && variables.namespaceDefaults.all(i, d, d.key != '' && !d.key.startsWith('node.kubernetes.io/')
          && !(d in variables.invalidNamespaceDefaults) && variables.namespaceDefaults.all(j, other, j >= i || other.key != d.key)
          && variables.poolTaints[?variables.onlyPool].orValue([]).all(t, t.key != d.key))
  - name: defaults
    expression: |
      // Merged in, as by the PodTolerationRestriction plugin.
      variables.namespaceDefaults + ((has(dyn(object).spec.resources)
        && (has(dyn(object).spec.resources.requests) || has(dyn(object).spec.resources.limits)) ? [dyn(object).spec]
        : (dyn(object).spec.containers == null ? [] : dyn(object).spec.containers) + dyn(object).spec.?initContainers.orValue([]))
        .all(holder, ['requests', 'limits'].all(kind, ['cpu', 'memory'].all(name, holder.?resources[?kind][?name].orValue('0') == '0')))
        ? []
        : [{'key': 'node.kubernetes.io/memory-pressure', 'operator': 'Exists', 'value': '', 'effect': 'NoSchedule'}])
  - name: whitelistKey
    expression: "'scheduler.alpha.kubernetes.io/tolerationsWhitelist'"
  - name: readWhitelist
    expression: |
      [variables.annotations[?variables.whitelistKey].orValue('')].map(text, text == ''
        || !text.contains('\u000c') && text.replace('}', ',}').replace(']', ',]')
          .matches(r'^\s*(null|\[((\s*(null|\{((\s*"[ !#-Z^-z|~]*"\s*:\s*("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?)\s*,)+|\s*,)\})\s*,)+|\s*,)\])\s*$')
          && !text.matches(r'(?i)"(key|operator|value|effect)"\s*:\s*[^"n\s]|"tolerationSeconds"\s*:\s*(["tf]|-?\d*[.e]|-?\d{16})')
          && !text.matches(r'(?i)"key"\s*:[^}]*"key"\s*:|"value"\s*:[^}]*"value"\s*:|"effect"\s*:[^}]*"effect"\s*:')
          && !text.matches(r'(?i)"operator"\s*:[^}]*"operator"\s*:|"tolerationSeconds"\s*:[^}]*"tolerationSeconds"\s*:'),
        text.findAll(r'\{[^}]*\}|null').map(item, text.contains('['), {'key': dyn((item.find(r'(?i)"key"\s*:\s*"[^"]*"') + '""""')
          .split('"')[3]), 'operator': dyn((item.find(r'(?i)"operator"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
          'value': dyn((item.find(r'(?i)"value"\s*:\s*"[^"]*"') + '""""').split('"')[3]), 'effect': dyn((item
            .find(r'(?i)"effect"\s*:\s*"[^"]*"') + '""""').split('"')[3]), ?'tolerationSeconds': optional.ofNonZeroValue(item
              .find(r'(?i)"tolerationSeconds"\s*:\s*-?[0-9]+')).optMap(found, dyn(int(found.split(':')[1].trim())))}))
  - name: whitelist
    expression: "variables.whitelistKey in variables.annotations ? variables.readWhitelist[?0].orValue([]) : []"
  - name: reservedAt
    expression: "dyn({'pool': {'blue': [0], 'green': [2], 'red': [1]}})"
  - name: passesAtOnce
    expression: |
      // The fast path: a new Pod that has just what it is given, under rules that only add.
      variables.isCreate && dyn(object).spec.containers != null && size(variables.ownPools) <= 1
        && variables.baseSelector.all(key, !(key in variables.poolSelector))
        && !dyn(object).spec.?volumes.orValue([]).exists(v, has(v.image)) && (!variables.isAnnotated || variables.selectorIsReadable)
        && (!variables.isAnnotated || variables.defaultsArePlain) && dyn(object).spec.?tolerations.orValue([])
          == dyn([{'effect': dyn('NoExecute'), 'key': dyn('node.kubernetes.io/not-ready'), 'operator': dyn('Exists'),
            'tolerationSeconds': dyn(300)}, {'effect': dyn('NoExecute'), 'key': dyn('node.kubernetes.io/unreachable'),
              'operator': dyn('Exists'), 'tolerationSeconds': dyn(300)}]) + (variables.defaults + variables.poolTaints[?variables.onlyPool]
                .orValue([])).map(t, t.transformMap(field, value, value != '', value))
        && dyn(object).spec.?nodeSelector.orValue({}) == (size(variables.baseSelector) == 0 ? variables.poolSelector
          : size(variables.poolSelector) == 0 ? variables.baseSelector
          : [dyn(variables.baseSelector), dyn(variables.poolSelector)].transformMapEntry(i, labels, labels))
        && dyn(object).spec.?affinity.?nodeAffinity.orValue({}) == {} && size(dyn(object).spec.?initContainers.orValue([])
          .transformList(i, c, c.?imagePullPolicy.orValue('') != 'Always', {'path': '/spec/initContainers/' + string(i)
            + '/imagePullPolicy', 'value': 'Always'}) + dyn(object).spec.containers.transformList(i, c,
              c.?imagePullPolicy.orValue('') != 'Always', {'path': '/spec/containers/' + string(i) + '/imagePullPolicy',
                'value': 'Always'})) == 0
        && (!variables.isAnnotated || size(variables.readWhitelist) > 0
          && variables.namespaceDefaults.all(d, size(variables.whitelist) == 0 || d in variables.whitelist))
        && variables.namespaceDefaults.all(d, !(d.key in variables.reservedAt)) && !has(dyn(object).spec.nodeName)
  - name: malformedSelector
    expression: |
      variables.selectorIsReadable ? [] : ['annotation ' + variables.selectorKey + ' of Namespace ' + strings.quote(request.namespace)
        + ' is malformed; an administrator must write it as comma-separated key=value pairs, such as env=prod,disk=ssd']
  - name: nodeAffinity
    expression: "variables.subjects.transformList(of, subject, subject.spec.?affinity.?nodeAffinity.orValue({}))"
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
  - name: ownSelector
    expression: "variables.subjects.transformList(of, subject, subject.spec.?nodeSelector.orValue({}))"
  - name: selectors
    expression: |
      (variables.selectorKey in variables.annotations ? [{'source': dyn('annotation ' + variables.selectorKey + ' of Namespace '
        + strings.quote(request.namespace)), 'labels': dyn(variables.annotatedSelector)}]
        : variables.ownPools.exists(placing, placing in variables.defaultYieldsTo) ? []
        : [{'source': dyn('setting podNodeSelector.clusterDefaultNodeSelector'), 'labels': dyn({})}])
        + variables.ownPools.filter(pool, pool in variables.poolSelectors).map(pool, {'source': dyn('pool ' + strings.quote(pool)),
          'labels': dyn(variables.poolSelectors[pool])})
  - name: selector
    expression: |
      variables.subjects.transformList(of, subject, [[variables.ownSelector[of]] + variables.selectors.map(s, s.labels)]
        .map(all, all.transformMapEntry(i, labels, labels.transformMap(key, value, !all.exists(j, earlier, j < i && key in earlier),
          value)))[0])
  - name: canRunAfter
    expression: |
      // Whether a node could run the Pod: before any of its pools, and then after each.
      variables.subjects.transformList(of, subject, ([''] + variables.ownPools).transformList(count, last,
        [variables.ownPools.transformList(i, pool, i < count, pool)].all(soFar, [variables.selector[of]
          .transformMap(key, value, !variables.ownPools.exists(giver, variables.poolSelectors[?giver][?key] == optional.of(value))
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
  - name: poolDemands
    expression: "dyn({'blue': 'pool=blue', 'red': 'pool=red', 'green': 'pool=green'})"
  - name: contradictions
    expression: |
      variables.subjects.transformList(of, subject, variables.ownTerms[of] == [[variables.anyNode]]
        || variables.ownTerms[of].exists(term, size(term) > 0 && term.all(r, r.key in variables.selector[of] || r.operator == 'In'
          ? (r.key in variables.selector[of] ? [variables.selector[of][r.key]] : r.values).exists(value,
            term.all(other, other.key != r.key || (other.operator == 'In' ? value in other.values
              : other.operator == 'NotIn' ? !(value in other.values) : other.operator != 'DoesNotExist'
                && other.values.all(bound, !bound.matches('^[-+]?[0-9]{1,18}$')
                  || value.matches('^[-+]?[0-9]{1,18}$') && (other.operator == 'Gt' ? int(value) > int(bound) : int(value) < int(bound))))))
          : term.all(other, other.key != r.key || (r.operator == 'DoesNotExist' ? other.operator in ['NotIn', 'DoesNotExist']
            : r.operator != 'Gt' || other.operator != 'Lt' || r.values.all(low, other.values.all(high,
              !low.matches('^[-+]?[0-9]{1,18}$') || !high.matches('^[-+]?[0-9]{1,18}$') || int(low) + 1 < int(high)))))))
        || !variables.canRunAfter[of][0] ? []
        : [variables.ownPools[variables.canRunAfter[of].indexOf(false) - 1]].map(pool, 'pool ' + strings.quote(pool) + ' requires '
          + variables.poolDemands[pool]
          + ', which contradicts the Pod\'s nodeSelector or node affinity, or another rule of its namespace, so no node could '
            + 'run the Pod; remove or widen what conflicts'))
  - name: selectorConflicts
    expression: |
      variables.subjects.transformList(of, subject, variables.selectors.all(s, s.labels.all(key, value,
        variables.selector[of][key] == value)) ? []
        : [variables.selectors.map(s, s.labels.transformList(key, value, variables.selector[of][key] != value,
          [variables.selectors.filter(other, optional.of(variables.selector[of][key]) == other.labels[?key]).map(other, other.source)]
            .map(others, 'pod node label selector conflicts with its namespace node label selector: %s %s=%s, but %s requires %s=%s; %s'
              .format([size(others) > 0 ? others[0] + ' requires' : 'the Pod has', key, variables.selector[of][key], s.source, key, value,
                size(others) > 0 ? 'an administrator must make the two agree'
                  : 'remove ' + key + ' from its nodeSelector, or set it to "' + value + '"']))[0]))]
          .map(lists, size(lists) == 1 ? lists[0] : size(lists) == 0 ? [] : lists.transformList(i, inner,
            inner.transformList(j, item, string(i * 100000 + j)).join(' ')).join(' ').findAll('[0-9]+')
            .map(at, lists[int(at) / 100000][int(at) % 100000]))[0])
  - name: nodeConflicts
    expression: "variables.subjects.transformList(of, subject, variables.selectorConflicts[of] + variables.contradictions[of])"
  - name: poolTolerations
    expression: |
      [variables.ownPools.filter(pool, pool in variables.poolTaints).map(pool, variables.poolTaints[pool])]
        .map(lists, size(lists) == 1 ? lists[0] : size(lists) == 0 ? [] : lists.transformList(i, inner,
          inner.transformList(j, item, string(i * 100000 + j)).join(' ')).join(' ').findAll('[0-9]+')
          .map(at, lists[int(at) / 100000][int(at) % 100000]))[0]
  - name: writtenTolerations
    expression: |
      variables.subjects.transformList(of, subject, subject.spec.?tolerations.orValue([]).map(t, {'key': dyn(t.?key.orValue('')),
        'operator': dyn(t.?operator.orValue('') in ['', 'Equal', 'Exists', 'Gt', 'Lt'] && !t.?key.orValue('').contains('*')
          && t == {?'key': t.?key, ?'operator': t.?operator, ?'value': t.?value, ?'effect': t.?effect,
            ?'tolerationSeconds': t.?tolerationSeconds} ? t.?operator.orValue('')
          : 'unknown'), 'value': dyn(t.?value.orValue('')), 'effect': dyn(t.?effect.orValue('')),
        ?'tolerationSeconds': t.?tolerationSeconds}))
  - name: requester
    expression: "request.userInfo.?username.orValue('')"
  - name: claimedDaemonSets
    expression: |
      // Anyone can write an ownerReference. It counts only if the sender vouches for it.
      dyn(object).?metadata.?ownerReferences.orValue([]).filter(owner, owner.kind == 'DaemonSet' && owner.?controller.orValue(false)
        && !owner.?apiVersion.orValue('').contains('.')).map(owner, owner.name)
  - name: plainDaemonTolerations
    expression: |
      dyn([{'key': 'node.kubernetes.io/not-ready', 'operator': 'Exists', 'value': '', 'effect': 'NoExecute'},
        {'key': 'node.kubernetes.io/unreachable', 'operator': 'Exists', 'value': '', 'effect': 'NoExecute'},
        {'key': 'node.kubernetes.io/disk-pressure', 'operator': 'Exists', 'value': '', 'effect': 'NoSchedule'},
        {'key': 'node.kubernetes.io/memory-pressure', 'operator': 'Exists', 'value': '', 'effect': 'NoSchedule'},
        {'key': 'node.kubernetes.io/pid-pressure', 'operator': 'Exists', 'value': '', 'effect': 'NoSchedule'},
        {'key': 'node.kubernetes.io/unschedulable', 'operator': 'Exists', 'value': '', 'effect': 'NoSchedule'}])
  - name: daemonTolerations
    expression: |
      // What the DaemonSet controller adds to each of its Pods.
      !(variables.requester == 'system:serviceaccount:kube-system:daemon-set-controller'
        || variables.requester == 'system:kube-controller-manager' && size(variables.claimedDaemonSets) > 0) ? []
        : variables.plainDaemonTolerations + (dyn(object).spec.?hostNetwork.orValue(false)
          ? dyn([{'key': 'node.kubernetes.io/network-unavailable', 'operator': 'Exists', 'value': '', 'effect': 'NoSchedule'}])
          : [])
  - name: apiServerTolerations
    expression: |
      dyn([{'key': dyn('node.kubernetes.io/not-ready'), 'operator': dyn('Exists'), 'value': dyn(''), 'effect': dyn('NoExecute'),
        'tolerationSeconds': dyn(300)}, {'key': dyn('node.kubernetes.io/unreachable'), 'operator': dyn('Exists'), 'value': dyn(''),
          'effect': dyn('NoExecute'), 'tolerationSeconds': dyn(300)}])
  - name: missingDefaults
    expression: |
      // Those that the Pod has already, as it does in the second pass, need no comparing.
      variables.defaults.filter(d, !(d in variables.writtenTolerations[0]))
  - name: missingPoolTolerations
    expression: "variables.poolTolerations.filter(t, !(t in variables.writtenTolerations[0]))"
  - name: missingCount
    expression: "size(variables.missingDefaults) + size(variables.missingPoolTolerations)"
  - name: hasTooManyToAdd
    expression: |
      size(variables.defaults) + size(variables.poolTolerations) > 0 && (size(variables.writtenTolerations[0]) + variables.missingCount
        > 1024
        || (size(variables.writtenTolerations[0]) + variables.missingCount) * variables.missingCount > 12000)
  - name: tolerationsForm
    expression: |
      'a JSON list of tolerations, such as [{"key":"spot","operator":"Exists"}]'
  - name: newDefaults
    expression: |
      // Those that neither the Pod nor a wider default covers.
      [size(variables.writtenTolerations[0])].map(own, variables.missingDefaults.transformList(i, d,
        !(variables.writtenTolerations[0] + variables.missingDefaults).exists(j, t, t == d ? j < own + i
          : (t.key == d.key || t.key == '' && t.operator == 'Exists') && (t == d
            || (t.effect == d.effect || t.effect == '')
              && (t.operator == 'Exists' || t.operator in ['', 'Equal'] && d.operator == 'Equal' && t.value == d.value)
              && (t.effect != 'NoExecute' || !has(t.tolerationSeconds)
                || has(d.tolerationSeconds) && d.tolerationSeconds <= t.tolerationSeconds))
            && (j < own || j > own + i || !((d.key == t.key || d.key == '' && d.operator == 'Exists')
              && (d == t || (d.effect == t.effect || d.effect == '')
                && (d.operator == 'Exists' || d.operator in ['', 'Equal'] && t.operator == 'Equal' && d.value == t.value)
                && (d.effect != 'NoExecute' || !has(d.tolerationSeconds)
                  || has(t.tolerationSeconds) && t.tolerationSeconds <= d.tolerationSeconds))))), d))[0]
  - name: invalidDefaults
    expression: "variables.hasTooManyToAdd ? [] : variables.newDefaults.filter(d, d in variables.invalidNamespaceDefaults)"
  - name: defaultsViolations
    expression: |
      (variables.hasTooManyToAdd ? [size(variables.writtenTolerations[0]) + variables.missingCount]
        .map(count, count > 1024 || count * variables.missingCount > 12000, 'the Pod would have ' + string(count) + ' tolerations, '
          + (count > 1024 ? 'over the limit of 1024' : 'too many to compare within the CEL policies\' limit of 12000 pairs')
          + '; replace some by one with operator Exists')
        : []) + (size(variables.readDefaults) > 0 ? [] : ['annotation ' + variables.defaultsKey + ' of Namespace '
          + strings.quote(request.namespace) + ' is malformed, or more than the CEL policies can read; an administrator must write it as '
          + variables.tolerationsForm + ', with each field once and no escapes']) + variables.invalidDefaults.map(d,
            'annotation ' + variables.defaultsKey + ' of Namespace ' + strings.quote(request.namespace) + ' is malformed: {'
              + ['key', 'operator', 'value', 'effect', 'tolerationSeconds'].filter(f, f in d && d[f] != '').map(f, f + ': ' + string(d[f]))
                .join(', ') + '} would make the Pod invalid; an administrator must write it as ' + variables.tolerationsForm)
  - name: lackingLabels
    expression: |
      variables.subjects.transformList(of, subject, size(variables.selector[of]) == size(variables.ownSelector[of]) ? []
        : [variables.selectors.map(s, s.labels.transformList(key, value, !(key in variables.ownSelector[of])
          && variables.selector[of][key] == value, {'what': 'nodeSelector ' + key + '=' + string(value), 'source': string(s.source)}))]
          .map(lists, size(lists) == 1 ? lists[0] : size(lists) == 0 ? [] : lists.transformList(i, inner,
            inner.transformList(j, item, string(i * 100000 + j)).join(' ')).join(' ').findAll('[0-9]+')
            .map(at, lists[int(at) / 100000][int(at) % 100000]))[0])
  - name: omissions
    expression: |
      variables.subjects.transformList(of, subject, variables.lackingLabels[of].map(it, 'the Pod lacks ' + it.what + ', which ' + it.source
        + ' requires; add that, or ask an administrator why it was not added'))
  - name: choiceHasChanged
    expression: |
      // A Pod with scheduling gates can still change its choice of nodes.
      dyn(object).spec.?nodeSelector != dyn(oldObject).spec.?nodeSelector
        || dyn(object).spec.?affinity.?nodeAffinity != dyn(oldObject).spec.?affinity.?nodeAffinity
  - name: withDefaults
    expression: "variables.writtenTolerations[0] + variables.newDefaults.filter(d, !(d in variables.invalidDefaults))"
  - name: addedTolerations
    expression: |
      variables.hasTooManyToAdd ? [] : variables.withDefaults.transformList(i, t, i >= size(variables.writtenTolerations[0]), t)
        + variables.missingPoolTolerations.transformList(i, wanted, variables.missingPoolTolerations.indexOf(wanted) == i
          && !variables.withDefaults.exists(t, (t.key == wanted.key || t.key == '' && t.operator == 'Exists')
            && (t == wanted || (t.effect == wanted.effect || t.effect == '')
              && (t.operator == 'Exists' || t.operator in ['', 'Equal'] && wanted.operator == 'Equal' && t.value == wanted.value)
              && (t.effect != 'NoExecute' || !has(t.tolerationSeconds)
                || has(wanted.tolerationSeconds) && wanted.tolerationSeconds <= t.tolerationSeconds))), wanted)
  - name: judgedTolerations
    expression: |
      // All of a new Pod's, and those that an update adds at the end.
      variables.isCreate ? variables.writtenTolerations[0] + variables.addedTolerations
        : variables.writtenTolerations[0].transformList(i, t, (i >= size(variables.writtenTolerations[1])
          || t != variables.writtenTolerations[1][i])
          && (t.operator == 'unknown' || !(t in variables.writtenTolerations[1])), t)
  - name: choiceViolations
    expression: "variables.subjects.transformList(of, subject, variables.nodeConflicts[of] + variables.omissions[of])"
  - name: placementViolations
    expression: |
      // An update is judged by what it changes.
      variables.isCreate ? variables.malformedSelector + variables.nodeConflicts[0] + variables.defaultsViolations + variables.omissions[0]
        : !variables.choiceHasChanged ? []
        : (variables.malformedSelector + variables.choiceViolations[0]).filter(v, !(v in variables.choiceViolations[1]))
  - name: allowedTolerations
    expression: |
      // What its pools grant never counts against it.
      variables.whitelist + [variables.ownPools.map(pool, variables.poolTaints[?pool].orValue([]))]
        .map(lists, size(lists) == 1 ? lists[0] : size(lists) == 0 ? [] : lists.transformList(i, inner,
          inner.transformList(j, item, string(i * 100000 + j)).join(' ')).join(' ').findAll('[0-9]+')
          .map(at, lists[int(at) / 100000][int(at) % 100000]))[0]
  - name: tooManyToCheck
    expression: |
      [size(variables.judgedTolerations)].map(count, count > 1024 || count * (size(variables.allowedTolerations) + 1) > 12000,
        'the Pod would have ' + string(count) + ' tolerations, ' + (count > 1024 ? 'over the limit of 1024'
          : 'too many to compare within the CEL policies\' limit of 12000 pairs') + '; replace some by one with operator Exists')
  - name: kubernetesTolerations
    expression: |
      // Neither does what Kubernetes adds by itself, in exactly that form.
      variables.judgedTolerations.filter(t, t in variables.daemonTolerations
        || t == {'key': 'node.kubernetes.io/memory-pressure', 'operator': 'Exists', 'value': '', 'effect': 'NoSchedule'}
        || variables.apiServerTolerations.exists(added, t.key == added.key && t.operator == 'Exists' && t.effect == added.effect
          && has(t.tolerationSeconds) && t.tolerationSeconds <= added.tolerationSeconds))
  - name: unlistedTolerations
    expression: |
      // Where defaults are merged in, Kubernetes' plugin drops whatever another toleration covers before it judges.
      variables.judgedTolerations.filter(t, t.operator == 'unknown' || !(t in variables.kubernetesTolerations)
        && !variables.allowedTolerations.exists(allowed, (allowed.key == t.key || allowed.key == '' && allowed.operator == 'Exists')
          && (allowed == t || (allowed.effect == t.effect || allowed.effect == '')
            && (allowed.operator == 'Exists'
              || allowed.operator in ['', 'Equal'] && (t.operator == '' || t.operator == 'Equal') && allowed.value == t.value)
            && (allowed.effect != 'NoExecute' || !has(allowed.tolerationSeconds)
              || has(t.tolerationSeconds) && t.tolerationSeconds <= allowed.tolerationSeconds)))
        && !(variables.isCreate && size(variables.defaults) > 0 && variables.kubernetesTolerations.exists(own,
          (own.key == t.key || own.key == '' && own.operator == 'Exists') && (own == t
            || (own.effect == t.effect || own.effect == '')
              && (own.operator == 'Exists' || own.operator in ['', 'Equal'] && t.operator == 'Equal' && own.value == t.value)
              && (own.effect != 'NoExecute' || !has(own.tolerationSeconds)
                || has(t.tolerationSeconds) && t.tolerationSeconds <= own.tolerationSeconds)))))
  - name: whitelistViolations
    expression: |
      size(variables.whitelist) == 0 ? (size(variables.readWhitelist) > 0 ? []
        : ['annotation ' + variables.whitelistKey + ' of Namespace ' + strings.quote(request.namespace)
          + ' is malformed, or more than the CEL policies can read; an administrator must write it as ' + variables.tolerationsForm
          + ', with each field once and no escapes'])
        : size(variables.tooManyToCheck) > 0 ? variables.tooManyToCheck : size(variables.unlistedTolerations) == 0 ? []
        : [('pod tolerations (possibly merged with namespace default tolerations) conflict with its %s whitelist: %s is not '
          + 'covered by %s, which allows %s; remove it, or have it whitelisted').format([variables.whitelistKey in variables.annotations
            ? 'namespace'
            : 'cluster', variables.unlistedTolerations.transformList(i, t, i < 5, 'toleration {' + ['key', 'operator', 'value', 'effect',
              'tolerationSeconds'].filter(f, f in t && t[f] != '').map(f, f + ': ' + string(t[f])).join(', ') + '}').join(' and '),
            variables.whitelistKey in variables.annotations ? 'annotation ' + variables.whitelistKey + ' of Namespace '
              + strings.quote(request.namespace)
              : 'setting podTolerationRestriction.whitelist', variables.whitelist.transformList(i, t, i < 12,
                '{' + ['key', 'operator', 'value', 'effect', 'tolerationSeconds'].filter(f, f in t && t[f] != '')
                  .map(f, f + ': ' + string(t[f])).join(', ') + '}').join(', ')])]
  - name: reservedTaints
    expression: |
      dyn([{'pool': 'blue', 'key': 'pool', 'value': 'blue', 'effect': 'NoSchedule'}, {'pool': 'red', 'key': 'pool', 'value': 'red',
        'effect': 'NoSchedule'}, {'pool': 'green', 'key': 'pool', 'value': 'green', 'effect': 'NoSchedule'}])
  - name: trespassers
    expression: |
      variables.judgedTolerations.map(t, {'toleration': dyn(t), 'entered': dyn(t.operator != 'unknown' && t.key != ''
        && !(t.key in variables.reservedAt) ? []
        : (t.key == '' || !(t.operator in ['', 'Equal']) ? variables.reservedTaints
          : (variables.reservedAt[t.key][?t.value].orValue([]) + variables.reservedAt[t.key][?'*'].orValue([]))
            .map(at, variables.reservedTaints[at])).filter(r, !has(r.fixedValues) ? (t.operator == 'unknown'
              || (t.key == '' || t.key == r.key) && (t.effect == '' || t.effect == r.effect)
                && (t.operator in ['', 'Equal'] ? t.value == r.value : t.operator == 'Exists'
                  || t.operator in ['Gt', 'Lt'] && [dyn(t.value), dyn(r.value)].all(number, number.matches('^[-+]?[0-9]+$'))
                    && (!t.value.matches('^[-+]?[0-9]{1,18}$') || !r.value.matches('^[-+]?[0-9]{1,18}$')
                      || (t.operator == 'Gt' ? int(r.value) > int(t.value) : int(r.value) < int(t.value)))))
              && !(r.pool in variables.ownPools)
              : t.operator == 'unknown' || (t.key == '' || t.key == r.key) && (t.effect == '' || t.effect == r.effect)
                && !(t.operator in ['', 'Equal'] && (t.value in r.fixedValues
                  || r.pool in variables.ownPools
                    && variables.poolTaints[r.pool].exists(own, own.key == r.key && own.value == t.value)))))})
        .filter(it, size(it.entered) > 0)
  - name: trespasses
    expression: |
      variables.trespassers.transformList(i, it, i < 3, [it.entered[0]].map(r,
        ('toleration %s tolerates %s of exclusive %s, and namespace %s %s; remove the toleration, or narrow its key and '
          + 'value, or ask an administrator for those nodes or an exception').format(['{' + ['key', 'operator', 'value', 'effect',
            'tolerationSeconds'].filter(f, f in it.toleration && it.toleration[f] != '').map(f, f + ': ' + string(it.toleration[f]))
            .join(', ') + '}', has(r.fixedValues) ? 'other tenants\' values of taint ' + r.key
              : 'taint ' + r.key + (r.value == '' ? '' : '=' + r.value) + ':' + r.effect, 'pool ' + strings.quote(r.pool),
            strings.quote(request.namespace), !has(r.fixedValues) ? 'is not a member'
              : !(r.pool in variables.ownPools) ? 'has no value of its own'
              : 'may tolerate only ' + r.key + '=' + variables.poolTaints[r.pool].filter(own, own.key == r.key)[0].value]))[0])
  - name: allCachedImages
    expression: |
      variables.subjects.transformList(of, subject, subject.spec.?initContainers.orValue([]).transformList(i, c,
        c.?imagePullPolicy.orValue('') != 'Always', {'what': 'imagePullPolicy: Always on init container ' + strings.quote(c.name),
          'source': 'plugin AlwaysPullImages', 'image': string(c.?image.orValue('')), 'path': '/spec/initContainers/' + string(i)
            + '/imagePullPolicy'}) + (subject.spec.containers == null ? []
              : subject.spec.containers.transformList(i, c, c.?imagePullPolicy.orValue('') != 'Always',
                {'what': 'imagePullPolicy: Always on container ' + strings.quote(c.name), 'source': 'plugin AlwaysPullImages',
                  'image': string(c.?image.orValue('')), 'path': '/spec/containers/' + string(i) + '/imagePullPolicy'}))
        + subject.spec.?ephemeralContainers.orValue([]).transformList(i, c, c.?imagePullPolicy.orValue('') != 'Always',
          {'what': 'imagePullPolicy: Always on ephemeral container ' + strings.quote(c.name), 'source': 'plugin AlwaysPullImages',
            'image': string(c.?image.orValue('')), 'path': '/spec/ephemeralContainers/' + string(i) + '/imagePullPolicy'})
        + subject.spec.?volumes.orValue([]).transformList(i, v, has(v.image) && v.image.?pullPolicy.orValue('') != 'Always',
          {'what': 'pullPolicy: Always on image volume ' + strings.quote(v.name), 'source': 'plugin AlwaysPullImages',
            'image': string(v.image.?reference.orValue('')), 'path': '/spec/volumes/' + string(i) + '/image/pullPolicy'}))
  - name: cachedImages
    expression: |
      // Of an update, only those that it brings in.
      variables.isCreate ? variables.allCachedImages[0] : variables.allCachedImages[0].filter(it, !(it in variables.allCachedImages[1]))
  - name: violations
    expression: |
      !(!(request.namespace == 'kube-system' || request.?dryRun.orValue(false) && object.metadata.name.startsWith('podfence-dry-run'))
        && !('system:nodes' in request.userInfo.?groups.orValue([])
          && dyn(object).?metadata.?annotations[?'kubernetes.io/config.mirror'].hasValue())) ? []
        : variables.placementViolations + (size(variables.judgedTolerations) > 0 ? [size(variables.writtenTolerations[0])]
          .map(count, count > 1024, 'the Pod would have ' + string(count) + ' tolerations, ' + (count > 1024 ? 'over the limit of 1024'
            : 'too many to compare within the CEL policies\' limit of 12000 pairs') + '; replace some by one with operator Exists')
          + variables.whitelistViolations + variables.trespasses
          : []) + (variables.isCreate ? (!has(dyn(object).spec.nodeName) ? []
            : ['the Pod sets nodeName ' + strings.quote(dyn(object).spec.nodeName)
              + ', which skips the scheduler, and exclusive pool "blue" implies denyNodeName; remove nodeName, and select the '
                + 'node by its kubernetes.io/hostname label, or have an administrator add an exception with rules: [nodeName] to '
                + 'setting exceptions'])
            : []) + (variables.isCreate || request.?subResource.orValue('') == 'ephemeralcontainers'
              ? variables.cachedImages.map(it, 'the Pod lacks ' + it.what + ', which ' + it.source
                + ' requires; add that, or ask an administrator why it was not added')
              : variables.cachedImages.map(it, 'image ' + strings.quote(it.image) + ' needs ' + it.what + ', which ' + it.source
                + ' requires, and that field is immutable; recreate the Pod instead'))
  - name: refusal
    expression: |
      [variables.violations.join('. ').replace('\n', ' ')].map(text, size(bytes(text)) <= 4800 ? text : text.substring(0, 1200) + '...')[0]
  validations:
  - expression: |
      // If the cost limit is exceeded here, the object and its pools have too many tolerations or affinity requirements.
      variables.passesAtOnce || size(variables.violations) == 0
    messageExpression: "string(variables.passesAtOnce || size(variables.violations) == 0 ? '' : variables.refusal)"
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podfence-gatekeeper-pods
  labels:
    app.kubernetes.io/managed-by: podfence
  annotations:
    podfence/digest: sha256:d13016483f760de0c37d688e93231a337a3e5b999c3029192c0f29dd74592658
    podfence/server-namespace: podfence-system
spec:
  validationActions:
  - Deny
  policyName: podfence-gatekeeper-pods
  matchResources:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - gatekeeper-system
      - key: admission.gatekeeper.sh/ignore
        operator: DoesNotExist
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podfence-gatekeeper-namespaces
  labels:
    app.kubernetes.io/managed-by: podfence
  annotations:
    podfence/settings-digest: sha256:6df910e173f0a2adc0feb95d10245c1ec5e644ade3b2cce5c7713129cfc0db82
    podfence/seal: "9e7cb8811be2e6dc14ef0d06ebaf9f5d87a934718010d71049503829321678ff"
    podfence/digest: sha256:d13016483f760de0c37d688e93231a337a3e5b999c3029192c0f29dd74592658
    podfence/server-namespace: podfence-system
spec:
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      resources:
      - namespaces
      operations:
      - CREATE
      - UPDATE
    - apiGroups:
      - ""
      apiVersions:
      - v1
      resources:
      - namespaces/status
      - namespaces/finalize
      operations:
      - UPDATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - podfence-system
  failurePolicy: Fail
  variables:
  - name: namespaceName
    expression: |
      // The API server draws the five random characters of a generated name after mutating admission.
      dyn(object) == null ? '' : dyn(object).metadata.?name.orValue(dyn(object).metadata.?generateName.orValue('') + 'xxxxx')
  - name: isExemptNamespace
    expression: "variables.namespaceName == 'kube-system'"
  - name: annotations
    expression: "dyn(object) == null ? {} : dyn(object).metadata.?annotations.orValue({})"
  - name: selectorKey
    expression: "'scheduler.alpha.kubernetes.io/node-selector'"
  - name: oldAnnotations
    expression: "dyn(oldObject) == null ? {} : dyn(oldObject).metadata.?annotations.orValue({})"
  - name: malformedSelector
    expression: |
      variables.annotations[?variables.selectorKey].orValue('') == '' || variables.annotations[variables.selectorKey].split(',')
        .map(pair, pair.split('=', 2).map(part, part.trim())).all(pair, size(pair) == 2
          && !format.qualifiedName().validate(pair[0]).hasValue() && !format.labelValue().validate(pair[1]).hasValue()) ? []
        : ['annotation ' + variables.selectorKey + ' of Namespace ' + strings.quote(variables.namespaceName)
          + ' is malformed; an administrator must write it as comma-separated key=value pairs, such as env=prod,disk=ssd']
  - name: defaultsKey
    expression: "'scheduler.alpha.kubernetes.io/defaultTolerations'"
  - name: readDefaults
    expression: |
      [variables.annotations[?variables.defaultsKey].orValue('')].map(text, text == ''
        || !text.contains('\u000c') && text.replace('}', ',}').replace(']', ',]')
          .matches(r'^\s*(null|\[((\s*(null|\{((\s*"[ !#-Z^-z|~]*"\s*:\s*("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?)\s*,)+|\s*,)\})\s*,)+|\s*,)\])\s*$')
          && !text.matches(r'(?i)"(key|operator|value|effect)"\s*:\s*[^"n\s]|"tolerationSeconds"\s*:\s*(["tf]|-?\d*[.e]|-?\d{16})')
          && !text.matches(r'(?i)"key"\s*:[^}]*"key"\s*:|"value"\s*:[^}]*"value"\s*:|"effect"\s*:[^}]*"effect"\s*:')
          && !text.matches(r'(?i)"operator"\s*:[^}]*"operator"\s*:|"tolerationSeconds"\s*:[^}]*"tolerationSeconds"\s*:'),
        text.findAll(r'\{[^}]*\}|null').map(item, text.contains('['), {'key': dyn((item.find(r'(?i)"key"\s*:\s*"[^"]*"') + '""""')
          .split('"')[3]), 'operator': dyn((item.find(r'(?i)"operator"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
          'value': dyn((item.find(r'(?i)"value"\s*:\s*"[^"]*"') + '""""').split('"')[3]), 'effect': dyn((item
            .find(r'(?i)"effect"\s*:\s*"[^"]*"') + '""""').split('"')[3]), ?'tolerationSeconds': optional.ofNonZeroValue(item
              .find(r'(?i)"tolerationSeconds"\s*:\s*-?[0-9]+')).optMap(found, dyn(int(found.split(':')[1].trim())))}))
  - name: tolerationsForm
    expression: |
      'a JSON list of tolerations, such as [{"key":"spot","operator":"Exists"}]'
  - name: whitelistKey
    expression: "'scheduler.alpha.kubernetes.io/tolerationsWhitelist'"
  - name: readWhitelist
    expression: |
      [variables.annotations[?variables.whitelistKey].orValue('')].map(text, text == ''
        || !text.contains('\u000c') && text.replace('}', ',}').replace(']', ',]')
          .matches(r'^\s*(null|\[((\s*(null|\{((\s*"[ !#-Z^-z|~]*"\s*:\s*("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d+)?)\s*,)+|\s*,)\})\s*,)+|\s*,)\])\s*$')
          && !text.matches(r'(?i)"(key|operator|value|effect)"\s*:\s*[^"n\s]|"tolerationSeconds"\s*:\s*(["tf]|-?\d*[.e]|-?\d{16})')
          && !text.matches(r'(?i)"key"\s*:[^}]*"key"\s*:|"value"\s*:[^}]*"value"\s*:|"effect"\s*:[^}]*"effect"\s*:')
          && !text.matches(r'(?i)"operator"\s*:[^}]*"operator"\s*:|"tolerationSeconds"\s*:[^}]*"tolerationSeconds"\s*:'),
        text.findAll(r'\{[^}]*\}|null').map(item, text.contains('['), {'key': dyn((item.find(r'(?i)"key"\s*:\s*"[^"]*"') + '""""')
          .split('"')[3]), 'operator': dyn((item.find(r'(?i)"operator"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
          'value': dyn((item.find(r'(?i)"value"\s*:\s*"[^"]*"') + '""""').split('"')[3]), 'effect': dyn((item
            .find(r'(?i)"effect"\s*:\s*"[^"]*"') + '""""').split('"')[3]), ?'tolerationSeconds': optional.ofNonZeroValue(item
              .find(r'(?i)"tolerationSeconds"\s*:\s*-?[0-9]+')).optMap(found, dyn(int(found.split(':')[1].trim())))}))
  - name: malformedAnnotations
    expression: |
      (variables.annotations[?variables.selectorKey] != variables.oldAnnotations[?variables.selectorKey] ? variables.malformedSelector : [])
        + (variables.annotations[?variables.defaultsKey] != variables.oldAnnotations[?variables.defaultsKey]
          ? (size(variables.readDefaults) > 0 ? [] : ['annotation ' + variables.defaultsKey + ' of Namespace '
            + strings.quote(variables.namespaceName)
            + ' is malformed, or more than the CEL policies can read; an administrator must write it as ' + variables.tolerationsForm
            + ', with each field once and no escapes']) + variables.readDefaults[?0].orValue([]).filter(t,
              !((t.operator in ['', 'Equal'] ? !format.labelValue().validate(t.value).hasValue() : t.operator == 'Exists' ? t.value == ''
                : t.operator in ['Gt', 'Lt'])
                && (t.key == '' ? t.operator == 'Exists' : !format.qualifiedName().validate(t.key).hasValue())
                && (t.effect == 'NoExecute' || t.effect in ['', 'NoSchedule', 'PreferNoSchedule'] && !has(t.tolerationSeconds))))
              .map(t, 'annotation ' + variables.defaultsKey + ' of Namespace ' + strings.quote(variables.namespaceName) + ' is malformed: {'
                + ['key', 'operator', 'value', 'effect', 'tolerationSeconds'].filter(f, f in t && t[f] != '')
                  .map(f, f + ': ' + string(t[f])).join(', ') + '} would make the Pod invalid; an administrator must write it as '
                + variables.tolerationsForm)
          : []) + (variables.annotations[?variables.whitelistKey] != variables.oldAnnotations[?variables.whitelistKey]
            ? (size(variables.readWhitelist) > 0 ? [] : ['annotation ' + variables.whitelistKey + ' of Namespace '
              + strings.quote(variables.namespaceName)
              + ' is malformed, or more than the CEL policies can read; an administrator must write it as ' + variables.tolerationsForm
              + ', with each field once and no escapes'])
            : [])
  - name: isCreate
    expression: "request.operation == 'CREATE'"
  - name: title
    expression: "'Namespace ' + strings.quote(variables.namespaceName)"
  - name: faults
    expression: "variables.isExemptNamespace ? [] : variables.malformedAnnotations"
  - name: namesTenantProbe
    expression: "request.?name.orValue('') == 'podfence-dry-run-as-tenant' && request.?dryRun.orValue(false)"
  - name: ownPools
    expression: |
      [variables.namespaceName == 'blue' || variables.namespaceName.startsWith('blue-') ? 'blue' : '',
        variables.namespaceName == 'red' || variables.namespaceName.startsWith('red-') ? 'red' : '',
        variables.namespaceName == 'green' || variables.namespaceName.startsWith('green-') ? 'green' : ''].filter(name, name != '')
  - name: oldNamespaceName
    expression: |
      dyn(oldObject) == null ? '' : dyn(oldObject).metadata.?name.orValue(dyn(oldObject).metadata.?generateName.orValue('') + 'xxxxx')
  - name: oldOwnPools
    expression: |
      [variables.oldNamespaceName == 'blue' || variables.oldNamespaceName.startsWith('blue-') ? 'blue' : '',
        variables.oldNamespaceName == 'red' || variables.oldNamespaceName.startsWith('red-') ? 'red' : '',
        variables.oldNamespaceName == 'green' || variables.oldNamespaceName.startsWith('green-') ? 'green' : ''].filter(name, name != '')
  - name: guardedActions
    expression: |
      variables.isExemptNamespace ? (variables.isCreate ? ['create ' + variables.title + ', which would be exempt'] : [])
        : [dyn(variables.selectorKey), dyn(variables.defaultsKey), dyn(variables.whitelistKey)].filter(key,
          variables.annotations[?key] != variables.oldAnnotations[?key]).map(key, (!(key in variables.oldAnnotations) ? 'add'
            : key in variables.annotations ? 'change' : 'remove') + ' annotation ' + key + ' of ' + variables.title)
          + variables.ownPools.filter(name, !(name in variables.oldOwnPools)).map(name, 'move ' + variables.title + ' into pool '
            + strings.quote(name)) + variables.oldOwnPools.filter(name, !(name in variables.ownPools))
              .map(name, 'move ' + variables.title + ' out of pool ' + strings.quote(name)) + (dyn(object) != null
                && 'admission.gatekeeper.sh/ignore' in dyn(object).metadata.?labels.orValue({})
                && !(dyn(oldObject) != null && 'admission.gatekeeper.sh/ignore' in dyn(oldObject).metadata.?labels.orValue({}))
                ? ['add label admission.gatekeeper.sh/ignore to ' + variables.title + ', which hides it from Gatekeeper']
                : [])
  - name: passesGuard
    expression: |
      // A Role outlives its Namespace if that is finalized early, and would let its tenant apply it anew without labels.
      !variables.namesTenantProbe && request.userInfo.?groups.orValue([]).exists(name, name == 'system:masters')
        || size(variables.guardedActions) == 0
          && (!variables.isCreate || variables.namesTenantProbe || authorizer.group('').resource('namespaces').check('create').allowed())
        || !variables.namesTenantProbe && authorizer.group('').resource('namespaces').check('update').allowed()
  - name: guardAdvice
    expression: |
      'setting namespaceGuard leaves that to whoever may update namespaces cluster-wide; have an administrator grant '
        + 'that right, or list the user in namespaceGuard.trustedUsers with clusterWide: true'
  - name: requester
    expression: "variables.namesTenantProbe ? 'podfence-dry-run-as-tenant' : request.userInfo.?username.orValue('')"
  - name: complaints
    expression: |
      // What to say if it is refused. Unlike the verdict, this does not touch the authorizer.
      size(variables.faults) > 0 ? variables.faults : (size(variables.guardedActions) > 0 ? variables.guardedActions.map(action,
        action + '; ' + variables.guardAdvice)
        : ['create ' + variables.title
          + '; setting namespaceGuard leaves that to whoever may create namespaces cluster-wide, and a Role is not enough'])
        .map(complaint, 'user ' + strings.quote(variables.requester) + ' may not ' + complaint)
  - name: violations
    expression: "size(variables.faults) == 0 && variables.passesGuard ? [] : variables.complaints"
  - name: refusal
    expression: |
      [variables.complaints.join('. ').replace('\n', ' ')].map(text, size(bytes(text)) <= 4800 ? text : text.substring(0, 1200) + '...')[0]
  validations:
  - expression: |
      size(variables.violations) == 0
    messageExpression: string(variables.refusal)
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podfence-gatekeeper-namespaces
  labels:
    app.kubernetes.io/managed-by: podfence
  annotations:
    podfence/digest: sha256:d13016483f760de0c37d688e93231a337a3e5b999c3029192c0f29dd74592658
    podfence/server-namespace: podfence-system
spec:
  validationActions:
  - Deny
  policyName: podfence-gatekeeper-namespaces
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podfence-gatekeeper-namespace-warnings
  labels:
    app.kubernetes.io/managed-by: podfence
  annotations:
    podfence/digest: sha256:d13016483f760de0c37d688e93231a337a3e5b999c3029192c0f29dd74592658
    podfence/server-namespace: podfence-system
spec:
  matchConstraints:
    resourceRules:
    - apiGroups:
      - unused.invalid
      apiVersions:
      - v1
      resources:
      - unused
      operations:
      - CREATE
  validations:
  - expression: "true"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podfence-gatekeeper-namespace-warnings
  labels:
    app.kubernetes.io/managed-by: podfence
  annotations:
    podfence/digest: sha256:d13016483f760de0c37d688e93231a337a3e5b999c3029192c0f29dd74592658
    podfence/server-namespace: podfence-system
spec:
  validationActions:
  - Warn
  - Audit
  policyName: podfence-gatekeeper-namespace-warnings
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podfence-gatekeeper-bindings
  labels:
    app.kubernetes.io/managed-by: podfence
  annotations:
    podfence/settings-digest: sha256:6df910e173f0a2adc0feb95d10245c1ec5e644ade3b2cce5c7713129cfc0db82
    podfence/seal: "12468d5b09a1053fabb64e342acd3550c44e5df1ca8f55e48dbfd54d6aaaf8a0"
    podfence/digest: sha256:d13016483f760de0c37d688e93231a337a3e5b999c3029192c0f29dd74592658
    podfence/server-namespace: podfence-system
spec:
  matchConstraints:
    resourceRules:
    - apiGroups:
      - ""
      apiVersions:
      - v1
      resources:
      - pods/binding
      - bindings
      operations:
      - "*"
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
        - podfence-system
  failurePolicy: Fail
  variables:
  - name: namesTenantProbe
    expression: "request.?name.orValue('') == 'podfence-dry-run-as-tenant' && request.?dryRun.orValue(false)"
  - name: requester
    expression: "variables.namesTenantProbe ? 'podfence-dry-run-as-tenant' : request.userInfo.?username.orValue('')"
  - name: refusal
    expression: |
      'user ' + strings.quote(variables.requester)
        + ' may not bind a Pod to a node; setting bindingGuard leaves that to whoever may create pods/binding '
          + 'cluster-wide; have an administrator grant that right, or list the user in bindingGuard.trustedUsers with '
          + 'clusterWide: true'
  - name: violations
    expression: |
      variables.requester in ['system:kube-scheduler', 'system:serviceaccount:kube-system:daemon-set-controller']
        || !variables.namesTenantProbe && request.userInfo.?groups.orValue([]).exists(name, name == 'system:masters')
        || request.namespace == 'kube-system' || !variables.namesTenantProbe
          && (authorizer.group('').resource('pods').subresource('binding').check('create').allowed()
            || authorizer.group('').resource('bindings').check('create').allowed()) ? []
        : [variables.refusal]
  validations:
  - expression: |
      size(variables.violations) == 0
    messageExpression: string(variables.refusal)
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podfence-gatekeeper-bindings
  labels:
    app.kubernetes.io/managed-by: podfence
  annotations:
    podfence/digest: sha256:d13016483f760de0c37d688e93231a337a3e5b999c3029192c0f29dd74592658
    podfence/server-namespace: podfence-system
spec:
  validationActions:
  - Deny
  policyName: podfence-gatekeeper-bindings
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podfence-gatekeeper-binding-warnings
  labels:
    app.kubernetes.io/managed-by: podfence
  annotations:
    podfence/digest: sha256:d13016483f760de0c37d688e93231a337a3e5b999c3029192c0f29dd74592658
    podfence/server-namespace: podfence-system
spec:
  matchConstraints:
    resourceRules:
    - apiGroups:
      - unused.invalid
      apiVersions:
      - v1
      resources:
      - unused
      operations:
      - CREATE
  validations:
  - expression: "true"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podfence-gatekeeper-binding-warnings
  labels:
    app.kubernetes.io/managed-by: podfence
  annotations:
    podfence/digest: sha256:d13016483f760de0c37d688e93231a337a3e5b999c3029192c0f29dd74592658
    podfence/server-namespace: podfence-system
spec:
  validationActions:
  - Warn
  - Audit
  policyName: podfence-gatekeeper-binding-warnings
---
apiVersion: externaldata.gatekeeper.sh/v1beta1
kind: Provider
metadata:
  name: podfence
  annotations:
    podfence/digest: sha256:d13016483f760de0c37d688e93231a337a3e5b999c3029192c0f29dd74592658
    podfence/server-namespace: podfence-system
spec:
  url: https://podfence.podfence-system.svc/gatekeeper
  timeout: 2
  caBundle: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0tCk1JSUJtekNDQVVHZ0F3SUJBZ0lVVHNEVldsKzZJTHplQXFkTmxrWHhnMitMZ0hZd0NnWUlLb1pJemowRUF3SXcKSWpFZ01CNEdBMVVFQXd3WGNtVndiR0ZqWlNCMGFHbHpJR1Y0WVcxd2JHVWdRMEV3SUJjTk1qWXhNak14TURJdwpPVEEzV2hnUE1qRXlOakV5TURjd01qQTVNRGRhTUNJeElEQWVCZ05WQkFNTUYzSmxjR3hoWTJVZ2RHaHBjeUJsCmVHRnRjR3hsSUVOQk1Ga3dFd1lIS29aSXpqMENBUVlJS29aSXpqMERBUWNEUWdBRXhuUmpYVFFHRENLOWIrdG8KMDJRZDlWSm95cGEvaUtGZmU4cC9mUWtNNnNOWTYzeFNRUDNJbHhUMXUxQ09PbGF6Z3hlWWZCMWdXRUNMSE9UQgo2TFVUUnFOVE1GRXdIUVlEVlIwT0JCWUVGUFljOFJFTU9qK21GWEtqZnc3NldLa3B0T21hTUI4R0ExVWRJd1FZCk1CYUFGUFljOFJFTU9qK21GWEtqZnc3NldLa3B0T21hTUE4R0ExVWRFd0VCL3dRRk1BTUJBZjh3Q2dZSUtvWkkKemowRUF3SURTQUF3UlFJZ0RuR3FlcGNHNGxuZlVKWHJ6MXJHd0lpQTdBdnQzd1FYdENIYXBRakVGdE1DSVFEUwo0enNDeUY1Qkp1V3ZmOU1zR1p3em5sNjFYMno5NlYzUHllcnVYK2Ywa1E9PQotLS0tLUVORCBDRVJUSUZJQ0FURS0tLS0tCg==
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
  annotations:
    podfence/digest: sha256:d13016483f760de0c37d688e93231a337a3e5b999c3029192c0f29dd74592658
    podfence/server-namespace: podfence-system
spec:
  enforcementAction: deny
  match:
    kinds:
    - apiGroups:
      - ""
      kinds:
      - Pod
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
