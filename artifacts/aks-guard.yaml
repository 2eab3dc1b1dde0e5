# For Kubewarden on AKS, which exempts Namespaces with these labels from every webhook.
# This lets only those set them who may also edit webhooks.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: podfence-aks-guard
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [namespaces, namespaces/status, namespaces/finalize]
        operations: [CREATE, UPDATE]
  validations:
    - expression: |
        ['control-plane', 'kubernetes.azure.com/managedby'].all(key, !object.metadata.?labels[?key].hasValue()
          || oldObject != null && oldObject.metadata.?labels[?key] == object.metadata.?labels[?key])
        || authorizer.group('admissionregistration.k8s.io').resource('validatingwebhookconfigurations')
          .check('update').allowed()
      message: the labels control-plane and kubernetes.azure.com/managedby would exempt this Namespace from podfence
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: podfence-aks-guard
spec:
  policyName: podfence-aks-guard
  validationActions: [Deny]
