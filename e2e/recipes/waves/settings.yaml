pools:
  - name: blue
    namespaces: [blue-*]
    nodeSelector: pool=blue
    taints: [{key: pool, value: blue, effect: NoSchedule}]
    exclusive: true
exceptions:
  - name: later-waves
    namespaceSelector:
      matchLabels: {wave: later}
    mode: warn
