//! Resolves one step against the schemas of its two sides, before any row is read.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, SchemaRef};
use tenon_core::json::Pointer;
use tenon_core::saved::NameIndex;
use tenon_core::types::{self, TextKind};
use tenon_core::{Error, Name, Result, Shape};
use tenon_sql::Search;

use super::key::KeyForm;
use super::{JoinSettings, KeyPair, MESSAGE_KEY, MESSAGE_TIME, Merge, Select, message_time_field};

/// The columns after a step that has problems, so that the steps after it can still be checked.
pub fn guess_output(settings: &JoinSettings, input: &Schema, reference: &Schema) -> SchemaRef {
    let names: Vec<&String> = match &settings.select {
        Select::All => reference.fields().iter().map(|field| field.name()).collect(),
        Select::Columns(names) => names.iter().map(|name| &name.value).collect(),
    };
    let added = names.into_iter().map(|name| Arc::new(TextKind::Untyped.field(&settings.output_name(name))));
    Arc::new(Schema::new(input.fields().iter().cloned().chain(added).collect::<Vec<_>>()))
}

/// One checked step of `enrich`.
pub struct Join {
    pub(super) settings: JoinSettings,
    pub(super) keys: Vec<Key>,
    /// What its image holds, and what a hit adds. They differ only under a search.
    pub(super) selected: Vec<Selected>,
    pub(super) added: Vec<Selected>,
    /// Those of its settings.
    pub(super) reads: Vec<String>,
    pub(super) output: Output,
    /// Whether a hit adds every member of a document, whose names are not known beforehand.
    pub(super) takes_whole_documents: bool,
    pub(super) identity: Identity,
}

/// What tells one record of a live reference from another.
#[derive(Clone)]
pub(super) enum Identity {
    JoinKey,
    MessageKey,
    Columns(Vec<Field>),
}

pub(super) struct Key {
    pub event: EventKey,
    pub reference: Field,
    pub form: KeyForm,
}

pub(super) enum EventKey {
    Column(usize),
    Member(Pointer),
    MessageKey,
}

#[derive(Clone)]
pub(super) struct Selected {
    pub reference: Field,
    pub name: String,
}

pub(super) enum Output {
    /// `places` says where each selected column goes: a new column, or over the event's if the table wins.
    /// It is `None` where the stream wins.
    Rows {
        schema: SchemaRef,
        places: Vec<Option<usize>>,
    },
    Documents,
}

impl Join {
    /// For a reference that is a stream of changes.
    pub fn live(settings: JoinSettings, input: &Shape, reference: &Shape) -> Result<Self> {
        let members = |settings: &JoinSettings| {
            let mut names = Vec::from_iter(settings.reference_columns().into_iter().flatten().map(|name| name.value));
            names.sort();
            names.dedup();
            Schema::new(Vec::from_iter(
                names.iter().filter(|name| *name != MESSAGE_KEY).map(|name| TextKind::Json.field(name)),
            ))
        };
        match (reference, &settings.select, input) {
            (Shape::Rows(schema), ..) => Self::new(settings, input, schema),
            (_, Select::Columns(_), _) => Self::new(settings.clone(), input, &members(&settings)),
            (_, Select::All, Shape::Documents) => {
                let keys_only = JoinSettings { select: Select::Columns(Vec::new()), ..settings };
                Ok(Self { takes_whole_documents: true, ..Self::new(keys_only.clone(), input, &members(&keys_only))? })
            }
            (_, Select::All, Shape::Rows(_)) => Err(Error::spec(
                settings.table.span,
                "the events are rows, so the columns that the topic adds must be known",
            )
            .with_help("declare `columns` in the reference's `source`")),
        }
    }

    /// For a table with this primary key.
    pub fn followed(settings: JoinSettings, input: &Shape, reference: &Schema, key: &[String]) -> Result<Self> {
        let join = Self::new(settings, input, reference)?;
        let is_on = |name: &String| join.keys.iter().any(|key| key.reference.name() == name && !key.form.is_loose());
        // A delete may have no other columns than those of the key.
        if key.iter().all(is_on) && join.keys.len() == key.len() && !join.settings.is_sorted() {
            return Ok(Self { identity: Identity::JoinKey, ..join });
        }
        let fields = key.iter().map(|name| reference.field_with_name(name).cloned());
        Ok(Self { identity: Identity::Columns(fields.collect::<Result<_, _>>()?), ..join })
    }

