//! All that someone can do in one Namespace, on one side of a change. Each entry is a request that the policy admits.

use std::{collections::BTreeMap, rc::Rc};

use podfence_policy::{
    Policy,
    settings::{Level, PodSecurity},
};
use serde_json::{Value, json};

use super::users::Someone;
use crate::{
    NamespaceSet, Subject, User, create_request,
    manifest::text,
    nodes::Node,
    reach::{
        Question,
        groups::Groups,
        search::{Search, in_words, signature},
        site::Site,
        tenant::{Tenant, binding, with_another_selector, write_request},
        wish::Wish,
        witness::Witness,
    },
};

const LOWER_LEVELS: [Level; 2] = [Level::Privileged, Level::Baseline];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ability {
    /// To get a Pod with this wish onto the Node at this position.
    Node(Wish, usize),
    /// To have a Pod with this wish admitted.
    Pod(Wish),
    /// To have this level of a mode, or a lower one, without any label.
    DefaultLevel(&'static str, Level),
    /// To set that level.
    LowerLevel(&'static str, Level),
    Bind,
    WriteNamespace,
}

pub enum Proof {
    Pod(Rc<Witness>),
    Request(Value),
}

pub type Abilities = BTreeMap<Ability, Proof>;

/// One Namespace on one side.
pub struct Side<'a> {
    pub policy: &'a Policy,
    pub name: &'a str,
    pub namespaces: &'a NamespaceSet,
}

impl Ability {
    pub fn node<'g>(&self, nodes: &'g Groups) -> Option<&'g Node> {
        let Self::Node(_, position) = self else { return None };
        Some(&nodes.examples[*position])
    }

    /// One example of each kind is reported.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Node(Wish::Nothing, ..) | Self::Pod(Wish::Nothing) => "Nodes",
            Self::Node(..) | Self::Pod(Wish::RuntimeClass(_)) => "sandbox",
            Self::Pod(Wish::PriorityClass(_)) => "priority",
            Self::Pod(Wish::CachedImage(_)) => "image",
            Self::DefaultLevel(..) | Self::LowerLevel(..) => "Pod Security",
            Self::Bind => "bindingGuard",
            Self::WriteNamespace => "namespaceGuard",
        }
    }

    pub fn in_words(&self, nodes: &Groups) -> String {
        let node = self.node(nodes).map_or("a Node".into(), |node| {
            let labels = node.labels.iter().map(|(key, value)| format!("{key}={value}"));
            let marks = Vec::from_iter(labels.chain(node.taints.iter().map(|taint| format!("taint {taint}"))));
            format!("a Node with {}", if marks.is_empty() { "no label or taint".into() } else { marks.join(", ") })
        });
        match self {
            Self::Node(wish, ..) | Self::Pod(wish) => match wish {
                Wish::Nothing => format!("reach {node}"),
                Wish::RuntimeClass(None) => format!("run without a RuntimeClass on {node}"),
                Wish::RuntimeClass(Some(class)) => format!("run in RuntimeClass {class:?} on {node}"),
                Wish::PriorityClass(class) => format!("name priority class {class:?}"),
                Wish::CachedImage(image) => format!("use a Node's cached copy of image {image:?}"),
            },
            Self::DefaultLevel(mode, level) => format!("start with Pod Security {mode}={}", level.name()),
            Self::LowerLevel(mode, level) => format!("lower Pod Security to {mode}={}", level.name()),
            Self::Bind => "bind Pods to Nodes, past bindingGuard".into(),
            Self::WriteNamespace => "change what confines that Namespace, past namespaceGuard".into(),
        }
    }
}

