pools:
  - name: blue
    namespaces: [blue, blue-*]
    nodeSelector: pool=blue
    taints: [{key: pool, value: blue, effect: NoSchedule}]
    exclusive: true
  - name: red
    namespaces: [red, red-*]
    nodeSelector: pool=red
    taints: [{key: pool, value: red, effect: NoSchedule}]
    exclusive: true
  - name: green
    namespaces: [green, green-*]
    nodeSelector: pool=green
    taints: [{key: pool, value: green, effect: NoSchedule}]
    exclusive: true
