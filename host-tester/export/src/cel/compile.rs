//! Constraints and settings to CEL programs. Each kind of constraint brings its fragment and fills its table.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Toleration;
use podfence_policy::{
    Demand, Policy, Right, Workload,
    constraints::{Condition, Constraint, Exemption, Members, PoolId, Requirement, Reserved, ReservedLabel, Trust},
    kubernetes::{Annotation, MIRROR_ANNOTATION, TENANT_PROBE, api_server_tolerations, daemon_tolerations},
    limits,
    settings::{Exception, Mode, Patterns, PodSecurity, Pool, Rule, Settings, variables::is_variable},
};
use serde_json::{Map, Value, json};

use super::{
    expression::{Expr, Kind, cel},
    fast_path, literal,
    program::{Program, fragment},
};

/// Pairs of tolerations that one expression can compare within the API server's cost limit.
const MOST_COMPARISONS: usize = 12_000;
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

pub fn for_daemon_sets(policy: &Policy) -> Result<Program> {
    let mut program = for_pods(policy, View::Enforced)?;
    program.include(fragment!("added-tolerations"));
    program.include(fragment!("daemon-set"));
    Ok(program)
}

pub fn for_pods(policy: &Policy, view: View) -> Result<Program> {
    let settings = policy.settings();
    let mut compiler = Compiler::new(settings, view);
    for (condition, constraint) in policy.rules().conditional_constraints() {
        compiler.add(&condition, constraint)?;
    }
    compiler.define_variables(policy);
    compiler.define_requests(policy);
    fast_path::define(&mut compiler.program, policy);
    if view == View::Forecast {
        compiler.program.include(fragment!("forecast"));
    }
    Ok(compiler.finish())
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

fn tolerations(list: &[Toleration]) -> Expr {
    literal::table(&list.iter().map(literal::toleration).collect())
}

struct Compiler<'a> {
    settings: &'a Settings,
    program: Program,
    /// Each by the name of a pool or a namespace. Values may hold a pool's variables.
    tables: BTreeMap<&'static str, Map<String, Value>>,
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

    fn add(&mut self, condition: &Condition, Constraint { requirement, source }: &Constraint) -> Result<()> {
        let owner = match condition {
            Condition::PlacedBy(PoolId(index)) => self.settings.pools[*index].name.clone(),
            Condition::InNamespace(name) => name.clone(),
            Condition::Always | Condition::Default { .. } => String::new(),
        };
        let (program, origin) = (&mut self.program, Expr::from(source.to_string().as_str()));
        let mut enter = |table, value: Value| _ = self.tables.entry(table).or_default().insert(owner.clone(), value);
        match requirement {
            Requirement::PullAlways { except } => {
                program.include(fragment!("images"));
                program.define("pullSource", origin);
                program.define_macro("isExceptedImage", &["$image"], literal::matches(except, "$image"));
            }
            Requirement::NodeSelector(labels) => {
                program.include(fragment!("selector"));
                program.include(fragment!("restored-labels"));
                let Condition::Default { yields_to, .. } = condition else {
                    program.include(fragment!("contradiction"));
                    enter("poolSelectors", json!(labels));
                    return Ok(());
                };
                program.include(fragment!("default-selector"));
                let yields_to = yields_to.iter().map(|pool| self.settings.pools[pool.0].name.as_str());
                program.define("defaultYieldsTo", &yields_to.collect::<Value>());
                program.define("clusterSelector", &json!(labels));
                program.define("clusterSelectorSource", origin);
            }
            Requirement::RequiredAffinity(terms) => {
                program.include(fragment!("affinity-edits"));
                program.include(fragment!("required-affinity"));
                program.include(fragment!("contradiction"));
                let mut demand = Demand::default();
                demand.terms.push(terms.clone());
                let entries = [
                    ("poolTerms", terms.iter().map(literal::term).collect()),
                    ("poolTermTexts", json!(demand.to_string())),
                ];
                for (table, entry) in entries {
                    let lists = self.tables.entry(table).or_default().entry(&owner).or_insert(json!([]));
                    lists.as_array_mut().into_iter().for_each(|lists| lists.push(entry.clone()));
                }
            }
            Requirement::PreferredAffinity(terms) => {
                program.include(fragment!("affinity-edits"));
                program.include(fragment!("preferred-affinity"));
                let terms = terms.iter().map(|it| json!({"weight": it.weight, "term": literal::term(&it.preference)}));
                enter("poolPreferences", terms.collect());
            }
            Requirement::SelectorWhitelist(labels) => {
                program.include(fragment!("selector-whitelist"));
                enter("selectorWhitelists", json!(labels));
                enter("selectorWhitelistSources", json!(source.to_string()));
            }
            Requirement::AllowedNodeLabels(allowed) => {
                program.include(fragment!("allowed-labels"));
                program.define_macro("isAllowedLabel", &["$key"], literal::matches(allowed, "$key"));
                let listed =
                    if allowed.0.is_empty() { "no labels".into() } else { format!("only {}", allowed.0.join(", ")) };
                program.define("allowedLabelsText", format!("{source} allows {listed}").as_str());
            }
            Requirement::DefaultTolerations(defaults) => {
                check_comparable(defaults, defaults.len(), &source.to_string())?;
                program.include(fragment!("added-tolerations"));
                program.include(fragment!("restored-tolerations"));
                program.include(fragment!("default-tolerations"));
                program.define("clusterDefaults", tolerations(defaults));
            }
            Requirement::TolerateMemoryPressure => {
                program.include(fragment!("added-tolerations"));
                program.include(fragment!("restored-tolerations"));
                program.include(fragment!("memory-pressure"));
            }
            Requirement::TolerateExtendedResources => {
                program.include(fragment!("added-tolerations"));
                program.include(fragment!("restored-tolerations"));
                program.include(fragment!("devices"));
            }
            Requirement::TolerateTaints(taints) => {
                let granted: Vec<_> = taints.iter().map(|taint| taint.toleration()).collect();
                check_comparable(&granted, granted.len(), &source.to_string())?;
                program.include(fragment!("added-tolerations"));
                program.include(fragment!("restored-tolerations"));
                program.include(fragment!("pool-tolerations"));
                enter("poolTaints", granted.iter().map(literal::toleration).collect());
            }
            Requirement::TolerationWhitelist(allowed) => {
                check_comparable(allowed, 0, &source.to_string())?;
                program.include(fragment!("toleration-limit"));
                program.include(fragment!("whitelist"));
                program.define("clusterWhitelist", tolerations(allowed));
                program.define("clusterWhitelistSource", origin);
            }
            Requirement::AvoidTaints(reserved) => {
                program.include(fragment!("toleration-limit"));
                program.include(fragment!("exclusive"));
                define_reserved(program, &reserved.all);
            }
            Requirement::NoNodeName => {
                program.include(fragment!("node-name"));
                let rule = if source.is_pool() {
                    format!("exclusive {source} implies denyNodeName")
                } else {
                    format!("{source} forbids it")
                };
                program.define("nodeNameRule", rule.as_str());
            }
            Requirement::AvoidLabels(reserved) => {
                program.include(fragment!("affinity-edits"));
                program.include(fragment!("reserved-labels"));
                program.define(
                    "reservedLabels",
                    literal::table(&reserved.iter().map(|it| reservation(it, self.settings)).collect()),
                );
            }
            Requirement::RuntimeClass(name) => {
                program.include(fragment!("runtime-class"));
                program.include(fragment!("restored-labels"));
                program.include(fragment!("restored-tolerations"));
                enter("poolClasses", json!(name));
            }
            Requirement::AllowedPriorityClasses { allowed, by_pool } => {
                program.include(fragment!("priority"));
                let for_members = by_pool.iter().map(|(pool, more)| {
                    cel(
                        "$0 in @ownPools && $1",
                        [self.settings.pools[pool.0].name.as_str().into(), literal::matches(more, "$name")],
                    )
                });
                let is_allowed = Expr::any([literal::matches(allowed, "$name")].into_iter().chain(for_members));
                program.define_macro("isAllowedPriority", &["$name"], is_allowed);
            }
            // Bindings have a program of their own.
            Requirement::TrustedBinders(_) => {}
        }
        Ok(())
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
        let selecting = on_request.iter().filter_map(|(name, request)| Some((*name, request.pod_selector.as_ref()?)));
        let selecting = selecting.map(|(name, selector)| (name, literal::selects(selector, "@podLabels")));
        let resources =
            by_pool(self.settings, |pool| pool.on_request.iter().flat_map(|it| it.resources.clone()).collect());
        self.program.define("replacedPools", literal::table(&replaced.collect()));
        self.program.define("poolsNamedByLabels", literal::names_where(selecting));
        let by_pattern = on_request.iter().map(|(name, request)| {
            let patterns = Patterns(request.resources.iter().filter(|it| it.contains('*')).cloned().collect());
            cel("$pool == $0 && $1", [(*name).into(), literal::matches(&patterns, "$name")])
        });
        let by_name = cel("$name in @poolResources[?$pool].orValue([])", []);
        self.program.define_macro(
            "isResourceOf",
            &["$pool", "$name"],
            Expr::any([by_name].into_iter().chain(by_pattern)),
        );
        self.program.define("poolResources", resources);
        let for_claims = on_request.iter().filter(|(_, request)| request.resource_claims).map(|(name, _)| *name);
        self.program.define("poolsForClaims", &for_claims.collect::<Value>());
        self.define_steps("askSteps", "askedDirectly", "askAgain", on_request.len().min(MOST_ASK_ROUNDS));
    }

    /// Defines `list` as `first`, and what `step` makes of each item to get the next.
    fn define_steps(&mut self, list: &str, first: &str, step: &str, count: usize) {
        let mut items = vec![Kind::Variable(first.into()).of([])];
        for index in 0..count {
            let name = format!("{step}{}", index + 1);
            self.program.define(&name, Kind::Macro(step.into()).of([items[index].clone(), (&json!(index)).into()]));
            items.push(Kind::Variable(name).of([]));
        }
        self.program.define(list, Kind::List.of(items));
    }

    fn finish(mut self) -> Program {
        let pools = &self.settings.pools;
        let lists: usize = pools.iter().map(|pool| pool.required_terms().len()).sum();
        self.define_steps("termSteps", "ownTerms", "narrowed", lists.min(MOST_TERM_LISTS));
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

/// In the form that `reserved-labels.cel` reads.
fn reservation(label: &ReservedLabel, settings: &Settings) -> Value {
    let elsewhere = literal::term(&label.elsewhere[0])[0].take();
    let mut there = elsewhere.clone();
    there["operator"] = if elsewhere["operator"] == "NotIn" { "In" } else { "Exists" }.into();
    json!({
        "elsewhere": elsewhere,
        "there": there,
        "text": Demand { terms: vec![label.elsewhere.to_vec()], ..Demand::default() }.to_string(),
        "pool": label.owners.first().map(|(pool, _)| &**pool),
        "owners": label.owners.iter().map(|(pool, value)| (value, &**pool)).collect::<Value>(),
        "settledBy": settings.pools.iter().filter(|pool| label.is_settled_by(pool)).map(|pool| &*pool.name).collect::<Value>(),
    })
}

fn define_reserved(program: &mut Program, all: &[Reserved]) {
    let (mut taints, mut positions) = (Vec::new(), BTreeMap::<_, BTreeMap<_, Vec<_>>>::new());
    for (position, Reserved { pool_name, taint, every_value_but, .. }) in all.iter().enumerate() {
        let mut entry = json!({"pool": **pool_name, "key": taint.key, "value": taint.value, "effect": taint.effect});
        json_patch::merge(&mut entry, &json!({"fixedValues": every_value_but}));
        taints.push(entry);
        let value = if every_value_but.is_some() { "*" } else { &taint.value };
        positions.entry(&taint.key).or_default().entry(value).or_default().push(position);
    }
    program.define("reservedTaints", literal::table(&taints.into()));
    program.define("reservedAt", literal::table(&json!(positions)));
}

/// `added` of them become the Pod's, beside the few that it has anyway.
fn check_comparable(list: &[Toleration], added: usize, source: &str) -> Result<()> {
    const USUAL: usize = 16;
    const EXACT_IN_JSON: u64 = 1 << 53;
    ensure!(
        list.len() * (added + USUAL) <= MOST_COMPARISONS,
        "{source} has {} tolerations, too many for the API server's limit on the cost of CEL; replace some by one with \
         operator Exists, or choose another host",
        list.len()
    );
    ensure!(
        list.iter().filter_map(|it| it.toleration_seconds).all(|seconds| seconds.unsigned_abs() < EXACT_IN_JSON),
        "{source} has a tolerationSeconds too large for CEL to write; leave it out to mean for ever"
    );
    Ok(())
}
