apiVersion: v1
kind: Pod
metadata:
  name: intruder
  namespace: untrusted-ci
spec:
  priorityClassName: system-node-critical
  containers:
    - name: app
      image: registry.example/app:1.4
