//! What goes wrong with a request, as one sentence with the cause and the fix.

use std::{error::Error, fmt};

use kube::core::Status;

/// The API server's answer to a request that failed.
#[derive(Clone, Debug)]
pub struct ApiError {
    /// The HTTP status.
    pub code: u16,
    /// In the API server's words.
    pub message: String,
    causes: Vec<String>,
}

impl ApiError {
    /// A proxy on the way may answer with a whole page in place of a Status.
    pub(crate) fn read(code: http::StatusCode, body: &str) -> Self {
        let status = serde_json::from_str::<Status>(body).ok().filter(|status| !status.message.is_empty());
        let status = status.unwrap_or_else(|| Status { message: code.to_string(), ..Status::default() });
        Self { code: code.as_u16(), ..status.into() }
    }

    /// What admission says, without the API server's words on who says it.
    pub fn reason(&self) -> &str {
        let ends = ["denied the request: ", "denied request: "];
        ends.iter().find_map(|end| Some(self.message.split_once(end)?.1)).unwrap_or(&self.message)
    }

    /// Priority and Fairness answers 429 too, but only a budget gives itself as the cause.
    pub fn is_disruption_budget(&self) -> bool {
        self.causes.iter().any(|cause| cause == "DisruptionBudget")
    }

    /// The Eviction API answers 500 for such a Pod, before it has done anything.
    pub fn is_several_budgets(&self) -> bool {
        self.code == 500 && self.message.contains("more than one PodDisruptionBudget")
    }

    /// Whether the request was turned away unread, and can be sent again.
    pub fn is_busy(&self) -> bool {
        self.code == 429 && !self.is_disruption_budget()
    }

    /// Whether its namespace is being deleted, and so takes nothing new.
    pub fn is_namespace_terminating(&self) -> bool {
        self.causes.iter().any(|cause| cause == "NamespaceTerminating")
    }

    /// Whether the user lacks a right. Admission answers 403 too.
    pub fn is_missing_right(&self) -> bool {
        self.code == 403 && self.message.contains(" is forbidden: User ") && self.message.contains(" cannot ")
    }

    /// Whether a quota has no room for the object.
    pub fn exceeds_quota(&self) -> bool {
        self.message.contains("exceeded quota")
    }

    /// Quotas are checked last, so an object that one of them refuses has passed every webhook and policy.
    pub fn is_from_quota(&self) -> bool {
        self.exceeds_quota() || self.message.contains("failed quota")
    }
}

impl From<Status> for ApiError {
    fn from(Status { code, message, details, .. }: Status) -> Self {
        Self { code, message, causes: details.into_iter().flat_map(|it| it.causes).map(|it| it.reason).collect() }
    }
}

impl fmt::Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let message = self.message.trim_end_matches('.');
        match self.code {
            401 => {
                f.write_str("the API server does not accept your credentials; log in again, or check the kubeconfig")
            }
            _ if self.is_missing_right() => write!(f, "{message}; have an administrator grant that right"),
            _ if self.is_busy() => f.write_str("the API server is too busy; try again later"),
            410 => write!(f, "{message}; try again"),
            500.. => write!(f, "the API server failed ({message}); check its health, and try again"),
            _ => f.write_str(message),
        }
    }
}

impl Error for ApiError {}

/// A request that got no answer, and so may or may not have been carried out.
#[derive(Debug)]
pub struct NoAnswer(String);

impl From<kube::Error> for NoAnswer {
    /// The layers around the last cause only name the library's parts.
    fn from(error: kube::Error) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn Error), |error| (*error).source());
        Self(causes.last().map(ToString::to_string).unwrap_or_default())
    }
}

impl fmt::Display for NoAnswer {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "no answer from the API server ({}); check the network and the kubeconfig", self.0)
    }
}

impl Error for NoAnswer {}

/// One of kube's, as an error that says the cause and the fix.
pub fn explained(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) => ApiError::from(*status).into(),
        other => NoAnswer::from(other).into(),
    }
}

/// The API server's own answer, if that is what went wrong.
pub fn status_of(error: &anyhow::Error) -> Option<&ApiError> {
    error.downcast_ref()
}

/// Whether the same request may succeed in a moment.
pub fn is_transient(error: &anyhow::Error) -> bool {
    error.is::<NoAnswer>() || status_of(error).is_some_and(|status| status.code >= 500 || status.is_busy())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_error_names_the_cause_and_the_fix() {
        let denied =
            r#"pods is forbidden: User "dev" cannot list resource "pods" in API group "" at the cluster scope"#;
        let status = |message: &str| json!({"status": "Failure", "message": message}).to_string();
        for (code, body, expected) in [
            (403, status(denied), &*format!("{denied}; have an administrator grant that right")),
            (403, status("pods \"a\" is forbidden: exceeded quota."), "pods \"a\" is forbidden: exceeded quota"),
            (429, "slow down".into(), "the API server is too busy; try again later"),
            (502, "<html>".into(), "the API server failed (502 Bad Gateway); check its health, and try again"),
        ] {
            assert_eq!(ApiError::read(code.try_into().unwrap(), &body).to_string(), expected);
        }
    }
}
