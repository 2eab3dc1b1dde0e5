apiVersion: apps/v1
kind: Deployment
metadata: {{- include "podfence.namespaced" (list . "") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "podfence.labels" . | nindent 6 }}
  strategy:
    rollingUpdate:
      {{- /* On the host's network, a new replica may have to wait for an old one's ports. */}}
      maxUnavailable: {{ and .Values.hostNetwork (gt (int .Values.replicas) 1) | ternary 1 0 }}
  template:
    metadata:
      labels: {{- include "podfence.labels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "podfence.name" . | quote }}
      priorityClassName: {{ .Values.priorityClassName | default (include "podfence.name" .) | quote }}
      {{- include "podfence.pod" . | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      topologySpreadConstraints:
        {{- range $key := list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - maxSkew: 1
          topologyKey: {{ $key }}
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "podfence.labels" $ | nindent 14 }}
        {{- end }}
      containers:
        - name: podfence
          image: {{ include "podfence.image" . }}
          args:
            - serve
            - --settings-config-map={{ .Release.Namespace }}/{{ include "podfence.name" . }}
            - --listen=[$(POD_IP)]:{{ .Values.ports.https }}
            - --probe-listen=[$(POD_IP)]:{{ .Values.ports.metrics }}
            - --shutdown-delay=5
            {{- if .Values.certManager.enabled }}
            - --cert-file=/run/podfence/tls.crt
            - --key-file=/run/podfence/tls.key
            - --ca-bundle=/run/podfence/ca.crt
            {{- end }}
            - --register={{ .Release.Namespace }}/{{ include "podfence.name" . }}
            - --service-port={{ .Values.ports.service }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - {name: https, containerPort: {{ .Values.ports.https }}}
            - {name: metrics, containerPort: {{ .Values.ports.metrics }}}
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            initialDelaySeconds: 30
          resources: {{- toYaml .Values.resources | nindent 12 }}
          {{- include "podfence.containerSecurity" . | nindent 10 }}
          {{- if .Values.certManager.enabled }}
          volumeMounts:
            - {name: tls, mountPath: /run/podfence, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: {{ include "podfence.name" . }}-tls}
          {{- end }}
---
apiVersion: v1
kind: Service
metadata: {{- include "podfence.namespaced" (list . "") | nindent 2 }}
spec:
  selector: {{- include "podfence.labels" . | nindent 4 }}
  ports:
    - {name: https, port: {{ .Values.ports.service }}, targetPort: https}
    - {name: metrics, port: {{ .Values.ports.metrics }}, targetPort: metrics}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "podfence.namespaced" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "podfence.labels" . | nindent 6 }}
{{- if not .Values.priorityClassName }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {{- include "podfence.global" . | nindent 2 }}
value: 1000000000
description: New Pods wait for podfence, so it is scheduled first.
{{- end }}
