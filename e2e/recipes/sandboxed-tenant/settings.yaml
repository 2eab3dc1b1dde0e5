pools:
  - name: sandbox
    namespaces: [untrusted-*]
    nodeSelector: pool=sandbox
    runtimeClassName: gvisor
allowedPriorityClasses: [low]
denyNodeName: true
