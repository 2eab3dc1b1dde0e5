apiVersion: v1
kind: ConfigMap
metadata: {{- include "podfence.namespaced" (list . "") | nindent 2 }}
data:
  settings.yaml: | {{- toYaml (.Values.settings | default dict) | nindent 4 }}
  exclude-namespaces: {{ join "," .Values.excludeNamespaces | quote }}
