//! What a Pod may not tolerate: anything beyond a whitelist, and the taints of others' exclusive pools.

use k8s_openapi::api::core::v1::Toleration;

use super::{draft::Context, toleration_list::TolerationList};
use crate::{
    constraints::{Asked, LookupError, NamespaceRules, OwnPool, Reserved, ReservedTaints, Source},
    findings::{Finding, Kind, ListedToleration, Violation},
    kubernetes::{
        pod::Pod,
        tolerations::{self, Coverage, Taint},
        workload,
    },
    settings::{Rule, Settings},
};

pub struct Whitelist<'c> {
    allowed: &'c [Toleration],
    is_safe: bool,
    /// What pools grant never counts against it.
    granted: Vec<Toleration>,
    /// Under `safe`, neither does what the DaemonSet controller adds.
    from_controller: Vec<Toleration>,
}

impl<'c> Whitelist<'c> {
    /// As it is for any Pod of a namespace without pools.
    pub fn new(allowed: &'c [Toleration], settings: &Settings) -> Self {
        Self { allowed, is_safe: settings.is_safe(), granted: Vec::new(), from_controller: Vec::new() }
    }

    pub(super) fn for_pod(
        allowed: &'c [Toleration],
        pod: &Pod,
        list: &TolerationList,
        context: Context,
    ) -> Result<Self, LookupError> {
        let mut whitelist = Self::new(allowed, context.namespace.settings);
        let pools = context.namespace.pools_for(&mut list.iter())?;
        whitelist.granted.extend(pools.iter().flat_map(OwnPool::taints).map(Taint::toleration));
        if whitelist.is_safe && context.user.vouches_for_daemon(pod) {
            whitelist.from_controller = workload::daemon_tolerations(pod.spec.host_network);
        }
        Ok(whitelist)
    }

    /// For each toleration, whether it is allowed.
    pub fn allows<'a>(&'a self, list: impl Iterator<Item = &'a Toleration>) -> Vec<bool> {
        let mut coverage = Coverage::default();
        let allowed: Vec<_> = self.allowed.iter().map(|toleration| coverage.entry(toleration)).collect();
        let granted: Vec<_> = self.granted.iter().map(|toleration| coverage.entry(toleration)).collect();
        let is_allowed = |toleration| {
            let written = coverage.entry(toleration);
            let meant = written.with_default_operator();
            let compared = if self.is_safe { meant } else { written };
            let is_covered = self.is_kubernetes_own(toleration)
                || allowed.iter().any(|entry| entry.covers(&compared))
                || granted.iter().any(|entry| entry.covers(&meant));
            self.allowed.is_empty() || (is_covered && (!self.is_safe || tolerations::is_interpretable(toleration)))
        };
        list.map(is_allowed).collect()
    }

    fn is_kubernetes_own(&self, toleration: &Toleration) -> bool {
        (self.is_safe && workload::is_automatic(toleration))
            || self
                .from_controller
                .iter()
                .any(|added| tolerations::identity(added) == tolerations::identity(toleration))
    }

    pub(super) fn check(&self, judged: &[&ListedToleration]) -> Vec<Kind<'c>> {
        let is_allowed = self.allows(judged.iter().map(|listed| &listed.toleration));
        // Shown once, however many tolerations are refused.
        let mut shown = self.allowed;
        let violation = |(listed, _): (&&ListedToleration, bool)| {
            let (toleration, whitelist) = ((*listed).clone(), std::mem::take(&mut shown));
            Kind::Violation(Violation::TolerationNotWhitelisted { toleration, whitelist })
        };
        judged.iter().zip(is_allowed).filter(|(_, is_allowed)| !is_allowed).map(violation).collect()
    }
}

