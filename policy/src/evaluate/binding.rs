//! `bindingGuard`: a Binding puts a Pod on any Node, whatever its taints.

use crate::{
    constraints::{AuthorizerError, Rules, Source, Stage, Trust},
    findings::{Error, Finding, Kind, Violation},
    kubernetes::User,
};

/// For a user who is not known to be trusted. `doubt` is why the authorizer could not say, which matters only if no
/// exception lifts the guard.
pub fn evaluate<'c>(
    trust: &Trust,
    user: &User,
    doubt: Option<&AuthorizerError>,
    rules: Rules,
) -> Result<Vec<Finding<'c>>, Error> {
    let rule = Stage::Binding.rule();
    if !rules.contains(rule) {
        return Ok(Vec::new());
    }
    if let Some(doubt) = doubt {
        return Err(doubt.clone().into());
    }
    let violation = Violation::Binding { user: user.username.clone(), trust: trust.clone() };
    Ok(vec![Finding::new(rule, &Source::setting(trust.setting), Kind::Violation(violation))])
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::{kubernetes::Right, testing::Review};

    fn binding(guard: Value, rights: &[Right]) -> Review {
        let settings = json!({"denyNodeName": true, "bindingGuard": guard});
        Review::of(settings, "", "Binding", json!({})).with_rights(rights)
    }

    #[test]
    fn by_default_either_cluster_wide_right_is_trust() {
        binding(Value::Null, &[Right::BIND_PODS]).without_namespace().admitted();
        binding(Value::Null, &[Right::CREATE_BINDINGS]).admitted();
        binding(Value::Null, &[Right::UPDATE_NAMESPACES]).refused("whoever may create pods/binding cluster-wide");
        binding(json!(false), &[]).admitted();
    }

    #[test]
    fn a_listed_guard_trusts_a_right_only_if_it_says_so() {
        binding(json!({}), &Right::ALL).refused("leaves that to its trustedUsers and trustedGroups");
        binding(json!({"clusterWide": true}), &Right::ALL).admitted();
        binding(json!({"clusterWide": true, "trustedUsers": ["dev"]}), &[]).admitted();
    }

    #[test]
    fn it_is_on_by_default_only_where_node_name_is_refused() {
        Review::of(json!({}), "", "Binding", json!({})).admitted();
        Review::of(json!({"bindingGuard": true}), "", "Binding", json!({})).refused("may not bind");
    }

    #[test]
    fn an_authorizer_that_fails_trusts_nobody_and_stops_nobody_who_needs_no_answer() {
        let mut review = binding(Value::Null, &[]).without_authorizer();
        review.refused("cannot ask the cluster whether user \"dev\" may create pods/binding cluster-wide");
        review.settings["exceptions"] = json!([{"name": "own", "namespaces": ["shop"], "rules": ["nodeName"]}]);
        review.admitted();
        let mut scheduler = binding(Value::Null, &[]).without_authorizer();
        scheduler.request["userInfo"]["username"] = "system:kube-scheduler".into();
        scheduler.admitted();
    }

    #[test]
    fn only_a_dry_run_of_the_probe_loses_its_senders_trust() {
        let mut review = binding(Value::Null, &Right::ALL);
        review.request["userInfo"]["groups"] = json!(["system:masters"]);
        review.request["name"] = crate::kubernetes::TENANT_PROBE.into();
        review.admitted();
        review.request["dryRun"] = true.into();
        review.refused("may not bind");
    }
}
