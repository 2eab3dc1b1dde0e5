//! Finds the few pools or exceptions that can concern a request, so that a thousand tenants do not each try a
//! thousand of them. An index only names candidates, by their places in the settings.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::kubernetes::labels::Labels;

pub type Places = BTreeSet<usize>;

/// How a label or a taint is filed.
pub fn pair(key: &str, value: &str) -> String {
    [key, "=", value].concat()
}

#[derive(Clone, Debug, Default)]
pub struct Index(BTreeMap<String, Vec<usize>>);

impl Index {
    pub fn add(&mut self, token: String, place: usize) {
        self.0.entry(token).or_default().push(place);
    }

    /// Under labels of which everything that `selector` matches has one, or else under the empty string.
    pub fn add_selector(&mut self, selector: &LabelSelector, place: usize) {
        let exact = selector.match_labels.iter().flatten().map(|(key, value)| (key, std::slice::from_ref(value)));
        let listed = selector.match_expressions.iter().flatten().filter(|requirement| requirement.operator == "In");
        let listed = listed.map(|requirement| (&requirement.key, requirement.values.as_deref().unwrap_or_default()));
        let choices = exact.chain(listed).map(|(key, values)| values.iter().map(|value| pair(key, value)).collect());
        let crowd = |labels: &Vec<String>| labels.iter().map(|label| self.at(label).len()).max();
        for label in choices.min_by_key(crowd).unwrap_or_else(|| vec![String::new()]) {
            self.add(label, place);
        }
    }

    pub fn at(&self, token: &str) -> &[usize] {
        self.0.get(token).map_or(&[], Vec::as_slice)
    }

    pub fn find(&self, token: &str, found: &mut Places) {
        found.extend(self.at(token));
    }

    /// Those whose selector may match `labels`.
    pub fn find_selecting(&self, labels: &Labels, found: &mut Places) {
        labels.iter().for_each(|(key, value)| self.find(&pair(key, value), found));
        self.find("", found);
    }
}

/// By the longer of each pattern's fixed ends.
#[derive(Clone, Debug, Default)]
pub struct NameIndex {
    by_prefix: Index,
    by_suffix: Index,
}

impl NameIndex {
    pub fn add(&mut self, pattern: &str, place: usize) {
        let prefix = pattern.split('*').next().unwrap_or_default();
        let suffix = pattern.rsplit('*').next().unwrap_or_default();
        match prefix.len() >= suffix.len() {
            true => self.by_prefix.add(prefix.into(), place),
            false => self.by_suffix.add(suffix.into(), place),
        }
    }

    pub fn candidates(&self, name: &str) -> Places {
        let mut found = Places::new();
        if !self.by_prefix.0.is_empty() || !self.by_suffix.0.is_empty() {
            for (prefix, suffix) in (0..=name.len()).filter_map(|middle| name.split_at_checked(middle)) {
                self.by_prefix.find(prefix, &mut found);
                self.by_suffix.find(suffix, &mut found);
            }
        }
        found
    }
}
