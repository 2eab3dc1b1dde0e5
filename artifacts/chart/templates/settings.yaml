{{- /* An upgrade that forgets the values must not remove every pool. */}}
{{- if not (kindIs "map" .Values.settings) }}
{{- fail "set settings, in a values file or with --reuse-values; --set-json 'settings={}' means the defaults" }}
{{- end }}
{{- $settings := deepCopy .Values.settings }}
{{- $exempt := $settings.exempt | default dict }}
{{- $implied := ternary (list) (list "kube-system") (eq (toString $exempt.kubeSystem) "false") }}
{{- range $name := .Values.excludeNamespaces }}
{{- $listed := $exempt.namespaces | default list }}
{{- if not (has $name (concat $implied $listed)) }}
{{- $_ := set $settings "exempt" (set $exempt "namespaces" (append $listed $name)) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "podfence.namespaced" (list . "") | nindent 2 }}
data:
  settings.yaml: | {{- toYaml $settings | nindent 4 }}
  {{- /* During an upgrade, the replicas that are on their way out leave out only these. */}}
  exclude-namespaces: {{ concat $implied .Values.excludeNamespaces | uniq | join "," | quote }}
---
{{- /* The server keeps the last valid settings here, for a replica that restarts. */}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "podfence.namespaced" (list . "-last-good") | nindent 2 }}
