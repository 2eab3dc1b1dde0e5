//! The CEL policies and their bindings.

use anyhow::Result;
use podfence_client::Client;
use podfence_export::{
    Settings,
    cel::{COMPILED_FIELDS, Export, Seal, admits_previous, is_idle},
};
use podfence_install::Stored;
use podfence_preview::{SETTINGS_ANNOTATION, text::some_of};
use serde_json::Value;

use super::{Host, Installed, name_of, only};

pub async fn inspect(client: &Client, settings: &Settings) -> Result<Vec<Installed>> {
    let stored = Stored::read(client).await?;
    Ok(stored.installations().into_iter().map(|name| inspect_one(name, &stored, settings)).collect())
}

fn inspect_one(name: &str, stored: &Stored, settings: &Settings) -> Installed {
    let mut installed = Installed::new(Host::Cel, name);
    let export = Export { installation: &installed.intended(settings), version: "v1", previous: None }.objects();
    let expected = installed.exported(export);
    installed.compare_policies(&expected, stored, settings);
    installed
}

impl Installed {
    /// `all` are the policies and bindings that `settings` call for.
    pub(super) fn compare_policies(&mut self, all: &[Value], stored: &Stored, settings: &Settings) {
        self.signatures.push(format!("ValidatingAdmissionPolicy '{}-", self.name));
        let (digest, mut outdated, mut has_these_settings) = (settings.digest(), Vec::new(), true);
        for expected in all {
            let Some(found) = self.counterpart(expected, stored.of_kind(expected)) else { continue };
            if let Some(carried) = found["metadata"]["annotations"][SETTINGS_ANNOTATION].as_str() {
                has_these_settings &= self.compare_settings(expected, settings, carried);
            }
            if is_idle(found) && !is_idle(expected) {
                self.flaw(expected, "matches nothing, as in monitor mode");
                continue;
            }
            self.compare(expected, "spec", &frame_of(expected), &frame_of(found));
            if admits_previous(found) {
                self.flaw(expected, "still admits what the previous settings admit; apply it without --previous");
            }
            let [compiled, written] = [expected, found].map(|object| only(&object["spec"], &COMPILED_FIELDS));
            match Seal::of(found) {
                Seal::Intact(sealed) if sealed == digest => {}
                Seal::Intact(_) => {
                    outdated.push(format!("{} {}", expected["kind"].as_str().unwrap_or_default(), name_of(found)))
                }
                Seal::Missing if compiled == written => {}
                Seal::Missing | Seal::Broken => {
                    let how = podfence_export::difference::in_manifest("spec", &compiled, &written);
                    self.flaw(expected, &format!("was edited: it {}", how.as_deref().unwrap_or("has a wrong seal")));
                }
            }
        }
        if has_these_settings && !outdated.is_empty() {
            self.flaws.push(format!("other settings were compiled into {}", some_of(outdated)));
        }
    }
}

/// A spec without its expressions.
fn frame_of(object: &Value) -> Value {
    let members = object["spec"].as_object().into_iter().flatten();
    members.filter(|(key, _)| !COMPILED_FIELDS.contains(&key.as_str())).map(|(key, it)| (key, it.clone())).collect()
}
