{{- if .Values.certManager.enabled }}
{{- /* With a CA of its own, the bundle that clients trust outlives each serving certificate. */}}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "podfence.namespaced" (list . "-root") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "podfence.namespaced" (list . "-ca") | nindent 2 }}
spec:
  isCA: true
  commonName: {{ include "podfence.name" . }}-ca
  secretName: {{ include "podfence.name" . }}-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: {{ include "podfence.name" . }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "podfence.namespaced" (list . "-ca") | nindent 2 }}
spec:
  ca: {secretName: {{ include "podfence.name" . }}-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "podfence.namespaced" (list . "") | nindent 2 }}
spec:
  dnsNames: [{{ include "podfence.name" . }}.{{ .Release.Namespace }}.svc]
  secretName: {{ include "podfence.name" . }}-tls
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: {{ include "podfence.name" . }}-ca}
{{- end }}
