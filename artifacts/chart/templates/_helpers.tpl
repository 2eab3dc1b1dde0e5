{{- define "podfence.name" -}}
{{ .Values.fullnameOverride | default (list .Release.Name .Values.nameOverride | compact | join "-") }}
{{- end }}

{{- define "podfence.labels" -}}
app.kubernetes.io/name: podfence
app.kubernetes.io/instance: {{ include "podfence.name" . | quote }}
{{- end }}

{{- define "podfence.global" -}}
name: {{ include "podfence.name" . | quote }}
labels: {{- include "podfence.labels" . | nindent 2 }}
{{- end }}

{{/* Takes the chart and a suffix for the name. */}}
{{- define "podfence.namespaced" -}}
{{- $chart := first . -}}
name: {{ print (include "podfence.name" $chart) (last .) | quote }}
namespace: {{ $chart.Release.Namespace | quote }}
labels: {{- include "podfence.labels" $chart | nindent 2 }}
{{- end }}

{{- define "podfence.image" -}}
{{- $repository := required "set image.repository to where the image was pushed" .Values.image.repository -}}
{{- if .Values.image.digest -}}
{{ print $repository "@" .Values.image.digest | quote }}
{{- else -}}
{{ print $repository ":" (.Values.image.tag | default (print "v" .Chart.AppVersion)) | quote }}
{{- end }}
{{- end }}

{{/* Terms are alternatives, so each of the user's gets the image's architectures. */}}
{{- define "podfence.affinity" -}}
{{- $required := "requiredDuringSchedulingIgnoredDuringExecution" -}}
{{- $architectures := dict "key" "kubernetes.io/arch" "operator" "In" "values" (.Values.image.architectures | default (list "amd64" "arm64")) -}}
{{- $affinity := deepCopy (.Values.affinity | default dict) -}}
{{- $ofNodes := $affinity.nodeAffinity | default dict -}}
{{- $terms := (get $ofNodes $required | default dict).nodeSelectorTerms | default (list dict) -}}
{{- range $term := $terms }}
{{- $_ := set $term "matchExpressions" (append ($term.matchExpressions | default list) $architectures) }}
{{- end -}}
{{ set $affinity "nodeAffinity" (set $ofNodes $required (dict "nodeSelectorTerms" $terms)) | toYaml }}
{{- end }}

{{/* The image names the user, because OpenShift refuses a fixed one here. */}}
{{- define "podfence.pod" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {{- merge (dict "kubernetes.io/os" "linux") (.Values.nodeSelector | default dict) | toYaml | nindent 2 }}
affinity: {{- include "podfence.affinity" . | nindent 2 }}
{{- range $field := list "imagePullSecrets" "tolerations" }}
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
