//! Short spellings of Kubernetes values, and a whole review, for unit tests.

use k8s_openapi::api::core::v1::{NodeSelectorTerm, Toleration};
use serde_json::{Value, from_value, json};

use crate::{
    Authorizer, Labels, Policy, Reply, Right, Taint,
    kubernetes::{User, labels::parse_selector},
};

pub fn labels(text: &str) -> Labels {
    parse_selector(text).unwrap()
}

/// `zone In a,b; gpu Exists`
pub fn term(text: &str) -> NodeSelectorTerm {
    let mut term = json!({"matchExpressions": [], "matchFields": []});
    for requirement in text.split("; ") {
        let words: Vec<_> = requirement.split(' ').collect();
        let values = words.get(2).map(|values| values.split(',').collect::<Vec<_>>());
        let list = if words[0] == "metadata.name" { "matchFields" } else { "matchExpressions" };
        term[list].as_array_mut().unwrap().push(json!({"key": words[0], "operator": words[1], "values": values}));
    }
    from_value(term).unwrap()
}

/// `key=value:Effect`
pub fn taint(text: &str) -> Taint {
    let Toleration { key, value, effect, .. } = toleration(text);
    from_value(json!({"key": key, "value": value.unwrap_or_default(), "effect": effect})).unwrap()
}

/// `key=value`, `key>value`, or just `key` for Exists; each perhaps with `:Effect`.
pub fn toleration(text: &str) -> Toleration {
    let (text, effect) = text.split_once(':').map_or((text, None), |(text, effect)| (text, Some(effect)));
    let (key, operator, value) = match (text.split_once('='), text.split_once('>')) {
        (Some((key, value)), _) => (key, "Equal", Some(value)),
        (_, Some((key, value))) => (key, "Gt", Some(value)),
        _ => (text, "Exists", None),
    };
    from_value(json!({"key": key, "operator": operator, "value": value, "effect": effect})).unwrap()
}

/// The part of a Pod's spec that requires one of `terms`.
pub fn requiring(terms: &[&str]) -> Value {
    let terms: Vec<_> = terms.iter().copied().map(term).collect();
    json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}})
}

/// A request of the user `dev` in the Namespace `shop`.
pub struct Review {
    pub settings: Value,
    /// The Namespace's metadata. Null makes its lookup fail.
    pub namespace: Value,
    pub request: Value,
    /// Those that the user has cluster-wide. `None` makes the authorizer fail.
    rights: Option<Vec<Right>>,
}

impl Authorizer for Review {
    fn allows(&self, _: &User, right: Right) -> Result<bool, String> {
        self.rights.as_ref().map(|rights| rights.contains(&right)).ok_or_else(|| "the API server is down".into())
    }
}

impl Review {
    pub fn of_pod(settings: Value, spec: Value) -> Self {
        Self::of(settings, "", "Pod", json!({"spec": spec}))
    }

    pub fn of(settings: Value, group: &str, kind: &str, object: Value) -> Self {
        let request = json!({
            "kind": {"group": group, "kind": kind},
            "operation": "CREATE",
            "namespace": "shop",
            "userInfo": {"username": "dev", "groups": ["system:authenticated"]},
            "object": object,
        });
        Self { settings, namespace: json!({"name": "shop"}), request, rights: Some(vec![Right::CREATE_NAMESPACES]) }
    }

    pub fn annotated(mut self, name: &str, text: &str) -> Self {
        self.namespace["annotations"][format!("scheduler.alpha.kubernetes.io/{name}")] = text.into();
        self
    }

    pub fn without_namespace(mut self) -> Self {
        self.namespace = Value::Null;
        self
    }

    pub fn with_rights(self, rights: &[Right]) -> Self {
        Self { rights: Some(rights.into()), ..self }
    }

    pub fn without_authorizer(self) -> Self {
        Self { rights: None, ..self }
    }

    pub fn updating(mut self, old: Value) -> Self {
        self.request["operation"] = "UPDATE".into();
        self.request["oldObject"] = old;
        self
    }

    pub fn reply(&self) -> Reply {
        let lookup = |_: &str| match &self.namespace {
            Value::Null => Err("the API server is down".to_owned()),
            metadata => Ok(json!({"metadata": metadata}).to_string()),
        };
        Policy::new(&self.settings.to_string()).unwrap().review_with(&self.request.to_string(), &lookup, self)
    }

    #[track_caller]
    pub fn admitted(&self) -> Value {
        let reply = self.reply();
        assert_eq!(reply.message, None);
        reply.mutated_object.map_or(self.request["object"].clone(), |object| object.get().parse().unwrap())
    }

    #[track_caller]
    pub fn refused(&self, reason: &str) {
        let message = self.reply().message.expect("a refusal");
        assert!(message.contains(reason), "{message}");
    }
}

pub fn settings_error(settings: Value) -> Option<String> {
    Policy::new(&settings.to_string()).err().map(|error| error.to_string())
}
