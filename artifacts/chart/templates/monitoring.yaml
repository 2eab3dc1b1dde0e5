{{- if .Values.monitoring.enabled }}
{{- $ours := printf "namespace=%q, service=%q" .Release.Namespace .Release.Name }}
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
      rules:
        - alert: PodfenceDown
          expr: absent(up{ {{- $ours -}} } == 1)
          for: 1m
          labels: {severity: critical}
          annotations: {summary: "No replica of podfence is up, so new Pods are refused."}
        - alert: PodfenceNotRegistered
          expr: max(podfence_webhooks_registered{ {{- $ours -}} }) == 0
          for: 5m
          labels: {severity: critical}
          annotations: {summary: "podfence cannot register its webhooks, so Pods may pass unchecked."}
        - alert: PodfenceErrors
          expr: sum(rate(podfence_requests_total{ {{- $ours -}}, verdict="error"}[5m])) > 0
          for: 10m
          labels: {severity: warning}
          annotations: {summary: "podfence refuses requests that it cannot judge."}
        - alert: PodfenceSettingsRejected
          expr: min(podfence_settings_current{ {{- $ours -}} }) == 0
          for: 5m
          labels: {severity: warning}
          annotations: {summary: "podfence cannot use its newest settings, and a restarted replica will not start."}
        - alert: PodfenceWatchBroken
          expr: min(podfence_namespace_watch_up{ {{- $ours -}} }) == 0
          for: 5m
          labels: {severity: warning}
          annotations: {summary: "podfence has to look up a Namespace for every request."}
{{- end }}
