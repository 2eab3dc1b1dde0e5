apiVersion: v1
kind: Pod
metadata:
  name: report
  namespace: reports
spec:
  containers:
    - name: report
      image: registry.example/report:1.4
      resources:
        requests: {cpu: 250m}
