//! What an agent can call, and how it is described to the model.

use async_trait::async_trait;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde::Serialize;
use serde_json::{Value, json};

#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> ToolSpec;

    /// The model sees an error as the tool's result, so that it can try again. A `ModelError` or a
    /// `Failure::Environment` ends the conversation instead.
    async fn call(&self, arguments: Value) -> anyhow::Result<String>;
}

#[derive(Debug, Clone, Serialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema for the arguments.
    pub parameters: Value,
}

impl ToolSpec {
    /// A tool that takes `Args`. The doc comments of its fields become their descriptions.
    pub fn of<Args: JsonSchema>(name: impl Into<String>, description: impl Into<String>) -> Self {
        // Servers differ in their support for `$ref`.
        let settings = SchemaSettings::draft07().with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
            settings.transforms.push(Box::new(RecursiveTransform(drop_the_obvious)));
        });
        let mut schema = settings.into_generator().into_root_schema_for::<Args>();
        schema.remove("title");
        schema.remove("description");
        schema.ensure_object().entry("properties").or_insert_with(|| json!({}));
        Self { name: name.into(), description: description.into(), parameters: schema.into() }
    }
}

/// Every request pays for every schema, and these keywords tell a model nothing.
fn drop_the_obvious(schema: &mut Schema) {
    let is_empty = |value: &Value| [json!(null), json!(""), json!([])].contains(value);
    if schema.get("default").is_some_and(is_empty) {
        schema.remove("default");
    }
    if schema.get("minimum").is_some() {
        schema.remove("format");
    }
}