pub fn check_reserved<'c>(
    judged: &[&ListedToleration],
    reserved: &'c ReservedTaints,
    pod: &Pod,
    Context { namespace, rules, .. }: Context<'_, 'c>,
) -> Result<Vec<Finding<'c>>, LookupError> {
    let (mut found, mut placing) = (Vec::new(), Vec::new());
    if rules.contains(Rule::Placement) && reserved.has_shared {
        placing = namespace.placing_pools(&Asked::by(pod, namespace)?)?;
    }
    let is_placed = |pool| {
        placing
            .iter()
            .any(|own| own.id == pool || namespace.rules.replaced_by(own.id).is_some_and(|it| it.contains(&pool)))
    };
    let everything = tolerations::of_everything();
    for &listed in judged {
        let is_taken_as_written = !namespace.settings.is_safe() || tolerations::is_interpretable(&listed.toleration);
        let toleration = if is_taken_as_written { &listed.toleration } else { &everything };
        let mut entered = Vec::new();
        for taint in reserved.tolerated_by(toleration) {
            let is_own = match taint.every_value_but {
                None => namespace.is_member(taint.pool)? && (!taint.is_shared || is_placed(taint.pool)),
                Some(_) => {
                    let own = own_values(taint, namespace)?;
                    tolerations::single_value(toleration).is_some_and(|value| own.contains(&value))
                }
            };
            entered.extend((!is_own).then_some(taint));
        }
        entered.dedup_by_key(|taint| taint.pool);
        let Some(first) = entered.first() else { continue };
        let own_value = if first.every_value_but.is_some() { own_values(first, namespace)?.pop() } else { None };
        let source = Source::Pool(first.pool_name.clone());
        let is_member = first.is_shared && namespace.is_member(first.pool)?;
        let violation = Violation::ReservedTaint {
            toleration: listed.clone(),
            entered,
            namespace: namespace.name,
            own_value,
            is_member,
        };
        found.push(Finding::new(Rule::Tolerations, &source, Kind::Violation(violation)));
    }
    Ok(found)
}

/// The values of a reserved key that the namespace has as a member of that pool.
fn own_values<'c>(reserved: &Reserved, namespace: &'c NamespaceRules) -> Result<Vec<&'c str>, LookupError> {
    let own_pools = namespace.standing_pools()?;
    let taints = own_pools.iter().filter(|own| own.id == reserved.pool).flat_map(OwnPool::taints);
    Ok(taints.filter(|taint| taint.key == reserved.taint.key).map(|taint| taint.value.as_str()).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::testing::{Review, taint, toleration};

    fn tolerating(text: &str, compatibility: &str) -> Review {
        let pool = |name: &str| -> Value {
            json!({"name": name, "namespaces": [name], "taints": [taint(&format!("pool={name}:NoSchedule"))], "exclusive": true})
        };
        let settings = json!({"compatibility": compatibility, "pools": [pool("shop"), pool("bank")]});
        Review::of_pod(settings, json!({"tolerations": [toleration(text)]}))
    }

    #[test]
    fn only_a_member_may_tolerate_an_exclusive_taint() {
        tolerating("pool=shop", "safe").admitted();
        for text in ["pool=bank", "pool", ""] {
            tolerating(text, "safe").refused("tolerates taint pool=bank:NoSchedule of exclusive pool \"bank\"");
        }
    }

    #[test]
    fn an_unknown_field_counts_as_tolerating_everything_also_in_an_update() {
        let with = |expression: Value, compatibility| {
            let mut review = tolerating("spot", compatibility);
            review.request["object"]["spec"]["tolerations"][0]["expression"] = expression;
            review
        };
        let refusal = "with expression: \"true\"}, which podfence cannot interpret, tolerates taint pool=bank";
        with("true".into(), "safe").refused(refusal);
        with(Value::Null, "safe").admitted();
        with("true".into(), "strict").admitted();
        let stored = |expression| with(expression, "safe").request["object"].take();
        with("true".into(), "safe").updating(stored("true".into())).admitted();
        with("true".into(), "safe").updating(stored("false".into())).refused(refusal);
        with("true".into(), "safe").updating(stored(Value::Null)).refused(refusal);
    }

    #[test]
    fn a_whitelist_spares_what_pools_grant_and_under_safe_what_kubernetes_adds() {
        let with = |text, mode| tolerating(text, mode).annotated("tolerationsWhitelist", r#"[{"key": "spot"}]"#);
        let automatic = "node.kubernetes.io/memory-pressure:NoSchedule";
        with("pool=shop:NoSchedule", "strict").admitted();
        with(automatic, "safe").admitted();
        with(automatic, "strict").refused("conflict with its namespace whitelist");
        with("other", "safe").refused("{key: other, operator: Exists} is not covered");
    }
}
