//! `podfence serve` in a cluster. A test holds these objects equal to the Helm chart's.

use anyhow::Result;
use podfence_policy::settings::Phase;
use podfence_preview::{SETTINGS_FILE, yaml};
use serde_json::{Value, json};

use super::{Installation, webhooks::Service};

/// Ends the name of the ConfigMap in which the server keeps the last settings that were valid.
pub const LAST_GOOD_SUFFIX: &str = "-last-good";

/// What the objects are made from.
pub struct Server<'a> {
    /// Their name, settings and scope.
    pub installation: &'a Installation,
    /// Where the server runs.
    pub namespace: &'a str,
    /// Its image.
    pub image: &'a str,
    /// A module to run instead of the compiled-in policy.
    pub module: Option<&'a str>,
}

impl Server<'_> {
    /// Everything but the webhook configurations.
    pub fn objects(&self) -> Vec<Value> {
        let name = &self.installation.name;
        let restricted = json!({"pod-security.kubernetes.io/enforce": "restricted"});
        let metadata = json!({"name": self.namespace, "labels": restricted});
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
        let reads_namespaces =
            json!({"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get", "list", "watch"]});
        let asks_about_rights =
            json!({"apiGroups": ["authorization.k8s.io"], "resources": ["subjectaccessreviews"], "verbs": ["create"]});
        let last_good = format!("{name}{LAST_GOOD_SUFFIX}");
        let keeps_last_good = json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [last_good], "verbs": ["get", "patch"]});
        let reads_settings =
            json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [name], "verbs": ["get"]});
        let binding = |role: &str| {
            json!({
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": role, "name": name},
                "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": self.namespace}],
            })
        };
        let ports = json!([
            {"name": "https", "port": 443, "targetPort": "https"},
            {"name": "metrics", "port": 8080, "targetPort": "metrics"},
        ]);
        let priority =
            json!({"value": 1_000_000_000, "description": "New Pods wait for podfence, so it is scheduled first."});
        let budget =
            json!({"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": self.selector()});
        // A namespace that is not ours may hold Pods that are not restricted.
        let mut objects: Vec<_> =
            (self.namespace == format!("{name}-system")).then_some(namespace).into_iter().collect();
        objects.extend([
            self.namespaced("v1", "ServiceAccount", "", json!({})),
            self.global(
                "rbac.authorization.k8s.io/v1",
                "ClusterRole",
                json!({"rules": [reads_namespaces, asks_about_rights]}),
            ),
            self.global("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", binding("ClusterRole")),
            self.namespaced(
                "rbac.authorization.k8s.io/v1",
                "Role",
                "",
                json!({"rules": [reads_settings, keeps_last_good]}),
            ),
            self.namespaced("rbac.authorization.k8s.io/v1", "RoleBinding", "", binding("Role")),
            self.global("scheduling.k8s.io/v1", "PriorityClass", priority),
            self.namespaced(
                "v1",
                "ConfigMap",
                "",
                json!({"data": {SETTINGS_FILE: yaml::to_string(&self.installation.settings.json)}}),
            ),
            self.namespaced("v1", "ConfigMap", LAST_GOOD_SUFFIX, json!({})),
            self.namespaced(
                "v1",
                "Service",
                "",
                json!({"spec": {"selector": self.installation.labels(), "ports": ports}}),
            ),
            self.namespaced("apps/v1", "Deployment", "", json!({"spec": self.replicas()})),
            self.namespaced("policy/v1", "PodDisruptionBudget", "", json!({"spec": budget})),
        ]);
        objects.extend(self.certificates());
        objects
    }

    /// The mutating one, and the validating one.
    pub fn configurations(&self) -> Result<[Value; 2]> {
        let name = &self.installation.name;
        let service = Service { namespace: self.namespace.into(), name: name.clone(), port: 443 };
        let configuration = |kind, phase| {
            let webhooks = json!({"webhooks": [service.webhook_for(phase, self.installation)?]});
            let mut object = self.global("admissionregistration.k8s.io/v1", kind, webhooks);
            object["metadata"]["annotations"] = json!({
                // Or AKS would let every Namespace with certain labels pass.
                "admissions.enforcer/disabled": "true",
                "cert-manager.io/inject-ca-from": format!("{}/{name}", self.namespace),
            });
            anyhow::Ok(object)
        };
        Ok([
            configuration("MutatingWebhookConfiguration", Phase::Mutate)?,
            configuration("ValidatingWebhookConfiguration", Phase::Validate)?,
        ])
    }

    fn replicas(&self) -> Value {
        let name = &self.installation.name;
        let settings = format!("--settings-config-map={}/{name}", self.namespace);
        let mut args = vec![
            "serve",
            &settings,
            "--listen=[$(POD_IP)]:8443",
            "--probe-listen=[$(POD_IP)]:8080",
            "--shutdown-delay=5",
            "--cert-file=/run/podfence/tls.crt",
            "--key-file=/run/podfence/tls.key",
        ];
        args.extend(self.module.into_iter().flat_map(|module| ["--module", module]));
        args.extend(self.installation.monitor.then_some("--monitor"));
        let container = json!({
            "name": "podfence",
            "image": self.image,
            "args": args,
            "env": [{"name": "POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}],
            "ports": [{"name": "https", "containerPort": 8443}, {"name": "metrics", "containerPort": 8080}],
            "readinessProbe": {"httpGet": {"path": "/readyz", "port": "metrics"}, "periodSeconds": 2},
            "livenessProbe": {"httpGet": {"path": "/livez", "port": "metrics"}, "initialDelaySeconds": 30},
            "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "1Gi"}},
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                "capabilities": {"drop": ["ALL"]},
            },
            "volumeMounts": [
                {"name": "tls", "mountPath": "/run/podfence", "readOnly": true},
            ],
        });
        let spread = |key| {
            json!({
                "maxSkew": 1,
                "topologyKey": key,
                "whenUnsatisfiable": "ScheduleAnyway",
                "labelSelector": self.selector(),
            })
        };
        let architectures = json!({"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64", "arm64"]});
        let on_architectures = json!({"nodeSelectorTerms": [{"matchExpressions": [architectures]}]});
        json!({
            "replicas": 2,
            "selector": self.selector(),
            "strategy": {"rollingUpdate": {"maxUnavailable": 0}},
            "template": {
                "metadata": {"labels": self.installation.labels()},
                "spec": {
                    "serviceAccountName": name,
                    "priorityClassName": name,
                    // The image names the user, because OpenShift refuses a fixed one here.
                    "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
                    "nodeSelector": {"kubernetes.io/os": "linux"},
                    "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": on_architectures}},
                    "topologySpreadConstraints": [spread("kubernetes.io/hostname"), spread("topology.kubernetes.io/zone")],
                    "containers": [container],
                    "volumes": [
                        {"name": "tls", "secret": {"secretName": format!("{name}-tls")}},
                    ],
                },
            },
        })
    }

    /// With a CA of its own, the bundle that clients trust outlives each serving certificate.
    fn certificates(&self) -> [Value; 4] {
        let name = &self.installation.name;
        let object = |kind, suffix, spec| self.namespaced("cert-manager.io/v1", kind, suffix, json!({"spec": spec}));
        let ca = format!("{name}-ca");
        let authority = json!({
            "isCA": true,
            "commonName": ca,
            "secretName": ca,
            "duration": "87600h",
            "privateKey": {"algorithm": "ECDSA", "rotationPolicy": "Never"},
            "issuerRef": {"name": format!("{name}-root")},
        });
        let serving = json!({
            "dnsNames": [format!("{name}.{}.svc", self.namespace)],
            "secretName": format!("{name}-tls"),
            "privateKey": {"algorithm": "ECDSA"},
            "issuerRef": {"name": ca},
        });
        [
            object("Issuer", "-root", json!({"selfSigned": {}})),
            object("Certificate", "-ca", authority),
            object("Issuer", "-ca", json!({"ca": {"secretName": ca}})),
            object("Certificate", "", serving),
        ]
    }

    fn selector(&self) -> Value {
        json!({"matchLabels": self.installation.labels()})
    }

    fn global(&self, api_version: &str, kind: &str, rest: Value) -> Value {
        let metadata = json!({"name": self.installation.name, "labels": self.installation.labels()});
        let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
        json_patch::merge(&mut object, &rest);
        object
    }

    fn namespaced(&self, api_version: &str, kind: &str, suffix: &str, rest: Value) -> Value {
        let mut object = self.global(api_version, kind, rest);
        object["metadata"]["name"] = format!("{}{suffix}", self.installation.name).into();
        object["metadata"]["namespace"] = self.namespace.into();
        object
    }
}
