//! Mends harmless slips in a call's arguments, where the tool's schema leaves one reading.

use serde_json::Value;

pub fn mend(value: &mut Value, schema: &Value) {
    let shapes = shapes(schema);
    let allows = |kind: &str| {
        shapes
            .iter()
            .any(|shape| shape["type"] == kind || list(&shape["type"]).any(|listed| listed == kind))
    };
    if let Value::String(text) = value {
        if allows("string") {
            if let Some(word) = spelling(text, &shapes) {
                *text = word.to_owned();
            }
        } else if let Ok(parsed) = serde_json::from_str::<Value>(text)
            && kinds(&parsed).iter().any(|kind| allows(kind))
        {
            *value = parsed;
        } else if allows("array") && !text.trim_start().starts_with('[') && !text.is_empty() {
            *value = Value::Array(vec![value.take()]);
        }
    }
    for shape in shapes {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| mend(item, &shape["items"])),
            Value::Object(fields) => {
                let is_required = |name: &str| list(&shape["required"]).any(|it| it == name);
                // A null for an optional field means that it was left out.
                fields.retain(|name, field| {
                    !field.is_null() || shape["properties"][name].is_null() || is_required(name)
                });
                for (name, field) in fields {
                    mend(field, &shape["properties"][name]);
                }
            }
            _ => {}
        }
    }
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// The schema and all its alternatives.
fn shapes(schema: &Value) -> Vec<&Value> {
    let alternatives = ["oneOf", "anyOf", "allOf"].into_iter().flat_map(|key| list(&schema[key]));
    [schema].into_iter().chain(alternatives.flat_map(shapes)).collect()
}

fn kinds(value: &Value) -> &'static [&'static str] {
    match value {
        Value::Null => &["null"],
        Value::Bool(_) => &["boolean"],
        Value::Number(_) => &["integer", "number"],
        Value::String(_) => &["string"],
        Value::Array(_) => &["array"],
        Value::Object(_) => &["object"],
    }
}

/// The one allowed word that differs from `text` only in letter case and separators.
fn spelling<'a>(text: &str, shapes: &[&'a Value]) -> Option<&'a str> {
    let bare = |word: &str| word.to_lowercase().replace([' ', '_', '-'], "");
    let words = shapes.iter().flat_map(|shape| list(&shape["enum"]).chain([&shape["const"]]));
    let mut alike = words.filter_map(Value::as_str).filter(|word| bare(word) == bare(text));
    alike.next().filter(|_| alike.next().is_none())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::agent::ToolSpec;
    use crate::domain::Scenario;

    fn mended(mut arguments: Value) -> Value {
        mend(&mut arguments, &ToolSpec::of::<Scenario>("submit", "").parameters);
        arguments
    }

    #[test]
    fn slips_with_one_reading_are_mended() {
        let slips = json!({
            "category": "Safety", "faults": "[\"NodeCrash\", \"message drop\"]",
            "steps": "elect a leader", "nodes": "4", "faulty_nodes": null,
        });
        let meant = json!({
            "category": "safety", "faults": ["node_crash", "message_drop"],
            "steps": ["elect a leader"], "nodes": 4,
        });
        assert_eq!(mended(slips), meant);
    }

    #[test]
    fn text_and_real_mistakes_are_left_alone() {
        let arguments = json!({
            "name": "[1]", "category": "not safety", "faults": "[\"node_crash\"",
            "nodes": "four", "impact": null,
        });
        assert_eq!(mended(arguments.clone()), arguments);
    }
}
