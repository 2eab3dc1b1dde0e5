apiVersion: v1
kind: Namespace
metadata:
  name: podfence-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podfence
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
  namespace: podfence-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podfence
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
rules:
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podfence
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: podfence
subjects:
- kind: ServiceAccount
  name: podfence
  namespace: podfence-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podfence
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
  namespace: podfence-system
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  resourceNames:
  - podfence
  verbs:
  - get
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podfence
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
  namespace: podfence-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: podfence
subjects:
- kind: ServiceAccount
  name: podfence
  namespace: podfence-system
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: podfence
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
value: 1000000000
description: New Pods wait for podfence, so it is scheduled first.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: podfence
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
  namespace: podfence-system
data:
  settings.yaml: |
    pools:
    - name: blue
      namespaces:
      - blue
      - blue-*
      nodeSelector: pool=blue
      taints:
      - key: pool
        value: blue
        effect: NoSchedule
      exclusive: true
    - name: red
      namespaces:
      - red
      - red-*
      nodeSelector: pool=red
      taints:
      - key: pool
        value: red
        effect: NoSchedule
      exclusive: true
    - name: green
      namespaces:
      - green
      - green-*
      nodeSelector: pool=green
      taints:
      - key: pool
        value: green
        effect: NoSchedule
      exclusive: true
    namespaceGuard:
      trustedGroups:
      - platform
    bindingGuard: {}
    exempt:
      namespaces:
      - kube-system
---
apiVersion: v1
kind: Service
metadata:
  name: podfence
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
  namespace: podfence-system
spec:
  selector:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
  ports:
  - name: https
    port: 443
    targetPort: https
  - name: metrics
    port: 8080
    targetPort: metrics
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: podfence
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
  namespace: podfence-system
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: podfence
      app.kubernetes.io/instance: podfence
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  template:
    metadata:
      labels:
        app.kubernetes.io/name: podfence
        app.kubernetes.io/instance: podfence
    spec:
      serviceAccountName: podfence
      priorityClassName: podfence
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: kubernetes.io/arch
                operator: In
                values:
                - amd64
                - arm64
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: podfence
            app.kubernetes.io/instance: podfence
      - maxSkew: 1
        topologyKey: topology.kubernetes.io/zone
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: podfence
            app.kubernetes.io/instance: podfence
      containers:
      - name: podfence
        image: registry.example/podfence-server:v0.1.0
        args:
        - serve
        - "--settings-config-map=podfence-system/podfence"
        - "--listen=[$(POD_IP)]:8443"
        - "--probe-listen=[$(POD_IP)]:8080"
        - "--shutdown-delay=5"
        - "--cert-file=/run/podfence/tls.crt"
        - "--key-file=/run/podfence/tls.key"
        env:
        - name: POD_IP
          valueFrom:
            fieldRef:
              fieldPath: status.podIP
        ports:
        - name: https
          containerPort: 8443
        - name: metrics
          containerPort: 8080
        readinessProbe:
          httpGet:
            path: /readyz
            port: metrics
          periodSeconds: 2
        livenessProbe:
          httpGet:
            path: /livez
            port: metrics
          initialDelaySeconds: 30
        resources:
          requests:
            cpu: "100m"
            memory: "128Mi"
          limits:
            memory: "1Gi"
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop:
            - ALL
        volumeMounts:
        - name: tls
          mountPath: /run/podfence
          readOnly: true
      volumes:
      - name: tls
        secret:
          secretName: podfence-tls
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: podfence
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
  namespace: podfence-system
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: podfence
      app.kubernetes.io/instance: podfence
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: podfence-root
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
  namespace: podfence-system
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: podfence-ca
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
  namespace: podfence-system
spec:
  isCA: true
  commonName: podfence-ca
  secretName: podfence-ca
  duration: "87600h"
  privateKey:
    algorithm: ECDSA
    rotationPolicy: Never
  issuerRef:
    name: podfence-root
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: podfence-ca
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
  namespace: podfence-system
spec:
  ca:
    secretName: podfence-ca
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: podfence
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
  namespace: podfence-system
spec:
  dnsNames:
  - podfence.podfence-system.svc
  secretName: podfence-tls
  privateKey:
    algorithm: ECDSA
  issuerRef:
    name: podfence-ca
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: podfence
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
  annotations:
    admissions.enforcer/disabled: "true"
    cert-manager.io/inject-ca-from: podfence-system/podfence
    podfence/excluded-namespaces: kube-system,podfence-system
