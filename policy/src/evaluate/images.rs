//! AlwaysPullImages: a Pod may use an image only if it has the credentials to pull it, whatever the
//! node has cached.

use std::collections::{BTreeMap, BTreeSet};

use super::draft::Change;
use crate::{
    findings::{Edit, Image, ImageList, Kind, Need, Violation},
    kubernetes::pod::Spec,
    settings::Patterns,
};

/// A container or an image volume.
struct Pull<'a> {
    list: ImageList,
    index: usize,
    holder: &'a str,
    reference: &'a str,
    policy: &'a str,
}

pub fn pull_always(spec: &Spec, change: Change, except: &Patterns) -> Vec<Kind<'static>> {
    let pulls = match change {
        Change::Create => all(spec),
        Change::StrictUpdate(old) => all_if_any_image_is_new(spec, old),
        Change::SafeUpdate(old) => changed(spec, old),
        Change::AddEphemeralContainers(old) => added_ephemeral(spec, old),
    };
    // Where the stored Pod has `Always`, it is the manifest that is being applied again.
    let mut has_always = BTreeSet::new();
    if let Change::SafeUpdate(old) = change {
        has_always.extend(all(old).iter().filter(|pull| pull.policy == "Always").map(|pull| (pull.list, pull.holder)));
    }
    let finding = |Pull { list, index, holder, reference, policy }| {
        let image = Image { list, index, holder: holder.into() };
        match change {
            // Upstream sets `Always` here too, and the API server then reports an edit that the user never made.
            Change::SafeUpdate(_) if !has_always.contains(&(list, holder)) => {
                Kind::Violation(Violation::CachedImage { image, reference: reference.into(), policy: policy.into() })
            }
            _ => Kind::Edit(Edit::PullAlways(image), Need::Required),
        }
    };
    pulls.into_iter().filter(|pull| pull.policy != "Always" && !except.matches(pull.reference)).map(finding).collect()
}

fn containers(spec: &Spec) -> impl Iterator<Item = Pull<'_>> {
    let lists = [
        (ImageList::InitContainers, &spec.init_containers),
        (ImageList::Containers, &spec.containers),
        (ImageList::EphemeralContainers, &spec.ephemeral_containers),
    ];
    lists.into_iter().flat_map(|(list, containers)| {
        containers.iter().enumerate().map(move |(index, container)| Pull {
            list,
            index,
            holder: &container.name,
            reference: &container.image,
            policy: &container.image_pull_policy,
        })
    })
}

fn all(spec: &Spec) -> Vec<Pull<'_>> {
    let volumes = spec.volumes.iter().enumerate().filter_map(|(index, volume)| {
        let image = volume.image.as_ref()?;
        let (reference, policy) = (&image.reference, &image.pull_policy);
        Some(Pull { list: ImageList::Volumes, index, holder: &volume.name, reference, policy })
    });
    containers(spec).chain(volumes).collect()
}

/// Upstream's view of an update: everything, as soon as one image is new to the Pod.
fn all_if_any_image_is_new<'a>(spec: &'a Spec, old: &Spec) -> Vec<Pull<'a>> {
    let mut known = BTreeSet::new();
    known.extend(containers(old).map(|pull| pull.reference));
    if containers(spec).all(|pull| known.contains(pull.reference)) { Vec::new() } else { all(spec) }
}

/// Whatever is new, or has another image than before, or has lost `Always`.
fn changed<'a>(spec: &'a Spec, old: &Spec) -> Vec<Pull<'a>> {
    let mut before = BTreeMap::new();
    before.extend(all(old).into_iter().map(|pull| ((pull.list, pull.holder), (pull.reference, pull.policy))));
    let is_changed = |pull: &Pull| before.get(&(pull.list, pull.holder)) != Some(&(pull.reference, pull.policy));
    all(spec).into_iter().filter(is_changed).collect()
}

fn added_ephemeral<'a>(spec: &'a Spec, old: &Spec) -> Vec<Pull<'a>> {
    let mut known = BTreeSet::new();
    known.extend(old.ephemeral_containers.iter().map(|container| container.name.as_str()));
    let is_added = |pull: &Pull| pull.list == ImageList::EphemeralContainers && !known.contains(pull.holder);
    containers(spec).filter(is_added).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::Review;

    fn with_images(first: &str, second: &str) -> Value {
        json!({"containers": [{"name": "a", "image": first}, {"name": "b", "image": second}]})
    }

    #[test]
    fn only_the_excepted_images_keep_their_policy() {
        let settings = json!({"alwaysPullImages": {"exceptImages": ["local/*"]}});
        let containers = Review::of_pod(settings, with_images("local/a", "b")).admitted()["spec"]["containers"].take();
        assert_eq!(
            [&containers[0]["imagePullPolicy"], &containers[1]["imagePullPolicy"]],
            [&Value::Null, &json!("Always")]
        );
    }

    #[test]
    fn an_update_answers_only_for_the_image_that_it_changes() {
        let update =
            |image| Review::of_pod(json!({}), with_images("a", image)).updating(json!({"spec": with_images("a", "b")}));
        update("b").admitted();
        assert!(update("b:2").reply().message.unwrap().starts_with("container \"b\" gets image \"b:2\""));
    }
}
