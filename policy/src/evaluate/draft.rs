//! A working copy of a Pod. Order matters: a whitelist must see what earlier constraints have added.

use super::{
    allowed_labels, images,
    node_choice::NodeChoice,
    toleration_limits::{self, Whitelist},
    toleration_list::TolerationList,
};
use crate::{
    constraints::{Asked, Constraint, NamespaceRules, OwnPool, Requirement, Rules, Source, Stage, Step},
    findings::{Edit, Error, Finding, Kind, ListedToleration, Need, Violation},
    kubernetes::{
        pod::{MeasuredPod, Pod, Spec},
        user::User,
        workload,
    },
};

/// Who sends a Pod, and where to.
#[derive(Clone, Copy)]
pub struct Context<'a, 'c> {
    pub namespace: &'c NamespaceRules<'c>,
    pub user: &'a User,
    /// Those that no exception lifts.
    pub rules: Rules,
}

/// What is being done to the Pod, with its stored spec where there is one.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    Create,
    StrictUpdate(&'a Spec),
    SafeUpdate(&'a Spec),
    AddEphemeralContainers(&'a Spec),
}

pub struct Draft<'a, 'c: 'a> {
    pub context: Context<'a, 'c>,
    change: Change<'a>,
    pod: &'a Pod,
    /// Known from `Stage::Nodes` on, which comes before any other that pools have constraints in.
    asked: Asked,
    nodes: NodeChoice<'a, 'c>,
    /// The one that it is given, and by whom.
    runtime_class: Option<(&'c str, &'c Source)>,
    pub tolerations: TolerationList<'a>,
    pub findings: Vec<Finding<'c>>,
}

impl<'a, 'c> Draft<'a, 'c> {
    pub fn new(measured: &'a MeasuredPod, change: Change<'a>, context: Context<'a, 'c>) -> Self {
        let pod = &measured.pod;
        let (nodes, tolerations) = (NodeChoice::new(measured), TolerationList::new(&pod.spec.tolerations));
        Self {
            context,
            change,
            pod,
            asked: Asked::default(),
            nodes,
            runtime_class: None,
            tolerations,
            findings: Vec::new(),
        }
    }

    /// Runs those stages of `step` that this change can reach.
    pub fn run(&mut self, step: Step) -> Result<(), Error> {
        let is_strict_update = matches!(self.change, Change::StrictUpdate(_));
        let is_reached = |stage: &&Stage| stage.step() == step && (!is_strict_update || stage.judges_updates(false));
        Stage::ALL.iter().filter(is_reached).try_for_each(|stage| self.run_stage(*stage))
    }

    /// Resolves the constraints of `stage`, and holds the draft against them.
    pub fn run_stage(&mut self, stage: Stage) -> Result<(), Error> {
        if !self.context.rules.contains(stage.rule()) {
            return Ok(());
        }
        if stage == Stage::Nodes {
            self.asked = Asked::by(self.pod, self.context.namespace)?;
        }
        for resolved in self.context.namespace.constraints_for(stage, &self.asked)? {
            match resolved {
                Ok(constraint) => self.meet(constraint)?,
                Err(unresolved) => {
                    let violation = Kind::Violation(Violation::Unresolved(unresolved.clone()));
                    self.findings.push(Finding::new(stage.rule(), &unresolved.source, violation));
                }
            }
        }
        if stage == Stage::Nodes {
            self.blame_the_asking()?;
            self.findings.extend(self.nodes.contradiction(self.context.namespace.settings.is_safe()));
        }
        Ok(())
    }

    /// That of the first constraint of `stage` that holds for this Pod, once its nodes are chosen.
    pub fn first_source_in(&self, stage: Stage) -> Result<Option<&'c Source>, Error> {
        if !self.context.rules.contains(stage.rule()) {
            return Ok(None);
        }
        let constraints = self.context.namespace.constraints_for(stage, &self.asked)?;
        Ok(constraints.into_iter().flatten().next().map(|constraint| &constraint.source))
    }

    fn meet(&mut self, constraint: &'c Constraint) -> Result<(), Error> {
        let Constraint { requirement, source } = constraint;
        let spec = &self.pod.spec;
        let mut found = Vec::new();
        match requirement {
            Requirement::PullAlways { except } => found = images::pull_always(spec, self.change, except),
            Requirement::NodeSelector(labels) => found = self.nodes.select(labels, constraint),
            Requirement::RequiredAffinity(terms) => found.extend(self.nodes.require(terms, constraint)?),
            Requirement::PreferredAffinity(terms) => found = self.nodes.prefer(terms, constraint),
            Requirement::SelectorWhitelist(whitelist) => found = self.nodes.check_whitelist(whitelist),
            Requirement::AllowedNodeLabels(allowed) => {
                let is_pinned =
                    self.context.user.vouches_for_daemon(self.pod) && self.pod.claimed_daemon_set().is_some();
                found = allowed_labels::check(spec, allowed, &self.nodes, is_pinned);
            }
            Requirement::DefaultTolerations(defaults) => self.tolerations.add_defaults(defaults, source)?,
            Requirement::TolerateMemoryPressure if spec.is_best_effort() => {}
            Requirement::TolerateMemoryPressure => {
                self.tolerations.add_defaults(&[workload::memory_pressure()], source)?
            }
            Requirement::TolerateExtendedResources => {
                self.tolerations.add_absent(workload::extended_resource_tolerations(spec), source);
            }
            Requirement::TolerateTaints(taints) => {
                let wanted: Vec<_> = taints.iter().map(|taint| taint.toleration()).collect();
                self.tolerations.add_uncovered(&wanted, source)?;
            }
            Requirement::TolerationWhitelist(allowed) if allowed.is_empty() => {}
            Requirement::TolerationWhitelist(allowed) => {
                let whitelist = Whitelist::for_pod(allowed, self.pod, &self.tolerations, self.context)?;
                // Upstream holds every toleration against today's whitelist, even those that were there before.
                let judged = self.judged_tolerations(matches!(self.change, Change::StrictUpdate(_)));
                found = whitelist.check(&judged);
            }
            Requirement::AvoidTaints(reserved) => {
                let judged = self.judged_tolerations(false);
                let trespasses = toleration_limits::check_reserved(&judged, reserved, self.pod, self.context)?;
                self.findings.extend(trespasses);
            }
            Requirement::NoNodeName => {
                // A stored Pod has a nodeName because it was scheduled, and a mirror Pod always has one.
                let user = self.context.user;
                if !spec.node_name.is_empty() && !user.is_audit() && !user.vouches_for_mirror(self.pod) {
                    found.push(Kind::Violation(Violation::NodeName(spec.node_name.clone())));
                }
            }
            Requirement::AvoidLabels(reserved) => {
                self.findings.extend(self.nodes.keep_off(reserved, self.context.namespace)?)
            }
            Requirement::RuntimeClass(required) => found.extend(self.run_as(required, source)),
            Requirement::AllowedPriorityClasses { allowed, by_pool } => {
                let name = &spec.priority_class_name;
                let mut is_allowed = name.is_empty() || allowed.matches(name);
                for (pool, more) in by_pool {
                    is_allowed = is_allowed || more.matches(name) && self.context.namespace.is_member(*pool)?;
                }
                found.extend((!is_allowed).then(|| Kind::Violation(Violation::PriorityNotAllowed(name.clone()))));
            }
            // It is about Bindings.
            Requirement::TrustedBinders(_) => {}
        }
        self.findings.extend(found.into_iter().map(|kind| Finding::new(requirement.stage().rule(), source, kind)));
        Ok(())
    }

    fn run_as(&mut self, required: &'c str, source: &'c Source) -> Option<Kind<'c>> {
        let own = Some(self.pod.spec.runtime_class_name.as_str()).filter(|name| !name.is_empty());
        let Some(present) = own.or(self.runtime_class.map(|(name, _)| name)) else {
            self.runtime_class = Some((required, source));
            return Some(Kind::Edit(Edit::RuntimeClass(required), Need::Required));
        };
        let added_by = self.runtime_class.map(|(_, source)| source.clone());
        (present != required)
            .then(|| Kind::Violation(Violation::OtherRuntimeClass { required, present: present.into(), added_by }))
    }

    /// Where two pools on request disagree, it is the Pod that can mend that, and not an administrator.
    fn blame_the_asking(&mut self) -> Result<(), Error> {
        for Finding { source, kind, .. } in &mut self.findings {
            let Kind::Violation(Violation::SelectorConflict { key, required, present, .. }) = kind else { continue };
            let mut pools = self.context.namespace.placing_pools(&self.asked)?;
            pools.retain(|own| own.written.on_request.is_some());
            let giving = |value: &str| {
                pools.iter().find(|own| own.pool().and_then(|it| it.selected(key)).is_some_and(|it| it == value))
            };
            let (Some(first), Some(second), true) = (giving(present), giving(required), source.is_pool()) else {
                continue;
            };
            let told =
                |own: &OwnPool, value: &str| [own.written.name.clone(), own.how_asked_by(self.pod), value.into()];
            *kind = Kind::Violation(Violation::AskedForBoth {
                key,
                pools: [told(first, present), told(second, required)].into(),
            });
        }
        Ok(())
    }

    /// All of a new Pod's, and those that an update adds.
    pub fn judged_tolerations(&self, even_old: bool) -> Vec<&ListedToleration> {
        match self.change {
            Change::StrictUpdate(old) | Change::SafeUpdate(old) if !even_old => {
                self.tolerations.new_since(&old.tolerations)
            }
            _ => self.tolerations.all(),
        }
    }
}
