pools:
  - name: sandbox
    namespaces: [untrusted-*]
    nodeSelector: pool=sandbox
    runtimeClassName: gvisor
allowedPriorityClasses: [low]
bindingGuard: {}
denyNodeName: true
exempt:
  namespaces: [kube-system]
