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
  commonName: {{ .Release.Name }}-ca
  secretName: {{ .Release.Name }}-ca
  duration: 87600h
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: {{ .Release.Name }}-root}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "podfence.namespaced" (list . "-ca") | nindent 2 }}
spec:
  ca: {secretName: {{ .Release.Name }}-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "podfence.namespaced" (list . "") | nindent 2 }}
spec:
  dnsNames: [{{ .Release.Name }}.{{ .Release.Namespace }}.svc]
  secretName: {{ .Release.Name }}-tls
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: {{ .Release.Name }}-ca}
{{- end }}
