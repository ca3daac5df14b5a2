//! Checks JSON against as much of JSON Schema as the API's description uses.
//!
//! It is stricter than the standard: a field or a keyword that it does not know is a mistake.

use serde_json::{Map, Value};

const NOTES: [&str; 3] = ["description", "format", "default"];

pub(super) struct Description(pub Value);

impl Description {
    /// Follows a `$ref`, if `part` is one.
    pub(super) fn resolve<'a>(&'a self, part: &'a Value) -> &'a Value {
        let target = |to: &str| self.0.pointer(&to[1..]).unwrap_or_else(|| panic!("no {to}"));
        part["$ref"].as_str().map_or(part, target)
    }

    pub(super) fn check(&self, schema: &Value, value: &Value) -> Result<(), String> {
        let schema = self.merged(schema);
        for (keyword, rule) in &schema {
            let fits = match keyword.as_str() {
                "type" => listed(rule).iter().any(|kind| is_of(kind, value)),
                "enum" => listed(rule).contains(value),
                "oneOf" => {
                    listed(rule).iter().filter(|it| self.check(it, value).is_ok()).count() == 1
                }
                "required" => {
                    let has = |name: &Value| value.get(name.as_str().unwrap()).is_some();
                    value.is_null() || listed(rule).iter().all(has)
                }
                "items" => {
                    let mut items = value.as_array().into_iter().flatten();
                    items.try_for_each(|item| self.check(rule, item)).map(|()| true)?
                }
                "properties" | "additionalProperties" => {
                    self.check_fields(&schema, value).map(|()| true)?
                }
                note => NOTES.contains(&note),
            };
            if !fits {
                return Err(format!("{value} breaks {keyword}: {rule}"));
            }
        }
        Ok(())
    }

    fn check_fields(&self, schema: &Map<String, Value>, value: &Value) -> Result<(), String> {
        value.as_object().into_iter().flatten().try_for_each(|(name, field)| {
            let named = schema.get("properties").and_then(|all| all.get(name));
            match named.or(schema.get("additionalProperties")) {
                Some(Value::Bool(true)) => Ok(()),
                Some(Value::Bool(false)) | None => Err(format!("{name} is not described")),
                Some(rule) => self.check(rule, field).map_err(|why| format!("in {name}: {why}")),
            }
        })
    }

    /// Makes one object of the parts of an `allOf`.
    fn merged(&self, schema: &Value) -> Map<String, Value> {
        let schema = self.resolve(schema);
        let Some(parts) = schema["allOf"].as_array() else {
            return schema.as_object().expect("a schema").clone();
        };
        let mut whole = Map::new();
        for (keyword, rule) in parts.iter().flat_map(|part| self.merged(part)) {
            match (whole.get_mut(&keyword), rule) {
                (Some(Value::Object(all)), Value::Object(more)) => all.extend(more),
                (Some(Value::Array(all)), Value::Array(more)) => all.extend(more),
                (_, rule) => drop(whole.insert(keyword, rule)),
            }
        }
        whole
    }
}

fn listed(rule: &Value) -> &[Value] {
    rule.as_array().map_or(std::slice::from_ref(rule), Vec::as_slice)
}

fn is_of(kind: &Value, value: &Value) -> bool {
    match value {
        Value::Null => kind == "null",
        Value::Bool(_) => kind == "boolean",
        Value::Number(number) => kind == "number" || (kind == "integer" && !number.is_f64()),
        Value::String(_) => kind == "string",
        Value::Array(_) => kind == "array",
        Value::Object(_) => kind == "object",
    }
}

#[test]
fn a_missing_a_surplus_and_a_mistyped_field_are_found() {
    use serde_json::json;
    let description =
        Description(json!({"A": {"required": ["a"], "properties": {"a": {"type": "integer"}}}}));
    let fits = |value| description.check(&json!({"$ref": "#/A"}), &value).is_ok();
    let values = [json!({"a": 1}), json!({}), json!({"a": 1, "b": 1}), json!({"a": "1"})];
    assert_eq!(values.map(fits), [true, false, false, false]);
}
