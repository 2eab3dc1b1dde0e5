//! Ties a stored policy to the settings that it was compiled from.
//!
//! Another release compiles the same settings to other expressions, so those cannot simply be compared. A seal shows
//! an edit; it is no signature, and whoever may write the policy can forge it.

use serde_json::{Value, json};

use crate::settings::checksum;

const DIGEST: &str = "podfence/settings-digest";
const SEAL: &str = "podfence/seal";

/// The fields of a policy's spec that hold what the compiler wrote. The API server adds no defaults to them.
pub const COMPILED_FIELDS: [&str; 5] = ["matchConditions", "variables", "validations", "mutations", "auditAnnotations"];

/// What a stored policy's seal shows.
#[derive(Debug, PartialEq)]
pub enum Seal<'a> {
    /// It has none.
    Missing,
    /// Its expressions are not those that were sealed.
    Broken,
    /// It is as it was compiled, from the settings with this digest.
    Intact(&'a str),
}

fn seal_for(policy: &Value, digest: &str) -> String {
    checksum(&json!([digest, policy["metadata"]["name"], COMPILED_FIELDS.map(|field| &policy["spec"][field])]))
}

pub fn seal(policy: &mut Value, digest: &str) {
    policy["metadata"]["annotations"] = json!({DIGEST: digest, SEAL: seal_for(policy, digest)});
}

impl<'a> Seal<'a> {
    /// That of the settings, if it is intact.
    pub fn digest(self) -> Option<&'a str> {
        if let Self::Intact(digest) = self { Some(digest) } else { None }
    }

    /// Reads and checks it.
    pub fn of(policy: &'a Value) -> Self {
        match [DIGEST, SEAL].map(|key| policy["metadata"]["annotations"][key].as_str()) {
            [None, None] => Self::Missing,
            [Some(digest), Some(seal)] if seal == seal_for(policy, digest) => Self::Intact(digest),
            _ => Self::Broken,
        }
    }
}
