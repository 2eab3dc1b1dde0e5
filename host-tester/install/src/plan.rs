//! The steps from what a cluster holds to what it should. After each, the fence admits what the mutating policies make.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use podfence_export::{
    Installation, Settings,
    cel::{Export, Half, Seal, guards_bindings},
    difference, excluded_namespaces, instance_of, left_out_by,
};
use serde_json::Value;

use crate::{Action, Change, Stored, in_force, is_in, sentinel, text};

/// While the mutating policies are being replaced, their binding also tells what they were made from.
pub const PREVIOUS_SETTINGS: &str = "podfence/previous-settings";
/// Where earlier releases recorded the namespaces that they left out beside the exempt ones.
const EXCLUDED_APART: &str = "podfence/excluded-namespaces";
const PREVIOUSLY_EXCLUDED: &str = "podfence/previously-excluded-namespaces";

pub fn is_own_annotation(key: &str) -> bool {
    key.starts_with("podfence/") || key == "argocd.argoproj.io/sync-wave"
}

/// What an installation or a removal will do.
pub struct Plan {
    /// None of them is empty.
    pub steps: Vec<Step>,
    /// The settings that an installation replaces, if they are known.
    pub installed: Option<Settings>,
    /// Whether a run was interrupted, perhaps after its last write.
    pub is_resumed: bool,
    pub(crate) name: String,
    /// That of the mutating policies, if the cluster has them.
    pub(crate) version: Option<&'static str>,
}

/// Changes that may come into force in any order.
pub struct Step {
    /// For people.
    pub purpose: &'static str,
    /// In the order in which they are made.
    pub changes: Vec<Change>,
}

impl Plan {
    fn new(stored: &Stored, name: &str) -> Self {
        let is_resumed = sentinel::is_left_in(stored, name);
        Self { steps: Vec::new(), installed: None, is_resumed, name: name.into(), version: stored.version }
    }

    fn add(&mut self, purpose: &'static str, changes: Vec<Change>) {
        self.steps.extend((!changes.is_empty()).then_some(Step { purpose, changes }));
    }

    /// The fence goes first, since it would refuse a Pod that nothing has placed.
    pub fn to_remove(stored: &Stored, name: &str) -> Self {
        let mut plan = Self::new(stored, name);
        for (purpose, half) in [("remove the fence", Half::Validating), ("stop placing Pods", Half::Mutating)] {
            let objects = stored.of_installation(name).filter(is_in(half));
            plan.add(purpose, objects.map(|object| Change::new(Action::Delete, object.clone())).collect());
        }
        plan
    }

    /// `previous` stands in for installed settings that the cluster does not hold.
    pub fn to_install(stored: &Stored, wanted: &Installation, previous: Option<Settings>) -> Result<Self> {
        let version = stored.version.context(
            "this cluster has no MutatingAdmissionPolicy, which needs Kubernetes 1.36, or on 1.34 and 1.35 its feature \
             gate and the API admissionregistration.k8s.io/v1beta1; or choose another host with podfence manifest",
        )?;
        let mut plan = Self::new(stored, &wanted.name);
        plan.installed = in_force::settings(stored, wanted, previous);
        let export = Export { installation: wanted, version, previous: None };
        let objects = export.objects()?;
        if let Some(taken) =
            objects.iter().filter_map(|it| stored.counterpart(it)).find(|it| instance_of(it) != Some(&wanted.name))
        {
            let [kind, name] = [&taken["kind"], &taken["metadata"]["name"]].map(text);
            bail!("the cluster has a {kind} {name} that is not this installation's; choose another --name");
        }

        let mut writer = Writer { stored, written: Vec::new() };
        let [mutating, validating] =
            [Half::Mutating, Half::Validating].map(|half| Vec::from_iter(objects.iter().filter(is_in(half))));
        let fences = in_force::fences(stored, &wanted.name);
        if !wanted.monitor && stored.of_installation(&wanted.name).next().is_some() {
            // It depends on no edit, and must be in force before a policy that also judged Bindings is replaced.
            plan.add("guard Bindings", writer.changes(objects.iter().filter(|object| guards_bindings(object))));
        }
        if wanted.monitor {
            plan.add("warn instead of refusing", writer.changes(validating));
            plan.add("stop placing Pods", writer.changes(mutating));
        } else if !fences.is_empty() && mutating.iter().any(|object| writer.action_for(object).is_some()) {
            let (wide, record) = plan.widened(stored, &export, mutating[1])?;
            // Only these: any other policy or binding could start to refuse Pods that are not placed yet.
            let wide = wide.iter().filter(|it| stored.counterpart(it).is_some_and(|held| fences.contains(&held)));
            plan.add("let the fence admit Pods of both settings", writer.changes(wide));
            let mut changes = writer.changes([&record]);
            changes.extend(writer.changes(mutating.iter().copied().filter(|it| *it != mutating[1])));
            plan.add("place Pods by the new settings", changes);
            plan.add("enforce the new settings", writer.changes(validating.into_iter().chain([mutating[1]])));
        } else {
            plan.add("place Pods", writer.changes(mutating));
            plan.add("enforce the settings", writer.changes(validating));
        }
        Ok(plan)
    }

