name: ExtendedResourceToleration
settings: {plugins: [ExtendedResourceToleration]}
defaults: false

cases:
  - name: each requested extended resource is tolerated, sorted, even at quantity 0
    pod:
      containers: &gpu [{name: app, image: app:1, resources: {requests: {nvidia.com/gpu: "1", cpu: "1"}}}]
      initContainers: [{name: init, image: init:1, resources: {requests: {example.com/fpga: "0"}}}]
    expect:
      allowed: true
      pod:
        tolerations:
          - {key: example.com/fpga, operator: Exists, effect: NoSchedule}
          - &tolerated {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}

  - name: Kubernetes' own resources are not extended
    pod: {containers: [{name: app, image: app:1, resources: {requests: {hugepages-2Mi: 2Mi, kubernetes.io/x: "1"}}}]}
    expect: {allowed: true, unchanged: true}

  - name: the exact entry is not added twice
    pod: {containers: *gpu, tolerations: [*tolerated]}
    expect: {allowed: true, unchanged: true}

  - name: a wider entry does not stand in for it
    pod: {containers: *gpu, tolerations: [{operator: Exists}]}
    expect: {allowed: true, pod: {tolerations: [{operator: Exists}, *tolerated]}}

  - name: it is off by default
    settings: {plugins: null}
    pod: {containers: *gpu}
    expect: {allowed: true, pod: {tolerations: [{key: node.kubernetes.io/memory-pressure}]}}
