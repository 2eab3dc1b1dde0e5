{{- /* An upgrade that forgets the values must not remove every pool. */}}
{{- $settings := .Values.settings }}
{{- if kindIs "string" $settings }}
{{- $settings = ternary (fromYaml $settings) nil (regexMatch "(?m)^[^#]*[{:]" $settings) }}
{{- end }}
{{- if not (kindIs "map" $settings) }}
{{- fail "set settings, with --set-file settings=settings.yaml, in a values file or with --reuse-values; {} means the defaults" }}
{{- end }}
{{- with $settings.Error }}
{{- fail (print "the settings are not valid: " .) }}
{{- end }}
{{- $settings = deepCopy $settings }}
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
  {{- if kindIs "string" .Values.settings }}
  {{- /* As it is written, so that the server notices what Helm does not, such as a repeated key. */}}
  settings.yaml: {{ toJson .Values.settings }}
  {{- if .Values.audit.enabled }}
  {{- /* The server adds the excluded namespaces by itself, and the audit does not. */}}
  audit.yaml: | {{- toYaml $settings | nindent 4 }}
  {{- end }}
  {{- else }}
  settings.yaml: | {{- toYaml $settings | nindent 4 }}
  {{- end }}
  installation.yaml: |
    name: {{ include "podfence.name" . | quote }}
    host: webhook
    namespace: {{ .Release.Namespace | quote }}
    image: {{ include "podfence.image" . }}
    version: {{ .Chart.AppVersion | quote }}
  {{- /* During an upgrade, the replicas that are on their way out leave out only these. */}}
  exclude-namespaces: {{ concat $implied .Values.excludeNamespaces | uniq | join "," | quote }}
---
{{- /* The server keeps the last valid settings here, for a replica that restarts. */}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "podfence.namespaced" (list . "-last-good") | nindent 2 }}
