//! Kubernetes' own semantics, as the API server and the scheduler apply them. No policy here.

pub mod affinity;
pub mod annotations;
pub mod labels;
pub mod namespace;
pub mod pod;
pub mod request;
pub mod tolerations;
pub mod user;
pub mod workload;
