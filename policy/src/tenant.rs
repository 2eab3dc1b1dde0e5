//! What one Namespace requires and allows: where annotations, settings and pools meet.
//!
//! Each question is answered only when a rule asks it. So the Namespace is looked up only if needed,
//! and a malformed annotation refuses only the requests that depend on it.

use std::{borrow::Cow, cell::OnceCell};

use k8s_openapi::api::core::v1::Toleration;

use crate::{
    findings::{Failure, Findings, Source},
    kubernetes::{
        labels::{self, Labels},
        tolerations::Taint,
    },
    namespace::{Annotation, Namespace, Namespaces, parse_tolerations},
    settings::{Plugin, Pool, Settings},
    wording::{Plain, Quoted},
};

pub struct Tenant<'s, 'a> {
    pub settings: &'s Settings,
    pub name: &'a str,
    lookup: &'a dyn Namespaces,
    namespace: OnceCell<Namespace>,
    pools: OnceCell<Pools<'s>>,
}

pub struct Rule<'a, T: ToOwned + ?Sized> {
    pub value: Cow<'a, T>,
    pub source: Source<'a>,
}

#[derive(Default)]
pub struct Pools<'a> {
    pub own: Vec<&'a Pool>,
    /// The exclusive pools of others.
    pub forbidden: Vec<&'a Pool>,
}

impl<'a> Pools<'a> {
    pub fn granted_tolerations(&self) -> impl Iterator<Item = (Toleration, Source<'a>)> {
        let grants = |pool: &&'a Pool| {
            let source = Source::Pool(&pool.name);
            pool.taints.iter().map(Taint::toleration).map(move |toleration| (toleration, source))
        };
        self.own.iter().flat_map(grants)
    }
}

impl<'s: 'a, 'a> Tenant<'s, 'a> {
    pub fn new(settings: &'s Settings, name: &'a str, lookup: &'a dyn Namespaces) -> Self {
        Self { settings, name, lookup, namespace: OnceCell::new(), pools: OnceCell::new() }
    }

    pub fn pools(&self) -> Result<&Pools<'s>, Failure> {
        if let Some(pools) = self.pools.get() {
            return Ok(pools);
        }
        let mut pools = Pools::default();
        for pool in &self.settings.pools {
            let by_name = pool.namespaces.matches(self.name);
            if by_name || (pool.namespace_selector.is_some() && self.namespace()?.is_in(pool)) {
                pools.own.push(pool);
            } else if pool.exclusive {
                pools.forbidden.push(pool);
            }
        }
        Ok(self.pools.get_or_init(|| pools))
    }

    /// The selector of the PodNodeSelector plugin. Pools have their own.
    pub fn selector(&self, findings: &mut Findings) -> Result<Option<Rule<'a, Labels>>, Failure> {
        if !self.settings.runs(Plugin::PodNodeSelector) {
            return Ok(None);
        }
        let replaced = self.pools()?.own.iter().any(|pool| pool.node_selector.is_some());
        let default = (!replaced).then_some(Rule {
            value: Cow::Borrowed(&self.settings.pod_node_selector.cluster_default_node_selector.0),
            source: Source::Setting("podNodeSelector.clusterDefaultNodeSelector"),
        });
        self.annotated_or(default, Annotation::NodeSelector, labels::parse_selector, findings)
    }

    pub fn selector_whitelist(&self) -> Option<&'a Labels> {
        let whitelist = &self.settings.pod_node_selector.whitelists.get(self.name)?.0;
        (self.settings.runs(Plugin::PodNodeSelector) && !whitelist.is_empty()).then_some(whitelist)
    }

    pub fn default_tolerations(&self, findings: &mut Findings) -> Result<Option<Rule<'a, [Toleration]>>, Failure> {
        let cluster = ("podTolerationRestriction.default", &self.settings.pod_toleration_restriction.default);
        self.tolerations(Annotation::DefaultTolerations, cluster, findings)
    }

    pub fn toleration_whitelist(&self, findings: &mut Findings) -> Result<Option<Rule<'a, [Toleration]>>, Failure> {
        let cluster = ("podTolerationRestriction.whitelist", &self.settings.pod_toleration_restriction.whitelist);
        self.tolerations(Annotation::TolerationsWhitelist, cluster, findings)
    }

    fn tolerations(
        &self,
        annotation: Annotation,
        (path, cluster): (&'static str, &'a Vec<Toleration>),
        findings: &mut Findings,
    ) -> Result<Option<Rule<'a, [Toleration]>>, Failure> {
        if !self.settings.runs(Plugin::PodTolerationRestriction) {
            return Ok(None);
        }
        let default = Rule { value: Cow::Borrowed(cluster.as_slice()), source: Source::Setting(path) };
        let rule = self.annotated_or(Some(default), annotation, parse_tolerations, findings)?;
        Ok(rule.filter(|rule| !rule.value.is_empty()))
    }

    /// An annotation that is present, even empty, replaces the cluster-wide setting.
    fn annotated_or<T: ToOwned + ?Sized>(
        &self,
        default: Option<Rule<'a, T>>,
        annotation: Annotation,
        parse: fn(&str) -> Result<T::Owned, String>,
        findings: &mut Findings,
    ) -> Result<Option<Rule<'a, T>>, Failure> {
        Ok(match self.namespace()?.annotation(annotation).map(parse) {
            None => default,
            Some(Ok(value)) => {
                Some(Rule { value: Cow::Owned(value), source: Source::Annotation(annotation, self.name) })
            }
            Some(Err(problem)) => {
                findings.refuse(annotation.malformed(self.name, &problem));
                None
            }
        })
    }

    /// A failure refuses the request: reading it as "no annotations" would let the Pod go anywhere.
    pub fn namespace(&self) -> Result<&Namespace, Failure> {
        if let Some(namespace) = self.namespace.get() {
            return Ok(namespace);
        }
        let found = self.lookup.get(self.name).and_then(|text| Namespace::parse(&text).map_err(|e| e.to_string()));
        let cause = match found {
            Ok(namespace) if namespace.name == self.name => return Ok(self.namespace.get_or_init(|| namespace)),
            Ok(_) => "the host returned another object".to_owned(),
            Err(cause) => cause,
        };
        Err(Failure::Lookup(format!(
            "cannot look up Namespace {}, so its rules are unknown: {}",
            Quoted(self.name),
            Plain(&cause)
        )))
    }
}
