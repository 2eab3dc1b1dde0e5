//! What a Pod may want beside a Node.

use serde_json::Value;

use crate::manifest::text;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wish {
    Nothing,
    /// To run in this one, or in none.
    RuntimeClass(Option<String>),
    PriorityClass(String),
    /// To use a Node's copy of this image.
    CachedImage(String),
}

impl Wish {
    pub fn add_to(&self, pod: &mut Value) {
        let spec = &mut pod["spec"];
        match self {
            Self::Nothing | Self::RuntimeClass(None) => {}
            Self::RuntimeClass(Some(name)) => spec["runtimeClassName"] = name.as_str().into(),
            Self::PriorityClass(name) => spec["priorityClassName"] = name.as_str().into(),
            Self::CachedImage(image) => {
                spec["containers"][0]["image"] = image.as_str().into();
                spec["containers"][0]["imagePullPolicy"] = "IfNotPresent".into();
            }
        }
    }

    /// `pod` was sent with the wish, and has been admitted.
    pub fn is_granted_in(&self, pod: &Value) -> bool {
        match self {
            Self::Nothing | Self::PriorityClass(_) => true,
            Self::RuntimeClass(name) => text(pod, "/spec/runtimeClassName") == name.as_deref().unwrap_or_default(),
            Self::CachedImage(_) => text(pod, "/spec/containers/0/imagePullPolicy") != "Always",
        }
    }
}