    /// The objects for both the installed and the wanted settings, and `binding` with a record of the installed ones.
    fn widened(&self, stored: &Stored, export: &Export, binding: &Value) -> Result<(Vec<Value>, Value)> {
        let wanted = export.installation;
        let installed = self.installed.as_ref().context(
            "the cluster keeps no copy of its settings; pass exactly those with --previous. \
             podfence audit --verify tells whether a file has them",
        )?;
        let own = || stored.of_installation(&self.name);
        let recorded = own()
            .flat_map(|it| [EXCLUDED_APART, PREVIOUSLY_EXCLUDED].map(|key| text(&it["metadata"]["annotations"][key])));
        let selected = own().flat_map(|it| left_out_by(&it["spec"]["matchConstraints"]["namespaceSelector"]));

        let left_out = excluded_namespaces(recorded.flat_map(|names| names.split(',')).chain(selected))?;
        let in_force = installed.clone().exempting(&left_out)?;
        let previous = (in_force.digest() != wanted.settings.digest()).then_some(&in_force.policy);
        let mut record = binding.clone();
        let annotations = &mut record["metadata"]["annotations"];
        annotations[PREVIOUSLY_EXCLUDED] = Vec::from_iter(BTreeSet::from_iter(left_out.0)).join(",").into();
        // The annotations of one object may take 256 KiB, and each is there twice.
        if installed.json.to_string().len() + annotations.to_string().len() < 100 << 10 {
            annotations[PREVIOUS_SETTINGS] = installed.json.to_string().into();
        }
        Ok((Export { previous, ..*export }.objects()?, record))
    }
}

/// Leaves out what the cluster holds already, or will by then.
struct Writer<'a> {
    stored: &'a Stored,
    written: Vec<Value>,
}

impl Writer<'_> {
    fn action_for(&self, object: &Value) -> Option<Action> {
        let is_it = |it: &&Value| it["kind"] == object["kind"] && it["metadata"]["name"] == object["metadata"]["name"];
        let Some(held) = self.written.iter().rfind(is_it).or_else(|| self.stored.counterpart(object)) else {
            return Some(Action::Create);
        };
        let record = |object: &Value| -> Value {
            let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
            annotations
                .filter(|(key, _)| key.starts_with("podfence/"))
                .map(|(key, value)| (key, value.clone()))
                .collect()
        };
        let is_same = record(object) == record(held)
            && Half::of(object) == Half::of(held)
            && Seal::of(held) != Seal::Broken
            && difference::in_manifest("spec", &object["spec"], &held["spec"]).is_none();
        (!is_same).then_some(Action::Update)
    }

    fn changes<'o>(&mut self, objects: impl IntoIterator<Item = &'o Value>) -> Vec<Change> {
        let mut changes = Vec::new();
        for object in objects {
            changes.extend(self.action_for(object).map(|action| Change::new(action, object.clone())));
            self.written.push(object.clone());
        }
        changes
    }
}