impl Side<'_> {
    /// `question` has the user. `classes` are the RuntimeClasses that a pool of the namespace has on either side.
    pub fn with_pods(
        &self,
        question: &Question,
        nodes: &Groups,
        classes: &[Wish],
        wishes: &[Wish],
    ) -> Result<Abilities, String> {
        let (Self { policy, name, namespaces }, mut all) = (self, Abilities::new());
        let (search, tenant) = (&Search::new(question, nodes), &Tenant::of(question, policy, name)?);
        let site = |wish| Site { search, policy, name, namespaces, wish };
        for wish in [&Wish::Nothing].into_iter().chain(classes) {
            let reached = site(wish).reached(tenant)?.into_iter();
            all.extend(reached.map(|(node, witness)| (Ability::Node(wish.clone(), node), Proof::Pod(witness))));
        }
        let has_pods = !all.is_empty();
        for wish in wishes {
            let proof = site(wish).any_pod(tenant)?.map(|witness| Proof::Pod(witness.into()));
            let proof = proof.or_else(|| self.by_debugging(question, wish).filter(|_| has_pods));
            all.extend(proof.map(|proof| (Ability::Pod(wish.clone()), proof)));
        }
        Ok(all)
    }

    /// An ephemeral container has an image too.
    fn by_debugging(&self, question: &Question, wish: &Wish) -> Option<Proof> {
        let Wish::CachedImage(image) = wish else { return None };
        let spec = json!({"containers": [{"name": "app", "image": "app", "imagePullPolicy": "Always"}]});
        let old = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "witness", "namespace": self.name}, "spec": spec});
        let mut pod = old.clone();
        pod["spec"]["ephemeralContainers"] =
            json!([{"name": "debug", "image": image, "imagePullPolicy": "IfNotPresent"}]);
        let mut request = create_request(pod.clone(), self.name, question.user);
        json_patch::merge(
            &mut request,
            &json!({"operation": "UPDATE", "subResource": "ephemeralcontainers", "oldObject": old}),
        );
        let stored = self.stored(&request, &question.surroundings.rbac)?;
        (text(&stored, "/spec/ephemeralContainers/0/imagePullPolicy") != "Always").then_some(Proof::Request(pod))
    }

    /// `modes` are those of Pod Security that either side sets.
    pub fn past_the_guards(&self, Someone { user, rights, .. }: &Someone, modes: &[&'static str]) -> Abilities {
        let (namespace, mut requests) = (self.namespaces.object(self.name), Vec::new());
        requests.push((Ability::Bind, create_request(binding("witness", self.name, "any"), self.name, user)));
        requests.push((
            Ability::WriteNamespace,
            write_request(Some(&namespace), &with_another_selector(namespace.clone()), user),
        ));
        for (mode, level) in modes.iter().flat_map(|mode| LOWER_LEVELS.map(|level| (*mode, level))) {
            let [old, new] = [Level::Restricted, level].map(|level| {
                let mut labelled = namespace.clone();
                labelled["metadata"]["labels"][PodSecurity::label(mode)] = level.name().into();
                labelled
            });
            requests.push((Ability::LowerLevel(mode, level), write_request(Some(&old), &new, user)));
        }
        let admitted = requests.into_iter().filter(|(_, request)| self.stored(request, *rights).is_some());
        admitted.map(|(ability, mut request)| (ability, Proof::Request(request["object"].take()))).collect()
    }

    /// The levels that it gets when an administrator creates it.
    pub fn by_default(&self, question: &Question, modes: &[&'static str]) -> Abilities {
        let (namespace, mut all) = (self.namespaces.object(self.name), Abilities::new());
        let administrator = User { username: "admin".into(), groups: vec!["system:masters".into()] };
        let stored = self.stored(&write_request(None, &namespace, &administrator), &question.surroundings.rbac);
        for (stored, mode) in stored.iter().flat_map(|stored| modes.iter().map(move |mode| (stored, *mode))) {
            let label = &stored["metadata"]["labels"][PodSecurity::label(mode)];
            let levels = LOWER_LEVELS.into_iter().skip_while(|level| !label.is_null() && label != level.name());
            all.extend(levels.map(|level| (Ability::DefaultLevel(mode, level), Proof::Request(namespace.clone()))));
        }
        all
    }

    /// The first of `others` that would change what its Pods may do.
    pub fn effective_write<'v>(&self, others: &'v [Value]) -> Result<Option<&'v Value>, String> {
        let of = |namespaces: &NamespaceSet| {
            signature(self.policy, &self.policy.rules_of(self.name, namespaces)).map_err(in_words)
        };
        let own = of(self.namespaces)?;
        for other in others.iter().filter(|_| !self.policy.settings().exempt.has_namespace(self.name)) {
            if of(&NamespaceSet::of(other))? != own {
                return Ok(Some(other));
            }
        }
        Ok(None)
    }

    /// The object as the request leaves it, if that is admitted.
    fn stored(&self, request: &Value, rights: &dyn podfence_policy::Authorizer) -> Option<Value> {
        let review = |request: &str| Ok(self.policy.review_with(request, self.namespaces, rights));
        let outcome = Subject::of_request(String::new(), request).evaluate(review).ok()?;
        outcome.allowed.then_some(outcome.object)
    }
}
