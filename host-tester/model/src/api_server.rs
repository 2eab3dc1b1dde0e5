//! Admission as the API server runs it: its own plugins come before podfence, and again if podfence changed the Pod.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Toleration;
use podfence_policy::{
    FindingType, Labels, Reply,
    kubernetes::{is_extended_resource, tolerations},
    settings::{Plugin, Settings},
};
use serde_json::{Value, json};

use crate::{
    Surroundings, Unknown, User, create_request, json,
    manifest::{field, items, text},
};

#[derive(Debug)]
pub struct RuntimeClass {
    pub(super) selector: Labels,
    /// `None` without `scheduling`. With it, even no tolerations make the plugin drop the Pod's redundant ones.
    tolerations: Option<Vec<Toleration>>,
}

impl RuntimeClass {
    pub fn read(object: &Value) -> Result<Self, String> {
        let tolerations = object["scheduling"].is_object().then(|| field(object, "/scheduling/tolerations"));
        Ok(Self { selector: field(object, "/scheduling/nodeSelector")?, tolerations: tolerations.transpose()? })
    }
}

/// The admission plugins of a managed cluster, as far as they bear on placement.
#[derive(Clone, Copy)]
pub struct ApiServer<'a> {
    surroundings: &'a Surroundings,
    tolerates_devices: bool,
    is_real: bool,
}

/// What became of one Pod.
pub struct Admission {
    /// As podfence first gets it.
    pub sent: Value,
    /// As the cluster stores it. `None` if it is refused.
    pub stored: Option<Value>,
    /// The refusal, or else podfence's first answer.
    pub reply: Reply,
    /// Its RuntimeClass, if that is not known.
    pub unknown: Option<Unknown>,
}

/// Something that a plugin put into a Pod, in the words that a refusal would use for it.
struct Addition {
    plugin: String,
    field: &'static str,
    text: String,
}

impl<'a> ApiServer<'a> {
    /// EKS, GKE and AKS run ExtendedResourceToleration. A cluster whose settings stand in for it does not.
    pub fn new(surroundings: &'a Surroundings, settings: &Settings) -> Self {
        Self { surroundings, tolerates_devices: !settings.runs(Plugin::ExtendedResourceToleration), is_real: false }
    }

    /// One that leaves a Pod to podfence alone, if `surroundings` are empty.
    pub(crate) fn without_devices(surroundings: &'a Surroundings) -> Self {
        Self { surroundings, tolerates_devices: false, is_real: false }
    }

    /// For answers that come from a real API server, which has run its own plugins and knows its classes.
    pub fn real(surroundings: &'a Surroundings) -> Self {
        Self { surroundings, tolerates_devices: false, is_real: true }
    }

    /// `pod` has its defaults, and `review` answers a request as podfence's mutating half.
    ///
    /// The validating half is not asked. It sees what the mutating half last returned, and admits all of that.
    pub fn admit(
        &self,
        mut pod: Value,
        namespace: &str,
        user: &User,
        review: impl Fn(&str) -> Result<Reply, String>,
    ) -> Result<Admission, String> {
        let (mut unknown, mut added) = (self.unknown_class_of(&pod), Vec::new());
        let pass = |pod: Value| {
            let mut request = create_request(pod, namespace, user);
            let reply = review(&request.to_string())?.with_findings();
            let changed = reply.mutated_object.as_ref().filter(|_| reply.accepted).map(|pod| json::parse(pod.get()));
            Ok::<_, String>((request["object"].take(), changed.transpose().map_err(|it| it.message)?, reply))
        };
        if let Err(conflict) = self.run_plugins(&mut pod, &mut added)? {
            return Ok(Admission { sent: pod, stored: None, reply: conflict, unknown });
        }
        let (sent, changed, mut reply) = pass(pod)?;
        let is_changed = changed.is_some();
        let mut stored = changed.unwrap_or_else(|| sent.clone());

        // podfence may have set a RuntimeClass, dropped a redundant toleration that a plugin insists on, or added one
        // that it drops.
        if is_changed {
            let before = stored["spec"].clone();
            unknown = self.unknown_class_of(&stored);
            if let Err(conflict) = self.run_plugins(&mut stored, &mut added)? {
                return Ok(Admission { sent, stored: None, reply: conflict, unknown });
            }
            if stored["spec"] != before {
                let (resent, changed, again) = pass(stored)?;
                stored = changed.unwrap_or(resent);
                reply = if again.accepted { reply } else { again };
            }
        }
        name_origins(&mut reply, &added);
        Ok(Admission { sent, stored: reply.accepted.then_some(stored), reply, unknown })
    }

