apiVersion: v1
kind: Pod
metadata:
  name: intruder
  namespace: shop
spec:
  tolerations: [{key: dedicated, value: gpu, effect: NoSchedule}]
  containers:
    - name: app
      image: registry.example/app:1.4
