//! The policy's edits as Gatekeeper mutators, as far as mutators can express them.

use anyhow::{Result, anyhow};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use podfence_policy::{
    Labels, Namespaces, Placement, Policy, Taint,
    settings::{Patterns, Plugin, Pool, Settings},
};
use podfence_preview::NamespaceSet;
use serde_json::{Value, json};

use super::{Deployment, checksum, gaps};

const AFFINITY: &str = "spec.affinity.nodeAffinity";

struct Export<'a> {
    deployment: &'a Deployment,
    settings: &'a Settings,
    known: Vec<Known<'a>>,
    /// Left out of every mutator.
    exempt: Vec<String>,
    objects: Vec<Value>,
    notes: Vec<String>,
}

/// A given Namespace's placement, and what that would be without its annotations.
struct Known<'a> {
    name: &'a str,
    actual: Placement<'a>,
    unannotated: Placement<'a>,
}

pub fn export(deployment: &Deployment, namespaces: &NamespaceSet) -> Result<(Vec<Value>, Vec<String>)> {
    let policy = &deployment.settings.policy;
    let known = namespaces.names().map(|name| Known::new(name, policy, namespaces)).collect::<Result<_, _>>();
    let mut export = Export {
        deployment,
        settings: policy.settings(),
        known: known.map_err(|cause| anyhow!(cause))?,
        exempt: deployment.excluded_namespaces.clone(),
        objects: Vec::new(),
        notes: Vec::new(),
    };
    let exempt = export.wildcards(&policy.settings().exempt.namespaces);
    export.exempt.extend(exempt);
    export.always_pull_images();
    export.annotations_and_cluster_defaults();
    policy.settings().pools.iter().for_each(|pool| export.pool(pool));
    export.pod_security();
    export.notes.extend(gaps::notes(policy.settings(), !export.objects.is_empty(), !export.known.is_empty()));
    Ok((export.objects, export.notes))
}

impl<'a> Known<'a> {
    fn new(name: &'a str, policy: &'a Policy, namespaces: &NamespaceSet) -> Result<Self, String> {
        let without_annotations = |name: &str| {
            let mut namespace: Value =
                serde_json::from_str(&namespaces.get(name)?).map_err(|error| error.to_string())?;
            namespace["metadata"]["annotations"].take();
            Ok(namespace.to_string())
        };
        Ok(Self {
            name,
            actual: policy.placement(name, namespaces)?,
            unannotated: policy.placement(name, &without_annotations)?,
        })
    }
}

