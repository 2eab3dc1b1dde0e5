apiVersion: v1
kind: Namespace
metadata:
  name: shop
  annotations:
    scheduler.alpha.kubernetes.io/node-selector: env=prod
    scheduler.alpha.kubernetes.io/defaultTolerations: >-
      [{"key": "env", "value": "prod", "effect": "NoSchedule"}]
