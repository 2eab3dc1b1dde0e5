# An exception lets one DaemonSet run on every node. Rename the DaemonSet, and it is refused.
# Whoever may use an exception's namespace can claim it, so each shows as a hole. Keep tenants out of there.
name: Node agents
settings: settings.yaml
namespaces: namespaces.yaml
namespace: monitoring

cases:
  - name: the agent may run on every node
    object: app.yaml
    expect: {allowed: true, warnings: [], exceptions: [node-agents]}

  - name: the Pods beside it stay in their pool
    pod: {}
    expect: {allowed: true, pod: {nodeSelector: {pool: infra}}}

  - name: and cannot follow it
    pod: {tolerations: [{operator: Exists}]}
    expect: {allowed: false, message: exclusive pool "blue"}

  - name: the provisioner's helper may name a tenant's node
    namespace: local-path-storage
    user: {username: "system:serviceaccount:local-path-storage:provisioner"}
    pod: {nodeName: blue-1, tolerations: [{operator: Exists}]}
    expect: {allowed: true, exceptions: [volume-helpers]}
