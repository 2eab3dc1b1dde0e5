//! Pods in kinds that Kubernetes does not define.

use podfence_model::manifest::{items, text, type_of};
use serde_json::Value;

/// Kinds that keep Pod templates elsewhere than at `spec.template`. In any other kind, what looks like
/// one may be a pattern, a patch or a chart's values.
const WITH_TEMPLATES: &[(&str, &[&str])] = &[
    ("", &["PodTemplate"]),
    ("apps.kruise.io", &["AdvancedCronJob", "UnitedDeployment"]),
    ("argoproj.io", &["Experiment"]),
    ("batch.volcano.sh", &["Job"]),
    ("jobset.x-k8s.io", &["JobSet"]),
    ("keda.sh", &["ScaledJob"]),
    ("kubeflow.org", &["JAXJob", "MPIJob", "PaddleJob", "PyTorchJob", "TFJob", "XGBoostJob"]),
    ("leaderworkerset.x-k8s.io", &["LeaderWorkerSet"]),
    ("ray.io", &["RayCluster", "RayJob", "RayService"]),
    ("agones.dev", &["Fleet"]),
];

/// Kinds whose Pods come from somewhere else.
const POINTERS: &[(&str, &[&str])] = &[
    ("argoproj.io", &["Application", "ApplicationSet"]),
    ("helm.cattle.io", &["HelmChart"]),
    ("helm.toolkit.fluxcd.io", &["HelmRelease"]),
    ("kustomize.config.k8s.io", &["Component", "Kustomization"]),
    ("kustomize.toolkit.fluxcd.io", &["Kustomization"]),
    ("monitoring.coreos.com", &["Alertmanager", "Prometheus", "PrometheusAgent", "ThanosRuler"]),
];

/// Kinds whose operator makes Pods even if the object says nothing about them.
const OPERATED: &[(&str, &[&str])] = &[
    ("acid.zalan.do", &["postgresql"]),
    ("agent.k8s.elastic.co", &["Agent"]),
    ("apm.k8s.elastic.co", &["ApmServer"]),
    ("beat.k8s.elastic.co", &["Beat"]),
    ("databases.spotahome.com", &["RedisFailover"]),
    ("elasticsearch.k8s.elastic.co", &["Elasticsearch"]),
    ("enterprisesearch.k8s.elastic.co", &["EnterpriseSearch"]),
    ("kafka.strimzi.io", &["Kafka", "KafkaBridge", "KafkaConnect", "KafkaMirrorMaker2", "KafkaNodePool"]),
    ("kibana.k8s.elastic.co", &["Kibana"]),
    ("logstash.k8s.elastic.co", &["Logstash"]),
    ("postgres-operator.crunchydata.com", &["PostgresCluster"]),
    ("postgresql.cnpg.io", &["Cluster", "Pooler"]),
    ("rabbitmq.com", &["RabbitmqCluster"]),
    ("redis.redis.opstreelabs.in", &["Redis", "RedisCluster", "RedisReplication", "RedisSentinel"]),
    ("sparkoperator.k8s.io", &["ScheduledSparkApplication", "SparkApplication"]),
];

/// Groups whose containers, selectors and tolerations are about the Pods of others, or about Nodes.
const WITHOUT_PODS: [&str; 11] = [
    "apiextensions.k8s.io",
    "cilium.io",
    "gatekeeper.sh",
    "kubewarden.io",
    "kueue.x-k8s.io",
    "kyverno.io",
    "metallb.io",
    "metrics.k8s.io",
    "nmstate.io",
    "projectcalico.org",
    "resource.k8s.io",
];

fn is_among(kinds: &[(&str, &[&str])], object: &Value) -> bool {
    let (group, _, kind) = type_of(object);
    kinds.iter().any(|(own, kinds)| *own == group && kinds.contains(&kind))
}

fn is_template(value: &Value) -> bool {
    value["spec"]["containers"].as_array().is_some_and(|containers| !containers.is_empty())
}

