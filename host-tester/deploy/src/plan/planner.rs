//! Collects the steps that a host orders, without the writes that would change nothing.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Action, Change, Step, Until, change::is_as_wanted};
use crate::{
    Found, Settings,
    hosts::webhook,
    object::annotation,
    record::{DIGEST, Revisions, list_revisions},
    stored::{Key, key_of},
};

pub struct Planner<'a> {
    pub found: &'a Found<'a>,
    /// Stands in for settings in force that the cluster keeps no record of.
    pub previous: Option<&'a Settings>,
    revisions: Revisions,
    /// What the steps so far will have written, or deleted.
    planned: BTreeMap<Key, Option<Value>>,
    open: Vec<Change>,
    steps: Vec<Step>,
}

impl<'a> Planner<'a> {
    pub fn new(found: &'a Found<'a>, previous: Option<&'a Settings>, revisions: Revisions) -> Self {
        Self { found, previous, revisions, planned: BTreeMap::new(), open: Vec::new(), steps: Vec::new() }
    }

    /// The counterpart of `object`, once the steps so far are done.
    pub fn held(&self, object: &Value) -> Option<&Value> {
        match self.planned.get(&key_of(object)) {
            Some(planned) => planned.as_ref(),
            None => self.found.stored.counterpart(object),
        }
    }

    pub fn would_change(&self, object: &Value) -> bool {
        self.held(object).is_none_or(|held| !is_as_wanted(&self.with_revisions(object), held))
    }

    pub fn write<'o>(&mut self, objects: impl IntoIterator<Item = &'o Value>) {
        for object in objects {
            if !self.would_change(object) {
                continue;
            }
            let action = if self.held(object).is_some() { Action::Update } else { Action::Create };
            let object = self.with_revisions(object);
            self.planned.insert(key_of(&object), Some(object.clone()));
            self.open.push(Change { action, object });
        }
    }

    /// For what is someone else's to change, once it is there.
    pub fn create_if_missing(&mut self, object: &Value) {
        if self.held(object).is_none() {
            self.write([object]);
        }
    }

    pub fn delete<'o>(&mut self, objects: impl IntoIterator<Item = &'o Value>) {
        for object in objects {
            if let Some(held) = self.held(object).cloned() {
                self.planned.insert(key_of(object), None);
                self.open.push(Change { action: Action::Delete, object: held });
            }
        }
    }

    /// Makes a step of the changes since the last one.
    pub fn end_step(&mut self, purpose: &'static str, until: Until) {
        // An interrupted run may have made the changes, and not have seen them take effect.
        let may_be_pending = self.found.is_changing() && !matches!(until, Until::Written | Until::Loaded);
        if !self.open.is_empty() || may_be_pending {
            self.steps.push(Step { purpose, changes: std::mem::take(&mut self.open), until });
        }
    }

    pub fn into_steps(self) -> Vec<Step> {
        self.steps
    }

    fn with_revisions(&self, object: &Value) -> Value {
        let mut object = object.clone();
        if annotation(&object, DIGEST).is_some() || webhook::is_configuration(&object) {
            list_revisions(&mut object, &self.revisions);
        }
        object
    }
}
