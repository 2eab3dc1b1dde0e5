//! `podfence serve` in a cluster.

use anyhow::Result;
use podfence_preview::{SETTINGS_FILE, yaml};
use serde_json::{Value, json};

use super::{Installation, checksum, matching};

pub struct Server<'a> {
    pub installation: &'a Installation,
    pub namespace: &'a str,
    pub image: &'a str,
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
        let binding = json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": self.namespace}],
        });
        let ports = json!([{"name": "https", "port": 443, "targetPort": "https"}]);
        let budget =
            json!({"maxUnavailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow", "selector": self.selector()});
        // A namespace that is not ours may hold Pods that are not restricted.
        let mut objects: Vec<_> =
            (self.namespace == format!("{name}-system")).then_some(namespace).into_iter().collect();
        objects.extend([
            self.namespaced("v1", "ServiceAccount", "", json!({})),
            self.global("rbac.authorization.k8s.io/v1", "ClusterRole", json!({"rules": [reads_namespaces]})),
            self.global("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", binding),
            self.namespaced(
                "v1",
                "ConfigMap",
                "",
                json!({"data": {SETTINGS_FILE: yaml::to_string(&self.installation.settings.json)}}),
            ),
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

    pub fn configurations(&self) -> Result<[Value; 2]> {
        let name = &self.installation.name;
        let configuration = |kind, route: &str| {
            let mut webhook = json!({
                "name": format!("{route}.{name}.{}.svc", self.namespace),
                "admissionReviewVersions": ["v1"],
                "clientConfig": {"service": {"name": name, "namespace": self.namespace, "path": format!("/{route}")}},
                "sideEffects": "None",
                "failurePolicy": matching::failure_policy(self.installation.monitor),
                "timeoutSeconds": 5,
            });
            if route == "mutate" {
                // So that a sidecar that a later webhook injects is seen too.
                webhook["reinvocationPolicy"] = "IfNeeded".into();
            }
            let webhooks = json!({"webhooks": [matching::with_matching(webhook, self.installation)?]});
            let mut object = self.global("admissionregistration.k8s.io/v1", kind, webhooks);
            object["metadata"]["annotations"] =
                json!({"cert-manager.io/inject-ca-from": format!("{}/{name}", self.namespace)});
            anyhow::Ok(object)
        };
        Ok([
            configuration("MutatingWebhookConfiguration", "mutate")?,
            configuration("ValidatingWebhookConfiguration", "validate")?,
        ])
    }

    fn replicas(&self) -> Value {
        let name = &self.installation.name;
        let mut args = vec![
            "serve",
            "--settings=/etc/podfence/settings.yaml",
            "--listen=0.0.0.0:8443",
            "--probe-listen=0.0.0.0:8080",
            "--cert-file=/run/podfence/tls.crt",
            "--key-file=/run/podfence/tls.key",
            "--shutdown-delay=5",
        ];
        args.extend(self.module.into_iter().flat_map(|module| ["--module", module]));
        args.extend(self.installation.monitor.then_some("--monitor"));
        let container = json!({
            "name": "podfence",
            "image": self.image,
            "args": args,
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
                {"name": "settings", "mountPath": "/etc/podfence", "readOnly": true},
                {"name": "tls", "mountPath": "/run/podfence", "readOnly": true},
            ],
        });
        let spread = json!({
            "maxSkew": 1,
            "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "ScheduleAnyway",
            "labelSelector": self.selector(),
        });
        json!({
            "replicas": 2,
            "selector": self.selector(),
            "strategy": {"rollingUpdate": {"maxUnavailable": 0}},
            "template": {
                // Settings are read once, so new ones need new Pods.
                "metadata": {
                    "labels": self.installation.labels(),
                    "annotations": {"checksum/settings": checksum(&self.installation.settings.json)},
                },
                "spec": {
                    "serviceAccountName": name,
                    "securityContext": {
                        "runAsNonRoot": true,
                        "runAsUser": 65532,
                        "seccompProfile": {"type": "RuntimeDefault"},
                    },
                    "topologySpreadConstraints": [spread],
                    "containers": [container],
                    "volumes": [
                        {"name": "settings", "configMap": {"name": name}},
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
