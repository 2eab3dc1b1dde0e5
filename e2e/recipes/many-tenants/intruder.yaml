apiVersion: v1
kind: Pod
metadata:
  name: intruder
  namespace: wind-web
spec:
  tolerations: [{key: tenant, value: solar, effect: NoSchedule}]
  containers:
    - name: app
      image: registry.example/app:1.4
