//! One program for each kind of request. `emit` adds the constraints, and this adds what they share.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::core::v1::Toleration;
use podfence_policy::{
    Demand, Policy, Right, Workload,
    constraints::{Exemption, Members, PoolId, Trust},
    kubernetes::{Annotation, MIRROR_ANNOTATION, TENANT_PROBE, api_server_tolerations, daemon_tolerations},
    limits,
    settings::{Exception, Mode, PodSecurity, Pool, Rule, Settings, variables::is_variable},
};
use serde_json::{Map, Value, json};

use crate::{
    cost::{self, MOST_COMPARISONS, MOST_POOLS, MOST_REQUIREMENTS},
    emit::{Effect, emit},
    expression::{Expr, Kind, cel},
    fast_path, literal,
    program::{Program, fragment},
};

/// CEL has no loop that carries a result, so these two are written out step by step.
const MOST_TERM_LISTS: usize = 8;
const MOST_ASK_ROUNDS: usize = 4;

/// Which exceptions lift a rule.
#[derive(Clone, Copy, PartialEq)]
pub enum View {
    /// All of them.
    Enforced,
    /// Those in `skip` only: what enforcement would do once nothing merely warns.
    Forecast,
}

/// For writes to Namespaces: the guard, their annotations, and the Pod Security labels.
pub fn for_namespaces(policy: &Policy, view: View) -> Program {
    let (settings, mut program) = (policy.settings(), common(policy.settings()));
    program.include(fragment!("namespace"));
    let levels = settings.pod_security.modes().map(|(mode, level)| (PodSecurity::label(mode), level.name()));
    program.define("defaultLevels", &levels.collect::<Value>());
    if let Some(trust) = Trust::of_namespace_guard(settings) {
        define_trust(&mut program, &trust);
        program.include(fragment!("guard"));
        program.define("mayCreate", literal::has_any(&[Right::CREATE_NAMESPACES]));
        program.define("adviceOnCreating", trust.advice_on_creating().as_str());
        let is_covered = |it: &Exception| Members::of_exception(it).map(literal::is_member);
        let covering = settings.exceptions.iter().filter_map(|it| Some((it.name.as_str(), is_covered(it)?)));
        program.define("coveringExceptions", literal::names_where(covering));
        program.define("guardedLabels", by_pool(settings, |pool| json!(pool.variable_labels())));
    }
    if view == View::Forecast {
        program.include(fragment!("forecast"));
    }
    program
}

/// Has a program for Namespaces also keep untrusted users from setting the label `key`.
pub fn guard_label(program: &mut Program, key: &str) {
    program.include(fragment!("gatekeeper-namespaces"));
    program.define("ignoreLabel", key);
}

/// For a policy that has nothing to refuse.
pub fn admitting_everything() -> Program {
    let mut program = Program::default();
    program.define("violations", &json!([]));
    program.define("refusal", "");
    program
}

/// It admits every Binding if the guard is off.
pub fn for_bindings(policy: &Policy, view: View) -> Program {
    let settings = policy.settings();
    let mut compiler = Compiler::new(settings, view);
    compiler.program.include(fragment!("bindings"));
    match Trust::of_binding_guard(settings) {
        Some(trust) => define_trust(&mut compiler.program, &trust),
        None => {
            compiler.program.define("violations", &json!([]));
            compiler.program.define("refusal", "");
        }
    }
    compiler.program
}

fn define_trust(program: &mut Program, trust: &Trust) {
    program.include(fragment!("trust"));
    program.define("tenantProbe", TENANT_PROBE);
    program.define("namesTenantProbe", literal::is_tenant_probe());
    program.define("isListed", literal::is_listed(trust, "@requester", "@requesterGroups"));
    program.define("hasTrustedRight", literal::has_any(trust.trusted_rights()));
    program.define("guardAdvice", trust.advice().as_str());
}

/// For the templates of DaemonSets.
pub fn for_daemon_sets(policy: &Policy) -> Result<Program> {
    let mut program = for_pods(policy, View::Enforced)?;
    program.include(fragment!("added-tolerations"));
    program.include(fragment!("daemon-set"));
    Ok(program)
}

