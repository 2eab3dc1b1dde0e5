# An untrusted tenant's Pods run under gVisor, on the Nodes that have it. They cannot push other Pods aside.
name: A sandboxed tenant
settings: settings.yaml
namespaces: namespaces.yaml
namespace: untrusted-ci

cases:
  - name: its Pod gets the sandbox
    pod: {}
    expect: {allowed: true, pod: {nodeSelector: {pool: sandbox}, runtimeClassName: gvisor}}

  - name: it may not choose another runtime
    pod: {runtimeClassName: kata}
    expect: {allowed: false, message: requires "gvisor"}

  - name: nor a high priority
    object: intruder.yaml
    expect: {allowed: false, message: allowedPriorityClasses}