/// Where its Pod templates are, each as a path for people and as a JSON pointer.
pub fn templates(object: &Value) -> Vec<(String, String)> {
    fn search(value: &Value, path: String, pointer: String, found: &mut Vec<(String, String)>) {
        match value {
            _ if is_template(value) => found.push((path.trim_start_matches('.').into(), pointer)),
            Value::Object(members) => {
                for (key, member) in members.iter().filter(|(key, _)| *key != "status" && !key.contains(['/', '~'])) {
                    search(member, format!("{path}.{key}"), format!("{pointer}/{key}"), found);
                }
            }
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    search(item, format!("{path}[{index}]"), format!("{pointer}/{index}"), found);
                }
            }
            _ => {}
        }
    }
    let mut found = Vec::new();
    if is_template(&object["spec"]["template"]) {
        found.push(("spec.template".into(), "/spec/template".into()));
    } else if is_among(WITH_TEMPLATES, object) {
        search(object, String::new(), String::new(), &mut found);
    }
    found
}

/// The workload whose template it uses, as its kind and name.
pub fn workload_ref(object: &Value) -> Option<(&str, &str)> {
    let reference = &object["spec"]["workloadRef"];
    reference.is_object().then(|| (text(reference, "/kind"), text(reference, "/name")))
}

/// How an object without a template still leads to Pods.
pub fn hidden_pods(object: &Value) -> Option<String> {
    if is_among(POINTERS, object) {
        return Some("only points at its Pods; render it, and pass the result".into());
    }
    let group = type_of(object).0;
    if WITHOUT_PODS.iter().any(|suffix| group.ends_with(suffix)) {
        return None;
    }
    match sign_of_pods(object) {
        Some(sign) => Some(format!("holds {sign}, but no Pod template that podfence knows")),
        None => {
            is_among(OPERATED, object).then(|| "has an operator, which makes Pods that podfence cannot foresee".into())
        }
    }
}

/// The name of something in it that only a description of Pods would have.
fn sign_of_pods(value: &Value) -> Option<&str> {
    let has_image = |value: &Value| value["image"].is_string();
    let is_filled = |value: &Value| value.as_object().is_some_and(|it| !it.is_empty()) || !items(value).is_empty();
    let Value::Object(members) = value else { return items(value).iter().find_map(sign_of_pods) };
    let mut described = members.iter().filter(|(key, _)| !["metadata", "status"].contains(&key.as_str()));
    described.find_map(|(key, member)| match key.as_str() {
        "containers" | "initContainers" if items(member).iter().any(Value::is_object) => Some("containers"),
        "steps" if items(member).iter().any(has_image) => Some("containers"),
        "container" | "script" if has_image(member) => Some("containers"),
        // A Pod's is a plain map. One with these keys chooses Nodes to configure.
        "nodeSelector" if member["matchLabels"].is_object() || member["matchExpressions"].is_array() => None,
        "nodeSelector"
        | "tolerations"
        | "nodeAffinity"
        | "podAntiAffinity"
        | "topologySpreadConstraints"
        | "podTemplate"
            if is_filled(member) =>
        {
            Some(key.as_str())
        }
        "image" | "imageName" if ["replicas", "instances", "resources"].iter().any(|it| members.contains_key(*it)) => {
            Some("an image")
        }
        _ => sign_of_pods(member),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_known_kind_is_searched_for_templates() {
        let template = json!({"spec": {"containers": [{"image": "a"}]}});
        let of =
            |version, kind| json!({"apiVersion": version, "kind": kind, "spec": {"groups": [{"template": template}]}});
        assert_eq!(templates(&of("ray.io/v1", "RayCluster"))[0].0, "spec.groups[0].template");
        assert!(
            templates(&of("example.com/v1", "Other")).is_empty()
                && hidden_pods(&of("example.com/v1", "Other")).is_some()
        );
        assert_eq!(hidden_pods(&of("kyverno.io/v1", "ClusterPolicy")), None);
    }
}