    /// The Pod as podfence would get it, unless the API server refuses it first.
    pub fn prepared(&self, mut pod: Value) -> Result<Value, String> {
        self.run_plugins(&mut pod, &mut Vec::new()).map(|_| pod)
    }

    fn unknown_class_of(&self, pod: &Value) -> Option<Unknown> {
        let name = text(pod, "/spec/runtimeClassName");
        (!name.is_empty() && !self.is_real && !self.surroundings.has_runtime_class(name))
            .then(|| Unknown::RuntimeClass(name.into()))
    }

    /// The inner error is the API server's own refusal.
    fn run_plugins(&self, pod: &mut Value, added: &mut Vec<Addition>) -> Result<Result<(), Reply>, String> {
        if self.tolerates_devices {
            let wanted =
                devices_of(pod).into_keys().map(|name| tolerations::exists(name, "NoSchedule", None)).collect();
            let plugin = "plugin ExtendedResourceToleration, which EKS, GKE and AKS run,";
            add_tolerations(pod, wanted, plugin, added)?;
        }
        let name = text(pod, "/spec/runtimeClassName").to_owned();
        let Some(class) = self.surroundings.classes.get(&name) else { return Ok(Ok(())) };
        let (plugin, own) = (format!("RuntimeClass {name:?}"), field::<Labels>(pod, "/spec/nodeSelector")?);
        for (key, value) in &class.selector {
            match own.get(key) {
                Some(present) if present == value => {}
                Some(present) => {
                    let conflict = format!(
                        "the API server refuses the Pod before podfence sees it: {plugin} requires {key}={value}, \
                         but the Pod has {key}={present}; remove {key} from its nodeSelector"
                    );
                    return Ok(Err(Reply::refuse(403, conflict).with_findings()));
                }
                None => {
                    pod["spec"]["nodeSelector"][key] = value.as_str().into();
                    added.push(Addition {
                        plugin: plugin.clone(),
                        field: "nodeSelector",
                        text: format!("{key}={value}"),
                    });
                }
            }
        }
        if let Some(wanted) = &class.tolerations {
            add_tolerations(pod, wanted.clone(), &plugin, added)?;
            let mut survives = tolerations::survivors(tolerations_of(pod)?.iter()).into_iter();
            if let Some(Value::Array(list)) = pod.pointer_mut("/spec/tolerations") {
                list.retain(|_| survives.next().unwrap_or(true));
            }
        }
        Ok(Ok(()))
    }
}

/// The extended resources that a Pod with its defaults names, each with whether it requests more than zero.
pub fn devices_of(pod: &Value) -> BTreeMap<&str, bool> {
    let containers = ["containers", "initContainers"].into_iter().flat_map(|list| items(&pod["spec"][list]));
    let mut devices = BTreeMap::new();
    for (name, amount) in containers.flat_map(|it| it["resources"]["requests"].as_object()).flatten() {
        if is_extended_resource(name) {
            *devices.entry(name.as_str()).or_default() |= super::quantity::amount(amount) > 0;
        }
    }
    devices
}

fn tolerations_of(pod: &Value) -> Result<Vec<Toleration>, String> {
    field(pod, "/spec/tolerations")
}

/// Appends those that the Pod does not have in exactly that form.
fn add_tolerations(
    pod: &mut Value,
    wanted: Vec<Toleration>,
    plugin: &str,
    added: &mut Vec<Addition>,
) -> Result<(), String> {
    if wanted.is_empty() {
        return Ok(());
    }
    let (own, mut list) = (tolerations_of(pod)?, items(&pod["spec"]["tolerations"]).to_vec());
    let is_absent = tolerations::new_since(&own, wanted.iter());
    for (toleration, _) in wanted.iter().zip(is_absent).filter(|(_, is_absent)| *is_absent) {
        list.push(json!(toleration));
        added.push(Addition { plugin: plugin.into(), field: "toleration", text: tolerations::describe(toleration) });
    }
    pod["spec"]["tolerations"] = list.into();
    Ok(())
}

/// To podfence, what a plugin added looks like the Pod's own. Its author would search the manifest for it in vain.
fn name_origins(reply: &mut Reply, added: &[Addition]) {
    if reply.accepted || added.is_empty() {
        return;
    }
    let mut messages = Vec::new();
    for finding in reply.findings.iter_mut().filter(|finding| finding.kind == FindingType::Violation) {
        if let Some(Addition { plugin, field, text }) = added.iter().rfind(|it| finding.message.contains(&it.text)) {
            finding.message += &format!(" ({plugin} adds {field} {text} to the Pod)");
        }
        messages.push(finding.message.as_str());
    }
    reply.message = Some(messages.join(". "));
}