    /// Fails with every problem that it finds.
    pub fn new(settings: JoinSettings, input: &Shape, reference: &Schema) -> Result<Self> {
        let mut problems = Vec::new();
        let owner = format!("reference `{}`", settings.table);
        let find = |name: &Name| types::find_column(reference, name, &owner).map(|at| reference.field(at).clone());

        let find_key = |name: &Name| match name.as_str() {
            MESSAGE_KEY => Ok(TextKind::Untyped.field(name)),
            _ => find(name).or_else(|error| spelled_otherwise(reference, name).ok_or(error)),
        };
        let keys = settings.on.iter().map(|pair| key(pair, input, find_key(&pair.reference), settings.ignore_case));
        let keys: Vec<Key> = keys.filter_map(|key| key.map_err(|error| problems.push(error)).ok()).collect();

        let find_selected = |name: &Name| match input {
            Shape::Rows(_) if name.value == MESSAGE_KEY => find_key(name),
            _ if name.value == MESSAGE_TIME && input.columns().is_some() => find(name).or(Ok(message_time_field())),
            _ => find(name),
        };
        let fields: Vec<Field> = match &settings.select {
            Select::All => {
                problems.extend(settings.renames.iter().filter_map(|(from, _)| find(from).err()));
                reference.fields().iter().map(|field| (**field).clone()).collect()
            }
            Select::Columns(names) => {
                names.iter().filter_map(|name| find_selected(name).map_err(|error| problems.push(error)).ok()).collect()
            }
        };
        let selected: Vec<Selected> = fields
            .into_iter()
            .map(|field| Selected { name: settings.output_name(field.name()), reference: field })
            .collect();
        problems.extend(ambiguous_names(&settings, reference, &keys, &selected));

        let added = added(&settings, &selected);
        let output = output(&settings, input, &added, &mut problems);
        Error::all(problems)?;
        let is_on_message_key = keys.iter().all(|key| key.reference.name() == MESSAGE_KEY && !key.form.is_loose());
        Ok(Self {
            identity: if is_on_message_key && !settings.is_sorted() { Identity::JoinKey } else { Identity::MessageKey },
            reads: settings.reads(),
            added,
            settings,
            keys,
            selected,
            output,
            takes_whole_documents: false,
        })
    }

    /// The same step for events with other columns. It probes the images that were built for this one.
    pub fn with_input(&self, input: &Shape) -> Result<Self> {
        let Self { settings, selected, added, reads, takes_whole_documents, .. } = self;
        let keys = self.keys.iter().zip(&settings.on).map(|(old, pair)| {
            let new = key(pair, input, Ok(old.reference.clone()), settings.ignore_case)?;
            if !new.form.encodes_as(&old.form) {
                return Err(Error::failed(format!("`{}`, which `on` names, has changed its type", pair.event)));
            }
            Ok(Key { form: old.form.clone(), ..new })
        });
        let keys = keys.collect::<Result<_>>()?;
        let mut problems = Vec::new();
        let output = output(settings, input, added, &mut problems);
        Error::all(problems)?;
        Ok(Self {
            settings: settings.clone(),
            keys,
            selected: selected.clone(),
            added: added.clone(),
            reads: reads.clone(),
            output,
            takes_whole_documents: *takes_whole_documents,
            identity: self.identity.clone(),
        })
    }

    pub fn output(&self) -> Shape {
        match &self.output {
            Output::Rows { schema, .. } => Shape::Rows(schema.clone()),
            Output::Documents => Shape::Documents,
        }
    }

    pub fn settings(&self) -> &JoinSettings {
        &self.settings
    }

    /// The columns to which a hit gives its values.
    pub(super) fn written_columns(&self) -> impl Iterator<Item = &Selected> {
        let is_written = |at: usize| !matches!(&self.output, Output::Rows { places, .. } if places[at].is_none());
        self.added.iter().enumerate().filter(move |(at, _)| is_written(*at)).map(|(_, one)| one)
    }
}

/// A search adds those that the query reads, then its results, and last the sign of a hit.
fn added(settings: &JoinSettings, selected: &[Selected]) -> Vec<Selected> {
    let Some(search) = &settings.search else { return selected.to_vec() };
    let results = search.result_fields().into_iter().chain([Field::new(Search::HIT, DataType::Boolean, true)]);
    let results = results.map(|field| Selected { name: settings.output_name(field.name()), reference: field });
    selected.iter().filter(|own| search.added.contains(own.reference.name())).cloned().chain(results).collect()
}

