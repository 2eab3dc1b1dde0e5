//! A Pod's tolerations while several rules work on them.

use k8s_openapi::api::core::v1::Toleration;

use crate::{
    findings::{Failure, Findings, Need, Source},
    json::{Json, Unreadable},
    kubernetes::tolerations::{self, Coverage},
    limits,
};

pub struct TolerationList<'a> {
    pub entries: Vec<Held<'a>>,
    own: &'a [Toleration],
}

pub struct Held<'a> {
    pub toleration: Toleration,
    pub origin: Origin<'a>,
}

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// The Pod brought it, at this index.
    Own(usize),
    Added(Source<'a>),
}

impl Held<'_> {
    pub fn describe(&self) -> String {
        let toleration = tolerations::describe(&self.toleration);
        match self.origin {
            Origin::Own(_) => format!("toleration {toleration}"),
            Origin::Added(source) => format!("toleration {toleration}, added by {source},"),
        }
    }
}

impl<'a> TolerationList<'a> {
    pub fn new(own: &'a [Toleration]) -> Result<Self, Failure> {
        check_limit(own.len())?;
        let held = |(index, toleration): (usize, &Toleration)| Held {
            toleration: toleration.clone(),
            origin: Origin::Own(index),
        };
        Ok(Self { entries: own.iter().enumerate().map(held).collect(), own })
    }

    pub fn tolerations(&self) -> impl Iterator<Item = &Toleration> {
        self.entries.iter().map(|held| &held.toleration)
    }

    pub fn append(&mut self, toleration: Toleration, source: Source<'a>) {
        self.entries.push(Held { toleration, origin: Origin::Added(source) });
    }

    /// Appends those that nothing in the list covers yet, and removes none.
    pub fn append_uncovered(&mut self, offered: &[(Toleration, Source<'a>)]) -> Result<(), Failure> {
        if offered.is_empty() {
            return Ok(());
        }
        let mut coverage = Coverage::default();
        let mut present: Vec<_> = self.tolerations().map(|toleration| coverage.entry(toleration)).collect();
        let mut missing = Vec::new();
        for offer @ (toleration, _) in offered {
            let entry = coverage.entry(toleration);
            if !present.iter().any(|other| other.covers(&entry)) {
                present.push(entry);
                check_limit(present.len())?;
                missing.push(offer);
            }
        }
        missing.into_iter().for_each(|(toleration, source)| self.append(toleration.clone(), *source));
        Ok(())
    }

    /// Drops what other entries cover, as upstream's merge does.
    pub fn prune(&mut self) {
        let mut survives = tolerations::survivors(self.tolerations()).into_iter();
        self.entries.retain(|_| survives.next().unwrap_or(true));
    }

    /// The entries that `old` lacks.
    pub fn added_since(&self, old: &[Toleration]) -> Vec<&Held<'a>> {
        let is_new = tolerations::new_since(old, self.tolerations());
        self.entries.iter().zip(is_new).filter_map(|(held, is_new)| is_new.then_some(held)).collect()
    }

    /// Writes the list to the Pod, if it changed. The Pod's own entries keep their JSON.
    pub fn write(&self, pod: &mut Json, findings: &mut Findings) -> Result<(), Failure> {
        check_limit(self.entries.len())?;
        if self.tolerations().map(tolerations::identity).eq(self.own.iter().map(tolerations::identity)) {
            return Ok(());
        }
        let items = pod.at(&["spec", "tolerations"])?.items()?;
        let mut own: Vec<Option<Json>> = items.drain(..).map(Some).collect();
        for Held { toleration, origin } in &self.entries {
            items.push(match *origin {
                Origin::Own(index) => own.get_mut(index).and_then(Option::take).ok_or_else(Unreadable::missing)?,
                Origin::Added(source) => {
                    findings.edited(Need::Default, format!("toleration {}", tolerations::describe(toleration)), source);
                    tolerations::to_json(toleration)
                }
            });
        }
        for (_, dropped) in own.iter().zip(self.own).filter(|(json, _)| json.is_some()) {
            let what = format!("no redundant toleration {}", tolerations::describe(dropped));
            findings.edited(Need::Default, what, Source::Plugin("PodTolerationRestriction"));
        }
        Ok(())
    }
}

pub fn check_limit(count: usize) -> Result<(), Failure> {
    if count <= limits::TOLERATIONS {
        return Ok(());
    }
    Err(Failure::Limit(format!(
        "the Pod would have {count} tolerations, over the limit of {}; replace some by one with operator Exists",
        limits::TOLERATIONS
    )))
}