impl Export<'_> {
    fn always_pull_images(&mut self) {
        if !self.settings.runs(Plugin::AlwaysPullImages) {
            return;
        }
        let holders = [
            ("spec.containers[name: *]", "imagePullPolicy"),
            ("spec.initContainers[name: *]", "imagePullPolicy"),
            ("spec.volumes[name: *].image", "pullPolicy"),
        ];
        for (holder, field) in holders {
            let parameters =
                json!({"assign": {"value": "Always"}, "pathTests": [{"subPath": holder, "condition": "MustExist"}]});
            self.add("Assign", "always", &json!({}), &format!("{holder}.{field}"), parameters);
        }
    }

    fn annotations_and_cluster_defaults(&mut self) {
        let (mut own_selector, mut own_tolerations) = (Vec::new(), Vec::new());
        let known = std::mem::take(&mut self.known);
        for Known { name, actual, unannotated } in
            known.iter().filter(|known| !self.settings.exempt.namespaces.matches(known.name))
        {
            let (owner, scope) = (format!("ns {name}"), json!({"namespaces": [name]}));
            self.notes.extend(actual.problems.iter().cloned());
            if actual.selector != unannotated.selector {
                own_selector.push(name.to_string());
                self.select(&owner, &scope, &actual.selector);
            }
            if actual.default_tolerations != unannotated.default_tolerations {
                own_tolerations.push(name.to_string());
                self.merge(&owner, &scope, "spec.tolerations", json!(actual.default_tolerations));
            }
        }
        self.known = known;

        let default = &self.settings.pod_node_selector.cluster_default_node_selector.0;
        if self.settings.runs(Plugin::PodNodeSelector) && !default.is_empty() {
            let scope = self.outside_selecting_pools(own_selector);
            self.select("default", &scope, default);
        }
        if self.settings.runs(Plugin::PodTolerationRestriction) {
            let default = json!(self.settings.pod_toleration_restriction.default);
            self.merge("default", &json!({"excludedNamespaces": own_tolerations}), "spec.tolerations", default);
        }
    }

    /// A pool's selector replaces the cluster default, so the default must leave its members out.
    fn outside_selecting_pools(&mut self, mut excluded: Vec<String>) -> Value {
        let mut expressions = Vec::new();
        for pool in self.settings.pools.iter().filter(|pool| pool.node_selector.is_some()) {
            excluded.extend(self.wildcards(&pool.namespaces));
            match pool.namespace_selector.as_ref().map(negated) {
                None => {}
                Some(Some(expression)) => expressions.push(expression),
                Some(None) => {
                    let members =
                        self.known.iter().filter(|known| known.actual.pools.iter().any(|own| own.name == pool.name));
                    excluded.extend(members.map(|known| known.name.to_owned()));
                    self.notes.push(format!(
                        "a mutator cannot negate the namespaceSelector of pool {:?}, so only those of its members that \
                         were given are spared the cluster default selector",
                        pool.name
                    ));
                }
            }
        }
        let mut scope = json!({"excludedNamespaces": excluded});
        if !expressions.is_empty() {
            scope["namespaceSelector"] = json!({"matchExpressions": expressions});
        }
        scope
    }

    fn pool(&mut self, pool: &Pool) {
        // A mutator ANDs its criteria, and either of these is enough.
        let names = self.wildcards(&pool.namespaces);
        let by_name = (!names.is_empty()).then(|| json!({"namespaces": names}));
        let by_labels = pool.namespace_selector.as_ref().map(|selector| json!({"namespaceSelector": selector}));
        let (owner, required) = (format!("pool {}", pool.name), required_terms(pool));
        for scope in by_name.iter().chain(&by_labels) {
            self.select(&owner, scope, &pool.node_selector.clone().unwrap_or_default().0);
            self.merge(
                &owner,
                scope,
                "spec.tolerations",
                pool.taints.iter().map(Taint::toleration).map(|t| json!(t)).collect(),
            );
            let preferred = format!("{AFFINITY}.preferredDuringSchedulingIgnoredDuringExecution");
            self.merge(&owner, scope, &preferred, json!(pool.preferred_terms()));
            if let Some(terms) = &required {
                let location = format!("{AFFINITY}.requiredDuringSchedulingIgnoredDuringExecution");
                self.assign_if_absent(&owner, scope, &location, json!({"nodeSelectorTerms": terms}));
            }
        }
        if required.is_some() {
            self.notes.push(format!(
                "mutators cannot AND the required affinity or zones of pool {:?} into terms that a Pod already has, \
                 its own, a DaemonSet's or another pool's; the verdict refuses such a Pod unless its terms keep \
                 to the pool",
                pool.name
            ));
        }
    }

    fn pod_security(&mut self) {
        for (mode, level) in self.settings.pod_security.modes() {
            let scope = json!({"scope": "Cluster", "kinds": [{"apiGroups": [""], "kinds": ["Namespace"]}]});
            let location = format!("metadata.labels.\"pod-security.kubernetes.io/{mode}\"");
            self.add("AssignMetadata", mode, &scope, &location, json!({"assign": {"value": level.name()}}));
        }
    }

    /// Gatekeeper takes `*` only at the ends of a name. Other patterns become the given names that match.
    fn wildcards(&mut self, patterns: &Patterns) -> Vec<String> {
        let mut wildcards = Vec::new();
        for pattern in &patterns.0 {
            let inner = pattern.strip_prefix('*').unwrap_or(pattern);
            let inner = inner.strip_suffix('*').unwrap_or(inner);
            if inner.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-')) {
                wildcards.push(pattern.clone());
                continue;
            }
            let alone = Patterns(vec![pattern.clone()]);
            wildcards.extend(self.known.iter().map(|known| known.name.to_owned()).filter(|name| alone.matches(name)));
            let note = format!(
                "mutators cannot match the pattern {pattern:?}, so it covers only the Namespaces that were given"
            );
            self.notes.extend((!self.notes.contains(&note)).then_some(note));
        }
        wildcards
    }

    fn select(&mut self, owner: &str, scope: &Value, selector: &Labels) {
        for (key, value) in selector {
            self.assign_if_absent(owner, scope, &format!("spec.nodeSelector.\"{key}\""), json!(value));
        }
    }

    /// The Pod's own value stays, so that the verdict refuses a conflict instead of a mutator hiding it.
    fn assign_if_absent(&mut self, owner: &str, scope: &Value, location: &str, value: Value) {
        let parameters =
            json!({"assign": {"value": value}, "pathTests": [{"subPath": location, "condition": "MustNotExist"}]});
        self.add("Assign", owner, scope, location, parameters);
    }

    fn merge(&mut self, owner: &str, scope: &Value, location: &str, items: Value) {
        if items != json!([]) {
            self.add("ModifySet", owner, scope, location, json!({"operation": "merge", "values": {"fromList": items}}));
        }
    }

    fn add(&mut self, kind: &str, owner: &str, scope: &Value, location: &str, parameters: Value) {
        // The name survives a change of values or members, so that applying updates the mutator in place.
        let criteria: Vec<_> = scope.as_object().into_iter().flatten().map(|(key, _)| key).collect();
        let id = checksum(&json!([kind, owner, criteria, location]));
        let readable: String = owner
            .to_ascii_lowercase()
            .chars()
            .map(|c| if c.is_ascii_alphanumeric() { c } else { '-' })
            .take(20)
            .collect();
        let name = format!("{}-{readable}-{id:.8}", self.deployment.name);

        let mut scope = scope.clone();
        let own = scope["excludedNamespaces"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let excluded: std::collections::BTreeSet<_> = self.exempt.iter().map(String::as_str).chain(own).collect();
        scope["excludedNamespaces"] = json!(excluded);
        let mut spec = json!({"match": scope, "location": location, "parameters": parameters});
        if kind != "AssignMetadata" {
            spec["applyTo"] = json!([{"groups": [""], "versions": ["v1"], "kinds": ["Pod"]}]);
        }
        let metadata = json!({"name": name, "labels": {"app.kubernetes.io/managed-by": self.deployment.name}});
        self.objects.push(
            json!({"apiVersion": "mutations.gatekeeper.sh/v1", "kind": kind, "metadata": metadata, "spec": spec}),
        );
    }
}

