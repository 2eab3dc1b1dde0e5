pools:
  - name: infra
    namespaces: [monitoring]
    nodeSelector: pool=infra
  - name: blue
    namespaces: [blue-*]
    nodeSelector: pool=blue
    taints: [{key: pool, value: blue, effect: NoSchedule}]
    exclusive: true
exceptions:
  - name: node-agents
    namespaces: [monitoring]
    daemonSets: [node-exporter]
    rules: [placement, tolerations]
  - name: volume-helpers
    namespaces: [local-path-storage]
    users: ["system:serviceaccount:local-path-storage:*"]
    rules: [nodeName, tolerations]
