//! The JSON Schema of a spec, for editors. It has each key and its form; which keys go together is left to `check`.

use serde_json::{Map, Value, json};

use crate::{Absent, Composed, Connectors, Form, Key};

/// All the keys that a spec may have.
pub struct Grammar {
    pub root: &'static [Key],
    /// Those of an entry of `tables`, without the sinks' own.
    pub table: Vec<Key>,
    /// Those of an entry of `references`, without the connectors' own.
    pub named_reference: &'static [Key],
    pub connectors: Connectors,
}

/// A key, with the title of its connector if only that has it.
type Owned = (Option<&'static str>, Key);

impl Grammar {
    pub fn json_schema(&self) -> Value {
        let mut schema = self.form(Form::Section(self.root));
        schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
        schema["title"] = "Tenon pipeline".into();
        schema
    }

    /// Each key after the names of the sections around it.
    pub fn keys(&self) -> Vec<(Vec<&'static str>, Key)> {
        self.keys_below(Form::Section(self.root), &[])
    }

    fn keys_below(&self, form: Form, path: &[&'static str]) -> Vec<(Vec<&'static str>, Key)> {
        match form {
            Form::List(inner) | Form::Map(inner) => self.keys_below(*inner, path),
            Form::Either(forms) => forms.iter().flat_map(|form| self.keys_below(*form, path)).collect(),
            _ => Vec::from_iter(self.members(form).into_iter().flat_map(|(_, key)| {
                [vec![(path.to_vec(), key)], self.keys_below(key.form, &[path, &[key.name]].concat())].concat()
            })),
        }
    }

    /// None, unless it is a section.
    fn members(&self, form: Form) -> Vec<Owned> {
        match form {
            Form::Section(keys) => keys.iter().map(|key| (None, *key)).collect(),
            Form::Composed(Composed::Table) => {
                self.table.iter().map(|key| (None, *key)).chain(self.connectors.keys_of(Composed::Table)).collect()
            }
            Form::Composed(Composed::NamedReference) => {
                let own = self.named_reference.iter().map(|key| (None, *key));
                own.chain(self.connectors.keys_of(Composed::Reference)).collect()
            }
            Form::Composed(section) => self.connectors.keys_of(section),
            _ => Vec::new(),
        }
    }

    fn form(&self, form: Form) -> Value {
        let text = json!({"type": ["string", "number", "boolean"]});
        let choice = |names: Vec<&str>| or_variable(json!({"enum": names}));
        match form {
            Form::Text => text,
            Form::Flag => or_variable(json!({"type": "boolean"})),
            Form::Count(least, most) => or_variable(
                json!({"type": ["integer", "string"], "minimum": least, "maximum": most, "pattern": "^[0-9_]+$"}),
            ),
            Form::Duration(_) => or_variable(json!({"type": "string", "pattern": "^([0-9.]+ *[a-zA-Zµ]+ *)+$"})),
            Form::Names => json!({"anyOf": [text, {"type": "array", "items": text}]}),
            Form::Choice(choices) => choice(choices.names()),
            Form::List(item) => json!({"type": "array", "items": self.form(*item)}),
            Form::Map(value) => json!({"type": "object", "additionalProperties": self.form(*value)}),
            Form::Either(forms) => json!({"anyOf": Vec::from_iter(forms.iter().map(|form| self.form(*form)))}),
            Form::Composed(Composed::SourceKind) => {
                choice(self.connectors.sources().map(|kind| kind.about.name).collect())
            }
            Form::Composed(Composed::SinkType) => choice(self.connectors.sinks().map(|kind| kind.about.name).collect()),
            Form::Section(_) | Form::Composed(_) => self.section(&self.members(form)),
        }
    }

    fn section(&self, keys: &[Owned]) -> Value {
        let required = keys.iter().filter(|(owner, key)| owner.is_none() && matches!(key.absent, Absent::Required(_)));
        let required = Vec::from_iter(required.map(|(_, key)| key.name));
        let properties = keys.iter().map(|(_, Key { name, .. })| {
            let namesakes = || keys.iter().filter(|(_, other)| other.name == *name);
            let mut forms = distinct(namesakes().map(|(_, key)| self.form(key.form)));
            // A key with no value counts as absent.
            forms.extend((!required.contains(name)).then(|| json!({"type": "null"})));
            let description = distinct(namesakes().map(describe)).join(" ");
            (name.to_string(), json!({"anyOf": forms, "description": description}))
        });
        let properties = Map::from_iter(properties);
        json!({"type": "object", "required": required, "additionalProperties": false, "properties": properties})
    }
}

fn describe((owner, key): &Owned) -> String {
    let owner = owner.map(|title| format!("For {title}: ")).unwrap_or_default();
    match key.absent {
        Absent::Is(default) | Absent::Derived(default) => format!("{owner}{} Default: {default}.", key.meaning),
        Absent::Nothing | Absent::Required(_) => format!("{owner}{}", key.meaning),
    }
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

fn or_variable(form: Value) -> Value {
    json!({"anyOf": [form, {"type": "string", "pattern": "\\$\\{"}]})
}
