pools:
  - name: gpu
    namespaces: [ml-*]
    # No selector: members' Pods go to GPU nodes when they request a GPU.
    taints: [{key: dedicated, value: gpu, effect: NoSchedule}]
    exclusive: true
exempt:
  namespaces: [kube-system, gpu-operator]
