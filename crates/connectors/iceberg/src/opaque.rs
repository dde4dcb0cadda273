//! Columns of other engines whose types the `iceberg` crate cannot parse, such as `geometry` and `unknown`.
//!
//! In memory such a column is a `variant`, which Tenon neither reads nor writes, with its true form in its comment.
//! That is put back wherever a schema is stored.

use std::borrow::Cow;

use iceberg::spec::{NestedField, Type};
use memchr::memmem;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const MARK: &str = "\0opaque:";

/// For JSON that has a table's metadata at `pointer`.
pub fn parse<T: DeserializeOwned>(json: &[u8], pointer: &str) -> serde_json::Result<T> {
    serde_json::from_slice(json).or_else(|error| {
        let mut whole: Value = serde_json::from_slice(json)?;
        let schemas = whole.pointer_mut(&format!("{pointer}/schemas")).and_then(Value::as_array_mut);
        for field in schemas.into_iter().flatten().flat_map(fields_of) {
            if NestedField::deserialize(&*field).is_err() {
                let doc = format!("{MARK}{field}");
                let (id, name) = (&field["id"], &field["name"]);
                *field = json!({"id": id, "name": name, "required": field["required"], "type": "variant", "doc": doc});
            }
        }
        serde_json::from_value(whole).map_err(|_| error)
    })
}

fn fields_of(schema: &mut Value) -> impl Iterator<Item = &mut Value> {
    schema.get_mut("fields").and_then(Value::as_array_mut).into_iter().flatten()
}

fn true_form(doc: Option<&str>) -> Option<Value> {
    serde_json::from_str(doc?.strip_prefix(MARK)?).ok()
}

pub fn is_disguised(field: &NestedField) -> bool {
    true_form(field.doc.as_deref()).is_some()
}

pub fn reveal(schema: &mut Value) {
    for field in fields_of(schema) {
        if let Some(Value::Object(mut form)) = true_form(field["doc"].as_str()) {
            form.insert("name".to_owned(), field["name"].take());
            *field = form.into();
        }
    }
}

/// As the table has it.
pub fn type_name(field: &NestedField) -> String {
    match (true_form(field.doc.as_deref()), &*field.field_type) {
        (Some(form), _) => form["type"].as_str().or(form["type"]["type"].as_str()).unwrap_or_default().to_owned(),
        (None, Type::Struct(_)) => "struct".to_owned(),
        (None, other) => other.to_string(),
    }
}

/// A manifest repeats the schema in its header, and the crate reads bounds by that. So those types are overwritten
/// there with `binary`, and their bounds are passed on as they are.
pub fn readable_manifest(avro: &[u8]) -> Cow<'_, [u8]> {
    // The header ends with the same sixteen bytes as the file.
    let header_end = avro.last_chunk::<16>().and_then(|marker| memmem::find(avro, marker)).unwrap_or(0);
    let header = &avro[..header_end];
    let mut readable = Cow::Borrowed(avro);
    for name in ["\"variant\"", "\"unknown\"", "\"geometry", "\"geography"] {
        for start in memmem::find_iter(header, name) {
            let before = header[..start].trim_ascii_end().strip_suffix(b":").unwrap_or_default().trim_ascii_end();
            let is_type = ["\"type\"", "\"element\"", "\"value\""].iter().any(|key| before.ends_with(key.as_bytes()));
            if let (true, Some(length)) = (is_type, memchr::memchr(b'"', &header[start + 1..])) {
                let padded = format!("{:1$}", "\"binary\"", length + 2);
                readable.to_mut()[start..start + length + 2].copy_from_slice(padded.as_bytes());
            }
        }
    }
    readable
}
