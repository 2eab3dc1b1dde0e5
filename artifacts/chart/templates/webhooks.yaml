{{- /* These stay empty here. The server fills in the webhooks once it is up, and keeps its certificate in the Secret. */}}
{{- range $kind := list "MutatingWebhookConfiguration" "ValidatingWebhookConfiguration" }}
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}
metadata: {{- include "podfence.global" $ | nindent 2 }}
  annotations:
    # Or AKS would let every Namespace with certain labels pass.
    admissions.enforcer/disabled: "true"
    # So that Argo CD deletes it before the server.
    argocd.argoproj.io/sync-wave: "1"
    # Where podfence status finds the record. The server adds its digest.
    podfence/server-namespace: {{ $.Release.Namespace | quote }}
---
{{- end }}
apiVersion: v1
kind: Secret
metadata: {{- include "podfence.namespaced" (list . "-certificate") | nindent 2 }}
