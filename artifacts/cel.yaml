apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: podfence-pods
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
    app.kubernetes.io/component: mutating
  annotations:
    podfence/settings-digest: sha256:5eb530b2b52cc169889dc2f71a0aebc367e8e2c0471008fe82ecb5dffffc4ecd
    podfence/seal: efa601405d222e31ca22dad7b8a6124bc43017741fc6de6b24894634c771a1ee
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
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  variables:
  - name: namespaceName
    expression: request.namespace
  - name: isExemptNamespace
    expression: |
      variables.namespaceName in ['kube-system']
  - name: isExemptRequester
    expression: "false"
  - name: isExempt
    expression: "(variables.isExemptNamespace || variables.isExemptRequester)"
  - name: isPod
    expression: |
      request.kind.kind == 'Pod'
  - name: requesterGroups
    expression: "request.userInfo.?groups.orValue([])"
  - name: subject
    expression: |
      // The object of the request. Names that start with "old" read the stored one instead.
      dyn(object)
  - name: pod
    expression: |
      // The Pod, or the workload's template.
      variables.isPod ? variables.subject : request.kind.kind == 'CronJob' ? variables.subject.spec.jobTemplate.spec.template : variables.subject.spec.template
  - name: mirrorKey
    expression: |
      'kubernetes.io/config.mirror'
  - name: exemptKinds
    expression: "[]"
  - name: isCreate
    expression: |
      request.operation == 'CREATE'
  - name: oldSubject
    expression: dyn(oldObject)
  - name: oldPod
    expression: |
      variables.isPod ? variables.oldSubject : request.kind.kind == 'CronJob' ? variables.oldSubject.spec.jobTemplate.spec.template : variables.oldSubject.spec.template
  - name: isJudged
    expression: |
      // The kubelet runs a static Pod whatever we say, and an update that keeps its template changes nothing.
      !variables.isExempt && (variables.isPod
        ? !('system:nodes' in variables.requesterGroups && variables.pod.?metadata.?annotations[?variables.mirrorKey].hasValue())
        : !(request.kind.kind in variables.exemptKinds) && (variables.isCreate || variables.pod != variables.oldPod))
  - name: enforcesPlacement
    expression: "true"
  - name: spec
    expression: variables.pod.spec
  - name: nodeAffinity
    expression: "variables.spec.?affinity.?nodeAffinity.orValue({})"
  - name: anyNode
    expression: |
      // Every node meets this. It stands for the affinity of a Pod that has none; an empty term would match no node.
      {'key': dyn(''), 'operator': dyn('NotIn'), 'values': dyn([])}
  - name: ownTerms
    expression: |
      variables.nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue(null) == null ? [[variables.anyNode]] :
        variables.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms.map(term, (term.?matchExpressions.orValue([]).map(r, {'key': dyn('' + r.key), 'operator': dyn(r.operator), 'values': dyn(r.?values.orValue([]))})
          + term.?matchFields.orValue([]).map(r, {'key': dyn('field:' + r.key), 'operator': dyn(r.operator), 'values': dyn(r.?values.orValue([]))})))
  - name: termSteps
    expression: "[dyn(variables.ownTerms)]"
  - name: terms
    expression: "variables.termSteps[size(variables.termSteps) - 1]"
  - name: termLists
    expression: |
      // What the pools require. A node must meet a term of each list.
      []
  - name: ownSelector
    expression: "variables.spec.?nodeSelector.orValue({})"
  - name: selectorKey
    expression: |
      'scheduler.alpha.kubernetes.io/node-selector'
  - name: annotations
    expression: "namespaceObject.metadata.?annotations.orValue({})"
  - name: selectorPairs
    expression: |
      variables.annotations[?variables.selectorKey].orValue('') == '' ? [] :
        variables.annotations[variables.selectorKey].split(',').map(pair, pair.split('=', 2).map(part, part.trim()))
  - name: selectorIsReadable
    expression: "variables.selectorPairs.all(pair, size(pair) == 2 && !format.qualifiedName().validate(pair[0]).hasValue() && !format.labelValue().validate(pair[1]).hasValue())"
  - name: annotatedSelector
    expression: |
      // Of two pairs with one key, the last counts.
      !variables.selectorIsReadable ? {} : variables.selectorPairs.transformMapEntry(i, pair,
        !variables.selectorPairs.exists(j, later, j > i && later[0] == pair[0]), {pair[0]: pair[1]})
  - name: ownPools
    expression: |
      [(variables.namespaceName in ['blue'] || variables.namespaceName.startsWith('blue-')) ? 'blue' : '',
       (variables.namespaceName in ['red'] || variables.namespaceName.startsWith('red-')) ? 'red' : '',
       (variables.namespaceName in ['green'] || variables.namespaceName.startsWith('green-')) ? 'green' : ''].filter(name, name != '')
  - name: usablePools
    expression: |
      // Its pools, but for those that it gives no value for a variable.
      variables.ownPools
  - name: placingPools
    expression: variables.usablePools
  - name: defaultYieldsTo
    expression: |
      ['blue', 'red', 'green']
  - name: clusterSelectorSource
    expression: |
      'setting podNodeSelector.clusterDefaultNodeSelector'
  - name: clusterSelector
    expression: "{}"
  - name: poolSelectors
    expression: |
      dyn({'blue': {'pool': 'blue'},
       'red': {'pool': 'red'},
       'green': {'pool': 'green'}})
  - name: selectors
    expression: |
      (variables.selectorKey in variables.annotations ? [{'source': dyn(('annotation ' + variables.selectorKey + ' of Namespace ' + strings.quote(variables.namespaceName))), 'labels': dyn(variables.annotatedSelector)}]
        : variables.placingPools.exists(placing, placing in variables.defaultYieldsTo) ? []
        : [{'source': dyn(variables.clusterSelectorSource), 'labels': dyn(variables.clusterSelector)}]) + variables.placingPools.filter(pool, pool in variables.poolSelectors)
        .map(pool, {'source': dyn(('pool ' + strings.quote(pool))), 'labels': dyn(variables.poolSelectors[pool])})
  - name: selector
    expression: |
      // A label is never overwritten: the Pod's own comes first, then each source in turn.
      [[dyn(variables.ownSelector)] + variables.selectors.map(s, s.labels)].map(all, all.transformMapEntry(i, labels,
        labels.transformMap(key, value, !all.exists(j, earlier, j < i && key in earlier), value)))[0]
  - name: isContradictory
    expression: |
      variables.terms != [[variables.anyNode]] && size(variables.termLists) < size(variables.termSteps) && ![variables.selector].exists(labels, variables.terms.exists(term, size(term) > 0 && term.all(r, r.key in labels || r.operator == 'In'
        ? (r.key in labels ? [labels[r.key]] : r.values).exists(value,
            term.all(other, other.key != r.key || (other.operator == 'In' ? value in other.values : other.operator == 'NotIn' ? !(value in other.values)
              : other.operator != 'DoesNotExist' && other.values.all(bound, !bound.matches('^[-+]?[0-9]{1,18}$')
                || value.matches('^[-+]?[0-9]{1,18}$') && (other.operator == 'Gt' ? int(value) > int(bound) : int(value) < int(bound))))))
        : term.all(other, other.key != r.key || (r.operator == 'DoesNotExist' ? other.operator in ['NotIn', 'DoesNotExist']
            : r.operator != 'Gt' || other.operator != 'Lt' || r.values.all(low, other.values.all(high,
              !low.matches('^[-+]?[0-9]{1,18}$') || !high.matches('^[-+]?[0-9]{1,18}$') || int(low) + 1 < int(high))))))))
      && [variables.selector.transformMap(key, value,
        !variables.placingPools.exists(giver, variables.poolSelectors[?giver][?key] == optional.of(value)) || [].exists(giver, variables.poolSelectors[?giver][?key] == optional.of(value)), value)].exists(labels, variables.ownTerms.exists(term, size(term) > 0 && term.all(r, r.key in labels || r.operator == 'In'
          ? (r.key in labels ? [labels[r.key]] : r.values).exists(value,
              term.all(other, other.key != r.key || (other.operator == 'In' ? value in other.values : other.operator == 'NotIn' ? !(value in other.values)
                : other.operator != 'DoesNotExist' && other.values.all(bound, !bound.matches('^[-+]?[0-9]{1,18}$')
                  || value.matches('^[-+]?[0-9]{1,18}$') && (other.operator == 'Gt' ? int(value) > int(bound) : int(value) < int(bound))))))
          : term.all(other, other.key != r.key || (r.operator == 'DoesNotExist' ? other.operator in ['NotIn', 'DoesNotExist']
              : r.operator != 'Gt' || other.operator != 'Lt' || r.values.all(low, other.values.all(high,
                !low.matches('^[-+]?[0-9]{1,18}$') || !high.matches('^[-+]?[0-9]{1,18}$') || int(low) + 1 < int(high))))))))
  - name: contradictingPools
    expression: |
      variables.placingPools.transformList(i, pool, [variables.placingPools.transformList(j, earlier, j <= i, earlier)].exists(soFar,
        ![variables.selector.transformMap(key, value,
          !variables.placingPools.exists(giver, variables.poolSelectors[?giver][?key] == optional.of(value)) || soFar.exists(giver, variables.poolSelectors[?giver][?key] == optional.of(value)), value)].exists(labels, variables.termSteps[size(variables.termLists.filter(it, it.pool in soFar))].exists(term, size(term) > 0 && term.all(r, r.key in labels || r.operator == 'In'
            ? (r.key in labels ? [labels[r.key]] : r.values).exists(value,
                term.all(other, other.key != r.key || (other.operator == 'In' ? value in other.values : other.operator == 'NotIn' ? !(value in other.values)
                  : other.operator != 'DoesNotExist' && other.values.all(bound, !bound.matches('^[-+]?[0-9]{1,18}$')
                    || value.matches('^[-+]?[0-9]{1,18}$') && (other.operator == 'Gt' ? int(value) > int(bound) : int(value) < int(bound))))))
            : term.all(other, other.key != r.key || (r.operator == 'DoesNotExist' ? other.operator in ['NotIn', 'DoesNotExist']
                : r.operator != 'Gt' || other.operator != 'Lt' || r.values.all(low, other.values.all(high,
                  !low.matches('^[-+]?[0-9]{1,18}$') || !high.matches('^[-+]?[0-9]{1,18}$') || int(low) + 1 < int(high))))))))), pool)
  - name: poolDemands
    expression: |
      dyn({'blue': 'pool=blue', 'red': 'pool=red', 'green': 'pool=green'})
  - name: contradictions
    expression: |
      !variables.isContradictory ? [] : [('pool ' + strings.quote(variables.contradictingPools[0])) + ' requires ' + variables.poolDemands[variables.contradictingPools[0]]
        + ', which contradicts the Pod\'s nodeSelector or node affinity, or another rule of its namespace,'
        + ' so no node could run the Pod; remove or widen what conflicts']
  - name: obstacles
    expression: |
      // What keeps the edits from being made. The validating policy then sees the Pod as it came, and refuses it.
      variables.contradictions
  - name: selectorEdits
    expression: |
      size(variables.selector) == size(variables.ownSelector) ? [] : [{'path': dyn('/spec/nodeSelector'), 'value': dyn(variables.selector)}]
  - name: defaultsKey
    expression: |
      'scheduler.alpha.kubernetes.io/defaultTolerations'
  - name: defaultsText
    expression: |
      variables.annotations[?variables.defaultsKey].orValue('')
  - name: defaultsAreReadable
    expression: |
      variables.defaultsText.replace('\n', ' ').replace('\r', ' ').replace('\t', ' ').matches(
        r'^$|^ *(null|\[ *((null|\{ *("[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *(, *"[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *)*)?\}) *(, *(null|\{ *("[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *(, *"[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *)*)?\}) *)*)?\]) *$')
      && !variables.defaultsText.matches(
        r'(?i)"(key|operator|value|effect)"\s*:\s*[^"n\s]|"tolerationSeconds"\s*:\s*["tf]|"key"\s*:[^}]*"key"\s*:|"operator"\s*:[^}]*"operator"\s*:|"value"\s*:[^}]*"value"\s*:|"effect"\s*:[^}]*"effect"\s*:|"tolerationSeconds"\s*:[^}]*"tolerationSeconds"\s*:')
  - name: annotatedDefaults
    expression: |
      !variables.defaultsAreReadable ? [] : variables.defaultsText.trim() == 'null' ? [] : variables.defaultsText.findAll(r'\{[^}]*\}|null').map(item, {
        'key': dyn((item.find(r'(?i)"key"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
        'operator': dyn((item.find(r'(?i)"operator"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
        'value': dyn((item.find(r'(?i)"value"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
        'effect': dyn((item.find(r'(?i)"effect"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
        ?'tolerationSeconds': optional.ofNonZeroValue(item.find(r'(?i)"tolerationSeconds"\s*:\s*-?[0-9]+'))
          .optMap(found, dyn(int(found.split(':')[1].trim())))})
  - name: clusterDefaults
    expression: "dyn([])"
  - name: namespaceDefaults
    expression: "variables.defaultsKey in variables.annotations ? variables.annotatedDefaults : variables.clusterDefaults"
  - name: containers
    expression: "(variables.spec.containers == null ? [] : variables.spec.containers) + variables.spec.?initContainers.orValue([])"
  - name: isBestEffort
    expression: |
      // Resources of the whole Pod, when present, decide alone.
      (has(variables.spec.resources) ? [variables.spec] : variables.containers).all(holder, ['requests', 'limits'].all(kind,
        ['cpu', 'memory'].all(name, holder.?resources[?kind][?name].orValue('0') == '0')))
  - name: defaults
    expression: |
      // Merged in, as by the PodTolerationRestriction plugin.
      variables.namespaceDefaults
      + (variables.isBestEffort ? [] : [{'key': dyn('node.kubernetes.io/memory-pressure'), 'operator': dyn('Exists'), 'value': dyn(''), 'effect': dyn('NoSchedule')}])
  - name: poolTaints
    expression: |
      dyn({'blue': [{'key': 'pool', 'operator': 'Equal', 'value': 'blue', 'effect': 'NoSchedule'}],
       'red': [{'key': 'pool', 'operator': 'Equal', 'value': 'red', 'effect': 'NoSchedule'}],
       'green': [{'key': 'pool', 'operator': 'Equal', 'value': 'green', 'effect': 'NoSchedule'}]})
  - name: poolTolerations
    expression: |
      [variables.placingPools.filter(pool, pool in variables.poolTaints).map(pool, variables.poolTaints[pool])].map(lists, size(lists) == 1 ? lists[0] :
        lists.transformList(i, inner, inner.transformList(j, item, string(i * 100000 + j)).join(' ')).join(' ')
          .findAll('[0-9]+').map(at, lists[int(at) / 100000][int(at) % 100000]))[0]
  - name: writtenTolerations
    expression: |
      variables.spec.?tolerations.orValue([]).map(t, {
        'key': dyn(t.?key.orValue('')),
        'operator': dyn(t.?operator.orValue('')),
        'value': dyn(t.?value.orValue('')),
        'effect': dyn(t.?effect.orValue('')),
        ?'tolerationSeconds': t.?tolerationSeconds})
  - name: requester
    expression: |
      request.userInfo.?username.orValue('')
  - name: controllers
    expression: |
      {'Deployment': 'system:serviceaccount:kube-system:replicaset-controller', 'StatefulSet': 'system:serviceaccount:kube-system:statefulset-controller', 'DaemonSet': 'system:serviceaccount:kube-system:daemon-set-controller', 'Job': 'system:serviceaccount:kube-system:job-controller', 'CronJob': 'system:serviceaccount:kube-system:job-controller'}
  - name: sender
    expression: |
      // A workload is judged by the Pods that its controller will send.
      variables.isPod ? variables.requester : variables.controllers[request.kind.kind]
  - name: claimedDaemonSets
    expression: |
      // Anyone can write an ownerReference. It counts only if the sender vouches for it.
      variables.pod.?metadata.?ownerReferences.orValue([])
        .filter(owner, owner.kind == 'DaemonSet' && owner.?controller.orValue(false)).map(owner, owner.name)
  - name: isFromDaemonSet
    expression: |
      variables.sender == variables.controllers['DaemonSet'] || variables.sender == 'system:kube-controller-manager' && size(variables.claimedDaemonSets) > 0
  - name: hostNetworkDaemonTolerations
    expression: |
      dyn([{'key': 'node.kubernetes.io/not-ready', 'operator': 'Exists', 'value': '', 'effect': 'NoExecute'},
       {'key': 'node.kubernetes.io/unreachable', 'operator': 'Exists', 'value': '', 'effect': 'NoExecute'},
       {'key': 'node.kubernetes.io/disk-pressure', 'operator': 'Exists', 'value': '', 'effect': 'NoSchedule'},
       {'key': 'node.kubernetes.io/memory-pressure', 'operator': 'Exists', 'value': '', 'effect': 'NoSchedule'},
       {'key': 'node.kubernetes.io/pid-pressure', 'operator': 'Exists', 'value': '', 'effect': 'NoSchedule'},
       {'key': 'node.kubernetes.io/unschedulable', 'operator': 'Exists', 'value': '', 'effect': 'NoSchedule'},
       {'key': 'node.kubernetes.io/network-unavailable', 'operator': 'Exists', 'value': '', 'effect': 'NoSchedule'}])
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
      !variables.isFromDaemonSet ? [] : variables.spec.?hostNetwork.orValue(false) ? variables.hostNetworkDaemonTolerations : variables.plainDaemonTolerations
  - name: apiServerTolerations
    expression: |
      dyn([{'key': dyn('node.kubernetes.io/not-ready'), 'operator': dyn('Exists'), 'value': dyn(''), 'effect': dyn('NoExecute'), 'tolerationSeconds': dyn(300)},
       {'key': dyn('node.kubernetes.io/unreachable'), 'operator': dyn('Exists'), 'value': dyn(''), 'effect': dyn('NoExecute'), 'tolerationSeconds': dyn(300)}])
  - name: ownTolerations
    expression: |
      // A template has yet to get those, and the two that the API server adds.
      variables.isPod ? variables.writtenTolerations : [variables.writtenTolerations.filter(t, !variables.daemonTolerations.exists(added,
          ['key', 'operator', 'value', 'effect'].all(f, t[f] == added[f]))) + variables.daemonTolerations]
        .map(own, own + variables.apiServerTolerations.filter(added, !own.exists(t, (t.key == '' || t.key == added.key) && (t.effect == '' || t.effect == added.effect))))[0]
  - name: mostTolerations
    expression: "1024"
  - name: mostComparisons
    expression: "12000"
  - name: tooManyToAdd
    expression: |
      [size(variables.defaults) + size(variables.poolTolerations)].map(given,
        given == 0 ? [] : ((size(variables.ownTolerations) + given) > variables.mostTolerations
          ? ['the Pod would have %d tolerations, over the limit of %d; replace some by one with operator Exists'
              .format([(size(variables.ownTolerations) + given), variables.mostTolerations])]
          : (size(variables.ownTolerations) + given) * given > variables.mostComparisons
          ? ['the Pod\'s %d tolerations cannot be compared with the %d of its namespace within the CEL policies\' limit of %d pairs; replace some by one with operator Exists'
              .format([(size(variables.ownTolerations) + given), given, variables.mostComparisons])]
          : []))[0]
  - name: newDefaults
    expression: |
      // Those that neither the Pod nor a wider default covers.
      variables.defaults.transformList(i, d, !variables.ownTolerations.exists(t, ((t.key == d.key || t.key == '' && t.operator == 'Exists') && (t == d
        || (t.effect == d.effect || t.effect == '')
          && (t.operator == 'Exists' || t.operator in ['', 'Equal'] && d.operator == 'Equal' && t.value == d.value)
          && (t.effect != 'NoExecute' || !has(t.tolerationSeconds)
            || has(d.tolerationSeconds) && d.tolerationSeconds <= t.tolerationSeconds))))
        && !variables.defaults.exists(j, other, other == d ? j < i
          : ((other.key == d.key || other.key == '' && other.operator == 'Exists') && (other == d
            || (other.effect == d.effect || other.effect == '')
              && (other.operator == 'Exists' || other.operator in ['', 'Equal'] && d.operator == 'Equal' && other.value == d.value)
              && (other.effect != 'NoExecute' || !has(other.tolerationSeconds)
                || has(d.tolerationSeconds) && d.tolerationSeconds <= other.tolerationSeconds))) && (j > i || !((d.key == other.key || d.key == '' && d.operator == 'Exists') && (d == other
                  || (d.effect == other.effect || d.effect == '')
                    && (d.operator == 'Exists' || d.operator in ['', 'Equal'] && other.operator == 'Equal' && d.value == other.value)
                    && (d.effect != 'NoExecute' || !has(d.tolerationSeconds)
                      || has(other.tolerationSeconds) && other.tolerationSeconds <= d.tolerationSeconds))))), d)
  - name: invalidDefaults
    expression: |
      size(variables.tooManyToAdd) > 0 ? [] : variables.newDefaults.filter(d, !((d.operator in ['', 'Equal'] ? !format.labelValue().validate(d.value).hasValue() : d.operator == 'Exists' ? d.value == '' : d.operator in ['Gt', 'Lt'])
        && (d.key == '' ? d.operator == 'Exists' : !format.qualifiedName().validate(d.key).hasValue())
        && (d.effect == 'NoExecute' || d.effect in ['', 'NoSchedule', 'PreferNoSchedule'] && !has(d.tolerationSeconds))))
  - name: deviceTolerations
    expression: "[]"
  - name: withDefaults
    expression: |
      [variables.ownTolerations + variables.newDefaults.filter(d, !(d in variables.invalidDefaults))]
        .map(soFar, soFar + variables.deviceTolerations.filter(t, !(t in soFar)))[0]
  - name: addedTolerations
    expression: |
      size(variables.tooManyToAdd) > 0 ? [] :
        variables.withDefaults.transformList(i, t, i >= size(variables.ownTolerations), t)
        + variables.poolTolerations.transformList(i, wanted, variables.poolTolerations.indexOf(wanted) == i
          && !variables.withDefaults.exists(t, ((t.key == wanted.key || t.key == '' && t.operator == 'Exists') && (t == wanted
            || (t.effect == wanted.effect || t.effect == '')
              && (t.operator == 'Exists' || t.operator in ['', 'Equal'] && wanted.operator == 'Equal' && t.value == wanted.value)
              && (t.effect != 'NoExecute' || !has(t.tolerationSeconds)
                || has(wanted.tolerationSeconds) && wanted.tolerationSeconds <= t.tolerationSeconds)))), wanted)
  - name: tolerationEdits
    expression: |
      // The Pod's own are not written again: CEL would turn a very large tolerationSeconds into text.
      (has(variables.spec.tolerations) || size(variables.addedTolerations) == 0 ? [] : [{'path': dyn('/spec/tolerations'), 'value': dyn([])}])
      + variables.addedTolerations.map(t, {'path': dyn('/spec/tolerations/-'), 'value': dyn(t)})
  - name: placementEdits
    expression: |
      variables.selectorEdits
      + variables.tolerationEdits
  - name: enforcesImagePull
    expression: "true"
  - name: pullSource
    expression: |
      'plugin AlwaysPullImages'
  - name: allCachedImages
    expression: |
      variables.spec.?initContainers.orValue([]).transformList(i, c, c.?imagePullPolicy.orValue('') != 'Always' && ![c.?image.orValue('')].exists(image, false),
        {'what': 'imagePullPolicy: Always on init container ' + strings.quote(c.name), 'source': string(variables.pullSource),
         'image': string(c.?image.orValue('')), 'path': '/spec/initContainers/' + string(i) + '/imagePullPolicy'})
      + (variables.spec.containers == null ? [] : variables.spec.containers).transformList(i, c, c.?imagePullPolicy.orValue('') != 'Always' && ![c.?image.orValue('')].exists(image, false),
        {'what': 'imagePullPolicy: Always on container ' + strings.quote(c.name), 'source': string(variables.pullSource),
         'image': string(c.?image.orValue('')), 'path': '/spec/containers/' + string(i) + '/imagePullPolicy'})
      + variables.spec.?ephemeralContainers.orValue([]).transformList(i, c, c.?imagePullPolicy.orValue('') != 'Always' && ![c.?image.orValue('')].exists(image, false),
        {'what': 'imagePullPolicy: Always on ephemeral container ' + strings.quote(c.name), 'source': string(variables.pullSource),
         'image': string(c.?image.orValue('')), 'path': '/spec/ephemeralContainers/' + string(i) + '/imagePullPolicy'})
      + variables.spec.?volumes.orValue([]).transformList(i, v,
        has(v.image) && v.image.?pullPolicy.orValue('') != 'Always' && ![v.image.?reference.orValue('')].exists(image, false),
        {'what': 'pullPolicy: Always on image volume ' + strings.quote(v.name), 'source': string(variables.pullSource),
         'image': string(v.image.?reference.orValue('')), 'path': '/spec/volumes/' + string(i) + '/image' + '/pullPolicy'})
  - name: oldSpec
    expression: variables.oldPod.spec
  - name: oldAllCachedImages
    expression: |
      variables.oldSpec.?initContainers.orValue([]).transformList(i, c, c.?imagePullPolicy.orValue('') != 'Always' && ![c.?image.orValue('')].exists(image, false),
        {'what': 'imagePullPolicy: Always on init container ' + strings.quote(c.name), 'source': string(variables.pullSource),
         'image': string(c.?image.orValue('')), 'path': '/spec/initContainers/' + string(i) + '/imagePullPolicy'})
      + (variables.oldSpec.containers == null ? [] : variables.oldSpec.containers).transformList(i, c, c.?imagePullPolicy.orValue('') != 'Always' && ![c.?image.orValue('')].exists(image, false),
        {'what': 'imagePullPolicy: Always on container ' + strings.quote(c.name), 'source': string(variables.pullSource),
         'image': string(c.?image.orValue('')), 'path': '/spec/containers/' + string(i) + '/imagePullPolicy'})
      + variables.oldSpec.?ephemeralContainers.orValue([]).transformList(i, c, c.?imagePullPolicy.orValue('') != 'Always' && ![c.?image.orValue('')].exists(image, false),
        {'what': 'imagePullPolicy: Always on ephemeral container ' + strings.quote(c.name), 'source': string(variables.pullSource),
         'image': string(c.?image.orValue('')), 'path': '/spec/ephemeralContainers/' + string(i) + '/imagePullPolicy'})
      + variables.oldSpec.?volumes.orValue([]).transformList(i, v,
        has(v.image) && v.image.?pullPolicy.orValue('') != 'Always' && ![v.image.?reference.orValue('')].exists(image, false),
        {'what': 'pullPolicy: Always on image volume ' + strings.quote(v.name), 'source': string(variables.pullSource),
         'image': string(v.image.?reference.orValue('')), 'path': '/spec/volumes/' + string(i) + '/image' + '/pullPolicy'})
  - name: cachedImages
    expression: |
      // Of an update, only those that it brings in.
      variables.isCreate ? variables.allCachedImages : variables.allCachedImages.filter(it, !(it in variables.oldAllCachedImages))
  - name: edits
    expression: |
      !variables.isJudged ? [] :
        (variables.enforcesPlacement && variables.isCreate && size(variables.obstacles) == 0 ? variables.placementEdits : [])
        + (variables.enforcesImagePull ? variables.cachedImages.map(it, {'path': dyn(it.path), 'value': dyn('Always')}) : [])
  - name: templatePath
    expression: |
      ''
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: |
        // If the cost limit is exceeded here, the object has too many tolerations or affinity requirements for CEL.
        // A test that fails spares the API server from decoding an unchanged object.
        size(variables.edits) == 0 ? [JSONPatch{op: 'test', path: '/kind', value: ''}] :
          variables.edits.map(edit, JSONPatch{op: 'add', path: variables.templatePath + edit.path, value: edit.value})
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: podfence-pods
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
    app.kubernetes.io/component: mutating
  annotations:
    podfence/settings: "{\"pools\":[{\"name\":\"blue\",\"namespaces\":[\"blue\",\"blue-*\"],\"nodeSelector\":\"pool=blue\",\"taints\":[{\"key\":\"pool\",\"value\":\"blue\",\"effect\":\"NoSchedule\"}],\"exclusive\":true},{\"name\":\"red\",\"namespaces\":[\"red\",\"red-*\"],\"nodeSelector\":\"pool=red\",\"taints\":[{\"key\":\"pool\",\"value\":\"red\",\"effect\":\"NoSchedule\"}],\"exclusive\":true},{\"name\":\"green\",\"namespaces\":[\"green\",\"green-*\"],\"nodeSelector\":\"pool=green\",\"taints\":[{\"key\":\"pool\",\"value\":\"green\",\"effect\":\"NoSchedule\"}],\"exclusive\":true}],\"namespaceGuard\":{\"trustedGroups\":[\"platform\"]},\"exempt\":{\"namespaces\":[\"kube-system\"]}}"
    podfence/excluded-namespaces: kube-system
spec:
  policyName: podfence-pods
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: podfence-daemon-sets
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
    app.kubernetes.io/component: mutating
  annotations:
    podfence/settings-digest: sha256:5eb530b2b52cc169889dc2f71a0aebc367e8e2c0471008fe82ecb5dffffc4ecd
    podfence/seal: "6a93ffe89e590093f85dbff389bd7adb505bed32bbbc8e0fa5396b5a352a91fe"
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
  reinvocationPolicy: Never
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: "[JSONPatch{op: 'test', path: '/kind', value: ''}]"
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: podfence-daemon-sets
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
    app.kubernetes.io/component: mutating
spec:
  policyName: podfence-daemon-sets
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: podfence-namespaces
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
    app.kubernetes.io/component: mutating
  annotations:
    podfence/settings-digest: sha256:5eb530b2b52cc169889dc2f71a0aebc367e8e2c0471008fe82ecb5dffffc4ecd
    podfence/seal: "40e9f8e84d5b9d8035d4d9dc1c253fcfdd6ee416e54ef6d6557a433bcb2e21c1"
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
  reinvocationPolicy: Never
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: "[JSONPatch{op: 'test', path: '/kind', value: ''}]"
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: podfence-namespaces
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
    app.kubernetes.io/component: mutating
spec:
  policyName: podfence-namespaces
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podfence-pods
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
    app.kubernetes.io/component: validating
  annotations:
    podfence/settings-digest: sha256:5eb530b2b52cc169889dc2f71a0aebc367e8e2c0471008fe82ecb5dffffc4ecd
    podfence/seal: "0122e5f6958899897fbee6fce150159dd5d4aa84f393456324d11e971955657a"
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
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
  failurePolicy: Fail
  variables:
  - name: namespaceName
    expression: request.namespace
  - name: isExemptNamespace
    expression: |
      variables.namespaceName in ['kube-system']
  - name: isExemptRequester
    expression: "false"
  - name: isExempt
    expression: "(variables.isExemptNamespace || variables.isExemptRequester)"
  - name: isPod
    expression: |
      request.kind.kind == 'Pod'
  - name: requesterGroups
    expression: "request.userInfo.?groups.orValue([])"
  - name: subject
    expression: |
      // The object of the request. Names that start with "old" read the stored one instead.
      dyn(object)
  - name: pod
    expression: |
      // The Pod, or the workload's template.
      variables.isPod ? variables.subject : request.kind.kind == 'CronJob' ? variables.subject.spec.jobTemplate.spec.template : variables.subject.spec.template
  - name: mirrorKey
    expression: |
      'kubernetes.io/config.mirror'
  - name: exemptKinds
    expression: "[]"
  - name: isCreate
    expression: |
      request.operation == 'CREATE'
  - name: oldSubject
    expression: dyn(oldObject)
  - name: oldPod
    expression: |
      variables.isPod ? variables.oldSubject : request.kind.kind == 'CronJob' ? variables.oldSubject.spec.jobTemplate.spec.template : variables.oldSubject.spec.template
  - name: isJudged
    expression: |
      // The kubelet runs a static Pod whatever we say, and an update that keeps its template changes nothing.
      !variables.isExempt && (variables.isPod
        ? !('system:nodes' in variables.requesterGroups && variables.pod.?metadata.?annotations[?variables.mirrorKey].hasValue())
        : !(request.kind.kind in variables.exemptKinds) && (variables.isCreate || variables.pod != variables.oldPod))
  - name: enforcesPlacement
    expression: "true"
  - name: isNew
    expression: "variables.isCreate || !variables.isPod"
  - name: spec
    expression: variables.pod.spec
  - name: oldSpec
    expression: variables.oldPod.spec
  - name: choiceHasChanged
    expression: |
      // A Pod with scheduling gates can still change its choice of nodes.
      variables.spec.?nodeSelector != variables.oldSpec.?nodeSelector || variables.spec.?affinity.?nodeAffinity != variables.oldSpec.?affinity.?nodeAffinity
  - name: mayAskAnew
    expression: "false"
  - name: annotations
    expression: "namespaceObject.metadata.?annotations.orValue({})"
  - name: selectorKey
    expression: |
      'scheduler.alpha.kubernetes.io/node-selector'
  - name: selectorPairs
    expression: |
      variables.annotations[?variables.selectorKey].orValue('') == '' ? [] :
        variables.annotations[variables.selectorKey].split(',').map(pair, pair.split('=', 2).map(part, part.trim()))
  - name: selectorIsReadable
    expression: "variables.selectorPairs.all(pair, size(pair) == 2 && !format.qualifiedName().validate(pair[0]).hasValue() && !format.labelValue().validate(pair[1]).hasValue())"
  - name: selectorForm
    expression: |
      'comma-separated key=value pairs, such as env=prod,disk=ssd'
  - name: malformedSelector
    expression: |
      variables.selectorIsReadable ? [] :
        [('annotation ' + variables.selectorKey + ' of Namespace ' + strings.quote(variables.namespaceName)) + ' is malformed; write it as ' + variables.selectorForm]
  - name: unresolved
    expression: |
      // The Namespace gives these rules no usable value.
      variables.malformedSelector
  - name: nodeAffinity
    expression: "variables.spec.?affinity.?nodeAffinity.orValue({})"
  - name: anyNode
    expression: |
      // Every node meets this. It stands for the affinity of a Pod that has none; an empty term would match no node.
      {'key': dyn(''), 'operator': dyn('NotIn'), 'values': dyn([])}
  - name: ownTerms
    expression: |
      variables.nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue(null) == null ? [[variables.anyNode]] :
        variables.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms.map(term, (term.?matchExpressions.orValue([]).map(r, {'key': dyn('' + r.key), 'operator': dyn(r.operator), 'values': dyn(r.?values.orValue([]))})
          + term.?matchFields.orValue([]).map(r, {'key': dyn('field:' + r.key), 'operator': dyn(r.operator), 'values': dyn(r.?values.orValue([]))})))
  - name: termSteps
    expression: "[dyn(variables.ownTerms)]"
  - name: terms
    expression: "variables.termSteps[size(variables.termSteps) - 1]"
  - name: termLists
    expression: |
      // What the pools require. A node must meet a term of each list.
      []
  - name: ownSelector
    expression: "variables.spec.?nodeSelector.orValue({})"
  - name: annotatedSelector
    expression: |
      // Of two pairs with one key, the last counts.
      !variables.selectorIsReadable ? {} : variables.selectorPairs.transformMapEntry(i, pair,
        !variables.selectorPairs.exists(j, later, j > i && later[0] == pair[0]), {pair[0]: pair[1]})
  - name: ownPools
    expression: |
      [(variables.namespaceName in ['blue'] || variables.namespaceName.startsWith('blue-')) ? 'blue' : '',
       (variables.namespaceName in ['red'] || variables.namespaceName.startsWith('red-')) ? 'red' : '',
       (variables.namespaceName in ['green'] || variables.namespaceName.startsWith('green-')) ? 'green' : ''].filter(name, name != '')
  - name: usablePools
    expression: |
      // Its pools, but for those that it gives no value for a variable.
      variables.ownPools
  - name: placingPools
    expression: variables.usablePools
  - name: defaultYieldsTo
    expression: |
      ['blue', 'red', 'green']
  - name: clusterSelectorSource
    expression: |
      'setting podNodeSelector.clusterDefaultNodeSelector'
  - name: clusterSelector
    expression: "{}"
  - name: poolSelectors
    expression: |
      dyn({'blue': {'pool': 'blue'},
       'red': {'pool': 'red'},
       'green': {'pool': 'green'}})
  - name: selectors
    expression: |
      (variables.selectorKey in variables.annotations ? [{'source': dyn(('annotation ' + variables.selectorKey + ' of Namespace ' + strings.quote(variables.namespaceName))), 'labels': dyn(variables.annotatedSelector)}]
        : variables.placingPools.exists(placing, placing in variables.defaultYieldsTo) ? []
        : [{'source': dyn(variables.clusterSelectorSource), 'labels': dyn(variables.clusterSelector)}]) + variables.placingPools.filter(pool, pool in variables.poolSelectors)
        .map(pool, {'source': dyn(('pool ' + strings.quote(pool))), 'labels': dyn(variables.poolSelectors[pool])})
  - name: selector
    expression: |
      // A label is never overwritten: the Pod's own comes first, then each source in turn.
      [[dyn(variables.ownSelector)] + variables.selectors.map(s, s.labels)].map(all, all.transformMapEntry(i, labels,
        labels.transformMap(key, value, !all.exists(j, earlier, j < i && key in earlier), value)))[0]
  - name: isContradictory
    expression: |
      variables.terms != [[variables.anyNode]] && size(variables.termLists) < size(variables.termSteps) && ![variables.selector].exists(labels, variables.terms.exists(term, size(term) > 0 && term.all(r, r.key in labels || r.operator == 'In'
        ? (r.key in labels ? [labels[r.key]] : r.values).exists(value,
            term.all(other, other.key != r.key || (other.operator == 'In' ? value in other.values : other.operator == 'NotIn' ? !(value in other.values)
              : other.operator != 'DoesNotExist' && other.values.all(bound, !bound.matches('^[-+]?[0-9]{1,18}$')
                || value.matches('^[-+]?[0-9]{1,18}$') && (other.operator == 'Gt' ? int(value) > int(bound) : int(value) < int(bound))))))
        : term.all(other, other.key != r.key || (r.operator == 'DoesNotExist' ? other.operator in ['NotIn', 'DoesNotExist']
            : r.operator != 'Gt' || other.operator != 'Lt' || r.values.all(low, other.values.all(high,
              !low.matches('^[-+]?[0-9]{1,18}$') || !high.matches('^[-+]?[0-9]{1,18}$') || int(low) + 1 < int(high))))))))
      && [variables.selector.transformMap(key, value,
        !variables.placingPools.exists(giver, variables.poolSelectors[?giver][?key] == optional.of(value)) || [].exists(giver, variables.poolSelectors[?giver][?key] == optional.of(value)), value)].exists(labels, variables.ownTerms.exists(term, size(term) > 0 && term.all(r, r.key in labels || r.operator == 'In'
          ? (r.key in labels ? [labels[r.key]] : r.values).exists(value,
              term.all(other, other.key != r.key || (other.operator == 'In' ? value in other.values : other.operator == 'NotIn' ? !(value in other.values)
                : other.operator != 'DoesNotExist' && other.values.all(bound, !bound.matches('^[-+]?[0-9]{1,18}$')
                  || value.matches('^[-+]?[0-9]{1,18}$') && (other.operator == 'Gt' ? int(value) > int(bound) : int(value) < int(bound))))))
          : term.all(other, other.key != r.key || (r.operator == 'DoesNotExist' ? other.operator in ['NotIn', 'DoesNotExist']
              : r.operator != 'Gt' || other.operator != 'Lt' || r.values.all(low, other.values.all(high,
                !low.matches('^[-+]?[0-9]{1,18}$') || !high.matches('^[-+]?[0-9]{1,18}$') || int(low) + 1 < int(high))))))))
  - name: contradictingPools
    expression: |
      variables.placingPools.transformList(i, pool, [variables.placingPools.transformList(j, earlier, j <= i, earlier)].exists(soFar,
        ![variables.selector.transformMap(key, value,
          !variables.placingPools.exists(giver, variables.poolSelectors[?giver][?key] == optional.of(value)) || soFar.exists(giver, variables.poolSelectors[?giver][?key] == optional.of(value)), value)].exists(labels, variables.termSteps[size(variables.termLists.filter(it, it.pool in soFar))].exists(term, size(term) > 0 && term.all(r, r.key in labels || r.operator == 'In'
            ? (r.key in labels ? [labels[r.key]] : r.values).exists(value,
                term.all(other, other.key != r.key || (other.operator == 'In' ? value in other.values : other.operator == 'NotIn' ? !(value in other.values)
                  : other.operator != 'DoesNotExist' && other.values.all(bound, !bound.matches('^[-+]?[0-9]{1,18}$')
                    || value.matches('^[-+]?[0-9]{1,18}$') && (other.operator == 'Gt' ? int(value) > int(bound) : int(value) < int(bound))))))
            : term.all(other, other.key != r.key || (r.operator == 'DoesNotExist' ? other.operator in ['NotIn', 'DoesNotExist']
                : r.operator != 'Gt' || other.operator != 'Lt' || r.values.all(low, other.values.all(high,
                  !low.matches('^[-+]?[0-9]{1,18}$') || !high.matches('^[-+]?[0-9]{1,18}$') || int(low) + 1 < int(high))))))))), pool)
  - name: poolDemands
    expression: |
      dyn({'blue': 'pool=blue', 'red': 'pool=red', 'green': 'pool=green'})
  - name: contradictions
    expression: |
      !variables.isContradictory ? [] : [('pool ' + strings.quote(variables.contradictingPools[0])) + ' requires ' + variables.poolDemands[variables.contradictingPools[0]]
        + ', which contradicts the Pod\'s nodeSelector or node affinity, or another rule of its namespace,'
        + ' so no node could run the Pod; remove or widen what conflicts']
  - name: obstacles
    expression: |
      // What keeps the edits from being made. The validating policy then sees the Pod as it came, and refuses it.
      variables.contradictions
  - name: selectorConflicts
    expression: |
      // The words in front are those of Kubernetes' own plugin.
      variables.selectors.all(s, s.labels.all(key, value, variables.selector[key] == value)) ? [] :
        [variables.selectors.map(s, s.labels.transformList(key, value, variables.selector[key] != value,
            [variables.selectors.filter(other, other.labels[?key] == optional.of(variables.selector[key])).map(other, other.source)].map(others,
              'pod node label selector conflicts with its namespace node label selector: %s %s=%s, but %s requires %s=%s; %s'.format([
                size(others) > 0 ? others[0] + ' requires' : 'the Pod has', key, variables.selector[key], s.source, key, value,
                size(others) > 0 ? 'an administrator must make the two agree'
                  : 'remove ' + key + ' from its nodeSelector, or set it to "' + value + '"']))[0]))].map(lists, size(lists) == 1 ? lists[0] :
          lists.transformList(i, inner, inner.transformList(j, item, string(i * 100000 + j)).join(' ')).join(' ')
            .findAll('[0-9]+').map(at, lists[int(at) / 100000][int(at) % 100000]))[0]
  - name: nodeConflicts
    expression: variables.selectorConflicts
  - name: lackingLabels
    expression: |
      size(variables.selector) == size(variables.ownSelector) ? [] :
        [variables.selectors.map(s, s.labels.transformList(key, value, !(key in variables.ownSelector) && variables.selector[key] == value,
            {'what': 'nodeSelector ' + key + '=' + string(value), 'source': string(s.source)}))].map(lists, size(lists) == 1 ? lists[0] :
          lists.transformList(i, inner, inner.transformList(j, item, string(i * 100000 + j)).join(' ')).join(' ')
            .findAll('[0-9]+').map(at, lists[int(at) / 100000][int(at) % 100000]))[0]
  - name: lacking
    expression: |
      // What a Pod must have, and what is only added for its convenience. Each is described for people.
      variables.lackingLabels
  - name: choiceViolations
    expression: |
      variables.obstacles + variables.nodeConflicts + variables.lacking.map(it, 'the Pod lacks ' + it.what + ', which ' + it.source + ' requires')
  - name: oldNodeAffinity
    expression: "variables.oldSpec.?affinity.?nodeAffinity.orValue({})"
  - name: oldOwnTerms
    expression: |
      variables.oldNodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue(null) == null ? [[variables.anyNode]] :
        variables.oldNodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms.map(term, (term.?matchExpressions.orValue([]).map(r, {'key': dyn('' + r.key), 'operator': dyn(r.operator), 'values': dyn(r.?values.orValue([]))})
          + term.?matchFields.orValue([]).map(r, {'key': dyn('field:' + r.key), 'operator': dyn(r.operator), 'values': dyn(r.?values.orValue([]))})))
  - name: oldTermSteps
    expression: "[dyn(variables.oldOwnTerms)]"
  - name: oldTerms
    expression: "variables.oldTermSteps[size(variables.oldTermSteps) - 1]"
  - name: oldOwnSelector
    expression: "variables.oldSpec.?nodeSelector.orValue({})"
  - name: oldSelector
    expression: |
      [[dyn(variables.oldOwnSelector)] + variables.selectors.map(s, s.labels)].map(all, all.transformMapEntry(i, labels,
        labels.transformMap(key, value, !all.exists(j, earlier, j < i && key in earlier), value)))[0]
  - name: oldIsContradictory
    expression: |
      variables.oldTerms != [[variables.anyNode]] && size(variables.termLists) < size(variables.oldTermSteps) && ![variables.oldSelector].exists(labels, variables.oldTerms.exists(term, size(term) > 0 && term.all(r, r.key in labels || r.operator == 'In'
        ? (r.key in labels ? [labels[r.key]] : r.values).exists(value,
            term.all(other, other.key != r.key || (other.operator == 'In' ? value in other.values : other.operator == 'NotIn' ? !(value in other.values)
              : other.operator != 'DoesNotExist' && other.values.all(bound, !bound.matches('^[-+]?[0-9]{1,18}$')
                || value.matches('^[-+]?[0-9]{1,18}$') && (other.operator == 'Gt' ? int(value) > int(bound) : int(value) < int(bound))))))
        : term.all(other, other.key != r.key || (r.operator == 'DoesNotExist' ? other.operator in ['NotIn', 'DoesNotExist']
            : r.operator != 'Gt' || other.operator != 'Lt' || r.values.all(low, other.values.all(high,
              !low.matches('^[-+]?[0-9]{1,18}$') || !high.matches('^[-+]?[0-9]{1,18}$') || int(low) + 1 < int(high))))))))
      && [variables.oldSelector.transformMap(key, value,
        !variables.placingPools.exists(giver, variables.poolSelectors[?giver][?key] == optional.of(value)) || [].exists(giver, variables.poolSelectors[?giver][?key] == optional.of(value)), value)].exists(labels, variables.oldOwnTerms.exists(term, size(term) > 0 && term.all(r, r.key in labels || r.operator == 'In'
          ? (r.key in labels ? [labels[r.key]] : r.values).exists(value,
              term.all(other, other.key != r.key || (other.operator == 'In' ? value in other.values : other.operator == 'NotIn' ? !(value in other.values)
                : other.operator != 'DoesNotExist' && other.values.all(bound, !bound.matches('^[-+]?[0-9]{1,18}$')
                  || value.matches('^[-+]?[0-9]{1,18}$') && (other.operator == 'Gt' ? int(value) > int(bound) : int(value) < int(bound))))))
          : term.all(other, other.key != r.key || (r.operator == 'DoesNotExist' ? other.operator in ['NotIn', 'DoesNotExist']
              : r.operator != 'Gt' || other.operator != 'Lt' || r.values.all(low, other.values.all(high,
                !low.matches('^[-+]?[0-9]{1,18}$') || !high.matches('^[-+]?[0-9]{1,18}$') || int(low) + 1 < int(high))))))))
  - name: oldContradictingPools
    expression: |
      variables.placingPools.transformList(i, pool, [variables.placingPools.transformList(j, earlier, j <= i, earlier)].exists(soFar,
        ![variables.oldSelector.transformMap(key, value,
          !variables.placingPools.exists(giver, variables.poolSelectors[?giver][?key] == optional.of(value)) || soFar.exists(giver, variables.poolSelectors[?giver][?key] == optional.of(value)), value)].exists(labels, variables.oldTermSteps[size(variables.termLists.filter(it, it.pool in soFar))].exists(term, size(term) > 0 && term.all(r, r.key in labels || r.operator == 'In'
            ? (r.key in labels ? [labels[r.key]] : r.values).exists(value,
                term.all(other, other.key != r.key || (other.operator == 'In' ? value in other.values : other.operator == 'NotIn' ? !(value in other.values)
                  : other.operator != 'DoesNotExist' && other.values.all(bound, !bound.matches('^[-+]?[0-9]{1,18}$')
                    || value.matches('^[-+]?[0-9]{1,18}$') && (other.operator == 'Gt' ? int(value) > int(bound) : int(value) < int(bound))))))
            : term.all(other, other.key != r.key || (r.operator == 'DoesNotExist' ? other.operator in ['NotIn', 'DoesNotExist']
                : r.operator != 'Gt' || other.operator != 'Lt' || r.values.all(low, other.values.all(high,
                  !low.matches('^[-+]?[0-9]{1,18}$') || !high.matches('^[-+]?[0-9]{1,18}$') || int(low) + 1 < int(high))))))))), pool)
  - name: oldContradictions
    expression: |
      !variables.oldIsContradictory ? [] : [('pool ' + strings.quote(variables.oldContradictingPools[0])) + ' requires ' + variables.poolDemands[variables.oldContradictingPools[0]]
        + ', which contradicts the Pod\'s nodeSelector or node affinity, or another rule of its namespace,'
        + ' so no node could run the Pod; remove or widen what conflicts']
  - name: oldObstacles
    expression: variables.oldContradictions
  - name: oldSelectorConflicts
    expression: |
      variables.selectors.all(s, s.labels.all(key, value, variables.oldSelector[key] == value)) ? [] :
        [variables.selectors.map(s, s.labels.transformList(key, value, variables.oldSelector[key] != value,
            [variables.selectors.filter(other, other.labels[?key] == optional.of(variables.oldSelector[key])).map(other, other.source)].map(others,
              'pod node label selector conflicts with its namespace node label selector: %s %s=%s, but %s requires %s=%s; %s'.format([
                size(others) > 0 ? others[0] + ' requires' : 'the Pod has', key, variables.oldSelector[key], s.source, key, value,
                size(others) > 0 ? 'an administrator must make the two agree'
                  : 'remove ' + key + ' from its nodeSelector, or set it to "' + value + '"']))[0]))].map(lists, size(lists) == 1 ? lists[0] :
          lists.transformList(i, inner, inner.transformList(j, item, string(i * 100000 + j)).join(' ')).join(' ')
            .findAll('[0-9]+').map(at, lists[int(at) / 100000][int(at) % 100000]))[0]
  - name: oldNodeConflicts
    expression: variables.oldSelectorConflicts
  - name: oldLackingLabels
    expression: |
      size(variables.oldSelector) == size(variables.oldOwnSelector) ? [] :
        [variables.selectors.map(s, s.labels.transformList(key, value, !(key in variables.oldOwnSelector) && variables.oldSelector[key] == value,
            {'what': 'nodeSelector ' + key + '=' + string(value), 'source': string(s.source)}))].map(lists, size(lists) == 1 ? lists[0] :
          lists.transformList(i, inner, inner.transformList(j, item, string(i * 100000 + j)).join(' ')).join(' ')
            .findAll('[0-9]+').map(at, lists[int(at) / 100000][int(at) % 100000]))[0]
  - name: oldLacking
    expression: variables.oldLackingLabels
  - name: oldChoiceViolations
    expression: |
      variables.oldObstacles + variables.oldNodeConflicts + variables.oldLacking.map(it, 'the Pod lacks ' + it.what + ', which ' + it.source + ' requires')
  - name: defaultsKey
    expression: |
      'scheduler.alpha.kubernetes.io/defaultTolerations'
  - name: defaultsText
    expression: |
      variables.annotations[?variables.defaultsKey].orValue('')
  - name: defaultsAreReadable
    expression: |
      variables.defaultsText.replace('\n', ' ').replace('\r', ' ').replace('\t', ' ').matches(
        r'^$|^ *(null|\[ *((null|\{ *("[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *(, *"[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *)*)?\}) *(, *(null|\{ *("[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *(, *"[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *)*)?\}) *)*)?\]) *$')
      && !variables.defaultsText.matches(
        r'(?i)"(key|operator|value|effect)"\s*:\s*[^"n\s]|"tolerationSeconds"\s*:\s*["tf]|"key"\s*:[^}]*"key"\s*:|"operator"\s*:[^}]*"operator"\s*:|"value"\s*:[^}]*"value"\s*:|"effect"\s*:[^}]*"effect"\s*:|"tolerationSeconds"\s*:[^}]*"tolerationSeconds"\s*:')
  - name: annotatedDefaults
    expression: |
      !variables.defaultsAreReadable ? [] : variables.defaultsText.trim() == 'null' ? [] : variables.defaultsText.findAll(r'\{[^}]*\}|null').map(item, {
        'key': dyn((item.find(r'(?i)"key"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
        'operator': dyn((item.find(r'(?i)"operator"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
        'value': dyn((item.find(r'(?i)"value"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
        'effect': dyn((item.find(r'(?i)"effect"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
        ?'tolerationSeconds': optional.ofNonZeroValue(item.find(r'(?i)"tolerationSeconds"\s*:\s*-?[0-9]+'))
          .optMap(found, dyn(int(found.split(':')[1].trim())))})
  - name: clusterDefaults
    expression: "dyn([])"
  - name: namespaceDefaults
    expression: "variables.defaultsKey in variables.annotations ? variables.annotatedDefaults : variables.clusterDefaults"
  - name: containers
    expression: "(variables.spec.containers == null ? [] : variables.spec.containers) + variables.spec.?initContainers.orValue([])"
  - name: isBestEffort
    expression: |
      // Resources of the whole Pod, when present, decide alone.
      (has(variables.spec.resources) ? [variables.spec] : variables.containers).all(holder, ['requests', 'limits'].all(kind,
        ['cpu', 'memory'].all(name, holder.?resources[?kind][?name].orValue('0') == '0')))
  - name: defaults
    expression: |
      // Merged in, as by the PodTolerationRestriction plugin.
      variables.namespaceDefaults
      + (variables.isBestEffort ? [] : [{'key': dyn('node.kubernetes.io/memory-pressure'), 'operator': dyn('Exists'), 'value': dyn(''), 'effect': dyn('NoSchedule')}])
  - name: poolTaints
    expression: |
      dyn({'blue': [{'key': 'pool', 'operator': 'Equal', 'value': 'blue', 'effect': 'NoSchedule'}],
       'red': [{'key': 'pool', 'operator': 'Equal', 'value': 'red', 'effect': 'NoSchedule'}],
       'green': [{'key': 'pool', 'operator': 'Equal', 'value': 'green', 'effect': 'NoSchedule'}]})
  - name: poolTolerations
    expression: |
      [variables.placingPools.filter(pool, pool in variables.poolTaints).map(pool, variables.poolTaints[pool])].map(lists, size(lists) == 1 ? lists[0] :
        lists.transformList(i, inner, inner.transformList(j, item, string(i * 100000 + j)).join(' ')).join(' ')
          .findAll('[0-9]+').map(at, lists[int(at) / 100000][int(at) % 100000]))[0]
  - name: writtenTolerations
    expression: |
      variables.spec.?tolerations.orValue([]).map(t, {
        'key': dyn(t.?key.orValue('')),
        'operator': dyn(t.?operator.orValue('')),
        'value': dyn(t.?value.orValue('')),
        'effect': dyn(t.?effect.orValue('')),
        ?'tolerationSeconds': t.?tolerationSeconds})
  - name: requester
    expression: |
      request.userInfo.?username.orValue('')
  - name: controllers
    expression: |
      {'Deployment': 'system:serviceaccount:kube-system:replicaset-controller', 'StatefulSet': 'system:serviceaccount:kube-system:statefulset-controller', 'DaemonSet': 'system:serviceaccount:kube-system:daemon-set-controller', 'Job': 'system:serviceaccount:kube-system:job-controller', 'CronJob': 'system:serviceaccount:kube-system:job-controller'}
  - name: sender
    expression: |
      // A workload is judged by the Pods that its controller will send.
      variables.isPod ? variables.requester : variables.controllers[request.kind.kind]
  - name: claimedDaemonSets
    expression: |
      // Anyone can write an ownerReference. It counts only if the sender vouches for it.
      variables.pod.?metadata.?ownerReferences.orValue([])
        .filter(owner, owner.kind == 'DaemonSet' && owner.?controller.orValue(false)).map(owner, owner.name)
  - name: isFromDaemonSet
    expression: |
      variables.sender == variables.controllers['DaemonSet'] || variables.sender == 'system:kube-controller-manager' && size(variables.claimedDaemonSets) > 0
  - name: hostNetworkDaemonTolerations
    expression: |
      dyn([{'key': 'node.kubernetes.io/not-ready', 'operator': 'Exists', 'value': '', 'effect': 'NoExecute'},
       {'key': 'node.kubernetes.io/unreachable', 'operator': 'Exists', 'value': '', 'effect': 'NoExecute'},
       {'key': 'node.kubernetes.io/disk-pressure', 'operator': 'Exists', 'value': '', 'effect': 'NoSchedule'},
       {'key': 'node.kubernetes.io/memory-pressure', 'operator': 'Exists', 'value': '', 'effect': 'NoSchedule'},
       {'key': 'node.kubernetes.io/pid-pressure', 'operator': 'Exists', 'value': '', 'effect': 'NoSchedule'},
       {'key': 'node.kubernetes.io/unschedulable', 'operator': 'Exists', 'value': '', 'effect': 'NoSchedule'},
       {'key': 'node.kubernetes.io/network-unavailable', 'operator': 'Exists', 'value': '', 'effect': 'NoSchedule'}])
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
      !variables.isFromDaemonSet ? [] : variables.spec.?hostNetwork.orValue(false) ? variables.hostNetworkDaemonTolerations : variables.plainDaemonTolerations
  - name: apiServerTolerations
    expression: |
      dyn([{'key': dyn('node.kubernetes.io/not-ready'), 'operator': dyn('Exists'), 'value': dyn(''), 'effect': dyn('NoExecute'), 'tolerationSeconds': dyn(300)},
       {'key': dyn('node.kubernetes.io/unreachable'), 'operator': dyn('Exists'), 'value': dyn(''), 'effect': dyn('NoExecute'), 'tolerationSeconds': dyn(300)}])
  - name: ownTolerations
    expression: |
      // A template has yet to get those, and the two that the API server adds.
      variables.isPod ? variables.writtenTolerations : [variables.writtenTolerations.filter(t, !variables.daemonTolerations.exists(added,
          ['key', 'operator', 'value', 'effect'].all(f, t[f] == added[f]))) + variables.daemonTolerations]
        .map(own, own + variables.apiServerTolerations.filter(added, !own.exists(t, (t.key == '' || t.key == added.key) && (t.effect == '' || t.effect == added.effect))))[0]
  - name: mostTolerations
    expression: "1024"
  - name: mostComparisons
    expression: "12000"
  - name: tooManyToAdd
    expression: |
      [size(variables.defaults) + size(variables.poolTolerations)].map(given,
        given == 0 ? [] : ((size(variables.ownTolerations) + given) > variables.mostTolerations
          ? ['the Pod would have %d tolerations, over the limit of %d; replace some by one with operator Exists'
              .format([(size(variables.ownTolerations) + given), variables.mostTolerations])]
          : (size(variables.ownTolerations) + given) * given > variables.mostComparisons
          ? ['the Pod\'s %d tolerations cannot be compared with the %d of its namespace within the CEL policies\' limit of %d pairs; replace some by one with operator Exists'
              .format([(size(variables.ownTolerations) + given), given, variables.mostComparisons])]
          : []))[0]
  - name: tolerationsForm
    expression: |
      'a JSON list of tolerations, such as [{"key":"spot","operator":"Exists"}]'
  - name: malformedDefaults
    expression: |
      variables.defaultsAreReadable ? [] : [('annotation ' + variables.defaultsKey + ' of Namespace ' + strings.quote(variables.namespaceName)) + ' is malformed, or more than the CEL policies can read; write it as '
        + variables.tolerationsForm + ', with each field once and no escapes']
  - name: newDefaults
    expression: |
      // Those that neither the Pod nor a wider default covers.
      variables.defaults.transformList(i, d, !variables.ownTolerations.exists(t, ((t.key == d.key || t.key == '' && t.operator == 'Exists') && (t == d
        || (t.effect == d.effect || t.effect == '')
          && (t.operator == 'Exists' || t.operator in ['', 'Equal'] && d.operator == 'Equal' && t.value == d.value)
          && (t.effect != 'NoExecute' || !has(t.tolerationSeconds)
            || has(d.tolerationSeconds) && d.tolerationSeconds <= t.tolerationSeconds))))
        && !variables.defaults.exists(j, other, other == d ? j < i
          : ((other.key == d.key || other.key == '' && other.operator == 'Exists') && (other == d
            || (other.effect == d.effect || other.effect == '')
              && (other.operator == 'Exists' || other.operator in ['', 'Equal'] && d.operator == 'Equal' && other.value == d.value)
              && (other.effect != 'NoExecute' || !has(other.tolerationSeconds)
                || has(d.tolerationSeconds) && d.tolerationSeconds <= other.tolerationSeconds))) && (j > i || !((d.key == other.key || d.key == '' && d.operator == 'Exists') && (d == other
                  || (d.effect == other.effect || d.effect == '')
                    && (d.operator == 'Exists' || d.operator in ['', 'Equal'] && other.operator == 'Equal' && d.value == other.value)
                    && (d.effect != 'NoExecute' || !has(d.tolerationSeconds)
                      || has(other.tolerationSeconds) && other.tolerationSeconds <= d.tolerationSeconds))))), d)
  - name: invalidDefaults
    expression: |
      size(variables.tooManyToAdd) > 0 ? [] : variables.newDefaults.filter(d, !((d.operator in ['', 'Equal'] ? !format.labelValue().validate(d.value).hasValue() : d.operator == 'Exists' ? d.value == '' : d.operator in ['Gt', 'Lt'])
        && (d.key == '' ? d.operator == 'Exists' : !format.qualifiedName().validate(d.key).hasValue())
        && (d.effect == 'NoExecute' || d.effect in ['', 'NoSchedule', 'PreferNoSchedule'] && !has(d.tolerationSeconds))))
  - name: defaultsViolations
    expression: |
      variables.tooManyToAdd
      + variables.malformedDefaults + variables.invalidDefaults.map(d, ('annotation ' + variables.defaultsKey + ' of Namespace ' + strings.quote(variables.namespaceName)) + ' is malformed: ' + ('{' + ['key', 'operator', 'value', 'effect', 'tolerationSeconds'].filter(f, f in d && d[f] != '')
        .map(f, f + ': ' + string(d[f])).join(', ') + '}')
        + ' would make the Pod invalid; write it as ' + variables.tolerationsForm)
  - name: demandsEdits
    expression: |
      // False where the policy only foretells what the edits would be.
      true
  - name: placementViolations
    expression: |
      // An update is judged by what it changes.
      !variables.isNew
        ? (!variables.choiceHasChanged && !variables.mayAskAnew ? [] : variables.unresolved + variables.choiceViolations.filter(v, !(v in variables.oldChoiceViolations)))
        : variables.unresolved + variables.obstacles + variables.nodeConflicts + variables.defaultsViolations
          + (variables.isPod && variables.demandsEdits && size(variables.obstacles) == 0 ? variables.lacking.map(it, 'the Pod lacks ' + it.what + ', which ' + it.source + ' requires') : [])
  - name: enforcesTolerations
    expression: "true"
  - name: deviceTolerations
    expression: "[]"
  - name: withDefaults
    expression: |
      [variables.ownTolerations + variables.newDefaults.filter(d, !(d in variables.invalidDefaults))]
        .map(soFar, soFar + variables.deviceTolerations.filter(t, !(t in soFar)))[0]
  - name: addedTolerations
    expression: |
      size(variables.tooManyToAdd) > 0 ? [] :
        variables.withDefaults.transformList(i, t, i >= size(variables.ownTolerations), t)
        + variables.poolTolerations.transformList(i, wanted, variables.poolTolerations.indexOf(wanted) == i
          && !variables.withDefaults.exists(t, ((t.key == wanted.key || t.key == '' && t.operator == 'Exists') && (t == wanted
            || (t.effect == wanted.effect || t.effect == '')
              && (t.operator == 'Exists' || t.operator in ['', 'Equal'] && wanted.operator == 'Equal' && t.value == wanted.value)
              && (t.effect != 'NoExecute' || !has(t.tolerationSeconds)
                || has(wanted.tolerationSeconds) && wanted.tolerationSeconds <= t.tolerationSeconds)))), wanted)
  - name: tolerations
    expression: "variables.ownTolerations + variables.addedTolerations"
  - name: oldWrittenTolerations
    expression: |
      variables.oldSpec.?tolerations.orValue([]).map(t, {
        'key': dyn(t.?key.orValue('')),
        'operator': dyn(t.?operator.orValue('')),
        'value': dyn(t.?value.orValue('')),
        'effect': dyn(t.?effect.orValue('')),
        ?'tolerationSeconds': t.?tolerationSeconds})
  - name: oldClaimedDaemonSets
    expression: |
      variables.oldPod.?metadata.?ownerReferences.orValue([])
        .filter(owner, owner.kind == 'DaemonSet' && owner.?controller.orValue(false)).map(owner, owner.name)
  - name: oldIsFromDaemonSet
    expression: |
      variables.sender == variables.controllers['DaemonSet'] || variables.sender == 'system:kube-controller-manager' && size(variables.oldClaimedDaemonSets) > 0
  - name: oldDaemonTolerations
    expression: "!variables.oldIsFromDaemonSet ? [] : variables.oldSpec.?hostNetwork.orValue(false) ? variables.hostNetworkDaemonTolerations : variables.plainDaemonTolerations"
  - name: oldOwnTolerations
    expression: |
      variables.isPod ? variables.oldWrittenTolerations : [variables.oldWrittenTolerations.filter(t, !variables.oldDaemonTolerations.exists(added,
          ['key', 'operator', 'value', 'effect'].all(f, t[f] == added[f]))) + variables.oldDaemonTolerations]
        .map(own, own + variables.apiServerTolerations.filter(added, !own.exists(t, (t.key == '' || t.key == added.key) && (t.effect == '' || t.effect == added.effect))))[0]
  - name: judgedTolerations
    expression: |
      // All of a new Pod's, and those that an update adds at the end.
      variables.isNew ? (variables.enforcesPlacement ? variables.tolerations : variables.ownTolerations) : variables.ownTolerations.transformList(i, t,
        (i >= size(variables.oldOwnTolerations) || t != variables.oldOwnTolerations[i]) && !(t in variables.oldOwnTolerations), t)
  - name: tooManyTolerations
    expression: |
      (size(variables.ownTolerations) > variables.mostTolerations
        ? ['the Pod would have %d tolerations, over the limit of %d; replace some by one with operator Exists'
            .format([size(variables.ownTolerations), variables.mostTolerations])]
        : size(variables.ownTolerations) * 0 > variables.mostComparisons
        ? ['the Pod\'s %d tolerations cannot be compared with the %d of its namespace within the CEL policies\' limit of %d pairs; replace some by one with operator Exists'
            .format([size(variables.ownTolerations), 0, variables.mostComparisons])]
        : [])
  - name: whitelistKey
    expression: |
      'scheduler.alpha.kubernetes.io/tolerationsWhitelist'
  - name: whitelistText
    expression: |
      variables.annotations[?variables.whitelistKey].orValue('')
  - name: whitelistIsReadable
    expression: |
      variables.whitelistText.replace('\n', ' ').replace('\r', ' ').replace('\t', ' ').matches(
        r'^$|^ *(null|\[ *((null|\{ *("[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *(, *"[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *)*)?\}) *(, *(null|\{ *("[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *(, *"[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *)*)?\}) *)*)?\]) *$')
      && !variables.whitelistText.matches(
        r'(?i)"(key|operator|value|effect)"\s*:\s*[^"n\s]|"tolerationSeconds"\s*:\s*["tf]|"key"\s*:[^}]*"key"\s*:|"operator"\s*:[^}]*"operator"\s*:|"value"\s*:[^}]*"value"\s*:|"effect"\s*:[^}]*"effect"\s*:|"tolerationSeconds"\s*:[^}]*"tolerationSeconds"\s*:')
  - name: annotatedWhitelist
    expression: |
      !variables.whitelistIsReadable ? [] : variables.whitelistText.trim() == 'null' ? [] : variables.whitelistText.findAll(r'\{[^}]*\}|null').map(item, {
        'key': dyn((item.find(r'(?i)"key"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
        'operator': dyn((item.find(r'(?i)"operator"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
        'value': dyn((item.find(r'(?i)"value"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
        'effect': dyn((item.find(r'(?i)"effect"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
        ?'tolerationSeconds': optional.ofNonZeroValue(item.find(r'(?i)"tolerationSeconds"\s*:\s*-?[0-9]+'))
          .optMap(found, dyn(int(found.split(':')[1].trim())))})
  - name: clusterWhitelist
    expression: "dyn([])"
  - name: whitelist
    expression: "variables.whitelistKey in variables.annotations ? variables.annotatedWhitelist : variables.clusterWhitelist"
  - name: malformedWhitelist
    expression: |
      variables.whitelistIsReadable ? [] : [('annotation ' + variables.whitelistKey + ' of Namespace ' + strings.quote(variables.namespaceName)) + ' is malformed, or more than the CEL policies can read; write it as '
        + variables.tolerationsForm + ', with each field once and no escapes']
  - name: allowedTolerations
    expression: |
      // What its pools grant never counts against it.
      variables.whitelist + [variables.usablePools.map(pool, variables.poolTaints[?pool].orValue([]))].map(lists, size(lists) == 1 ? lists[0] :
        lists.transformList(i, inner, inner.transformList(j, item, string(i * 100000 + j)).join(' ')).join(' ')
          .findAll('[0-9]+').map(at, lists[int(at) / 100000][int(at) % 100000]))[0]
  - name: tooManyToCheck
    expression: |
      (size(variables.judgedTolerations) > variables.mostTolerations
        ? ['the Pod would have %d tolerations, over the limit of %d; replace some by one with operator Exists'
            .format([size(variables.judgedTolerations), variables.mostTolerations])]
        : size(variables.judgedTolerations) * (size(variables.allowedTolerations) + 1) > variables.mostComparisons
        ? ['the Pod\'s %d tolerations cannot be compared with the %d of its namespace within the CEL policies\' limit of %d pairs; replace some by one with operator Exists'
            .format([size(variables.judgedTolerations), (size(variables.allowedTolerations) + 1), variables.mostComparisons])]
        : [])
  - name: kubernetesTolerations
    expression: |
      // Neither does what Kubernetes adds by itself, in exactly that form.
      variables.judgedTolerations.filter(t, t in variables.daemonTolerations || t == {'key': dyn('node.kubernetes.io/memory-pressure'), 'operator': dyn('Exists'), 'value': dyn(''), 'effect': dyn('NoSchedule')}
        || variables.apiServerTolerations.exists(added, t.key == added.key && t.operator == 'Exists' && ((added.key == t.key || added.key == '' && added.operator == 'Exists') && (added == t
          || (added.effect == t.effect || added.effect == '')
            && (added.operator == 'Exists' || added.operator in ['', 'Equal'] && 'Exists' == 'Equal' && added.value == t.value)
            && (added.effect != 'NoExecute' || !has(added.tolerationSeconds)
              || has(t.tolerationSeconds) && t.tolerationSeconds <= added.tolerationSeconds)))))
  - name: unlistedTolerations
    expression: |
      // Where defaults are merged in, Kubernetes' plugin drops whatever another toleration covers before it judges.
      variables.judgedTolerations.filter(t, !(t in variables.kubernetesTolerations)
        && !variables.allowedTolerations.exists(allowed, ((allowed.key == t.key || allowed.key == '' && allowed.operator == 'Exists') && (allowed == t
          || (allowed.effect == t.effect || allowed.effect == '')
            && (allowed.operator == 'Exists' || allowed.operator in ['', 'Equal'] && (t.operator == '' ? 'Equal' : t.operator) == 'Equal' && allowed.value == t.value)
            && (allowed.effect != 'NoExecute' || !has(allowed.tolerationSeconds)
              || has(t.tolerationSeconds) && t.tolerationSeconds <= allowed.tolerationSeconds))))
        && !(variables.isNew && variables.enforcesPlacement && size(variables.defaults) > 0 && variables.kubernetesTolerations.exists(own, ((own.key == t.key || own.key == '' && own.operator == 'Exists') && (own == t
          || (own.effect == t.effect || own.effect == '')
            && (own.operator == 'Exists' || own.operator in ['', 'Equal'] && t.operator == 'Equal' && own.value == t.value)
            && (own.effect != 'NoExecute' || !has(own.tolerationSeconds)
              || has(t.tolerationSeconds) && t.tolerationSeconds <= own.tolerationSeconds))))))
  - name: clusterWhitelistSource
    expression: |
      'setting podTolerationRestriction.whitelist'
  - name: whitelistViolations
    expression: |
      // The words in front are those of Kubernetes' own plugin.
      size(variables.whitelist) == 0 ? variables.malformedWhitelist : size(variables.tooManyToCheck) > 0 ? variables.tooManyToCheck
        : size(variables.unlistedTolerations) == 0 ? [] :
        ['pod tolerations (possibly merged with namespace default tolerations) conflict with its %s whitelist: %s is not covered by %s, which allows %s; remove it, or have it whitelisted'.format([
          variables.whitelistKey in variables.annotations ? 'namespace' : 'cluster',
          variables.unlistedTolerations.transformList(i, t, i < 5, 'toleration ' + ('{' + ['key', 'operator', 'value', 'effect', 'tolerationSeconds'].filter(f, f in t && t[f] != '')
            .map(f, f + ': ' + string(t[f])).join(', ') + '}')).join(' and '),
          variables.whitelistKey in variables.annotations ? ('annotation ' + variables.whitelistKey + ' of Namespace ' + strings.quote(variables.namespaceName)) : variables.clusterWhitelistSource,
          variables.whitelist.transformList(i, t, i < 12, ('{' + ['key', 'operator', 'value', 'effect', 'tolerationSeconds'].filter(f, f in t && t[f] != '')
            .map(f, f + ': ' + string(t[f])).join(', ') + '}')).join(', ')])]
  - name: reservedAt
    expression: |
      dyn({'pool': {'blue': [0], 'green': [2], 'red': [1]}})
  - name: reservedTaints
    expression: |
      dyn([{'pool': 'blue', 'key': 'pool', 'value': 'blue', 'effect': 'NoSchedule'},
       {'pool': 'red', 'key': 'pool', 'value': 'red', 'effect': 'NoSchedule'},
       {'pool': 'green', 'key': 'pool', 'value': 'green', 'effect': 'NoSchedule'}])
  - name: trespassers
    expression: |
      variables.judgedTolerations.filter(t, (t.key != '' && !(t.key in variables.reservedAt) ? [] : t.key == '' || !(t.operator in ['', 'Equal']) ? variables.reservedTaints
        : (variables.reservedAt[t.key][?t.value].orValue([]) + variables.reservedAt[t.key][?'*'].orValue([])).map(at, variables.reservedTaints[at])).exists(r, (!has(r.fixedValues) ? ((t.key == '' || t.key == r.key) && (t.effect == '' || t.effect == r.effect) && (t.operator in ['', 'Equal'] ? t.value == r.value : t.operator == 'Exists'
          || [t.value, r.value].all(number, number.matches('^[-+]?[0-9]+$')) && (!t.value.matches('^[-+]?[0-9]{1,18}$') || !r.value.matches('^[-+]?[0-9]{1,18}$')
            || (t.operator == 'Gt' ? int(r.value) > int(t.value) : int(r.value) < int(t.value))))) && !(r.pool in variables.ownPools)
          : (t.key == '' || t.key == r.key) && (t.effect == '' || t.effect == r.effect) && !(t.operator in ['', 'Equal'] && (t.value in r.fixedValues
            || r.pool in variables.usablePools && variables.poolTaints[r.pool].exists(own, own.key == r.key && own.value == t.value))))))
  - name: trespasses
    expression: |
      variables.trespassers.transformList(i, t, i < 3, [(t.key != '' && !(t.key in variables.reservedAt) ? [] : t.key == '' || !(t.operator in ['', 'Equal']) ? variables.reservedTaints
        : (variables.reservedAt[t.key][?t.value].orValue([]) + variables.reservedAt[t.key][?'*'].orValue([])).map(at, variables.reservedTaints[at])).filter(r, (!has(r.fixedValues) ? ((t.key == '' || t.key == r.key) && (t.effect == '' || t.effect == r.effect) && (t.operator in ['', 'Equal'] ? t.value == r.value : t.operator == 'Exists'
          || [t.value, r.value].all(number, number.matches('^[-+]?[0-9]+$')) && (!t.value.matches('^[-+]?[0-9]{1,18}$') || !r.value.matches('^[-+]?[0-9]{1,18}$')
            || (t.operator == 'Gt' ? int(r.value) > int(t.value) : int(r.value) < int(t.value))))) && !(r.pool in variables.ownPools)
          : (t.key == '' || t.key == r.key) && (t.effect == '' || t.effect == r.effect) && !(t.operator in ['', 'Equal'] && (t.value in r.fixedValues
            || r.pool in variables.usablePools && variables.poolTaints[r.pool].exists(own, own.key == r.key && own.value == t.value)))))[0]].map(r,
        'toleration %s tolerates %s of exclusive %s, and namespace %s %s; remove the toleration, or narrow its key and value'.format([
          ('{' + ['key', 'operator', 'value', 'effect', 'tolerationSeconds'].filter(f, f in t && t[f] != '')
            .map(f, f + ': ' + string(t[f])).join(', ') + '}'),
          has(r.fixedValues) ? 'other tenants\' values of taint ' + r.key : 'taint ' + r.key + (r.value == '' ? '' : '=' + r.value) + ':' + r.effect,
          ('pool ' + strings.quote(r.pool)),
          strings.quote(variables.namespaceName),
          !has(r.fixedValues) ? 'is not a member' : !(r.pool in variables.usablePools) ? 'has no value of its own'
            : 'may tolerate only ' + r.key + '=' + variables.poolTaints[r.pool].filter(own, own.key == r.key)[0].value]))[0])
  - name: tolerationViolations
    expression: |
      variables.tooManyTolerations
      + variables.whitelistViolations
      + variables.trespasses
  - name: enforcesNodeName
    expression: "true"
  - name: nodeNameRule
    expression: |
      'exclusive pool "blue" implies denyNodeName'
  - name: nodeNameViolations
    expression: |
      !has(variables.spec.nodeName) ? [] :
        ['the Pod sets nodeName ' + strings.quote(variables.spec.nodeName) + ', which skips the scheduler, and ' + variables.nodeNameRule
          + '; remove nodeName, and select the node by its kubernetes.io/hostname label,'
          + ' or have an administrator add an exception with rules: [nodeName] to setting exceptions']
  - name: enforcesImagePull
    expression: "true"
  - name: isAddingDebugContainer
    expression: |
      request.?subResource.orValue('') == 'ephemeralcontainers'
  - name: pullSource
    expression: |
      'plugin AlwaysPullImages'
  - name: allCachedImages
    expression: |
      variables.spec.?initContainers.orValue([]).transformList(i, c, c.?imagePullPolicy.orValue('') != 'Always' && ![c.?image.orValue('')].exists(image, false),
        {'what': 'imagePullPolicy: Always on init container ' + strings.quote(c.name), 'source': string(variables.pullSource),
         'image': string(c.?image.orValue('')), 'path': '/spec/initContainers/' + string(i) + '/imagePullPolicy'})
      + (variables.spec.containers == null ? [] : variables.spec.containers).transformList(i, c, c.?imagePullPolicy.orValue('') != 'Always' && ![c.?image.orValue('')].exists(image, false),
        {'what': 'imagePullPolicy: Always on container ' + strings.quote(c.name), 'source': string(variables.pullSource),
         'image': string(c.?image.orValue('')), 'path': '/spec/containers/' + string(i) + '/imagePullPolicy'})
      + variables.spec.?ephemeralContainers.orValue([]).transformList(i, c, c.?imagePullPolicy.orValue('') != 'Always' && ![c.?image.orValue('')].exists(image, false),
        {'what': 'imagePullPolicy: Always on ephemeral container ' + strings.quote(c.name), 'source': string(variables.pullSource),
         'image': string(c.?image.orValue('')), 'path': '/spec/ephemeralContainers/' + string(i) + '/imagePullPolicy'})
      + variables.spec.?volumes.orValue([]).transformList(i, v,
        has(v.image) && v.image.?pullPolicy.orValue('') != 'Always' && ![v.image.?reference.orValue('')].exists(image, false),
        {'what': 'pullPolicy: Always on image volume ' + strings.quote(v.name), 'source': string(variables.pullSource),
         'image': string(v.image.?reference.orValue('')), 'path': '/spec/volumes/' + string(i) + '/image' + '/pullPolicy'})
  - name: oldAllCachedImages
    expression: |
      variables.oldSpec.?initContainers.orValue([]).transformList(i, c, c.?imagePullPolicy.orValue('') != 'Always' && ![c.?image.orValue('')].exists(image, false),
        {'what': 'imagePullPolicy: Always on init container ' + strings.quote(c.name), 'source': string(variables.pullSource),
         'image': string(c.?image.orValue('')), 'path': '/spec/initContainers/' + string(i) + '/imagePullPolicy'})
      + (variables.oldSpec.containers == null ? [] : variables.oldSpec.containers).transformList(i, c, c.?imagePullPolicy.orValue('') != 'Always' && ![c.?image.orValue('')].exists(image, false),
        {'what': 'imagePullPolicy: Always on container ' + strings.quote(c.name), 'source': string(variables.pullSource),
         'image': string(c.?image.orValue('')), 'path': '/spec/containers/' + string(i) + '/imagePullPolicy'})
      + variables.oldSpec.?ephemeralContainers.orValue([]).transformList(i, c, c.?imagePullPolicy.orValue('') != 'Always' && ![c.?image.orValue('')].exists(image, false),
        {'what': 'imagePullPolicy: Always on ephemeral container ' + strings.quote(c.name), 'source': string(variables.pullSource),
         'image': string(c.?image.orValue('')), 'path': '/spec/ephemeralContainers/' + string(i) + '/imagePullPolicy'})
      + variables.oldSpec.?volumes.orValue([]).transformList(i, v,
        has(v.image) && v.image.?pullPolicy.orValue('') != 'Always' && ![v.image.?reference.orValue('')].exists(image, false),
        {'what': 'pullPolicy: Always on image volume ' + strings.quote(v.name), 'source': string(variables.pullSource),
         'image': string(v.image.?reference.orValue('')), 'path': '/spec/volumes/' + string(i) + '/image' + '/pullPolicy'})
  - name: cachedImages
    expression: |
      // Of an update, only those that it brings in.
      variables.isCreate ? variables.allCachedImages : variables.allCachedImages.filter(it, !(it in variables.oldAllCachedImages))
  - name: imageViolations
    expression: |
      variables.isCreate || variables.isAddingDebugContainer ? (variables.demandsEdits ? variables.cachedImages.map(it, 'the Pod lacks ' + it.what + ', which ' + it.source + ' requires') : []) : variables.cachedImages.map(it,
        'image ' + strings.quote(it.image) + ' needs ' + it.what + ', which ' + it.source
          + ' requires, and that field is immutable; recreate the Pod instead')
  - name: violations
    expression: |
      !variables.isJudged ? [] :
        (variables.enforcesPlacement ? variables.placementViolations : [])
        + (variables.enforcesTolerations && size(variables.judgedTolerations) > 0 ? variables.tolerationViolations : [])
        + (variables.enforcesNodeName && variables.isNew ? variables.nodeNameViolations : [])
        + (variables.enforcesImagePull && variables.isPod ? variables.imageViolations : [])
  - name: refusal
    expression: |
      [variables.violations.join('. ').replace('\n', ' ')].map(text,
        size(bytes(text)) <= 4800 ? text : text.substring(0, 1200) + '...')[0]
  validations:
  - expression: |
      // If the cost limit is exceeded here, the object has too many tolerations or affinity requirements for CEL.
      size(variables.violations) == 0
    messageExpression: "string(size(variables.violations) == 0 ? '' : variables.refusal)"
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podfence-pods
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
    app.kubernetes.io/component: validating
spec:
  validationActions:
  - Deny
  policyName: podfence-pods
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podfence-namespaces
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
    app.kubernetes.io/component: validating
  annotations:
    podfence/settings-digest: sha256:5eb530b2b52cc169889dc2f71a0aebc367e8e2c0471008fe82ecb5dffffc4ecd
    podfence/seal: "98f6806719980f6404f8040f46327ca8a38de03cf2e800ef5270d5dc320bdd6d"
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
  failurePolicy: Fail
  variables:
  - name: requesterGroups
    expression: "request.userInfo.?groups.orValue([])"
  - name: isExemptRequester
    expression: "false"
  - name: isTrusted
    expression: |
      ('system:masters' in variables.requesterGroups || variables.requesterGroups.exists(name, name in ['platform']) || variables.isExemptRequester)
  - name: subject
    expression: |
      // The object of the request. Names that start with "old" read the stored one instead.
      dyn(object)
  - name: namespaceName
    expression: |
      // The API server draws the five random characters of a generated name after mutating admission.
      variables.subject == null ? '' : variables.subject.metadata.?name.orValue(variables.subject.metadata.?generateName.orValue('') + 'xxxxx')
  - name: isExemptNamespace
    expression: |
      variables.namespaceName in ['kube-system']
  - name: isCreate
    expression: |
      request.operation == 'CREATE'
  - name: title
    expression: |
      'Namespace ' + strings.quote(variables.namespaceName)
  - name: selectorKey
    expression: |
      'scheduler.alpha.kubernetes.io/node-selector'
  - name: defaultsKey
    expression: |
      'scheduler.alpha.kubernetes.io/defaultTolerations'
  - name: whitelistKey
    expression: |
      'scheduler.alpha.kubernetes.io/tolerationsWhitelist'
  - name: annotations
    expression: "variables.subject == null ? {} : variables.subject.metadata.?annotations.orValue({})"
  - name: oldSubject
    expression: dyn(oldObject)
  - name: oldAnnotations
    expression: "variables.oldSubject == null ? {} : variables.oldSubject.metadata.?annotations.orValue({})"
  - name: annotationActions
    expression: |
      [variables.selectorKey, variables.defaultsKey, variables.whitelistKey].filter(key, variables.annotations[?key] != variables.oldAnnotations[?key]).map(key,
        (!(key in variables.oldAnnotations) ? 'add' : key in variables.annotations ? 'change' : 'remove') + ' annotation ' + key + ' of ' + variables.title)
  - name: ownPools
    expression: |
      [(variables.namespaceName in ['blue'] || variables.namespaceName.startsWith('blue-')) ? 'blue' : '',
       (variables.namespaceName in ['red'] || variables.namespaceName.startsWith('red-')) ? 'red' : '',
       (variables.namespaceName in ['green'] || variables.namespaceName.startsWith('green-')) ? 'green' : ''].filter(name, name != '')
  - name: oldNamespaceName
    expression: |
      variables.oldSubject == null ? '' : variables.oldSubject.metadata.?name.orValue(variables.oldSubject.metadata.?generateName.orValue('') + 'xxxxx')
  - name: oldOwnPools
    expression: |
      [(variables.oldNamespaceName in ['blue'] || variables.oldNamespaceName.startsWith('blue-')) ? 'blue' : '',
       (variables.oldNamespaceName in ['red'] || variables.oldNamespaceName.startsWith('red-')) ? 'red' : '',
       (variables.oldNamespaceName in ['green'] || variables.oldNamespaceName.startsWith('green-')) ? 'green' : ''].filter(name, name != '')
  - name: guardedLabels
    expression: "dyn({})"
  - name: namespaceLabels
    expression: "variables.subject == null ? {} : variables.subject.metadata.?labels.orValue({})"
  - name: oldNamespaceLabels
    expression: "variables.oldSubject == null ? {} : variables.oldSubject.metadata.?labels.orValue({})"
  - name: variableActions
    expression: |
      [variables.ownPools.filter(pool, pool in variables.oldOwnPools).map(pool,
        dyn(variables.guardedLabels[?pool].orValue([])).filter(label, variables.namespaceLabels[?label] != variables.oldNamespaceLabels[?label]).map(label,
          'set or change label ' + label + ' of ' + variables.title + ', which chooses its nodes in ' + ('pool ' + strings.quote(pool))))].map(lists, size(lists) == 1 ? lists[0] :
        lists.transformList(i, inner, inner.transformList(j, item, string(i * 100000 + j)).join(' ')).join(' ')
          .findAll('[0-9]+').map(at, lists[int(at) / 100000][int(at) % 100000]))[0]
  - name: coveringExceptions
    expression: "[]"
  - name: defaultLevels
    expression: "{}"
  - name: levelNames
    expression: |
      ['privileged', 'baseline', 'restricted']
  - name: levels
    expression: |
      // Pod Security reads a level that it does not know as the strictest.
      variables.defaultLevels.transformMap(key, level,
        [variables.levelNames.indexOf(variables.namespaceLabels[?key].orValue(level))].map(at, at < 0 ? 2 : at)[0])
  - name: oldLevels
    expression: |
      variables.defaultLevels.transformMap(key, level,
        [variables.levelNames.indexOf(variables.oldNamespaceLabels[?key].orValue(level))].map(at, at < 0 ? 2 : at)[0])
  - name: levelVersions
    expression: |
      variables.defaultLevels.transformMap(key, level, [variables.namespaceLabels[?key + '-version'].orValue('')]
        .map(version, version.matches('^v1[.][0-9]{1,9}$') ? int(version.substring(3)) : 4294967295)[0])
  - name: oldLevelVersions
    expression: |
      variables.defaultLevels.transformMap(key, level, [variables.oldNamespaceLabels[?key + '-version'].orValue('')]
        .map(version, version.matches('^v1[.][0-9]{1,9}$') ? int(version.substring(3)) : 4294967295)[0])
  - name: levelActions
    expression: |
      // An older version of a level has fewer checks, but a stricter level is a step up at any version.
      variables.levels.transformList(key, level, level < variables.oldLevels[key],
        'weaken label ' + key + ' of ' + variables.title + ' from ' + variables.levelNames[variables.oldLevels[key]] + ' to ' + variables.levelNames[level])
      + variables.levels.transformList(key, level, level > 0 && level <= variables.oldLevels[key] && variables.levelVersions[key] < variables.oldLevelVersions[key],
        'weaken label ' + key + '-version of ' + variables.title + ' to ' + variables.namespaceLabels[key + '-version'])
  - name: guardedActions
    expression: |
      variables.isExemptNamespace ? (variables.isCreate ? ['create ' + variables.title + ', which would be exempt'] : []) :
        variables.annotationActions + variables.ownPools.filter(name, !(name in variables.oldOwnPools)).map(name, 'move ' + variables.title + ' into pool ' + strings.quote(name))
        + variables.oldOwnPools.filter(name, !(name in variables.ownPools)).map(name, 'move ' + variables.title + ' out of pool ' + strings.quote(name)) + variables.variableActions
        + variables.coveringExceptions.filter(name, !(name in variables.coveringExceptions)).map(name, 'move ' + variables.title + ' into exception ' + strings.quote(name))
        + variables.coveringExceptions.filter(name, !(name in variables.coveringExceptions)).map(name, 'move ' + variables.title + ' out of exception ' + strings.quote(name)) + variables.levelActions
  - name: requester
    expression: |
      request.userInfo.?username.orValue('')
  - name: guardViolations
    expression: |
      variables.isTrusted ? [] : variables.guardedActions.map(action, 'user ' + strings.quote(variables.requester) + ' may not ' + action
        + '; setting namespaceGuard leaves that to its trustedUsers and trustedGroups')
  - name: isExempt
    expression: "variables.isExemptNamespace || variables.isExemptRequester"
  - name: selectorPairs
    expression: |
      variables.annotations[?variables.selectorKey].orValue('') == '' ? [] :
        variables.annotations[variables.selectorKey].split(',').map(pair, pair.split('=', 2).map(part, part.trim()))
  - name: selectorIsReadable
    expression: "variables.selectorPairs.all(pair, size(pair) == 2 && !format.qualifiedName().validate(pair[0]).hasValue() && !format.labelValue().validate(pair[1]).hasValue())"
  - name: selectorForm
    expression: |
      'comma-separated key=value pairs, such as env=prod,disk=ssd'
  - name: malformedSelector
    expression: |
      variables.selectorIsReadable ? [] :
        [('annotation ' + variables.selectorKey + ' of Namespace ' + strings.quote(variables.namespaceName)) + ' is malformed; write it as ' + variables.selectorForm]
  - name: defaultsText
    expression: |
      variables.annotations[?variables.defaultsKey].orValue('')
  - name: defaultsAreReadable
    expression: |
      variables.defaultsText.replace('\n', ' ').replace('\r', ' ').replace('\t', ' ').matches(
        r'^$|^ *(null|\[ *((null|\{ *("[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *(, *"[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *)*)?\}) *(, *(null|\{ *("[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *(, *"[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *)*)?\}) *)*)?\]) *$')
      && !variables.defaultsText.matches(
        r'(?i)"(key|operator|value|effect)"\s*:\s*[^"n\s]|"tolerationSeconds"\s*:\s*["tf]|"key"\s*:[^}]*"key"\s*:|"operator"\s*:[^}]*"operator"\s*:|"value"\s*:[^}]*"value"\s*:|"effect"\s*:[^}]*"effect"\s*:|"tolerationSeconds"\s*:[^}]*"tolerationSeconds"\s*:')
  - name: tolerationsForm
    expression: |
      'a JSON list of tolerations, such as [{"key":"spot","operator":"Exists"}]'
  - name: malformedDefaults
    expression: |
      variables.defaultsAreReadable ? [] : [('annotation ' + variables.defaultsKey + ' of Namespace ' + strings.quote(variables.namespaceName)) + ' is malformed, or more than the CEL policies can read; write it as '
        + variables.tolerationsForm + ', with each field once and no escapes']
  - name: annotatedDefaults
    expression: |
      !variables.defaultsAreReadable ? [] : variables.defaultsText.trim() == 'null' ? [] : variables.defaultsText.findAll(r'\{[^}]*\}|null').map(item, {
        'key': dyn((item.find(r'(?i)"key"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
        'operator': dyn((item.find(r'(?i)"operator"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
        'value': dyn((item.find(r'(?i)"value"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
        'effect': dyn((item.find(r'(?i)"effect"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
        ?'tolerationSeconds': optional.ofNonZeroValue(item.find(r'(?i)"tolerationSeconds"\s*:\s*-?[0-9]+'))
          .optMap(found, dyn(int(found.split(':')[1].trim())))})
  - name: whitelistText
    expression: |
      variables.annotations[?variables.whitelistKey].orValue('')
  - name: whitelistIsReadable
    expression: |
      variables.whitelistText.replace('\n', ' ').replace('\r', ' ').replace('\t', ' ').matches(
        r'^$|^ *(null|\[ *((null|\{ *("[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *(, *"[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *)*)?\}) *(, *(null|\{ *("[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *(, *"[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *)*)?\}) *)*)?\]) *$')
      && !variables.whitelistText.matches(
        r'(?i)"(key|operator|value|effect)"\s*:\s*[^"n\s]|"tolerationSeconds"\s*:\s*["tf]|"key"\s*:[^}]*"key"\s*:|"operator"\s*:[^}]*"operator"\s*:|"value"\s*:[^}]*"value"\s*:|"effect"\s*:[^}]*"effect"\s*:|"tolerationSeconds"\s*:[^}]*"tolerationSeconds"\s*:')
  - name: malformedWhitelist
    expression: |
      variables.whitelistIsReadable ? [] : [('annotation ' + variables.whitelistKey + ' of Namespace ' + strings.quote(variables.namespaceName)) + ' is malformed, or more than the CEL policies can read; write it as '
        + variables.tolerationsForm + ', with each field once and no escapes']
  - name: malformedAnnotations
    expression: |
      (variables.annotations[?variables.selectorKey] != variables.oldAnnotations[?variables.selectorKey] ? variables.malformedSelector : [])
      + (variables.annotations[?variables.defaultsKey] != variables.oldAnnotations[?variables.defaultsKey]
        ? variables.malformedDefaults + variables.annotatedDefaults.filter(t, !((t.operator in ['', 'Equal'] ? !format.labelValue().validate(t.value).hasValue() : t.operator == 'Exists' ? t.value == '' : t.operator in ['Gt', 'Lt'])
          && (t.key == '' ? t.operator == 'Exists' : !format.qualifiedName().validate(t.key).hasValue())
          && (t.effect == 'NoExecute' || t.effect in ['', 'NoSchedule', 'PreferNoSchedule'] && !has(t.tolerationSeconds)))).map(t, ('annotation ' + variables.defaultsKey + ' of Namespace ' + strings.quote(variables.namespaceName)) + ' is malformed: ' + ('{' + ['key', 'operator', 'value', 'effect', 'tolerationSeconds'].filter(f, f in t && t[f] != '')
            .map(f, f + ': ' + string(t[f])).join(', ') + '}')
            + ' would make the Pod invalid; write it as ' + variables.tolerationsForm) : [])
      + (variables.annotations[?variables.whitelistKey] != variables.oldAnnotations[?variables.whitelistKey] ? variables.malformedWhitelist : [])
  - name: demandsEdits
    expression: "true"
  - name: missingLevels
    expression: "variables.isExempt ? {} : variables.defaultLevels.transformMap(key, level, !(key in variables.namespaceLabels), level)"
  - name: skippedLevels
    expression: |
      // Until it has a name, a Namespace can claim to be kube-system by a label, and so skip mutation.
      !variables.demandsEdits || !variables.isCreate || !has(variables.subject.metadata.generateName) ? [] : variables.missingLevels.transformList(key, level,
        variables.title + ' lacks label ' + key + '=' + level + ', which setting podSecurity requires')
  - name: violations
    expression: "variables.guardViolations + (variables.isExempt ? [] : variables.malformedAnnotations + variables.skippedLevels)"
  - name: refusal
    expression: |
      [variables.violations.join('. ').replace('\n', ' ')].map(text,
        size(bytes(text)) <= 4800 ? text : text.substring(0, 1200) + '...')[0]
  validations:
  - expression: |
      // If the cost limit is exceeded here, the object has too many tolerations or affinity requirements for CEL.
      size(variables.violations) == 0
    messageExpression: "string(size(variables.violations) == 0 ? '' : variables.refusal)"
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podfence-namespaces
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
    app.kubernetes.io/component: validating
spec:
  validationActions:
  - Deny
  policyName: podfence-namespaces
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podfence-pod-warnings
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
    app.kubernetes.io/component: validating
  annotations:
    podfence/settings-digest: sha256:5eb530b2b52cc169889dc2f71a0aebc367e8e2c0471008fe82ecb5dffffc4ecd
    podfence/seal: "10012e86f0fb437a10e9194bbdb73c59bafc144b195a754421572d65f6910e23"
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
  name: podfence-pod-warnings
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
    app.kubernetes.io/component: validating
spec:
  validationActions:
  - Warn
  - Audit
  policyName: podfence-pod-warnings
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podfence-namespace-warnings
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
    app.kubernetes.io/component: validating
  annotations:
    podfence/settings-digest: sha256:5eb530b2b52cc169889dc2f71a0aebc367e8e2c0471008fe82ecb5dffffc4ecd
    podfence/seal: f41678948e74b82abc4617411bfb132bbc8bfeebbb9b0fe30da6f197e639bf80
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
  name: podfence-namespace-warnings
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
    app.kubernetes.io/component: validating
spec:
  validationActions:
  - Warn
  - Audit
  policyName: podfence-namespace-warnings
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podfence-daemon-set-warnings
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
    app.kubernetes.io/component: validating
  annotations:
    podfence/settings-digest: sha256:5eb530b2b52cc169889dc2f71a0aebc367e8e2c0471008fe82ecb5dffffc4ecd
    podfence/seal: e94d734b3ff5155b5a385eb332f6852082949ddbd985000d3be168a8c6b83a79
spec:
  matchConstraints:
    resourceRules:
    - apiGroups:
      - apps
      apiVersions:
      - v1
      resources:
      - daemonsets
      operations:
      - CREATE
      - UPDATE
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: NotIn
        values:
        - kube-system
  failurePolicy: Ignore
  variables:
  - name: namespaceName
    expression: request.namespace
  - name: isExemptNamespace
    expression: |
      variables.namespaceName in ['kube-system']
  - name: isExemptRequester
    expression: "false"
  - name: isExempt
    expression: "(variables.isExemptNamespace || variables.isExemptRequester)"
  - name: isPod
    expression: |
      request.kind.kind == 'Pod'
  - name: requesterGroups
    expression: "request.userInfo.?groups.orValue([])"
  - name: subject
    expression: |
      // The object of the request. Names that start with "old" read the stored one instead.
      dyn(object)
  - name: pod
    expression: |
      // The Pod, or the workload's template.
      variables.isPod ? variables.subject : request.kind.kind == 'CronJob' ? variables.subject.spec.jobTemplate.spec.template : variables.subject.spec.template
  - name: mirrorKey
    expression: |
      'kubernetes.io/config.mirror'
  - name: exemptKinds
    expression: "[]"
  - name: isCreate
    expression: |
      request.operation == 'CREATE'
  - name: oldSubject
    expression: dyn(oldObject)
  - name: oldPod
    expression: |
      variables.isPod ? variables.oldSubject : request.kind.kind == 'CronJob' ? variables.oldSubject.spec.jobTemplate.spec.template : variables.oldSubject.spec.template
  - name: isJudged
    expression: |
      // The kubelet runs a static Pod whatever we say, and an update that keeps its template changes nothing.
      !variables.isExempt && (variables.isPod
        ? !('system:nodes' in variables.requesterGroups && variables.pod.?metadata.?annotations[?variables.mirrorKey].hasValue())
        : !(request.kind.kind in variables.exemptKinds) && (variables.isCreate || variables.pod != variables.oldPod))
  - name: enforcesPlacement
    expression: "true"
  - name: spec
    expression: variables.pod.spec
  - name: nodeAffinity
    expression: "variables.spec.?affinity.?nodeAffinity.orValue({})"
  - name: anyNode
    expression: |
      // Every node meets this. It stands for the affinity of a Pod that has none; an empty term would match no node.
      {'key': dyn(''), 'operator': dyn('NotIn'), 'values': dyn([])}
  - name: ownTerms
    expression: |
      variables.nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue(null) == null ? [[variables.anyNode]] :
        variables.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms.map(term, (term.?matchExpressions.orValue([]).map(r, {'key': dyn('' + r.key), 'operator': dyn(r.operator), 'values': dyn(r.?values.orValue([]))})
          + term.?matchFields.orValue([]).map(r, {'key': dyn('field:' + r.key), 'operator': dyn(r.operator), 'values': dyn(r.?values.orValue([]))})))
  - name: termSteps
    expression: "[dyn(variables.ownTerms)]"
  - name: terms
    expression: "variables.termSteps[size(variables.termSteps) - 1]"
  - name: termLists
    expression: |
      // What the pools require. A node must meet a term of each list.
      []
  - name: ownSelector
    expression: "variables.spec.?nodeSelector.orValue({})"
  - name: selectorKey
    expression: |
      'scheduler.alpha.kubernetes.io/node-selector'
  - name: annotations
    expression: "namespaceObject.metadata.?annotations.orValue({})"
  - name: selectorPairs
    expression: |
      variables.annotations[?variables.selectorKey].orValue('') == '' ? [] :
        variables.annotations[variables.selectorKey].split(',').map(pair, pair.split('=', 2).map(part, part.trim()))
  - name: selectorIsReadable
    expression: "variables.selectorPairs.all(pair, size(pair) == 2 && !format.qualifiedName().validate(pair[0]).hasValue() && !format.labelValue().validate(pair[1]).hasValue())"
  - name: annotatedSelector
    expression: |
      // Of two pairs with one key, the last counts.
      !variables.selectorIsReadable ? {} : variables.selectorPairs.transformMapEntry(i, pair,
        !variables.selectorPairs.exists(j, later, j > i && later[0] == pair[0]), {pair[0]: pair[1]})
  - name: ownPools
    expression: |
      [(variables.namespaceName in ['blue'] || variables.namespaceName.startsWith('blue-')) ? 'blue' : '',
       (variables.namespaceName in ['red'] || variables.namespaceName.startsWith('red-')) ? 'red' : '',
       (variables.namespaceName in ['green'] || variables.namespaceName.startsWith('green-')) ? 'green' : ''].filter(name, name != '')
  - name: usablePools
    expression: |
      // Its pools, but for those that it gives no value for a variable.
      variables.ownPools
  - name: placingPools
    expression: variables.usablePools
  - name: defaultYieldsTo
    expression: |
      ['blue', 'red', 'green']
  - name: clusterSelectorSource
    expression: |
      'setting podNodeSelector.clusterDefaultNodeSelector'
  - name: clusterSelector
    expression: "{}"
  - name: poolSelectors
    expression: |
      dyn({'blue': {'pool': 'blue'},
       'red': {'pool': 'red'},
       'green': {'pool': 'green'}})
  - name: selectors
    expression: |
      (variables.selectorKey in variables.annotations ? [{'source': dyn(('annotation ' + variables.selectorKey + ' of Namespace ' + strings.quote(variables.namespaceName))), 'labels': dyn(variables.annotatedSelector)}]
        : variables.placingPools.exists(placing, placing in variables.defaultYieldsTo) ? []
        : [{'source': dyn(variables.clusterSelectorSource), 'labels': dyn(variables.clusterSelector)}]) + variables.placingPools.filter(pool, pool in variables.poolSelectors)
        .map(pool, {'source': dyn(('pool ' + strings.quote(pool))), 'labels': dyn(variables.poolSelectors[pool])})
  - name: selector
    expression: |
      // A label is never overwritten: the Pod's own comes first, then each source in turn.
      [[dyn(variables.ownSelector)] + variables.selectors.map(s, s.labels)].map(all, all.transformMapEntry(i, labels,
        labels.transformMap(key, value, !all.exists(j, earlier, j < i && key in earlier), value)))[0]
  - name: isContradictory
    expression: |
      variables.terms != [[variables.anyNode]] && size(variables.termLists) < size(variables.termSteps) && ![variables.selector].exists(labels, variables.terms.exists(term, size(term) > 0 && term.all(r, r.key in labels || r.operator == 'In'
        ? (r.key in labels ? [labels[r.key]] : r.values).exists(value,
            term.all(other, other.key != r.key || (other.operator == 'In' ? value in other.values : other.operator == 'NotIn' ? !(value in other.values)
              : other.operator != 'DoesNotExist' && other.values.all(bound, !bound.matches('^[-+]?[0-9]{1,18}$')
                || value.matches('^[-+]?[0-9]{1,18}$') && (other.operator == 'Gt' ? int(value) > int(bound) : int(value) < int(bound))))))
        : term.all(other, other.key != r.key || (r.operator == 'DoesNotExist' ? other.operator in ['NotIn', 'DoesNotExist']
            : r.operator != 'Gt' || other.operator != 'Lt' || r.values.all(low, other.values.all(high,
              !low.matches('^[-+]?[0-9]{1,18}$') || !high.matches('^[-+]?[0-9]{1,18}$') || int(low) + 1 < int(high))))))))
      && [variables.selector.transformMap(key, value,
        !variables.placingPools.exists(giver, variables.poolSelectors[?giver][?key] == optional.of(value)) || [].exists(giver, variables.poolSelectors[?giver][?key] == optional.of(value)), value)].exists(labels, variables.ownTerms.exists(term, size(term) > 0 && term.all(r, r.key in labels || r.operator == 'In'
          ? (r.key in labels ? [labels[r.key]] : r.values).exists(value,
              term.all(other, other.key != r.key || (other.operator == 'In' ? value in other.values : other.operator == 'NotIn' ? !(value in other.values)
                : other.operator != 'DoesNotExist' && other.values.all(bound, !bound.matches('^[-+]?[0-9]{1,18}$')
                  || value.matches('^[-+]?[0-9]{1,18}$') && (other.operator == 'Gt' ? int(value) > int(bound) : int(value) < int(bound))))))
          : term.all(other, other.key != r.key || (r.operator == 'DoesNotExist' ? other.operator in ['NotIn', 'DoesNotExist']
              : r.operator != 'Gt' || other.operator != 'Lt' || r.values.all(low, other.values.all(high,
                !low.matches('^[-+]?[0-9]{1,18}$') || !high.matches('^[-+]?[0-9]{1,18}$') || int(low) + 1 < int(high))))))))
  - name: contradictingPools
    expression: |
      variables.placingPools.transformList(i, pool, [variables.placingPools.transformList(j, earlier, j <= i, earlier)].exists(soFar,
        ![variables.selector.transformMap(key, value,
          !variables.placingPools.exists(giver, variables.poolSelectors[?giver][?key] == optional.of(value)) || soFar.exists(giver, variables.poolSelectors[?giver][?key] == optional.of(value)), value)].exists(labels, variables.termSteps[size(variables.termLists.filter(it, it.pool in soFar))].exists(term, size(term) > 0 && term.all(r, r.key in labels || r.operator == 'In'
            ? (r.key in labels ? [labels[r.key]] : r.values).exists(value,
                term.all(other, other.key != r.key || (other.operator == 'In' ? value in other.values : other.operator == 'NotIn' ? !(value in other.values)
                  : other.operator != 'DoesNotExist' && other.values.all(bound, !bound.matches('^[-+]?[0-9]{1,18}$')
                    || value.matches('^[-+]?[0-9]{1,18}$') && (other.operator == 'Gt' ? int(value) > int(bound) : int(value) < int(bound))))))
            : term.all(other, other.key != r.key || (r.operator == 'DoesNotExist' ? other.operator in ['NotIn', 'DoesNotExist']
                : r.operator != 'Gt' || other.operator != 'Lt' || r.values.all(low, other.values.all(high,
                  !low.matches('^[-+]?[0-9]{1,18}$') || !high.matches('^[-+]?[0-9]{1,18}$') || int(low) + 1 < int(high))))))))), pool)
  - name: poolDemands
    expression: |
      dyn({'blue': 'pool=blue', 'red': 'pool=red', 'green': 'pool=green'})
  - name: contradictions
    expression: |
      !variables.isContradictory ? [] : [('pool ' + strings.quote(variables.contradictingPools[0])) + ' requires ' + variables.poolDemands[variables.contradictingPools[0]]
        + ', which contradicts the Pod\'s nodeSelector or node affinity, or another rule of its namespace,'
        + ' so no node could run the Pod; remove or widen what conflicts']
  - name: obstacles
    expression: |
      // What keeps the edits from being made. The validating policy then sees the Pod as it came, and refuses it.
      variables.contradictions
  - name: isPlaced
    expression: "variables.isJudged && variables.enforcesPlacement && size(variables.obstacles) == 0"
  - name: lackingLabels
    expression: |
      size(variables.selector) == size(variables.ownSelector) ? [] :
        [variables.selectors.map(s, s.labels.transformList(key, value, !(key in variables.ownSelector) && variables.selector[key] == value,
            {'what': 'nodeSelector ' + key + '=' + string(value), 'source': string(s.source)}))].map(lists, size(lists) == 1 ? lists[0] :
          lists.transformList(i, inner, inner.transformList(j, item, string(i * 100000 + j)).join(' ')).join(' ')
            .findAll('[0-9]+').map(at, lists[int(at) / 100000][int(at) % 100000]))[0]
  - name: lacking
    expression: |
      // What a Pod must have, and what is only added for its convenience. Each is described for people.
      variables.lackingLabels
  - name: poolTaints
    expression: |
      dyn({'blue': [{'key': 'pool', 'operator': 'Equal', 'value': 'blue', 'effect': 'NoSchedule'}],
       'red': [{'key': 'pool', 'operator': 'Equal', 'value': 'red', 'effect': 'NoSchedule'}],
       'green': [{'key': 'pool', 'operator': 'Equal', 'value': 'green', 'effect': 'NoSchedule'}]})
  - name: poolTolerations
    expression: |
      [variables.placingPools.filter(pool, pool in variables.poolTaints).map(pool, variables.poolTaints[pool])].map(lists, size(lists) == 1 ? lists[0] :
        lists.transformList(i, inner, inner.transformList(j, item, string(i * 100000 + j)).join(' ')).join(' ')
          .findAll('[0-9]+').map(at, lists[int(at) / 100000][int(at) % 100000]))[0]
  - name: defaultsKey
    expression: |
      'scheduler.alpha.kubernetes.io/defaultTolerations'
  - name: defaultsText
    expression: |
      variables.annotations[?variables.defaultsKey].orValue('')
  - name: defaultsAreReadable
    expression: |
      variables.defaultsText.replace('\n', ' ').replace('\r', ' ').replace('\t', ' ').matches(
        r'^$|^ *(null|\[ *((null|\{ *("[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *(, *"[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *)*)?\}) *(, *(null|\{ *("[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *(, *"[ !#-Z^-z|~]*" *: *("[ !#-Z^-z|~]*"|null|true|false|-?(0|[1-9][0-9]{0,14})) *)*)?\}) *)*)?\]) *$')
      && !variables.defaultsText.matches(
        r'(?i)"(key|operator|value|effect)"\s*:\s*[^"n\s]|"tolerationSeconds"\s*:\s*["tf]|"key"\s*:[^}]*"key"\s*:|"operator"\s*:[^}]*"operator"\s*:|"value"\s*:[^}]*"value"\s*:|"effect"\s*:[^}]*"effect"\s*:|"tolerationSeconds"\s*:[^}]*"tolerationSeconds"\s*:')
  - name: annotatedDefaults
    expression: |
      !variables.defaultsAreReadable ? [] : variables.defaultsText.trim() == 'null' ? [] : variables.defaultsText.findAll(r'\{[^}]*\}|null').map(item, {
        'key': dyn((item.find(r'(?i)"key"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
        'operator': dyn((item.find(r'(?i)"operator"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
        'value': dyn((item.find(r'(?i)"value"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
        'effect': dyn((item.find(r'(?i)"effect"\s*:\s*"[^"]*"') + '""""').split('"')[3]),
        ?'tolerationSeconds': optional.ofNonZeroValue(item.find(r'(?i)"tolerationSeconds"\s*:\s*-?[0-9]+'))
          .optMap(found, dyn(int(found.split(':')[1].trim())))})
  - name: clusterDefaults
    expression: "dyn([])"
  - name: namespaceDefaults
    expression: "variables.defaultsKey in variables.annotations ? variables.annotatedDefaults : variables.clusterDefaults"
  - name: writtenTolerations
    expression: |
      variables.spec.?tolerations.orValue([]).map(t, {
        'key': dyn(t.?key.orValue('')),
        'operator': dyn(t.?operator.orValue('')),
        'value': dyn(t.?value.orValue('')),
        'effect': dyn(t.?effect.orValue('')),
        ?'tolerationSeconds': t.?tolerationSeconds})
  - name: ownTolerations
    expression: variables.writtenTolerations
  - name: addedTolerations
    expression: |
      // Without these, the controller would pass over the namespace's own tainted nodes.
      [variables.poolTolerations + variables.namespaceDefaults].map(all, all.transformList(i, wanted,
        !variables.ownTolerations.exists(t, ((t.key == wanted.key || t.key == '' && t.operator == 'Exists') && (t == wanted
          || (t.effect == wanted.effect || t.effect == '')
            && (t.operator == 'Exists' || t.operator in ['', 'Equal'] && wanted.operator == 'Equal' && t.value == wanted.value)
            && (t.effect != 'NoExecute' || !has(t.tolerationSeconds)
              || has(wanted.tolerationSeconds) && wanted.tolerationSeconds <= t.tolerationSeconds)))) && ((wanted.operator in ['', 'Equal'] ? !format.labelValue().validate(wanted.value).hasValue() : wanted.operator == 'Exists' ? wanted.value == '' : wanted.operator in ['Gt', 'Lt'])
                && (wanted.key == '' ? wanted.operator == 'Exists' : !format.qualifiedName().validate(wanted.key).hasValue())
                && (wanted.effect == 'NoExecute' || wanted.effect in ['', 'NoSchedule', 'PreferNoSchedule'] && !has(wanted.tolerationSeconds)))
          && !all.exists(j, earlier, j < i && ((earlier.key == wanted.key || earlier.key == '' && earlier.operator == 'Exists') && (earlier == wanted
            || (earlier.effect == wanted.effect || earlier.effect == '')
              && (earlier.operator == 'Exists' || earlier.operator in ['', 'Equal'] && wanted.operator == 'Equal' && earlier.value == wanted.value)
              && (earlier.effect != 'NoExecute' || !has(earlier.tolerationSeconds)
                || has(wanted.tolerationSeconds) && wanted.tolerationSeconds <= earlier.tolerationSeconds)))), wanted))[0]
  - name: requester
    expression: |
      request.userInfo.?username.orValue('')
  - name: controllers
    expression: |
      {'Deployment': 'system:serviceaccount:kube-system:replicaset-controller', 'StatefulSet': 'system:serviceaccount:kube-system:statefulset-controller', 'DaemonSet': 'system:serviceaccount:kube-system:daemon-set-controller', 'Job': 'system:serviceaccount:kube-system:job-controller', 'CronJob': 'system:serviceaccount:kube-system:job-controller'}
  - name: sender
    expression: |
      // A workload is judged by the Pods that its controller will send.
      variables.isPod ? variables.requester : variables.controllers[request.kind.kind]
  - name: claimedDaemonSets
    expression: |
      // Anyone can write an ownerReference. It counts only if the sender vouches for it.
      variables.pod.?metadata.?ownerReferences.orValue([])
        .filter(owner, owner.kind == 'DaemonSet' && owner.?controller.orValue(false)).map(owner, owner.name)
  - name: isFromDaemonSet
    expression: |
      variables.sender == variables.controllers['DaemonSet'] || variables.sender == 'system:kube-controller-manager' && size(variables.claimedDaemonSets) > 0
  - name: hostNetworkDaemonTolerations
    expression: |
      dyn([{'key': 'node.kubernetes.io/not-ready', 'operator': 'Exists', 'value': '', 'effect': 'NoExecute'},
       {'key': 'node.kubernetes.io/unreachable', 'operator': 'Exists', 'value': '', 'effect': 'NoExecute'},
       {'key': 'node.kubernetes.io/disk-pressure', 'operator': 'Exists', 'value': '', 'effect': 'NoSchedule'},
       {'key': 'node.kubernetes.io/memory-pressure', 'operator': 'Exists', 'value': '', 'effect': 'NoSchedule'},
       {'key': 'node.kubernetes.io/pid-pressure', 'operator': 'Exists', 'value': '', 'effect': 'NoSchedule'},
       {'key': 'node.kubernetes.io/unschedulable', 'operator': 'Exists', 'value': '', 'effect': 'NoSchedule'},
       {'key': 'node.kubernetes.io/network-unavailable', 'operator': 'Exists', 'value': '', 'effect': 'NoSchedule'}])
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
      !variables.isFromDaemonSet ? [] : variables.spec.?hostNetwork.orValue(false) ? variables.hostNetworkDaemonTolerations : variables.plainDaemonTolerations
  - name: openingTolerations
    expression: |
      // Those with which the controller would make Pods for more nodes.
      variables.addedTolerations.filter(t, t.effect != 'PreferNoSchedule' && !variables.daemonTolerations.exists(added, added.key == t.key))
  - name: isUnplaced
    expression: "variables.isPlaced && size(variables.lacking) + size(variables.openingTolerations) > 0"
  - name: advice
    expression: |
      [['this DaemonSet\'s template lacks its namespace\'s placement, so '
        + (size(variables.lacking) > 0 ? 'its Pods will stay Pending on every other node' : 'it will get no Pods on the namespace\'s tainted nodes')
        + '; in spec.template.spec add '
        + (variables.lacking.map(it, it.what) + variables.addedTolerations.map(t, 'toleration ' + ('{' + ['key', 'operator', 'value', 'effect', 'tolerationSeconds'].filter(f, f in t && t[f] != '')
          .map(f, f + ': ' + string(t[f])).join(', ') + '}'))).join(' and ')
        + '; if it is a node agent, have an administrator add an exception for it'].join('. ').replace('\n', ' ')].map(text,
        size(bytes(text)) <= 4800 ? text : text.substring(0, 1200) + '...')[0]
  validations:
  - expression: "!variables.isUnplaced"
    messageExpression: string(variables.advice)
    reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podfence-daemon-set-warnings
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
    app.kubernetes.io/component: validating
spec:
  validationActions:
  - Warn
  - Audit
  policyName: podfence-daemon-set-warnings
