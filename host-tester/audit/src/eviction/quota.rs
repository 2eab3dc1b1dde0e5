//! Whether a replacement fits its namespace's quotas once the old Pod's share is free.

use anyhow::Result;
use podfence_client::{self as cluster, Client};
use serde_json::Value;

use crate::snapshot::list;

/// `refusal` is the API server's, and says what the replacement would take with a LimitRange's defaults.
pub async fn obstacle(
    client: &Client,
    namespace: &str,
    old: &Value,
    new: &Value,
    refusal: &str,
) -> Result<Option<String>> {
    Ok(match cluster::get(client, &format!("/api/v1/namespaces/{namespace}/resourcequotas")).await {
        Ok(quotas) => list(&quotas["items"]).find_map(|quota| exceeded(quota, old, new, refusal)),
        Err(error) if cluster::status_of(&error).is_some() => {
            Some("its quota is full, and you may not list ResourceQuotas".into())
        }
        Err(error) => return Err(error),
    })
}

fn exceeded(quota: &Value, old: &Value, new: &Value, refusal: &str) -> Option<String> {
    let requested = refusal.split_once("requested: ").and_then(|(_, rest)| rest.split(", ").next()).unwrap_or_default();
    let (name, status) = (quota["metadata"]["name"].as_str().unwrap_or_default(), &quota["status"]);
    let (resource, hard) = status["hard"].as_object()?.iter().find(|(resource, hard)| {
        let stated = requested.split(',').find_map(|pair| pair.strip_prefix(&format!("{resource}=")));
        let needed = stated.map_or_else(|| share(new, resource), parse);
        needed > 0 && amount(&status["used"][resource]) - share(old, resource) + needed > amount(hard)
    })?;
    let hard = hard.as_str().unwrap_or_default();
    Some(format!("its replacement would exceed {resource}={hard} of ResourceQuota {name}, even once this Pod is gone"))
}

/// What a Pod counts for under one of a quota's names.
fn share(pod: &Value, resource: &str) -> i128 {
    if matches!(resource, "pods" | "count/pods") {
        return parse("1");
    }
    let (kind, name) = resource
        .split_once('.')
        .filter(|(kind, _)| matches!(*kind, "requests" | "limits"))
        .unwrap_or(("requests", resource));
    let of = |holder: &Value| amount(&holder["resources"][kind][name]);
    let (sidecars, brief): (Vec<_>, Vec<_>) =
        list(&pod["spec"]["initContainers"]).partition(|it| it["restartPolicy"] == "Always");
    let lasting = list(&pod["spec"]["containers"]).chain(sidecars).map(of).sum();
    brief.into_iter().map(of).fold(lasting, i128::max).max(of(&pod["spec"])) + amount(&pod["spec"]["overhead"][name])
}

fn amount(quantity: &Value) -> i128 {
    quantity.as_str().map_or(0, parse)
}

/// A quantity as the API server writes it, in billionths.
fn parse(quantity: &str) -> i128 {
    let (digits, suffix) = quantity.split_at(quantity.find(|c: char| !c.is_ascii_digit()).unwrap_or(quantity.len()));
    let position = |suffixes: &[&str]| suffixes.iter().position(|it| *it == suffix).map(|at| at as u32);
    let decimal = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]).map(|at| 1000_i128.pow(at));
    let binary = position(&["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]).map(|at| 1_000_000_000 << (10 * at));
    let exponent =
        || 10_i128.checked_pow(suffix.strip_prefix('e')?.parse::<i32>().ok()?.checked_add(9)?.try_into().ok()?);
    digits.parse::<i128>().unwrap_or(0).saturating_mul(decimal.or(binary).or_else(exponent).unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_full_quota_has_room_and_an_exceeded_one_has_not() {
        let pod = json!({"spec": {"containers": [{"resources": {"requests": {"cpu": "500m", "memory": "1Gi"}}}]}});
        let fits = |resource: &str, used, hard, refusal| {
            exceeded(&json!({"status": {"used": {resource: used}, "hard": {resource: hard}}}), &pod, &pod, refusal)
                .is_none()
        };
        assert!(fits("pods", "2", "2", "") && !fits("pods", "3", "2", ""));
        assert!(fits("requests.memory", "2Gi", "2048Mi", "") && !fits("memory", "2Gi", "2e9", ""));
        assert!(
            fits("cpu", "1", "1", "requested: cpu=500m, used") && !fits("cpu", "1", "1", "requested: cpu=501m, used")
        );
        assert!(fits("services", "9", "1", ""));
    }
}
