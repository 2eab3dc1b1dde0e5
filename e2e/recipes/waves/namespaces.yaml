apiVersion: v1
kind: Namespace
metadata:
  name: blue-web
---
apiVersion: v1
kind: Namespace
metadata:
  name: blue-batch
  labels: {wave: later}
---
apiVersion: v1
kind: Namespace
metadata:
  name: guests
  labels: {wave: later}
