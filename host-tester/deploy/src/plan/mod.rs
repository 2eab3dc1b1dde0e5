//! The steps from what a cluster holds to what it should.
//!
//! A plan rests only on what the cluster holds, so a run that was interrupted is finished, or undone, by a new plan.

mod change;
mod planner;

use anyhow::{Result, bail, ensure};
use serde_json::Value;

use crate::{
    Context, Found, HostKind, Installation, Settings, Stored, VERSION, hosts,
    object::{annotate, instance_of, kind_of, name_of, namespace_of, title_of},
    record::{self, HOME, INSTALLATION_FILE, Revisions, SERVER_NAMESPACE},
    sentinel::{self, Sentinel, TOUCHES_WEBHOOK},
};

pub(crate) use change::LAST_APPLIED;
pub use change::{Action, Change};
pub(crate) use planner::Planner;

const KEPT_REVISIONS: u32 = 10;

/// What an installation or a removal will do.
pub struct Plan {
    /// In order.
    pub steps: Vec<Step>,
    /// The one that it makes or restores. A removal has none.
    pub revision: Option<u32>,
    /// For the waits.
    pub sentinel: Sentinel,
}

/// Changes that may come into force in any order.
pub struct Step {
    /// For people.
    pub purpose: &'static str,
    /// In the order in which they are made.
    pub changes: Vec<Change>,
    /// When the next step may begin.
    pub until: Until,
}

/// When a step is over. In any case, what it deletes must be gone.
pub enum Until {
    /// At once, since the API server does not act on these objects.
    Written,
    /// The API server acts on them.
    Loaded,
    /// podfence's server runs this installation, and the API server acts on its webhooks.
    ServerRuns(Box<Installation>),
    /// podfence's server has had the time to read its ConfigMap.
    ServerReloads,
    /// Kubewarden runs this policy, and the API server acts on its webhook.
    KubewardenRuns(Value),
    /// Gatekeeper reports that it acts on its objects among these, and the API server acts on the others.
    GatekeeperActs(Vec<Value>),
}

impl Until {
    /// What another program has yet to do, as far as `stored` shows it.
    pub fn pending_in(&self, stored: &Stored) -> Option<String> {
        match self {
            Self::Written | Self::Loaded | Self::ServerReloads => None,
            Self::ServerRuns(installation) => hosts::webhook::pending(installation, stored),
            Self::KubewardenRuns(policy) => hosts::kubewarden::pending(policy, stored),
            Self::GatekeeperActs(objects) => objects.iter().find_map(|it| hosts::gatekeeper::pending(it, stored)),
        }
    }
}

impl Plan {
    /// The installations to go through, of which `wanted` is the last.
    ///
    /// During a move two hosts judge each Pod, and would refuse each other's edits if their settings differed. So the
    /// settings change before the move or after it.
    pub fn route(found: &Found, wanted: &Installation) -> Result<Vec<Installation>> {
        if !hosts::is_a_move(wanted, found)? {
            return Ok(vec![wanted.clone()]);
        }
        let current = Installation { version: Some(VERSION.into()), ..found.current()? };
        let mut route = Vec::new();
        if found.has_mixed_settings() {
            route.push(current.clone());
        }
        if !current.settings.mean_the_same_as(&wanted.settings) {
            let moved_first = Installation { host: wanted.host.clone(), ..current.clone() };
            let changed_first = Installation { host: current.host, ..wanted.clone() };
            let is_possible = moved_first.render(&Context::of(found.stored)).is_ok();
            // The old host judges the new server's Pods, unless their namespace is exempt.
            let exempts_server = |it: &Installation| {
                let exempt = &it.settings.policy.settings().exempt;
                wanted.host.server_namespace().is_some_and(|namespace| exempt.has_namespace(namespace))
            };
            let makes_way = exempts_server(wanted) && !exempts_server(&moved_first);
            route.push(if is_possible && !makes_way { moved_first } else { changed_first });
        }
        route.push(wanted.clone());
        Ok(route)
    }

    /// For one installation of a route. `previous` stands in for settings in force that the cluster has no record of.
    pub fn to_install(found: &Found, wanted: &Installation, previous: Option<&Settings>) -> Result<Self> {
        hosts::check_cluster_can_run(wanted.host.kind(), found.stored)?;
        let objects = wanted.render(&Context::of(found.stored))?.objects;
        objects.iter().try_for_each(|object| check_is_free(object, found))?;

        let (mut revisions, mut copies) = (found.revisions.clone(), Vec::new());
        let in_force = hosts::in_force(found, previous);
        // What another tool or release has installed becomes a revision too, so that there is a way back to it.
        let unlisted = in_force.as_ref().filter(|it| found.revision_of(&it.digest()).is_none());
        let mut revision = 0;
        for installation in unlisted.into_iter().chain([wanted]) {
            revision = number_for(installation, in_force.as_ref(), &revisions);
            revisions.insert(revision, installation.digest());
            copies.push(installation.written_to(record::revision_reference(found.name, revision)));
        }
        copies.dedup_by_key(|copy| name_of(copy).to_owned());
        let (newest, in_use) = (revisions.keys().copied().max().unwrap_or(revision), found.digests());
        revisions.retain(|number, digest| {
            let is_needed = in_use.contains(digest.as_str()) && found.revision_of(digest) == Some(*number);
            number + KEPT_REVISIONS > newest || is_needed
        });

        let sentinel = sentinel_for(found, Some(wanted), &revisions);
        let mut planner = Planner::new(found, previous, revisions.clone());
        for namespace in [HOME].into_iter().chain(wanted.host.server_namespace()) {
            planner.create_if_missing(&record::namespace_object(namespace));
        }
        planner.write(&copies);
        planner.end_step("keep a copy as a revision", Until::Written);

        let of_watcher = wanted.watchers_objects(true)?;
        remove_watcher(&of_watcher, &mut planner);
        hosts::order_installation(wanted, &mut planner)?;
        for other in found.hosts_to_remove().filter(|host| *host != wanted.host.kind()) {
            hosts::order_removal(other, &mut planner);
        }

        let record = wanted.record();
        planner.write([&record]);
        let kept = Vec::from_iter(revisions.keys().map(|number| record::revision_reference(found.name, *number)));
        let is_kept = |config_map: &Value| kept.iter().chain([&record]).any(|it| title_of(it) == title_of(config_map));
        let last_good = hosts::webhook::last_good_name(found.name);
        planner.delete(records_in(found).filter(|it| !is_kept(it) && name_of(it) != last_good));
        planner.end_step("record the installation", Until::Written);
        planner.write(&of_watcher);
        planner.end_step("run the watcher", Until::Written);
        Ok(Self { steps: planner.into_steps(), revision: Some(revision), sentinel })
    }

