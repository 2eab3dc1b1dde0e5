name: AlwaysPullImages
settings: {plugins: [AlwaysPullImages]}

cases:
  - name: every container, init container and image volume gets Always
    pod:
      initContainers: [{name: init, image: init:1, imagePullPolicy: Never}]
      volumes: [{name: tmp, emptyDir: {}}, {name: model, image: {reference: model:1}}]
    expect:
      allowed: true
      pod:
        containers: [{imagePullPolicy: Always}]
        initContainers: [{imagePullPolicy: Always}]
        volumes: [{name: tmp, image: null}, {image: {pullPolicy: Always}}]

  - name: a Pod that has it is left alone
    pod: {containers: [{name: app, image: app:1, imagePullPolicy: Always}]}
    expect: {allowed: true, unchanged: true}

  - name: exceptImages spares whole matches only
    settings: {alwaysPullImages: {exceptImages: [registry.example/*]}}
    pod:
      containers:
        - {name: spared, image: registry.example/pause:3}
        - {name: lookalike, image: evil.example/registry.example/pause:3}
    expect:
      allowed: true
      pod: {containers: [{imagePullPolicy: IfNotPresent}, {imagePullPolicy: Always}]}

  - name: strict, an update that brings a new image sets Always everywhere
    settings: {compatibility: strict}
    oldPod: {containers: &two [{name: a, image: a:1}, {name: b, image: b:1}]}
    pod: {containers: [{name: a, image: a:2}, {name: b, image: b:1}]}
    expect: {allowed: true, pod: {containers: [{imagePullPolicy: Always}, {imagePullPolicy: Always}]}}

  - name: strict, an update that only swaps images does not
    settings: {compatibility: strict}
    oldPod: {containers: *two}
    pod: {containers: [{name: a, image: b:1}, {name: b, image: a:1}]}
    expect: {allowed: true, unchanged: true}
