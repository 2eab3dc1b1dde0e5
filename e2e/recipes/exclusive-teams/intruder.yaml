apiVersion: v1
kind: Pod
metadata:
  name: intruder
  namespace: guests
spec:
  tolerations: [{key: pool, value: blue, effect: NoSchedule}]
  containers:
    - name: app
      image: registry.example/app:1.4
