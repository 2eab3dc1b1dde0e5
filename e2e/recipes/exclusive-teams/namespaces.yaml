apiVersion: v1
kind: Namespace
metadata:
  name: blue-web
---
apiVersion: v1
kind: Namespace
metadata:
  name: guests