/// For Pods and workloads. Fails if a list is too long for CEL.
pub fn for_pods(policy: &Policy, view: View) -> Result<Program> {
    cost::check(policy)?;
    let settings = policy.settings();
    let mut compiler = Compiler::new(settings, view);
    let mut effects = Vec::new();
    for (condition, constraint) in policy.rules().conditional_constraints() {
        effects.push(emit(&mut compiler, &condition, constraint)?);
    }
    compiler.define_variables(policy);
    compiler.define_requests(policy);
    fast_path::define(&mut compiler.program, policy, effects.iter().map(|effect| &effect.fast_path));
    if view == View::Forecast {
        compiler.program.include(fragment!("forecast"));
    }
    let program = compiler.finish();
    let (for_verdict, for_edits) = (program.variables_read_by("violations"), program.variables_read_by("generalEdits"));
    for Effect { refuses_by, edits_by, .. } in &effects {
        assert!(refuses_by.is_none_or(|name| for_verdict.contains(name)), "pod.cel's verdict lacks {refuses_by:?}");
        assert!(edits_by.is_none_or(|name| for_edits.contains(name)), "pod.cel's edits lack {edits_by:?}");
    }
    Ok(program)
}

fn common(settings: &Settings) -> Program {
    let mut program = Program::default();
    program.include(fragment!("helpers"));
    program.include(fragment!("annotations"));
    for (name, text) in [
        ("annotationPrefix", Annotation::NodeSelector.key().split_inclusive('/').next().unwrap_or_default()),
        ("selectorKey", Annotation::NodeSelector.key()),
        ("defaultsKey", Annotation::DefaultTolerations.key()),
        ("whitelistKey", Annotation::TolerationsWhitelist.key()),
        ("selectorForm", Annotation::NodeSelector.form()),
        ("tolerationsForm", Annotation::DefaultTolerations.form()),
    ] {
        program.define(name, text);
    }
    let exempt = &settings.exempt;
    let by_requester =
        [literal::matches(&exempt.users, "@requester"), literal::matches_any(&exempt.groups, "@requesterGroups")];
    program.define("isExemptNamespace", literal::matches(&exempt.all_namespaces(), "@namespaceName"));
    program.define("isExemptRequester", Expr::any(by_requester));
    program.define("isExempt", cel("@isExemptNamespace || @isExemptRequester", []));
    match &settings.pools[..] {
        // With a name for the condition, the rules are folded for both of its values.
        [only] => {
            program.define("isInPool", literal::is_member(Members::of_pool(only)));
            program.define("ownPools", literal::names_where([(only.name.as_str(), cel("@isInPool", []))]));
        }
        pools => program.define("ownPools", literal::pools_of_namespace(pools)),
    }
    program
}

/// A table without the pools for which `entry` gives an empty list.
fn by_pool(settings: &Settings, entry: impl Fn(&Pool) -> Value) -> Expr {
    let entries = settings.pools.iter().map(|pool| (&pool.name, entry(pool)));
    literal::table(&entries.filter(|(_, entry)| *entry != json!([])).collect())
}

pub fn tolerations(list: &[Toleration]) -> Expr {
    literal::table(&list.iter().map(literal::toleration).collect())
}

pub struct Compiler<'a> {
    pub settings: &'a Settings,
    pub program: Program,
    /// Each by the name of a pool or a namespace. Values may hold a pool's variables.
    pub tables: BTreeMap<&'static str, Map<String, Value>>,
}

impl<'a> Compiler<'a> {
    fn new(settings: &'a Settings, view: View) -> Self {
        let mut compiler = Self { settings, program: common(settings), tables: BTreeMap::new() };
        compiler.define_what_kubernetes_does();
        compiler.define_exceptions(view);
        compiler
    }

