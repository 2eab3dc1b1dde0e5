apiVersion: v1
kind: Pod
metadata:
  name: build
  namespace: untrusted-ci
spec:
  containers:
    - name: app
      image: registry.example/app:1.4
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: gvisor
handler: runsc
