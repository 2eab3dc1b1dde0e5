//! The module's cost for objects as an API server sends them, with their defaults and managed fields.

use podfence_e2e::{
    cluster::Cluster,
    meter::{Meter, TYPICAL_BUDGET},
    objects::{annotated_namespace, merged, service_pod, tenant, tenants_pool},
};
use serde_json::json;

#[test]
fn a_typical_pod_stays_within_the_budget_of_instructions() {
    let (cluster, meter) = (Cluster::start(&[]), Meter::default());
    let shop = cluster.store(&merged(annotated_namespace("shop"), tenant("shop")));
    let request = cluster.request_for(&service_pod("shop", 2, 12));

    for settings in [
        json!({}),
        json!({"pools": [tenants_pool()]}),
        json!({"pools": [merged(tenants_pool(), json!({"reservedLabel": "pool"}))]}),
    ] {
        let measured = meter.validate(&request, &settings, &shop);
        assert!(measured.reply["mutated_object"].is_object());
        assert!(measured.instructions < TYPICAL_BUDGET, "{} instructions with {settings}", measured.instructions);
    }
}