    fn define_what_kubernetes_does(&mut self) {
        let program = &mut self.program;
        for fragment in
            [fragment!("pod"), fragment!("pools"), fragment!("terms"), fragment!("tolerations"), fragment!("fast-path")]
        {
            program.include(fragment);
        }
        let judged = || Workload::ALL.into_iter().filter(|kind| kind.is_judged_early());
        let exempt = judged().filter(|kind| Exemption::covers_controller(&self.settings.exempt, *kind));
        for (name, value) in [
            ("controllers", judged().map(|kind| (kind.group_and_kind().1, kind.controller())).collect()),
            ("controllerGroups", json!(Workload::CONTROLLER_GROUPS)),
            ("exemptKinds", exempt.map(|kind| kind.group_and_kind().1).collect()),
            ("mirrorKey", json!(MIRROR_ANNOTATION)),
            ("mostTerms", json!(limits::AFFINITY_TERMS)),
            ("mostTolerations", json!(limits::TOLERATIONS)),
            ("mostComparisons", json!(MOST_COMPARISONS)),
            ("mostPools", json!(MOST_POOLS)),
            ("mostRequirements", json!(MOST_REQUIREMENTS)),
            ("namespaceDefaults", json!([])),
        ] {
            program.define(name, &value);
        }
        program.define("apiServerTolerations", tolerations(&api_server_tolerations()));
        program.define("plainDaemonTolerations", tolerations(&daemon_tolerations(false)));
        let of_host_network = daemon_tolerations(true).into_iter().filter(|it| !daemon_tolerations(false).contains(it));
        program.define("hostNetworkTolerations", tolerations(&Vec::from_iter(of_host_network)));
    }

    fn define_exceptions(&mut self, view: View) {
        let applies = |it: &Exception| {
            let by_name = it.users.iter().map(|users| literal::matches(users, "@sender"));
            let by_group = it.groups.iter().map(|groups| literal::matches_any(groups, "@senderGroups"));
            let conditions = [
                Members::of_exception(it).map(literal::is_member),
                it.has_who().then(|| Expr::any(by_name.chain(by_group))),
                (it.daemon_sets.is_some() || it.pod_selector.is_some()).then(|| cel("!@isBinding", [])),
                it.daemon_sets.as_ref().map(|names| literal::matches_any(names, "@daemonSets")),
                it.pod_selector.as_ref().map(|selector| literal::selects(selector, "@podLabels")),
            ];
            Expr::all(conditions.into_iter().flatten())
        };
        let exceptions = &self.settings.exceptions;
        self.program.define("exceptions", literal::names_where(exceptions.iter().map(|it| (&*it.name, applies(it)))));
        let is_any_of = |is_wanted: &dyn Fn(&Exception) -> bool| {
            let names: Value = exceptions.iter().filter(|it| is_wanted(it)).map(|it| it.name.as_str()).collect();
            cel("@exceptions.exists(name, name in $0)", [(&names).into()])
        };
        for rule in Rule::ALL {
            let lifts =
                |it: &Exception| it.lifted_rules().contains(rule) && (view == View::Enforced || it.mode == Mode::Skip);
            let name = format!("enforces{rule:?}");
            self.program.define(&name, cel("!$0", [is_any_of(&lifts)]));
        }
        self.program.define("hasExceptionsByLabel", exceptions.iter().any(|it| it.pod_selector.is_some()));
        self.program.define("isOnlyWarned", is_any_of(&|it| it.mode == Mode::Warn));
    }

    fn define_variables(&mut self, policy: &Policy) {
        let (pools, mut taken) = (&self.settings.pools, Map::new());
        for (index, pool) in pools.iter().enumerate() {
            let Some(fixed) = policy.rules().taken_from(PoolId(index)) else { continue };
            self.program.include(fragment!("variables"));
            let values =
                pool.values().into_iter().filter(|value| is_variable(value)).map(|value| (value, value.as_str()));
            self.tables.entry("poolValues").or_default().insert(pool.name.clone(), values.collect());
            let clashes = fixed.iter().flat_map(|(owner, taint)| {
                let own = pool.taints.iter().filter(move |own| own.key == taint.key && is_variable(&own.value));
                own.map(move |own| json!({"written": own.value, "value": taint.value, "what": format!("taint {taint}"), "owner": pools[owner.0].name}))
            });
            let reserved = pool.reservation().filter(|(_, value)| is_variable(value));
            let labels = reserved.into_iter().flat_map(|(key, written)| {
                let fixed = pools.iter().filter_map(move |other| Some((other, other.selected(key).filter(|it| !is_variable(it))?)));
                fixed.map(move |(other, value)| json!({"written": written, "value": value, "what": format!("label {key}={value}"), "owner": other.name}))
            });
            taken.insert(pool.name.clone(), clashes.chain(labels).collect());
        }
        self.program.define("takenValues", literal::table(&taken.into()));
        self.program.define("poolLabels", by_pool(self.settings, |pool| json!(pool.variable_labels())));
    }

