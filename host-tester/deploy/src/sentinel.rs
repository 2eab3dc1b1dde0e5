//! Objects that show when the API server acts on all that has been written.
//!
//! A policy or a webhook does not report that it is loaded. But the API server gets the changes of each kind in order,
//! so it has them all once it acts on a newer object of each kind. These match only a ConfigMap with a random label.
//!
//! One of them is also the marker of a run: it is written first and deleted last.

use serde_json::{Value, json};

use crate::{
    Stored,
    attestation::PROBE_NAME,
    object::{MANAGED_BY_LABEL, annotate, kind_of, label, name_of, reference},
    record::HOME,
    stored::ADMISSION,
};

const STAMP_LABEL: &str = "podfence/sentinel";
const SUFFIX: &str = "-sentinel";
/// On the marker: the run touches the webhook's objects, most of which no list of cluster-scoped kinds would find.
pub(crate) const TOUCHES_WEBHOOK: &str = "podfence/touches-webhook";

/// What a run writes in order to wait.
pub struct Sentinel {
    pub(crate) installation: String,
    /// That of the mutating policies, if the run waits for any.
    pub(crate) mutating_api: Option<&'static str>,
    pub(crate) has_webhooks: bool,
    /// With what the next run must know if this one stops.
    pub(crate) marker: Value,
}

/// A dry run whose answer shows that sentinels are in force.
pub struct Probe {
    /// A ConfigMap to create in `default`.
    pub object: Value,
    /// The warning that it then gets. `None` if it is then refused.
    pub warning: Option<String>,
}

pub(crate) fn marker_of(installation: &str) -> Value {
    reference(&format!("{ADMISSION}/v1"), "ValidatingAdmissionPolicy", "", &format!("{installation}{SUFFIX}"))
}

/// The name of the installation whose sentinel `object` is.
pub(crate) fn installation_of(object: &Value) -> Option<&str> {
    let name = name_of(object);
    let installation = match kind_of(object) {
        // Its name ends in a stamp.
        "ClusterAdmissionPolicy" => name.rsplit_once('-')?.0.strip_suffix(SUFFIX),
        _ => name.strip_suffix(SUFFIX),
    };
    installation.filter(|_| label(object, MANAGED_BY_LABEL) == Some("podfence"))
}

impl Sentinel {
    /// The marker is first. `stamp` must be new each time.
    pub fn objects(&self, stamp: &str) -> Vec<Value> {
        let name = name_of(&self.marker);
        let rule =
            json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]});
        let selecting = |stamp: &str| json!({"matchLabels": {STAMP_LABEL: stamp}});
        let binding = json!({"policyName": name, "matchResources": {"objectSelector": selecting(stamp)}});
        let object = |version: &str, kind: &str, field: &str, content: Value| {
            let mut object = reference(&format!("{ADMISSION}/{version}"), kind, "", name);
            object["metadata"]["labels"] = json!({MANAGED_BY_LABEL: "podfence"});
            object[field] = content;
            object
        };

        let message = format!("'{stamp} after ' + object.?data.?stamp.orValue('nothing')");
        let validation = json!({"expression": "false", "messageExpression": message});
        let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [validation]});
        let mut marker = object("v1", "ValidatingAdmissionPolicy", "spec", spec);
        json_patch::merge(&mut marker, &self.marker);
        let mut warning = binding.clone();
        warning["validationActions"] = json!(["Warn"]);
        let mut objects = vec![marker, object("v1", "ValidatingAdmissionPolicyBinding", "spec", warning)];

        if let Some(version) = self.mutating_api {
            let patch = format!("[JSONPatch{{op: 'add', path: '/data', value: {{'stamp': '{stamp}'}}}}]");
            let mutation = json!({"patchType": "JSONPatch", "jsonPatch": {"expression": patch}});
            let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "reinvocationPolicy": "Never", "mutations": [mutation]});
            objects.push(object(version, "MutatingAdmissionPolicy", "spec", spec));
            objects.push(object(version, "MutatingAdmissionPolicyBinding", "spec", binding));
        }
        for half in self.webhook_halves() {
            // Its Service does not exist, so the API server refuses the probe without calling anyone.
            let webhook = json!({
                "name": "sentinel.podfence.invalid",
                "admissionReviewVersions": ["v1"],
                "sideEffects": "None",
                "clientConfig": {"service": {"namespace": HOME, "name": name}},
                "rules": [rule],
                "objectSelector": selecting(&format!("{stamp}-{half}")),
            });
            let mut configuration = object("v1", &format!("{half}WebhookConfiguration"), "webhooks", json!([webhook]));
            annotate(&mut configuration, "admissions.enforcer/disabled", "true");
            objects.push(configuration);
        }
        objects
    }

    /// One for the policies, and one for each kind of webhook.
    pub fn probes(&self, stamp: &str) -> Vec<Probe> {
        let labelled = |stamp: &str| json!({"metadata": {"name": PROBE_NAME, "labels": {STAMP_LABEL: stamp}}});
        let warning = format!("{stamp} after {}", if self.mutating_api.is_some() { stamp } else { "nothing" });
        let mut probes = vec![Probe { object: labelled(stamp), warning: Some(warning) }];
        for half in self.webhook_halves() {
            probes.push(Probe { object: labelled(&format!("{stamp}-{half}")), warning: None });
        }
        probes
    }

    /// The same for Kubewarden, whose controller makes a new policy active only once every replica of its server has all
    /// that was written before. `like` is one of the installation's.
    pub fn for_kubewarden(&self, stamp: &str, like: &Value) -> Value {
        let rule = json!({"apiGroups": ["unused.invalid"], "apiVersions": ["v1"], "resources": ["unused"], "operations": ["CREATE"]});
        let spec = json!({
            "policyServer": like["spec"]["policyServer"],
            "module": like["spec"]["module"],
            "mutating": false,
            "backgroundAudit": false,
            "rules": [rule],
        });
        let metadata =
            json!({"name": format!("{}-{stamp}", name_of(&self.marker)), "labels": {MANAGED_BY_LABEL: "podfence"}});
        json!({"apiVersion": like["apiVersion"], "kind": like["kind"], "metadata": metadata, "spec": spec})
    }

    /// What this run and earlier ones have written. The marker is last.
    pub fn left_in<'a>(&self, stored: &'a Stored) -> Vec<&'a Value> {
        let mut left =
            Vec::from_iter(stored.cluster_scoped().filter(|it| installation_of(it) == Some(&self.installation)));
        left.sort_by_key(|object| kind_of(object) == kind_of(&self.marker));
        left
    }

    fn webhook_halves(&self) -> &'static [&'static str] {
        if self.has_webhooks { &["Mutating", "Validating"] } else { &[] }
    }
}
