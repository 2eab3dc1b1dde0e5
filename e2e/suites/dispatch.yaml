name: Requests that are accepted unchanged
settings:
  podNodeSelector: {clusterDefaultNodeSelector: env=prod}
  exempt: {namespaces: [monitoring-*], users: ["system:serviceaccount:ci:*"], groups: [platform]}

cases:
  - name: an exempt namespace, without a lookup
    namespace: monitoring-eu
    pod: &conflicting {nodeSelector: {env: dev}}
    expect: &exempt {allowed: true, exempt: true, unchanged: true}

  - name: kube-system is exempt without being listed
    namespace: kube-system
    pod: {}
    expect: *exempt

  - name: unless the settings say otherwise
    settings: {plugins: [AlwaysPullImages], exempt: {kubeSystem: false}}
    namespace: kube-system
    pod: {}
    expect: {allowed: true, exempt: false, unchanged: false}

  - name: an exempt user
    user: {username: "system:serviceaccount:ci:deployer"}
    pod: *conflicting
    expect: *exempt

  - name: an exempt group
    user: {username: operator, groups: [platform]}
    pod: *conflicting
    expect: *exempt

  - name: a near miss is judged
    user: {username: "system:serviceaccount:cid:deployer", groups: [platform-guests]}
    pod: *conflicting
    expect: {allowed: false, message: the Pod has env=dev}

  - name: a delete
    operation: DELETE
    pod: *conflicting
    expect: &ignored {allowed: true, exempt: false, unchanged: true}

  - name: a connect
    operation: CONNECT
    pod: *conflicting
    expect: *ignored

  - name: another subresource
    subResource: status
    oldPod: {}
    pod: *conflicting
    expect: *ignored

  - name: another kind, whatever its spec holds
    object: {apiVersion: example.com/v1, kind: Widget, spec: {containers: 7}}
    expect: *ignored

  - name: a custom kind that is named like a workload
    object: {apiVersion: batch.example.com/v1, kind: Job, spec: {template: {spec: *conflicting}}}
    expect: *ignored
