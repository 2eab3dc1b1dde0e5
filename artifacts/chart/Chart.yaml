apiVersion: v2
name: podfence
description: Keeps each namespace's Pods on that namespace's nodes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