/// Under `select: ["*"]` a CSV file is told no names, so its header keeps its own case and spaces.
fn spelled_otherwise(reference: &Schema, name: &str) -> Option<Field> {
    let [at] = *NameIndex::new(reference.fields().iter().map(|field| field.name())).find(name) else {
        return None;
    };
    Some(reference.field(at).clone()).filter(|field| TextKind::of(field) == Some(TextKind::Untyped))
}

fn key(pair: &KeyPair, input: &Shape, reference: Result<Field>, ignore_case: bool) -> Result<Key> {
    let event = match input {
        _ if pair.event.value == MESSAGE_KEY => Ok((EventKey::MessageKey, TextKind::Untyped.field(MESSAGE_KEY))),
        Shape::Documents => Ok((EventKey::Member(Pointer::new(&pair.event)), TextKind::Json.field(&pair.event))),
        Shape::Rows(schema) => types::find_column(schema, &pair.event, "the event")
            .map(|column| (EventKey::Column(column), schema.field(column).clone())),
    };
    Error::all([event.as_ref().err(), reference.as_ref().err()].into_iter().flatten().cloned())?;
    let (event, field) = event?;
    let reference = reference?;
    Ok(Key { event, form: KeyForm::new(pair, &field, &reference, ignore_case)?, reference })
}

fn ambiguous_names(settings: &JoinSettings, reference: &Schema, keys: &[Key], selected: &[Selected]) -> Vec<Error> {
    let table = &settings.table;
    let used = keys.iter().map(|key| &key.reference).chain(selected.iter().map(|selected| &selected.reference));
    let mut used = used.map(Field::name);
    if let Some(name) = used.find(|name| reference.fields().iter().filter(|field| field.name() == *name).count() > 1) {
        let message = format!("reference `{table}` has two columns named `{name}`");
        return vec![Error::spec(table.span, message).with_help("rename one of them at its source")];
    }
    let repeated =
        selected.iter().enumerate().filter(|(at, one)| selected[..*at].iter().any(|other| other.name == one.name));
    repeated.map(|(_, selected)| collision(settings, selected)).collect()
}

fn collision(settings: &JoinSettings, selected: &Selected) -> Error {
    let table = &settings.table;
    let column = selected.reference.name();
    let renamed = settings.renames.iter().find(|(_, to)| to.value == selected.name);
    let span = renamed.map_or(table.span, |(_, to)| to.span);
    Error::spec(span, format!("the output would have two columns named `{}`", selected.name))
        .with_help(format!("choose another name, with as: {{\"{table}.{column}\": new_name}}"))
}

fn output(settings: &JoinSettings, input: &Shape, selected: &[Selected], problems: &mut Vec<Error>) -> Output {
    let Shape::Rows(input) = input else { return Output::Documents };
    let mut fields = input.fields().to_vec();
    let mut places = Vec::new();
    for column in selected {
        let field = match TextKind::of(&column.reference) {
            Some(TextKind::Json | TextKind::Untyped) => TextKind::Untyped.field(&column.name),
            Some(TextKind::Number) => TextKind::Number.field(&column.name),
            None => Field::new(&column.name, column.reference.data_type().clone(), true),
        };
        places.push(match (input.index_of(&column.name).ok(), settings.merge) {
            (None, _) => {
                fields.push(Arc::new(field));
                Some(fields.len() - 1)
            }
            (Some(_), Merge::Stream) => None,
            (Some(_), Merge::Prefix) => {
                problems.push(collision(settings, column));
                None
            }
            (Some(clash), Merge::Table) => {
                let ours = input.field(clash).data_type();
                let theirs = field.data_type();
                if ours != theirs {
                    problems.push(unmergeable(settings, &column.name, ours, theirs));
                }
                Some(clash)
            }
        });
    }
    Output::Rows { schema: Arc::new(Schema::new(fields)), places }
}

fn unmergeable(settings: &JoinSettings, name: &str, event: &DataType, reference: &DataType) -> Error {
    let event = types::name(event);
    let reference = types::name(reference);
    Error::spec(settings.table.span, format!("`{name}` is a {event} in the event and a {reference} in the reference"))
        .with_help("give both the same type, or leave it out of `select`")
}

pub(super) fn wrong_shape() -> Error {
    Error::failed("a batch does not have the shape that its join was planned for")
}
