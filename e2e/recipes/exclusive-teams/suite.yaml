# Each team has nodes of its own. Blue's Pod is sent to blue's nodes, and a guest that tries to get in is refused.
name: Exclusive teams
settings: settings.yaml
namespaces: namespaces.yaml

cases:
  - name: a team's Pods go to its nodes
    object: app.yaml
    expect: {allowed: true, pod: {nodeSelector: {pool: blue}}}

  - name: a guest cannot tolerate its way in
    namespace: guests
    pod: {tolerations: [{operator: Exists}]}
    expect: {allowed: false, message: exclusive pool "blue"}

  - name: nor name a node
    namespace: guests
    pod: {nodeName: blue-1}
    expect: {allowed: false, message: skips the scheduler}
