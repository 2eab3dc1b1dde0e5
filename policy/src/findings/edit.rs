//! Changes to an object, and how each is written into its JSON.

use k8s_openapi::api::core::v1::{NodeSelectorTerm as Term, PreferredSchedulingTerm, Toleration};

use crate::{
    json::{Json, Unreadable},
    kubernetes::{affinity, tolerations},
    settings::Level,
};

pub enum Edit<'c> {
    PullAlways(Image),
    Select {
        key: &'c str,
        value: &'c str,
    },
    /// ANDs `wanted` into the required terms. For each term that the Pod has, or for the one that it gets
    /// if it has none, `copies` holds what to add to each copy that takes its place.
    Require {
        wanted: &'c [Term],
        copies: Vec<Vec<Term>>,
    },
    Prefer(&'c PreferredSchedulingTerm),
    Tolerate(Toleration),
    RuntimeClass(&'c str),
    /// `index` is its place in the list as the Pod brought it.
    DropToleration {
        index: usize,
        toleration: Toleration,
    },
    /// Labels a Namespace.
    PodSecurity {
        key: String,
        level: Level,
        is_update: bool,
    },
}

/// Whether an object that lacks an edit is wrong, or only less convenient.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Required,
    Default,
}

/// A container or an image volume.
pub struct Image {
    pub list: ImageList,
    pub index: usize,
    pub holder: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ImageList {
    InitContainers,
    Containers,
    EphemeralContainers,
    Volumes,
}

impl ImageList {
    fn key(self) -> &'static str {
        match self {
            Self::InitContainers => "initContainers",
            Self::Containers => "containers",
            Self::EphemeralContainers => "ephemeralContainers",
            Self::Volumes => "volumes",
        }
    }

    /// From an item of the list to its pull policy.
    pub fn policy_path(self) -> &'static [&'static str] {
        if self == Self::Volumes { &["image", "pullPolicy"] } else { &["imagePullPolicy"] }
    }
}

/// Writes edits, in the order in which they were found, into a Pod, a template or a Namespace.
pub fn apply(edits: &[&Edit], object: &mut Json) -> Result<(), Unreadable> {
    let mut dropped = 0;
    for edit in edits {
        match edit {
            Edit::PullAlways(Image { list, index, .. }) => {
                let item =
                    object.at(&["spec", list.key()])?.items()?.get_mut(*index).ok_or_else(Unreadable::missing)?;
                *item.at(list.policy_path())? = Json::text("Always");
            }
            Edit::Select { key, value } => add_label(object.at(&["spec", "nodeSelector"])?, key, value)?,
            Edit::Require { copies, .. } => multiply(object.at(affinity::REQUIRED_TERMS)?.items()?, copies)?,
            Edit::Prefer(PreferredSchedulingTerm { weight, preference }) => {
                let mut term = Json::object([("weight", Json::Number((*weight).into()))]);
                affinity::narrow(term.at(&["preference"])?, preference)?;
                object.at(affinity::PREFERRED_TERMS)?.items()?.push(term);
            }
            Edit::Tolerate(toleration) => {
                object.at(&["spec", "tolerations"])?.items()?.push(tolerations::to_json(toleration));
            }
            Edit::DropToleration { index, .. } => {
                let list = object.at(&["spec", "tolerations"])?.items()?;
                list.remove(index.checked_sub(dropped).filter(|at| *at < list.len()).ok_or_else(Unreadable::missing)?);
                dropped += 1;
            }
            Edit::RuntimeClass(name) => *object.at(&["spec", "runtimeClassName"])? = Json::text((*name).to_owned()),
            Edit::PodSecurity { key, level, .. } => add_label(object.at(&["metadata", "labels"])?, key, level.name())?,
        }
    }
    Ok(())
}

fn add_label(labels: &mut Json, key: &str, value: &str) -> Result<(), Unreadable> {
    labels.members()?.push((key.to_owned().into(), Json::text(value.to_owned())));
    Ok(())
}

fn multiply(terms: &mut Vec<Json>, copies: &[Vec<Term>]) -> Result<(), Unreadable> {
    let mut originals = std::mem::take(terms).into_iter();
    for additions in copies {
        let original = originals.next().unwrap_or_default();
        // The last is no clone, or each of many edits would copy what the others have added.
        for (mut copy, addition) in std::iter::repeat_n(original, additions.len()).zip(additions) {
            affinity::narrow(&mut copy, addition)?;
            terms.push(copy);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{json::Shape, testing::term};

    fn applied(text: &str, edits: &[&Edit]) -> String {
        let mut json = Json::parse(text, Shape::TOP).unwrap();
        apply(edits, &mut json).unwrap();
        json.to_raw().unwrap().get().to_owned()
    }

    #[test]
    fn drops_tolerations_by_their_original_places() {
        let drop = |index| Edit::DropToleration { index, toleration: Toleration::default() };
        let result = applied(r#"{"spec":{"tolerations":[0,1,2,3]}}"#, &[&drop(0), &drop(2)]);
        assert_eq!(result, r#"{"spec":{"tolerations":[1,3]}}"#);
    }

    #[test]
    fn each_copy_of_a_term_keeps_its_unknown_fields() {
        let mut terms = vec![Json::object([("future", Json::Bool(true))])];
        multiply(&mut terms, &[vec![term("a Exists"), Term::default()]]).unwrap();
        assert_eq!(
            Json::Array(terms).to_raw().unwrap().get(),
            r#"[{"future":true,"matchExpressions":[{"key":"a","operator":"Exists"}]},{"future":true}]"#
        );
    }
}
