{{- if .Values.audit.enabled }}
{{- $name := print .Release.Name "-audit" }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "podfence.namespaced" (list . "-audit") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "podfence.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [namespaces, nodes, pods, persistentvolumes, persistentvolumeclaims, replicationcontrollers], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [list]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [list]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list]}
  - {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [list]}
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
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "podfence.namespaced" (list . "-audit") | nindent 2 }}
spec:
  schedule: {{ .Values.audit.schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          serviceAccountName: {{ $name }}
          restartPolicy: Never
          {{- include "podfence.pod" . | nindent 10 }}
          containers:
            - name: audit
              image: {{ include "podfence.image" . }}
              args: {{- concat (list "audit" "--settings=/etc/podfence/settings.yaml") .Values.audit.extraArgs | toYaml | nindent 16 }}
              resources: {{- toYaml .Values.audit.resources | nindent 16 }}
              {{- include "podfence.containerSecurity" . | nindent 14 }}
              volumeMounts:
                - {name: settings, mountPath: /etc/podfence, readOnly: true}
          volumes:
            - name: settings
              configMap: {name: {{ .Release.Name | quote }}}
{{- end }}
