# A small cluster to try audit, explain and settings suggest on.
apiVersion: v1
items:
  - {apiVersion: v1, kind: Namespace, metadata: {name: blue-web}}
  - {apiVersion: v1, kind: Namespace, metadata: {name: monitoring}}
  - apiVersion: v1
    kind: Node
    metadata: {name: blue-1, labels: {pool: blue}}
    spec:
      taints: [{key: pool, value: blue, effect: NoSchedule}]
  - apiVersion: v1
    kind: Node
    metadata: {name: shared-1, labels: {pool: shared, disk: ssd}}
  - apiVersion: v1
    kind: Pod
    metadata: {name: web, namespace: blue-web}
    spec:
      nodeName: blue-1
      nodeSelector: {pool: blue}
      tolerations: [{key: pool, operator: Equal, value: blue, effect: NoSchedule}]
      containers: [{name: web, image: web:1}]
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: search, namespace: blue-web}
    spec:
      replicas: 0
      template:
        metadata: {labels: {app: search}}
        spec:
          nodeSelector: {disk: ssd}
          containers: [{name: search, image: search:1}]
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: node-exporter, namespace: monitoring}
    spec:
      template:
        spec:
          tolerations: [{operator: Exists}]
          containers: [{name: exporter, image: exporter:1}]
kind: List
