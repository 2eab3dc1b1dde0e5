{{- if .Values.watch.enabled }}
{{- $name := print (include "podfence.name" .) "-watch" }}
{{- $podLabels := dict "app.kubernetes.io/name" "podfence-watch" "app.kubernetes.io/instance" (include "podfence.name" .) }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "podfence.namespaced" (list . "-watch") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "podfence.labels" . | nindent 4 }}
{{- /* Its reports have the name of the installation. */}}
rules: {{- .Files.Get "files/watch-rights.yaml" | replace "resourceNames:\n  - podfence" (printf "resourceNames: [%q]" (include "podfence.name" .)) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "podfence.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "podfence.namespaced" (list . "-watch") | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [configmaps, services], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "podfence.namespaced" (list . "-watch") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: v1
kind: Service
metadata: {{- include "podfence.namespaced" (list . "-watch") | nindent 2 }}
  annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
spec:
  selector: {{ toJson $podLabels }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "podfence.namespaced" (list . "-watch") | nindent 2 }}
spec:
  selector:
    matchLabels: {{ toJson $podLabels }}
  # Two would write each event twice.
  strategy: {type: Recreate}
  template:
    metadata:
      labels: {{ toJson $podLabels }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "podfence.pod" . | nindent 6 }}
      containers:
        - name: watch
          image: {{ include "podfence.image" . }}
          args:
            - audit
            - --watch
            - --listen=[$(POD_IP)]:8080
            - --name={{ include "podfence.name" . }}
            {{- range .Values.watch.accept }}
            - {{ print "--accept=" (replace "$" "$$" .) | toJson }}
            {{- end }}
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports:
            - {name: metrics, containerPort: 8080}
          livenessProbe: {httpGet: {path: /livez, port: metrics}, initialDelaySeconds: 30}
          resources: {{- toYaml .Values.watch.resources | nindent 12 }}
          {{- include "podfence.containerSecurity" . | nindent 10 }}
{{- if .Values.monitoring.enabled }}
{{- $rules := .Files.Get "files/watch-alerts.yaml" | fromYaml }}
{{- /* An AlertmanagerConfig routes by the label "namespace". */}}
{{- range (first $rules.groups).rules }}
{{- $_ := set .labels "namespace" $.Release.Namespace }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "podfence.namespaced" (list . "-watch") | nindent 2 }}
  {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec: {{- toYaml $rules | nindent 2 }}
{{- end }}
{{- end }}
