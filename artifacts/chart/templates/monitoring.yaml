{{- if .Values.monitoring.enabled }}
{{- $ours := printf "namespace=%q, service=%q" .Release.Namespace (include "podfence.name" .) }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "podfence.namespaced" (list . "") | nindent 2 }}
  {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "podfence.labels" . | nindent 6 }}
  endpoints:
    # podfence_would_refuse_total has a label "namespace" of its own.
    - {port: metrics, honorLabels: true}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "podfence.namespaced" (list . "") | nindent 2 }}
  {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  groups:
    - name: podfence
      # Each has the label "namespace", by which an AlertmanagerConfig routes.
      rules:
        - alert: PodfenceDown
          expr: absent(up{ {{- $ours -}} } == 1)
          for: 1m
          labels: {severity: critical, namespace: {{ .Release.Namespace | quote }}}
          annotations: {summary: "No replica of podfence is up, so new Pods are refused."}
        - alert: PodfenceUnreachable
          # One replica that is cut off fails only some of the probes.
          expr: min(min_over_time(podfence_reachable{ {{- $ours -}} }[90s])) == 0
          for: 3m
          labels: {severity: critical, namespace: {{ .Release.Namespace | quote }}}
          annotations: {summary: "The API server cannot reach podfence, so new Pods are refused or go unchecked."}
        - alert: PodfenceNotRegistered
          expr: max(podfence_webhooks_registered{ {{- $ours -}} }) == 0
          for: 5m
          labels: {severity: critical, namespace: {{ .Release.Namespace | quote }}}
          annotations: {summary: "podfence cannot register its webhooks, so Pods may pass unchecked."}
        - alert: PodfenceErrors
          expr: sum(rate(podfence_requests_total{ {{- $ours -}}, verdict="error"}[5m])) > 0
          for: 10m
          labels: {severity: warning, namespace: {{ .Release.Namespace | quote }}}
          annotations: {summary: "podfence refuses requests that it cannot judge."}
        - alert: PodfenceSettingsRejected
          expr: min(podfence_settings_current{ {{- $ours -}} }) == 0
          for: 5m
          labels: {severity: warning, namespace: {{ .Release.Namespace | quote }}}
          annotations: {summary: "podfence cannot use its newest settings, and a restarted replica will not start."}
        - alert: PodfenceSecretUnusable
          expr: max(podfence_secret_usable{ {{- $ours -}} }) == 0
          for: 5m
          labels: {severity: warning, namespace: {{ .Release.Namespace | quote }}}
          annotations: {summary: "podfence cannot use its Secret, and a restarted replica may not start. Its log says what to do."}
        - alert: PodfenceWatchBroken
          expr: min(podfence_namespace_watch_up{ {{- $ours -}} }) == 0
          for: 5m
          labels: {severity: warning, namespace: {{ .Release.Namespace | quote }}}
          annotations: {summary: "podfence has to look up a Namespace for every request."}
{{- end }}
