//! The constraints that edit a Pod, as Gatekeeper mutators, with a note on whatever those cannot do.

use std::collections::HashSet;

use anyhow::Result;
use k8s_openapi::api::core::v1::NodeSelectorTerm;
use podfence_model::NamespaceSet;
use podfence_policy::{
    Labels, Taint,
    constraints::{Addition, Condition, Constraint, Members, OwnPool, PoolId, Requirement, ReservedLabel, Stage},
    kubernetes::Annotation,
    settings::{Compatibility, PodSecurity, Pool, Rule, Settings},
};
use serde_json::{Value, json};

use super::scope::{Scope, Scopes};
use crate::{Installation, settings::checksum};

const AFFINITY: &str = "spec.affinity.nodeAffinity";

struct Export<'a> {
    name: &'a str,
    settings: &'a Settings,
    scopes: Scopes<'a>,
    /// Left out of every mutator.
    exempt: Vec<String>,
    objects: Vec<Value>,
}

/// Where a mutator applies. Its name is made of the rest, and so survives a change of values or members:
/// applying the export again then updates it in place.
struct Target {
    scope: Scope,
    owner: String,
    criteria: Vec<&'static str>,
}

impl Target {
    fn new(owner: impl Into<String>, scope: Scope) -> Self {
        Self { owner: owner.into(), criteria: scope.criteria(), scope }
    }
}

pub fn export(installation: &Installation, namespaces: &NamespaceSet) -> Result<(Vec<Value>, Vec<String>)> {
    let (policy, settings) = (&installation.settings.policy, installation.settings.policy.settings());
    let given: Vec<_> = namespaces.names().map(|name| policy.rules_of(name, namespaces)).collect();
    let mut scopes = Scopes { given: &given, notes: Vec::new() };
    for namespace in given.iter().filter(|namespace| !namespace.is_exempt()) {
        scopes.notes.extend(namespace.problems()?);
    }
    let exempt = scopes.wildcards(&installation.coverage().left_out());

    let mut export = Export { name: &installation.name, settings, scopes, exempt, objects: Vec::new() };
    for (condition, constraint) in with_one_affinity_per_pool(policy.rules().conditional_constraints()) {
        export.conditional(&condition, &constraint)?;
    }
    export.expanded_pools()?;
    export.pod_security();
    export.general_notes();
    let mut seen = HashSet::new();
    export.scopes.notes.retain(|note| seen.insert(note.clone()));
    Ok((export.objects, export.scopes.notes))
}

/// A mutator cannot add to terms that are there, so a pool's zones go into its written terms beforehand.
fn with_one_affinity_per_pool<'a>(
    constraints: impl Iterator<Item = (Condition, &'a Constraint)>,
) -> Vec<(Condition, Constraint)> {
    let mut merged: Vec<(Condition, Constraint)> = Vec::new();
    for (condition, constraint) in constraints {
        let last = merged.last_mut().map(|(_, last)| last).filter(|last| last.source == constraint.source);
        match last.and_then(|last| Some((required_terms(last)?.to_vec(), last))).zip(required_terms(constraint)) {
            Some(((mut terms, last), zones)) => {
                let zones = || zones.iter().flat_map(|term| term.match_expressions.iter().flatten()).cloned();
                terms.iter_mut().for_each(|term| term.match_expressions.get_or_insert_default().extend(zones()));
                last.requirement = Requirement::RequiredAffinity(terms);
            }
            None => merged.push((condition, constraint.clone())),
        }
    }
    merged
}

fn required_terms(constraint: &Constraint) -> Option<&[NodeSelectorTerm]> {
    match constraint.requirement.addition()? {
        Addition::RequiredTerms(terms) => Some(terms),
        Addition::Labels(_) | Addition::PreferredTerms(_) | Addition::Tolerations(_) => None,
    }
}

