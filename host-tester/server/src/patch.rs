//! The JSON Patch between two texts that are mostly the same, without parsing what is the same.

use std::collections::BTreeMap;

use podfence_model::json;
use serde_json::{Map, Value, value::RawValue};

pub fn between(before: &RawValue, after: &RawValue) -> Option<json_patch::Patch> {
    let (before, after) = differences(Some(before), Some(after))?;
    Some(json_patch::diff(&before, &after))
}

/// Both values, with null standing in for each part that they spell alike.
fn differences(before: Option<&RawValue>, after: Option<&RawValue>) -> Option<(Value, Value)> {
    let [before, after] = [before, after].map(|raw| raw.map_or("null", RawValue::get));
    match (before.as_bytes(), after.as_bytes()) {
        _ if before == after => Some((Value::Null, Value::Null)),
        ([b'{', ..], [b'{', ..]) => {
            let members = |text| serde_json::from_str::<BTreeMap<String, &RawValue>>(text).ok();
            let (before, mut after) = (members(before)?, members(after)?);
            let (mut old, mut new) = (Map::new(), Map::new());
            for (key, value) in before {
                let kept = after.remove(&key);
                let pair = differences(Some(value), kept)?;
                new.extend(kept.map(|_| (key.clone(), pair.1)));
                old.insert(key, pair.0);
            }
            for (key, value) in after {
                new.insert(key, json::parse(value.get()).ok()?);
            }
            Some((old.into(), new.into()))
        }
        ([b'[', ..], [b'[', ..]) => {
            let items = |text| serde_json::from_str::<Vec<&RawValue>>(text).ok();
            let (before, after) = (items(before)?, items(after)?);
            let pairs = (0..before.len().max(after.len()))
                .map(|at| differences(before.get(at).copied(), after.get(at).copied()));
            let (mut old, mut new): (Vec<_>, Vec<_>) = pairs.collect::<Option<_>>()?;
            old.truncate(before.len());
            new.truncate(after.len());
            Some((old.into(), new.into()))
        }
        _ => Some((json::parse(before).ok()?, json::parse(after).ok()?)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_any_value_into_any_other() {
        let texts = [
            r#"{"a": null, "b/~": [1, {"x": [2]}], "c": {"d": "e"}}"#,
            r#"{"b/~": [1, {"x": [2, null]}, [3]], "c": {"d": "e", "f": null}}"#,
            r#"{"a": {"x": 1}, "b/~": [{"x": [2]}], "c": {"d": null}}"#,
            r#"{"a": [], "c": 7}"#,
            "{}",
        ];
        for (before, after) in texts.iter().flat_map(|before| texts.iter().map(move |after| (before, after))) {
            let patch = between(serde_json::from_str(before).unwrap(), serde_json::from_str(after).unwrap()).unwrap();
            let mut patched = json::parse(before).unwrap();
            json_patch::patch(&mut patched, &patch).unwrap();
            assert_eq!((patched, patch.is_empty()), (json::parse(after).unwrap(), before == after));
        }
    }
}
