apiVersion: v1
kind: ServiceAccount
metadata: {{- include "podfence.namespaced" (list . "") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- include "podfence.global" . | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [{{ include "podfence.name" . | quote }}]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- include "podfence.global" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "podfence.name" . | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "podfence.name" . | quote }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "podfence.namespaced" (list . "") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ include "podfence.name" . | quote }}]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ include "podfence.name" . }}-last-good]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "podfence.name" . }}-certificate]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "podfence.namespaced" (list . "") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "podfence.name" . | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "podfence.name" . | quote }}, namespace: {{ .Release.Namespace | quote }}}
