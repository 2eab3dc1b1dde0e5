//! Whether a replacement fits its namespace's quotas once the old Pod's share is free.

use anyhow::Result;
use podfence_client::{self as cluster, Client};
use podfence_model::{
    items,
    quantity::{amount, parse},
};
use serde_json::Value;

/// `refusal` is the API server's, and says what the replacement would take with a LimitRange's defaults.
pub async fn obstacle(
    client: &Client,
    namespace: &str,
    old: &Value,
    new: &Value,
    refusal: &str,
) -> Result<Option<String>> {
    Ok(match cluster::get(client, &format!("/api/v1/namespaces/{namespace}/resourcequotas")).await {
        Ok(quotas) => items(&quotas["items"]).iter().find_map(|quota| exceeded(quota, old, new, refusal)),
        Err(error) if cluster::status_of(&error).is_some() => {
            Some(format!("its quota is full, and cannot be read: {error}"))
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
        items(&pod["spec"]["initContainers"]).iter().partition(|it| it["restartPolicy"] == "Always");
    let lasting = items(&pod["spec"]["containers"]).iter().chain(sidecars).map(of).sum();
    brief.into_iter().map(of).fold(lasting, i128::max).max(of(&pod["spec"])) + amount(&pod["spec"]["overhead"][name])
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
