//! A Pod's tolerations while constraints add to them.

use k8s_openapi::api::core::v1::Toleration;

use crate::{
    constraints::{Source, Unresolved},
    findings::{Edit, Error, Finding, Kind, ListedToleration, Need, Violation},
    kubernetes::{
        annotations::check_default,
        tolerations::{self, Coverage},
    },
    limits,
    settings::{Plugin, Rule},
};

pub struct TolerationList<'a> {
    own: &'a [Toleration],
    /// Each with its index in `own`, if the Pod brought it.
    entries: Vec<(ListedToleration, Option<usize>)>,
    has_defaults: bool,
}

fn check_limit(count: usize) -> Result<(), Error> {
    if count <= limits::TOLERATIONS { Ok(()) } else { Err(Error::TooManyTolerations { count }) }
}

impl<'a> TolerationList<'a> {
    pub fn new(own: &'a [Toleration]) -> Self {
        let entry = |(index, own): (usize, &Toleration)| {
            (ListedToleration { toleration: own.clone(), added_by: None }, Some(index))
        };
        Self { own, entries: own.iter().enumerate().map(entry).collect(), has_defaults: false }
    }

    pub fn check_limit(&self) -> Result<(), Error> {
        check_limit(self.entries.len())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Toleration> {
        self.entries.iter().map(|(listed, _)| &listed.toleration)
    }

    fn push(&mut self, toleration: Toleration, source: &Source) {
        self.entries.push((ListedToleration { toleration, added_by: Some(source.clone()) }, None));
    }

    /// Appends all of them. `merge_defaults` then drops what is redundant.
    pub fn add_defaults(&mut self, defaults: &[Toleration], source: &Source) -> Result<(), Error> {
        check_limit(self.own.len())?;
        self.has_defaults |= !defaults.is_empty();
        defaults.iter().for_each(|toleration| self.push(toleration.clone(), source));
        Ok(())
    }

    /// Upstream's merge: if anything was appended, whatever another entry covers is dropped. Returns a
    /// violation for each invalid default that is left; one that was covered never reaches the Pod.
    /// Those of the Pod's own that `must_stay` are kept regardless.
    pub fn merge_defaults(&mut self, must_stay: &dyn Fn(&Toleration) -> bool) -> Vec<Finding<'static>> {
        if std::mem::take(&mut self.has_defaults) {
            let mut survives = tolerations::survivors(self.iter()).into_iter();
            self.entries.retain(|(listed, own)| {
                survives.next().unwrap_or(true) || (own.is_some() && must_stay(&listed.toleration))
            });
        }
        let mut invalid = Vec::new();
        for (ListedToleration { toleration, added_by }, _) in &self.entries {
            if let Some(source @ Source::Annotation(annotation, namespace)) = added_by
                && let Err(problem) = check_default(toleration)
            {
                let violation = Violation::Unresolved(Unresolved::malformed(*annotation, namespace, &problem));
                invalid.push(Finding::new(Rule::Placement, source, Kind::Violation(violation)));
            }
        }
        invalid
    }

    /// Appends those that the list does not have in exactly that form, and says whether there were any.
    pub fn add_absent(&mut self, wanted: Vec<Toleration>, source: &Source) -> bool {
        if wanted.is_empty() {
            return false;
        }
        let present: Vec<_> = self.iter().cloned().collect();
        let is_absent = tolerations::new_since(&present, wanted.iter());
        for (toleration, _) in wanted.into_iter().zip(is_absent).filter(|(_, is_absent)| *is_absent) {
            self.push(toleration, source);
        }
        self.entries.len() > present.len()
    }

    /// Appends those that nothing in the list covers yet, and removes none.
    pub fn add_uncovered(&mut self, wanted: &[Toleration], source: &Source) -> Result<(), Error> {
        let mut coverage = Coverage::default();
        let mut present: Vec<_> = self.iter().map(|toleration| coverage.entry(toleration)).collect();
        let mut missing = Vec::new();
        for toleration in wanted {
            let entry = coverage.entry(toleration);
            if !present.iter().any(|other| other.covers(&entry)) {
                present.push(entry);
                check_limit(present.len())?;
                missing.push(toleration);
            }
        }
        missing.into_iter().for_each(|toleration| self.push(toleration.clone(), source));
        Ok(())
    }

    pub fn all(&self) -> Vec<&ListedToleration> {
        self.entries.iter().map(|(listed, _)| listed).collect()
    }

    /// The entries that `old` lacks.
    pub fn new_since(&self, old: &[Toleration]) -> Vec<&ListedToleration> {
        let is_new = tolerations::new_since(old, self.iter());
        self.entries.iter().zip(is_new).filter_map(|((listed, _), is_new)| is_new.then_some(listed)).collect()
    }

    /// What turns the Pod's list into this one.
    pub fn edits(&self) -> Vec<Finding<'static>> {
        if self.iter().map(tolerations::identity).eq(self.own.iter().map(tolerations::identity)) {
            return Vec::new();
        }
        let edit = |source: &Source, edit| Finding::new(Rule::Placement, source, Kind::Edit(edit, Need::Default));
        let mut edits = Vec::new();
        for (ListedToleration { toleration, added_by }, _) in &self.entries {
            edits.extend(added_by.as_ref().map(|source| edit(source, Edit::Tolerate(toleration.clone()))));
        }
        let mut kept = self.entries.iter().filter_map(|(_, index)| *index).peekable();
        for (index, toleration) in self.own.iter().enumerate().filter(|(index, _)| kept.next_if_eq(index).is_none()) {
            let dropped = Edit::DropToleration { index, toleration: toleration.clone() };
            edits.push(edit(&Source::Plugin(Plugin::PodTolerationRestriction), dropped));
        }
        edits
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::testing::{Review, taint, toleration};

    fn after(defaults: &[&str], own: &[&str]) -> serde_json::Value {
        let list = |texts: &[&str]| json!(texts.iter().copied().map(toleration).collect::<Vec<_>>());
        let settings = json!({
            "podTolerationRestriction": {"default": list(defaults)},
            "pools": [{"name": "p", "namespaces": ["shop"], "taints": [taint("pool=p:NoSchedule")]}],
        });
        Review::of_pod(settings, json!({"tolerations": list(own)})).admitted()["spec"]["tolerations"].take()
    }

    #[test]
    fn redundant_entries_are_dropped_only_when_a_default_is_merged() {
        assert_eq!(after(&[], &["a=1", "a", "pool"]), json!(["a=1", "a", "pool"].map(toleration)));
        assert_eq!(after(&["b"], &["a=1", "a", "pool"]), json!(["a", "pool", "b"].map(toleration)));
    }

    #[test]
    fn a_pool_adds_only_what_is_not_covered() {
        assert_eq!(after(&[], &["pool=q"]), json!(["pool=q", "pool=p:NoSchedule"].map(toleration)));
        assert_eq!(after(&["pool"], &[]), json!([toleration("pool")]));
    }
}