    fn define_requests(&mut self, policy: &Policy) {
        let on_request =
            self.settings.pools.iter().filter_map(|pool| Some((pool.name.as_str(), pool.on_request.as_ref()?)));
        let on_request: Vec<_> = on_request.collect();
        if !policy.rules().has_pools_on_request() {
            return;
        }
        self.program.include(fragment!("on-request"));
        let replaced = on_request.iter().map(|(name, request)| (*name, json!(request.replaces)));
        self.program.define("replacedPools", literal::table(&replaced.collect()));
        let selecting = on_request.iter().filter_map(|(name, request)| Some((*name, request.pod_selector.as_ref()?)));
        let selecting = selecting.map(|(name, selector)| (name, literal::requirements(selector)));
        self.program.define("poolPodSelectors", literal::table(&selecting.collect()));
        let resources = |pool: &Pool, is_wild| {
            let all = pool.on_request.iter().flat_map(|it| &it.resources);
            Vec::from_iter(all.filter(|name| name.contains('*') == is_wild).cloned())
        };
        let ends = |name: &String| json!([name.split('*').next(), name.rsplit('*').next(), literal::regex_of(name)]);
        self.program.define("poolResources", by_pool(self.settings, |pool| json!(resources(pool, false))));
        let patterns = by_pool(self.settings, |pool| resources(pool, true).iter().map(ends).collect());
        self.program.define("poolResourcePatterns", patterns);
        let for_claims = on_request.iter().filter(|(_, request)| request.resource_claims).map(|(name, _)| *name);
        self.program.define("poolsForClaims", &for_claims.collect::<Value>());
        self.define_steps("askSteps", "askedDirectly", "askAgain", on_request.len().min(MOST_ASK_ROUNDS));
    }

    /// Defines `list` as `first`, and what `step` makes of each item, its position and the one before it, to get the next.
    fn define_steps(&mut self, list: &str, first: &str, step: &str, count: usize) {
        let mut items = vec![Kind::Variable(first.into()).of([])];
        for index in 0..count {
            let name = format!("{step}{}", index + 1);
            let [last, before] = [index, index.saturating_sub(1)].map(|at| items[at].clone());
            self.program.define(&name, Kind::Macro(step.into()).of([last, (&json!(index)).into(), before]));
            items.push(Kind::Variable(name).of([]));
        }
        self.program.define(list, Kind::List.of(items));
    }

    fn finish(mut self) -> Program {
        let pools = &self.settings.pools;
        let lists: usize = pools.iter().map(|pool| pool.required_terms().len()).sum();
        self.define_steps("termSteps", "ownTerms", "narrowed", lists.min(MOST_TERM_LISTS));
        if cost::requirements_of(&Vec::from_iter(pools)) <= MOST_REQUIREMENTS {
            self.program.define("hasTooManyRequirements", false);
        }
        if pools.len() <= MOST_POOLS {
            self.program.define("hasTooManyPools", false);
        }
        let sharing = pools.iter().filter(|pool| pool.shares_its_taints());
        self.program.define("sharingPools", &sharing.map(|pool| &*pool.name).collect::<Value>());
        let demands = pools.iter().map(|pool| (pool.name.clone(), json!(Demand::of_pool(pool).to_string())));
        self.tables.insert("poolDemands", demands.collect());
        for shared in ["poolSelectors", "poolTerms", "poolTaints"] {
            self.tables.entry(shared).or_default();
        }
        for (name, table) in self.tables {
            self.program.define(name, literal::table_of_pool_values(&table.into()));
        }
        self.program
    }
}