    /// The namespace stays, since something else may be in it.
    pub fn to_remove(found: &Found) -> Self {
        let mut planner = Planner::new(found, None, Revisions::new());
        remove_watcher(&[], &mut planner);
        for host in found.hosts_to_remove() {
            hosts::order_removal(host, &mut planner);
        }
        planner.delete(records_in(found));
        planner.end_step("delete the record and the revisions", Until::Written);
        Self { steps: planner.into_steps(), revision: None, sentinel: sentinel_for(found, None, &found.revisions) }
    }

    /// What must be read, beside what [`Found`] asks for, before a plan is made.
    pub fn objects_to_read(found: &Found, wanted: Option<&Installation>) -> Vec<Value> {
        let mut objects = vec![record::namespace_object(HOME)];
        let mut namespaces = found.server_namespaces();
        namespaces.extend(wanted.and_then(|wanted| wanted.host.server_namespace()));
        let touches_webhook =
            found.hosts_to_remove().chain(wanted.map(|it| it.host.kind())).any(|it| it == HostKind::Webhook);
        for namespace in namespaces {
            objects.push(record::namespace_object(namespace));
            objects.extend(hosts::webhook::watched_objects(found.name, namespace));
            if touches_webhook {
                objects.extend(hosts::webhook::server_objects(found.name, namespace));
            }
        }
        objects.extend(wanted.map(Installation::record));
        objects.extend(found.objects_of_watchers());
        objects.extend(wanted.filter(|it| it.watch.is_some()).into_iter().flat_map(|it| it.watcher().references()));
        objects
    }
}

/// It goes first, while a record still says that it is there.
fn remove_watcher(kept: &[Value], planner: &mut Planner) {
    let (found, mut objects) = (planner.found, planner.found.objects_of_watchers());
    objects.retain(|object| {
        let is_own = planner.held(object).is_some_and(|held| instance_of(held) == Some(found.name));
        is_own && !kept.iter().any(|it| title_of(it) == title_of(object))
    });
    planner.delete(objects.iter().rev());
    planner.end_step("remove the watcher", Until::Written);
}

/// To repair an installation, or to finish the change to it, makes no new revision.
fn number_for(installation: &Installation, in_force: Option<&Installation>, revisions: &Revisions) -> u32 {
    let digest = installation.digest();
    let newest = revisions.keys().copied().max().unwrap_or(0);
    let is_in_force = in_force.is_some_and(|in_force| in_force.digest() == digest);
    match revisions.iter().rfind(|(_, listed)| **listed == digest) {
        Some((&number, _)) if number == newest || is_in_force => number,
        _ => newest + 1,
    }
}

fn records_in<'a>(found: &Found<'a>) -> impl Iterator<Item = &'a Value> + use<'a> {
    found.config_maps().filter(|config_map| config_map["data"][INSTALLATION_FILE].is_string())
}

fn check_is_free(object: &Value, found: &Found) -> Result<()> {
    let Some(stored) = found.stored.counterpart(object) else { return Ok(()) };
    let is_shared = matches!(kind_of(object), "Namespace" | "ConstraintTemplate");
    let owner = match namespace_of(object) {
        "" => hosts::claim(stored).map(|(_, name)| name).or(instance_of(stored)),
        _ => instance_of(stored),
    };
    if !is_shared && owner != Some(found.name) {
        bail!("the cluster has a {} that is not this installation's; choose another --name", title_of(object));
    }
    ensure!(
        kind_of(object) != "Namespace" || stored["metadata"]["deletionTimestamp"].is_null(),
        "{} is being deleted; wait until it is gone",
        title_of(object)
    );
    Ok(())
}

fn sentinel_for(found: &Found, wanted: Option<&Installation>, revisions: &Revisions) -> Sentinel {
    let hosts = Vec::from_iter(found.hosts_to_remove().chain(wanted.map(|wanted| wanted.host.kind())));
    let mut marker = sentinel::marker_of(found.name);
    record::list_revisions(&mut marker, revisions);
    if hosts.contains(&HostKind::Webhook) {
        annotate(&mut marker, TOUCHES_WEBHOOK, "true");
    }
    let of_wanted = wanted.and_then(|wanted| wanted.host.server_namespace());
    if let Some(namespace) = of_wanted.or(found.server_namespaces().first().copied()) {
        annotate(&mut marker, SERVER_NAMESPACE, namespace);
    }
    Sentinel {
        installation: found.name.into(),
        mutating_api: found.stored.mutating_api().filter(|_| hosts.contains(&HostKind::Cel)),
        has_webhooks: hosts.iter().any(|host| matches!(host, HostKind::Webhook | HostKind::Kubewarden)),
        marker,
    }
}
