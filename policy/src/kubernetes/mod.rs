//! Kubernetes' own semantics, as the API server and the scheduler apply them. No policy here.

pub mod affinity;
pub mod labels;
pub mod pod;
pub mod tolerations;
pub mod workload;