webhooks:
- name: mutate.podfence.podfence-system.svc
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: podfence
      namespace: podfence-system
      port: 443
      path: /mutate
  sideEffects: None
  failurePolicy: Fail
  matchPolicy: Equivalent
  objectSelector: {}
  timeoutSeconds: 5
  reinvocationPolicy: IfNeeded
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - pods
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - pods/ephemeralcontainers
    operations:
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - pods/binding
    - bindings
    operations:
    - CREATE
    scope: Namespaced
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - namespaces
    operations:
    - CREATE
    - UPDATE
    scope: Cluster
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - namespaces/status
    - namespaces/finalize
    operations:
    - UPDATE
    scope: Cluster
  - apiGroups:
    - apps
    apiVersions:
    - v1
    resources:
    - deployments
    - statefulsets
    - daemonsets
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - batch
    apiVersions:
    - v1
    resources:
    - jobs
    - cronjobs
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - podfence-system
  matchConditions:
  - name: skip-pod-updates-that-keep-the-spec
    expression: "request.operation != 'UPDATE' || request.kind.kind != 'Pod' || object.spec.?nodeName != oldObject.spec.?nodeName || object.spec.?nodeSelector != oldObject.spec.?nodeSelector || object.spec.?affinity != oldObject.spec.?affinity || object.spec.?tolerations != oldObject.spec.?tolerations || object.spec.?hostNetwork != oldObject.spec.?hostNetwork || object.spec.?initContainers != oldObject.spec.?initContainers || object.spec.?containers != oldObject.spec.?containers || object.spec.?ephemeralContainers != oldObject.spec.?ephemeralContainers || object.spec.?volumes != oldObject.spec.?volumes || object.spec.?resources != oldObject.spec.?resources"
  - name: skip-trusted-bindings
    expression: "request.kind.kind != 'Binding' || !(request.userInfo.?username.orValue('') in ['system:kube-scheduler', 'system:serviceaccount:kube-system:daemon-set-controller'] || request.userInfo.?groups.orValue([]).exists(name, name == 'system:masters'))"
  - name: skip-namespace-status-that-keeps-the-metadata
    expression: "request.kind.kind != 'Namespace' || !has(request.subResource) || object.metadata.?labels != oldObject.metadata.?labels || object.metadata.?annotations != oldObject.metadata.?annotations"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: podfence
  labels:
    app.kubernetes.io/name: podfence
    app.kubernetes.io/instance: podfence
  annotations:
    admissions.enforcer/disabled: "true"
    cert-manager.io/inject-ca-from: podfence-system/podfence
    podfence/excluded-namespaces: kube-system,podfence-system
webhooks:
- name: validate.podfence.podfence-system.svc
  admissionReviewVersions:
  - v1
  clientConfig:
    service:
      name: podfence
      namespace: podfence-system
      port: 443
      path: /validate
  sideEffects: None
  failurePolicy: Fail
  matchPolicy: Equivalent
  objectSelector: {}
  timeoutSeconds: 5
  rules:
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - pods
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - pods/ephemeralcontainers
    operations:
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - pods/binding
    - bindings
    operations:
    - CREATE
    scope: Namespaced
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - namespaces
    operations:
    - CREATE
    - UPDATE
    scope: Cluster
  - apiGroups:
    - ""
    apiVersions:
    - v1
    resources:
    - namespaces/status
    - namespaces/finalize
    operations:
    - UPDATE
    scope: Cluster
  - apiGroups:
    - apps
    apiVersions:
    - v1
    resources:
    - deployments
    - statefulsets
    - daemonsets
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  - apiGroups:
    - batch
    apiVersions:
    - v1
    resources:
    - jobs
    - cronjobs
    operations:
    - CREATE
    - UPDATE
    scope: Namespaced
  namespaceSelector:
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values:
      - kube-system
      - podfence-system
  matchConditions:
  - name: skip-pod-updates-that-keep-the-spec
    expression: "request.operation != 'UPDATE' || request.kind.kind != 'Pod' || object.spec.?nodeName != oldObject.spec.?nodeName || object.spec.?nodeSelector != oldObject.spec.?nodeSelector || object.spec.?affinity != oldObject.spec.?affinity || object.spec.?tolerations != oldObject.spec.?tolerations || object.spec.?hostNetwork != oldObject.spec.?hostNetwork || object.spec.?initContainers != oldObject.spec.?initContainers || object.spec.?containers != oldObject.spec.?containers || object.spec.?ephemeralContainers != oldObject.spec.?ephemeralContainers || object.spec.?volumes != oldObject.spec.?volumes || object.spec.?resources != oldObject.spec.?resources"
  - name: skip-trusted-bindings
    expression: "request.kind.kind != 'Binding' || !(request.userInfo.?username.orValue('') in ['system:kube-scheduler', 'system:serviceaccount:kube-system:daemon-set-controller'] || request.userInfo.?groups.orValue([]).exists(name, name == 'system:masters'))"
  - name: skip-namespace-status-that-keeps-the-metadata
    expression: "request.kind.kind != 'Namespace' || !has(request.subResource) || object.metadata.?labels != oldObject.metadata.?labels || object.metadata.?annotations != oldObject.metadata.?annotations"
