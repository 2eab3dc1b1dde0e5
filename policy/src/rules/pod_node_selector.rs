//! PodNodeSelector: the namespace's selector is merged into the Pod's, which a whitelist then limits.

use std::collections::BTreeMap;

use crate::{
    findings::{Findings, Need, Source},
    json::{Json, Unreadable},
    kubernetes::labels::{self, Labels},
    settings::Pool,
    wording::Plain,
};

/// A Pod's node selector while rules are merged into it.
pub struct MergedSelector<'a> {
    pub labels: Labels,
    added_by: BTreeMap<&'a str, Source<'a>>,
}

impl<'a> MergedSelector<'a> {
    pub fn new(own: &Labels) -> Self {
        Self { labels: own.clone(), added_by: BTreeMap::new() }
    }

    pub fn merge(
        &mut self,
        required: &'a Labels,
        source: Source<'a>,
        pod: &mut Json,
        findings: &mut Findings,
    ) -> Result<(), Unreadable> {
        for (key, value) in required {
            match self.labels.get(key) {
                Some(present) if present == value => {}
                Some(present) => findings.refuse(self.conflict(key, present, value, source)),
                None => {
                    pod.at(&["spec", "nodeSelector"])?.members()?.push((key.clone().into(), Json::text(value.clone())));
                    self.labels.insert(key.clone(), value.clone());
                    self.added_by.insert(key, source);
                    findings.edited(Need::Required, format!("nodeSelector {key}={value}"), source);
                }
            }
        }
        Ok(())
    }

    /// `None` for a label that the Pod brought.
    pub fn added_by(&self, key: &str) -> Option<Source<'a>> {
        self.added_by.get(key).copied()
    }

    fn conflict(&self, key: &str, present: &str, required: &str, source: Source) -> String {
        let (holder, fix) = match self.added_by(key) {
            Some(other) => (format!("{other} requires"), "an administrator must make the two agree".to_owned()),
            None => {
                ("the Pod has".to_owned(), format!("remove {key} from its nodeSelector, or set it to \"{required}\""))
            }
        };
        format!(
            "pod node label selector conflicts with its namespace node label selector: \
             {holder} {key}={}, but {source} requires {key}={required}; {fix}",
            Plain(present)
        )
    }

    /// What a pool grants never counts against the whitelist.
    pub fn check_whitelist(&self, whitelist: &Labels, namespace: &str, pools: &[&Pool], findings: &mut Findings) {
        let granted = pools.iter().filter_map(|pool| pool.node_selector.as_ref()).map(|selector| &selector.0);
        let allowed: Vec<&Labels> = granted.chain([whitelist]).collect();
        let listed = labels::describe(whitelist);
        for (key, value) in &self.labels {
            if allowed.iter().any(|labels| labels.get(key) == Some(value)) {
                continue;
            }
            let origin = self.added_by(key).map(|source| format!(", added by {source},"));
            let instead = whitelist.get(key).map_or_else(|| listed.clone(), |allowed| format!("{key}={allowed}"));
            findings.refuse(format!(
                "pod node label selector labels conflict with its namespace whitelist: {}={}{} is not in \
                 setting podNodeSelector.whitelists.{}, which allows {instead}; remove it, or have it whitelisted",
                Plain(key),
                Plain(value),
                origin.unwrap_or_default(),
                Plain(namespace),
            ));
        }
    }
}
