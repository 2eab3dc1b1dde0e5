//! AlwaysPullImages: a Pod may use an image only if it has the credentials to pull it, whatever the
//! node has cached.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    findings::{Findings, Need, Source},
    json::{Json, Unreadable},
    kubernetes::pod::Spec,
    settings::{Plugin, Settings},
    wording::Quoted,
};

const ALWAYS: &str = "Always";
const VOLUMES: &str = "volumes";
const EPHEMERAL: &str = "ephemeralContainers";

/// A container or an image volume.
pub struct Pull<'a> {
    list: &'static str,
    index: usize,
    name: &'a str,
    image: &'a str,
    policy: &'a str,
}

impl Pull<'_> {
    fn holder(&self) -> String {
        let noun = match self.list {
            VOLUMES => "image volume",
            EPHEMERAL => "ephemeral container",
            "initContainers" => "init container",
            _ => "container",
        };
        format!("{noun} {}", Quoted(self.name))
    }

    fn needs_always(&self, settings: &Settings) -> bool {
        settings.runs(Plugin::AlwaysPullImages)
            && self.policy != ALWAYS
            && !settings.always_pull_images.except_images.matches(self.image)
    }
}

fn containers(spec: &Spec) -> impl Iterator<Item = Pull<'_>> {
    let lists = [
        ("initContainers", &spec.init_containers),
        ("containers", &spec.containers),
        (EPHEMERAL, &spec.ephemeral_containers),
    ];
    lists.into_iter().flat_map(|(list, containers)| {
        containers.iter().enumerate().map(move |(index, container)| Pull {
            list,
            index,
            name: &container.name,
            image: &container.image,
            policy: &container.image_pull_policy,
        })
    })
}

pub fn all(spec: &Spec) -> Vec<Pull<'_>> {
    let volumes = spec.volumes.iter().enumerate().filter_map(|(index, volume)| {
        let source = volume.image.as_ref()?;
        Some(Pull { list: VOLUMES, index, name: &volume.name, image: &source.reference, policy: &source.pull_policy })
    });
    containers(spec).chain(volumes).collect()
}

/// Upstream's view of an update: everything, as soon as one image is new to the Pod.
pub fn all_if_any_image_is_new<'a>(spec: &'a Spec, old: &Spec) -> Vec<Pull<'a>> {
    let mut known = BTreeSet::new();
    known.extend(containers(old).map(|pull| pull.image));
    if containers(spec).all(|pull| known.contains(pull.image)) { Vec::new() } else { all(spec) }
}

/// Whatever is new, or has another image than before, or has lost `Always`.
pub fn changed<'a>(spec: &'a Spec, old: &Spec) -> Vec<Pull<'a>> {
    let mut before = BTreeMap::new();
    before.extend(all(old).into_iter().map(|pull| ((pull.list, pull.name), (pull.image, pull.policy))));
    let is_changed = |pull: &Pull| before.get(&(pull.list, pull.name)) != Some(&(pull.image, pull.policy));
    all(spec).into_iter().filter(is_changed).collect()
}

pub fn added_ephemeral<'a>(spec: &'a Spec, old: &Spec) -> Vec<Pull<'a>> {
    let mut known = BTreeSet::new();
    known.extend(old.ephemeral_containers.iter().map(|container| container.name.as_str()));
    containers(spec).filter(|pull| pull.list == EPHEMERAL && !known.contains(pull.name)).collect()
}

pub fn set_always(
    pulls: Vec<Pull>,
    pod: &mut Json,
    settings: &Settings,
    findings: &mut Findings,
) -> Result<(), Unreadable> {
    for pull in pulls.iter().filter(|pull| pull.needs_always(settings)) {
        let (path, field): (&[&str], _) = match pull.list {
            VOLUMES => (&["image"], "pullPolicy"),
            _ => (&[], "imagePullPolicy"),
        };
        let holder = pod.at(&["spec", pull.list])?.items()?.get_mut(pull.index).ok_or_else(Unreadable::missing)?;
        *holder.at(path)?.at(&[field])? = Json::text(ALWAYS);
        let what = format!("{field}: Always on {}", pull.holder());
        findings.edited(Need::Required, what, Source::Plugin("AlwaysPullImages"));
    }
    Ok(())
}

/// Upstream sets `Always` here too, and the API server then reports an edit that the user never made.
pub fn refuse_unless_always(pulls: Vec<Pull>, settings: &Settings, findings: &mut Findings) {
    for pull in pulls.iter().filter(|pull| pull.needs_always(settings)) {
        findings.refuse(format!(
            "{} gets image {} with imagePullPolicy {}, but plugin AlwaysPullImages requires Always and that field \
             is immutable; recreate the Pod instead",
            pull.holder(),
            Quoted(pull.image),
            Quoted(pull.policy)
        ));
    }
}
