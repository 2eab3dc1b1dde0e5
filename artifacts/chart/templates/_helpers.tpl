{{- define "podfence.labels" -}}
app.kubernetes.io/name: podfence
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "podfence.global" -}}
name: {{ .Release.Name | quote }}
labels: {{- include "podfence.labels" . | nindent 2 }}
{{- end }}

{{/* Takes the chart and a suffix for the name. */}}
{{- define "podfence.namespaced" -}}
{{- $chart := first . -}}
name: {{ print $chart.Release.Name (last .) | quote }}
namespace: {{ $chart.Release.Namespace | quote }}
labels: {{- include "podfence.labels" $chart | nindent 2 }}
{{- end }}

{{- define "podfence.image" -}}
{{- $repository := required "set image.repository to where `make image` pushed the image" .Values.image.repository -}}
{{- if .Values.image.digest -}}
{{ print $repository "@" .Values.image.digest | quote }}
{{- else -}}
{{ print $repository ":" (.Values.image.tag | default (print "v" .Chart.AppVersion)) | quote }}
{{- end }}
{{- end }}

{{/* The image names the user, because OpenShift refuses a fixed one here. */}}
{{- define "podfence.pod" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
{{- with index $.Values $field }}
{{ $field }}: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{- define "podfence.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
