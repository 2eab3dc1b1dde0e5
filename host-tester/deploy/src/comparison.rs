//! Holds stored objects against those that an installation calls for.

use anyhow::Result;
use podfence_model::{items, text::one_line};
use podfence_policy::settings::Patterns;
use serde_json::Value;

use crate::{
    Settings, Stored,
    coverage::left_out_by,
    difference,
    object::{kind_of, only, title_of},
};

/// What decides which requests a webhook gets, and what happens if it is down.
pub const MATCHING: [&str; 6] =
    ["rules", "failurePolicy", "matchPolicy", "namespaceSelector", "objectSelector", "matchConditions"];

/// Collects the differences. Each names an object, and says how it differs.
pub struct Comparison<'a> {
    pub stored: &'a Stored,
    pub differences: Vec<String>,
}

impl<'a> Comparison<'a> {
    pub fn new(stored: &'a Stored) -> Self {
        Self { stored, differences: Vec::new() }
    }

    pub fn differs(&mut self, object: &Value, how: &str) {
        self.differences.push(format!("{} {how}", title_of(object)));
    }

    /// Settings that a host cannot be given are not the ones that it has.
    pub fn rendered<T: Default>(&mut self, rendering: Result<T>) -> T {
        rendering.unwrap_or_else(|error| {
            self.differences.push(format!("its host cannot have these settings: {}", one_line(&error)));
            T::default()
        })
    }

    /// The stored object of that name. That there is none is a difference, unless its kind could not be read.
    pub fn counterpart(&mut self, expected: &Value) -> Option<&'a Value> {
        let found = self.stored.counterpart(expected);
        match found {
            None if self.stored.unreadable.contains_key(kind_of(expected)) => {}
            None => self.differs(expected, "is missing"),
            Some(found) if found["metadata"]["deletionTimestamp"].is_string() => {
                self.differs(expected, "is being deleted")
            }
            Some(_) => {}
        }
        found
    }

    /// For the parts of `object` at `path`.
    pub fn compare(&mut self, object: &Value, path: &str, expected: &Value, stored: &Value) {
        if let Some(difference) = difference::in_manifest(path, expected, stored) {
            self.differs(object, &difference);
        }
    }

    /// Says whether the rules that `object` carries are the expected ones.
    pub fn compare_settings(&mut self, object: &Value, expected: &Settings, carried: Result<Settings>) -> bool {
        let how = match carried {
            Err(error) => format!("carries invalid settings: {}", one_line(&error)),
            Ok(carried) => match difference::in_settings(&expected.canonical(), &carried.canonical()) {
                Some(difference) => format!("carries other settings: it {difference}"),
                None => return true,
            },
        };
        self.differs(object, &how);
        false
    }

    /// For a webhook, or for a Kubewarden policy's spec.
    pub fn compare_matching(
        &mut self,
        object: &Value,
        path: &str,
        [expected, stored]: [&Value; 2],
        left_out: &Patterns,
    ) {
        let [expected, mut stored] = [expected, stored].map(|it| only(it, &MATCHING));
        // GKE Autopilot adds a term for its own namespaces. That changes nothing if they are left out anyway.
        if let Some(Value::Array(terms)) = stored.pointer_mut("/namespaceSelector/matchExpressions") {
            let expected_terms = items(&expected["namespaceSelector"]["matchExpressions"]);
            terms.retain(|term| {
                let names = left_out_by(term);
                let adds_nothing = !names.is_empty() && names.iter().all(|name| left_out.matches(name));
                expected_terms.contains(term) || !adds_nothing
            });
        }
        self.compare(object, path, &expected, &stored);
    }
}
