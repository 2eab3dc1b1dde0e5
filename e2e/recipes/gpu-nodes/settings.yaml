podNodeSelector:
  clusterDefaultNodeSelector: pool=general
pools:
  - name: gpu
    namespaces: [ml-*]
    nodeSelector: pool=gpu
    taints: [{key: dedicated, value: gpu, effect: NoSchedule}]
    exclusive: true
    onRequest:
      resources: [nvidia.com/*]
      resourceClaims: true
exceptions:
  - name: device-plugin
    namespaces: [gpu-operator]
    rules: [placement, tolerations]