/// The pool's written terms, each with its zones.
fn required_terms(pool: &Pool) -> Option<Value> {
    let terms = pool.required_terms().into_iter().reduce(|mut terms, zones| {
        let zones: Vec<_> = zones.into_iter().flat_map(|term| term.match_expressions.unwrap_or_default()).collect();
        terms.iter_mut().for_each(|term| term.match_expressions.get_or_insert_default().extend(zones.clone()));
        terms
    });
    terms.map(|terms| json!(terms))
}

/// The opposite of a selector is a selector only if it has exactly one requirement.
fn negated(selector: &LabelSelector) -> Option<Value> {
    let labels = selector.match_labels.iter().flatten().map(|(key, value)| (key, "In", vec![value.clone()]));
    let expressions = selector.match_expressions.iter().flatten();
    let expressions =
        expressions.map(|wanted| (&wanted.key, wanted.operator.as_str(), wanted.values.clone().unwrap_or_default()));
    let [(key, operator, values)] = <[_; 1]>::try_from(labels.chain(expressions).collect::<Vec<_>>()).ok()?;
    let opposites = [("In", "NotIn"), ("NotIn", "In"), ("Exists", "DoesNotExist"), ("DoesNotExist", "Exists")];
    let (_, opposite) = opposites.into_iter().find(|(original, _)| *original == operator)?;
    Some(json!({"key": key, "operator": opposite, "values": values}))
}
