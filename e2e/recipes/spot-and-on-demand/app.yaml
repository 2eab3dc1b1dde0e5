apiVersion: v1
kind: Pod
metadata:
  name: report
  namespace: reports
  labels: {interruptible: "true"}
spec:
  containers:
    - name: report
      image: registry.example/report:1.4
