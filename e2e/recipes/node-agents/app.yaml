apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: node-exporter
  namespace: monitoring
spec:
  selector:
    matchLabels: {app: node-exporter}
  template:
    metadata:
      labels: {app: node-exporter}
    spec:
      tolerations: [{operator: Exists, effect: NoSchedule}]
      containers:
        - name: exporter
          image: registry.example/node-exporter:1.4