impl Export<'_> {
    fn conditional(&mut self, condition: &Condition, constraint: &Constraint) -> Result<()> {
        match condition {
            Condition::Always => self.constraint(constraint, Target::new("always", Scope::default())),
            Condition::InNamespace(name) => {
                self.constraint(constraint, Target::new(format!("ns {name}"), Scope::of_namespace(name)));
            }
            Condition::PlacedBy(pool) => self.placed_by(*pool, constraint),
            Condition::Default { annotation, yields_to } => self.default(constraint, *annotation, yields_to)?,
        }
        Ok(())
    }

    fn placed_by(&mut self, id: PoolId, constraint: &Constraint) {
        let (pool, source) = (&self.settings.pools[id.0], &constraint.source);
        if pool.on_request.is_some() {
            return self.note(&format!(
                "mutators cannot tell which Pods ask for {source}, so they neither apply it nor hold back what it \
                 replaces; the verdict refuses such a Pod unless it spells out the pool's selector and affinity itself"
            ));
        }
        if required_terms(constraint).is_some() {
            self.note(&format!(
                "mutators cannot AND the required affinity or zones of {source} into terms that a Pod already has, \
                 its own, a DaemonSet's or another pool's; the verdict refuses such a Pod unless its terms \
                 keep to the pool"
            ));
        }
        if pool.has_variables() {
            return self.note(&format!(
                "mutators cannot read the variables of {source}, so it places Pods only in the Namespaces that were \
                 given; export again for each new tenant, whose Pods the verdict refuses until then"
            ));
        }
        for scope in self.scopes.of(Members::of_pool(pool)) {
            self.constraint(constraint, Target::new(format!("pool {}", pool.name), scope));
        }
    }

    /// A pool with variables gets mutators for each given member.
    fn expanded_pools(&mut self) -> Result<()> {
        for namespace in self.scopes.given.iter().filter(|namespace| !namespace.is_exempt()) {
            for OwnPool { id, written, resolved } in namespace.standing_pools()? {
                let Ok((_, constraints)) = resolved else { continue };
                if !written.has_variables() || written.on_request.is_some() {
                    continue;
                }
                for (_, constraint) in
                    with_one_affinity_per_pool(constraints.iter().map(|it| (Condition::PlacedBy(id), it)))
                {
                    let owner = format!("ns {} pool {}", namespace.name, written.name);
                    self.constraint(&constraint, Target::new(owner, Scope::of_namespace(namespace.name)));
                }
            }
        }
        Ok(())
    }

    /// A mutator cannot read an annotation, so each given Namespace that has one gets mutators of its own.
    fn default(&mut self, default: &Constraint, annotation: Annotation, yields_to: &[PoolId]) -> Result<()> {
        if self.scopes.given.is_empty() {
            self.note("no Namespaces were given, so no annotation is covered; name files that hold them, or pass --from-cluster");
        }
        let mut annotated = Vec::new();
        for namespace in self.scopes.given.iter().filter(|namespace| !namespace.is_exempt()) {
            let Some(own) = namespace.annotated(annotation)? else { continue };
            annotated.push(namespace.name.to_owned());
            if let Ok(own) = own {
                self.constraint(
                    own,
                    Target::new(format!("ns {}", namespace.name), Scope::of_namespace(namespace.name)),
                );
            }
        }
        let mut scope = Scope::default().without(annotated);
        let is_empty = default.requirement.selector().is_some_and(Labels::is_empty);
        let yielded_to = yields_to.iter().filter(|_| !is_empty).map(|pool| &self.settings.pools[pool.0]);
        for pool in yielded_to.filter(|pool| pool.on_request.is_none()) {
            self.scopes.leave_out(&mut scope, Members::of_pool(pool), &format!("pool {:?}", pool.name));
        }
        let mut target = Target::new("default", scope);
        target.criteria.insert(0, "excludedNamespaces");
        self.constraint(default, target);
        Ok(())
    }

    fn constraint(&mut self, Constraint { requirement, .. }: &Constraint, mut target: Target) {
        self.leave_out_exceptions(requirement.stage(), &mut target.scope);
        match requirement {
            Requirement::PullAlways { except } => {
                self.pull_always(&target);
                if !except.0.is_empty() {
                    self.note("mutators cannot match images, so exceptImages get Always too");
                }
            }
            Requirement::NodeSelector(labels) => {
                for (key, value) in labels {
                    self.assign_if_absent(&target, &format!("spec.nodeSelector.\"{key}\""), json!(value));
                }
            }
            Requirement::RequiredAffinity(terms) => {
                let location = format!("{AFFINITY}.requiredDuringSchedulingIgnoredDuringExecution");
                self.assign_if_absent(&target, &location, json!({"nodeSelectorTerms": terms}));
            }
            Requirement::PreferredAffinity(terms) => {
                self.merge(&target, &format!("{AFFINITY}.preferredDuringSchedulingIgnoredDuringExecution"), json!(terms));
            }
            Requirement::DefaultTolerations(defaults) => self.merge(&target, "spec.tolerations", json!(defaults)),
            Requirement::TolerateTaints(taints) => {
                self.merge(&target, "spec.tolerations", json!(taints.iter().map(Taint::toleration).collect::<Vec<_>>()));
            }
            Requirement::TolerateMemoryPressure => self.note(
                "mutators cannot add the memory-pressure toleration to Pods that are not BestEffort, nor prune tolerations",
            ),
            Requirement::TolerateExtendedResources => self.note("mutators cannot stand in for ExtendedResourceToleration"),
            Requirement::RuntimeClass(name) => self.assign_if_absent(&target, "spec.runtimeClassName", json!(name)),
            Requirement::AvoidLabels(reserved) => self.keep_off(reserved, target),
            // These only refuse, which the verdict does.
            Requirement::SelectorWhitelist(_)
            | Requirement::AllowedNodeLabels(_)
            | Requirement::TolerationWhitelist(_)
            | Requirement::AvoidTaints(_)
            | Requirement::NoNodeName | Requirement::AllowedPriorityClasses { .. } | Requirement::TrustedBinders(_) => {}
        }
    }

    fn keep_off(&mut self, reserved: &[ReservedLabel], mut target: Target) {
        let is_settling = |pool: &&Pool| reserved.iter().any(|label| label.is_settled_by(pool));
        for pool in self.settings.pools.iter().filter(|pool| is_settling(pool) || !pool.required_terms().is_empty()) {
            self.scopes.leave_out(&mut target.scope, Members::of_pool(pool), &format!("pool {:?}", pool.name));
        }
        let requirements: Vec<_> =
            reserved.iter().flat_map(|it| it.elsewhere[0].match_expressions.iter().flatten()).collect();
        let location = format!("{AFFINITY}.requiredDuringSchedulingIgnoredDuringExecution");
        self.assign_if_absent(&target, &location, json!({"nodeSelectorTerms": [{"matchExpressions": requirements}]}));
        self.note(
            "mutators keep a Pod off reserved labels only if it has no required node affinity, and its namespace is in no \
             pool that has any or that sets such a label; the verdict refuses any other Pod that could reach those nodes",
        );
    }

    fn leave_out_exceptions(&mut self, stage: Stage, scope: &mut Scope) {
        let rule = stage.rule();
        let edits = matches!(rule, Rule::Placement | Rule::ImagePull) || stage == Stage::ReservedLabels;
        for exception in self.settings.exceptions.iter().filter(|it| edits && it.lifted_rules().contains(&rule)) {
            let owner = format!("exception {:?}", exception.name);
            match Members::of_exception(exception).filter(|_| exception.covers_whole_namespaces()) {
                Some(members) => self.scopes.leave_out(scope, members, &owner),
                None => self.note(&format!(
                    "mutators cannot leave out Pods by user, DaemonSet or label, so they still apply rule {} to the \
                     Pods of {owner}; only the verdict honours it. Give those Pods a namespace of their own, and \
                     except all of that",
                    rule.name()
                )),
            }
        }
    }

    fn pull_always(&mut self, target: &Target) {
        let holders = [
            ("spec.containers[name: *]", "imagePullPolicy"),
            ("spec.initContainers[name: *]", "imagePullPolicy"),
            ("spec.volumes[name: *].image", "pullPolicy"),
        ];
        for (holder, field) in holders {
            let parameters =
                json!({"assign": {"value": "Always"}, "pathTests": [{"subPath": holder, "condition": "MustExist"}]});
            self.add("Assign", target, &format!("{holder}.{field}"), parameters);
        }
        if self.settings.compatibility == Compatibility::Safe {
            self.note("mutators do not reach ephemeral containers; use kubectl debug --image-pull-policy=Always");
        }
    }

    fn pod_security(&mut self) {
        for (mode, level) in self.settings.pod_security.modes() {
            let target = Target { criteria: vec!["scope", "kinds"], ..Target::new(mode, Scope::default()) };
            let location = format!("metadata.labels.\"{}\"", PodSecurity::label(mode));
            self.add("AssignMetadata", &target, &location, json!({"assign": {"value": level.name()}}));
        }
    }

    fn general_notes(&mut self) {
        if !self.objects.is_empty() {
            self.note(
                "Gatekeeper also runs mutators on Pod updates, where the API server refuses their edits; before you \
                 apply these, limit its mutating webhook as docs/gatekeeper.md shows",
            );
        }
        if !self.settings.exempt.users.0.is_empty() || !self.settings.exempt.groups.0.is_empty() {
            self.note("mutators cannot see the user, so Pods of exempt.users and exempt.groups are mutated too");
        }
        if self.settings.mutate_daemon_sets {
            self.note("mutateDaemonSets is not exported; write the placement into each DaemonSet");
        }
    }

    fn note(&mut self, note: &str) {
        self.scopes.notes.push(note.into());
    }

    /// The Pod's own value stays, so that the verdict refuses a conflict instead of a mutator hiding it.
    fn assign_if_absent(&mut self, target: &Target, location: &str, value: Value) {
        let parameters =
            json!({"assign": {"value": value}, "pathTests": [{"subPath": location, "condition": "MustNotExist"}]});
        self.add("Assign", target, location, parameters);
    }

    fn merge(&mut self, target: &Target, location: &str, mut items: Value) {
        drop_empty_fields(&mut items);
        if items != json!([]) {
            self.add("ModifySet", target, location, json!({"operation": "merge", "values": {"fromList": items}}));
        }
    }

    fn add(&mut self, kind: &str, Target { scope, owner, criteria }: &Target, location: &str, parameters: Value) {
        let id = checksum(&json!([kind, owner, criteria, location]));
        let readable = owner.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        let name = format!("{}-{readable:.20}-{id:.8}", self.name);

        let scope = scope.clone().without(self.exempt.iter().cloned());
        let mut spec = json!({"match": scope.to_json(), "location": location, "parameters": parameters});
        if kind == "AssignMetadata" {
            spec["match"]["scope"] = "Cluster".into();
            spec["match"]["kinds"] = json!([{"apiGroups": [""], "kinds": ["Namespace"]}]);
        } else {
            spec["applyTo"] = json!([{"groups": [""], "versions": ["v1"], "kinds": ["Pod"]}]);
        }
        let metadata = json!({"name": name, "labels": {"app.kubernetes.io/managed-by": self.name}});
        self.objects.push(
            json!({"apiVersion": "mutations.gatekeeper.sh/v1", "kind": kind, "metadata": metadata, "spec": spec}),
        );
    }
}

/// The API server stores none of them, and Gatekeeper would then add an item again that a Pod already has.
fn drop_empty_fields(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty_fields),
        Value::Object(members) => {
            members.retain(|_, member| *member != "" && *member != json!([]));
            members.values_mut().for_each(drop_empty_fields);
        }
        _ => {}
    }
}
