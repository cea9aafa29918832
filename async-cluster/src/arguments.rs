//! A call's arguments as they are stored: one JSON object.

use std::collections::BTreeMap;

use serde_json::Value;
use serde_json::value::RawValue;
use springtide::cluster::backend::Arguments;

pub(crate) fn encode_object(arguments: &Arguments) -> String {
    let members: Vec<_> =
        arguments.iter().map(|(name, json)| format!("{}:{json}", Value::from(&**name))).collect();
    format!("{{{}}}", members.join(","))
}

/// The length of [`encode_object`]'s result, for names that need no escaping.
pub(crate) fn compute_encoded_size(arguments: &Arguments) -> usize {
    let member_size: usize =
        arguments.iter().map(|(name, json)| name.len() + json.len() + r#""":,"#.len()).sum();
    member_size.max(1) + 1
}

pub(crate) fn decode_object(object: &[u8]) -> Result<Arguments, String> {
    let members: BTreeMap<String, &RawValue> =
        serde_json::from_slice(object).map_err(|error| error.to_string())?;
    Ok(members.into_iter().map(|(name, json)| (name, json.get().to_owned())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn preserves_each_value_verbatim() {
        let members = [
            ("größe", "340282366920938463463374607431768211455"),
            ("to", r#"{"b":"},","a":1.10}"#),
        ];
        for count in 0..=members.len() {
            let arguments =
                members[..count].iter().map(|&(name, json)| (name.into(), json.into())).collect();
            let object = encode_object(&arguments);
            assert_eq!(object.len(), compute_encoded_size(&arguments));
            assert_eq!(decode_object(object.as_bytes()), Ok(arguments));
        }
    }
}
