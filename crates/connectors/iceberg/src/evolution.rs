//! Changes to a table's schema and partitioning. They are gathered here and stored by the commit that has the rows
//! which need them, so the schema always stands at the position.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow_schema::{Field, FieldRef, Schema as ArrowSchema};
use iceberg::TableUpdate;
use iceberg::spec::{NestedField, PartitionSpec, Schema, TableMetadata, TableMetadataBuilder};
use tenon_core::{Context, Error, RESYNC, Reshape, Result, TargetPlan, types};

use crate::schema::{new_field, spellings, stored_type};
use crate::settings::PartitionField;
use crate::widen::widen;
use crate::{failure, partition};

const LAST_ADDED: i32 = -1;

pub fn for_new_table(columns: &ArrowSchema, key: &[String]) -> Result<Schema> {
    let mut draft = Draft::default();
    draft.start_afresh(columns, key).and_then(|()| draft.build(0))
}

fn names(columns: &ArrowSchema) -> impl Iterator<Item = &String> {
    columns.fields().iter().map(|field| field.name())
}

/// A table may have thousands of columns.
fn places_in(columns: &ArrowSchema) -> HashMap<&String, usize> {
    names(columns).zip(0..).collect()
}

pub struct Evolution {
    /// The table's metadata with `updates` applied.
    staged: Arc<TableMetadata>,
    /// Every schema on the way is stored, so that an id which a file has used is never given out again.
    updates: Vec<TableUpdate>,
}

impl Evolution {
    pub fn of(metadata: &Arc<TableMetadata>) -> Self {
        Self { staged: metadata.clone(), updates: Vec::new() }
    }

    pub fn staged(&self) -> &Arc<TableMetadata> {
        &self.staged
    }

    pub fn updates(&self) -> &[TableUpdate] {
        &self.updates
    }

    pub fn is_pending(&self) -> bool {
        !self.updates.is_empty()
    }

    /// `names` are the pipeline's. Those that it has just `added` get only the columns that the others leave.
    fn draft<'a>(&self, names: impl IntoIterator<Item = &'a String>, added: &'a [String]) -> Draft {
        let schema = self.staged.current_schema();
        let earlier = spellings(schema, names.into_iter().filter(|name| !added.contains(name)));
        let spellings = HashMap::<_, _>::from_iter(spellings(schema, added).into_iter().chain(earlier));
        let mut fields = Vec::from_iter(schema.as_struct().fields().iter().map(|field| NestedField::clone(field)));
        let mut respelled = HashMap::new();
        for field in &mut fields {
            if let Some(&ours) = spellings.get(&field.id).filter(|ours| ***ours != field.name) {
                respelled.insert(field.id, std::mem::replace(&mut field.name, ours.clone()));
            }
        }
        let identifiers = schema.identifier_field_ids().collect();
        Draft { fields, identifiers, last_id: self.staged.last_column_id(), respelled }
    }

    /// Fails if the table could not take these columns. The types of those that are unsettled are not compared.
    pub fn check(&self, columns: &ArrowSchema, is_unsettled: impl Fn(&str) -> bool) -> Result<()> {
        let mut draft = self.draft(names(columns), &[]);
        let settled = Vec::from_iter(columns.fields().iter().filter(|field| !is_unsettled(field.name())).cloned());
        draft.accept(&settled).and_then(|()| draft.check_required(columns))
    }

    pub fn follow(
        &mut self,
        change: &Reshape,
        plan: &TargetPlan,
        has_history: bool,
        partition_by: Option<&[PartitionField]>,
    ) -> Result<()> {
        let former = change.renamed.iter().map(|(from, _)| from).chain(&change.dropped);
        let mut draft = self.draft(former.chain(names(&change.schema)), &change.added);
        draft.follow(change, plan, has_history).and_then(|()| self.stage(&draft, partition_by))
    }

    /// For a table whose rows all go.
    pub fn start_afresh(
        &mut self,
        columns: &ArrowSchema,
        key: &[String],
        partition_by: Option<&[PartitionField]>,
    ) -> Result<()> {
        let mut draft = self.draft(names(columns), &[]);
        draft.start_afresh(columns, key).and_then(|()| self.stage(&draft, partition_by))
    }

    /// Catalogs keep one id for equal schemas or partitionings, so an earlier one is taken up again.
    fn stage(&mut self, draft: &Draft, partition_by: Option<&[PartitionField]>) -> Result<()> {
        let staged = &self.staged;
        let mut updates = Vec::new();
        let schema = draft.build(staged.schemas_iter().map(|schema| schema.schema_id() + 1).max().unwrap_or(0))?;
        let key = |schema: &Schema| BTreeSet::from_iter(schema.identifier_field_ids());
        let is_equal = |known: &Schema| known.as_struct() == schema.as_struct() && key(known) == key(&schema);
        match staged.schemas_iter().find(|known| is_equal(known)) {
            _ if is_equal(staged.current_schema()) => {}
            Some(known) => updates.push(TableUpdate::SetCurrentSchema { schema_id: known.schema_id() }),
            None => updates.extend([
                TableUpdate::AddSchema { schema: schema.clone() },
                TableUpdate::SetCurrentSchema { schema_id: LAST_ADDED },
            ]),
        }

        let wanted = partition_by.map(|fields| partition::spec(fields, &schema)).transpose()?.flatten();
        let current = staged.default_partition_spec();
        if let Some(wanted) = wanted {
            let essence = || wanted.fields().iter().map(|field| (field.source_id, field.transform));
            let is_equal = |known: &PartitionSpec| {
                known.fields().iter().map(|field| (field.source_id, field.transform)).eq(essence())
            };
            match staged.partition_specs_iter().find(|known| is_equal(known)) {
                _ if is_equal(current) => {}
                Some(known) => updates.push(TableUpdate::SetDefaultSpec { spec_id: known.spec_id() }),
                None => updates.extend([
                    TableUpdate::AddSpec { spec: wanted },
                    TableUpdate::SetDefaultSpec { spec_id: LAST_ADDED },
                ]),
            }
        } else if let Some(field) = current.fields().iter().find(|field| schema.field_by_id(field.source_id).is_none())
        {
            return Err(Error::failed(format!("its partition `{}` is of a column that has been dropped", field.name))
                .with_help("set `partitionBy` to columns that it still has, or to []"));
        }
        if updates.is_empty() {
            return Ok(());
        }
        let applied = updates
            .iter()
            .cloned()
            .try_fold(TableMetadata::clone(staged).into_builder(None), |builder, update| update.apply(builder));
        self.staged = Arc::new(applied.and_then(TableMetadataBuilder::build).map_err(failure)?.metadata);
        // The catalog must number a new partitioning's fields as the manifests will.
        for update in &mut updates {
            if let TableUpdate::AddSpec { spec } = update {
                *spec = PartitionSpec::clone(self.staged.default_partition_spec()).into_unbound();
            }
        }
        self.updates.extend(updates);
        Ok(())
    }
}

/// The fields of the next schema.
#[derive(Default)]
struct Draft {
    fields: Vec<NestedField>,
    identifiers: Vec<i32>,
    last_id: i32,
    /// By id, the table's names for the fields that have the pipeline's here, which differ in case.
    respelled: HashMap<i32, String>,
}

impl Draft {
    /// An append target is a history, so it keeps a column that the source has dropped. A retyped column is a new one.
    fn follow(&mut self, change: &Reshape, plan: &TargetPlan, has_history: bool) -> Result<()> {
        let names = Vec::from_iter(self.fields.iter().map(|field| field.name.clone()));
        let new_name = |name: &str| change.renamed.iter().find(|(from, _)| from == name).map(|(_, to)| to.clone());
        // After a rollback the schema is ahead of the position, and a rename may have been made already.
        let is_there = |name: &String| names.contains(name);
        let is_taken = |name: &String| {
            change.added.contains(name) || change.renamed.iter().any(|(from, to)| to == name && is_there(from))
        };
        let places = places_in(&change.schema);
        let is_retyped = |field: &NestedField| {
            let both = stored_type(field).ok().zip(places.get(&field.name).map(|&at| change.schema.field(at)));
            plan.follows_type_of(&field.name)
                && !field.required
                && both.is_some_and(|(stored, ours)| !types::are_compatible(&stored, ours.data_type()))
        };
        self.fields.retain_mut(|field| {
            let renamed = new_name(&field.name);
            let is_dropped = renamed.is_none() && change.dropped.contains(&field.name);
            let is_displaced = renamed.is_none() && is_taken(&field.name);
            field.name = renamed.unwrap_or_else(|| field.name.clone());
            let gives_way = is_displaced || is_retyped(field);
            if has_history && gives_way {
                field.name = format!("{}_dropped_{}", field.name, field.id);
            }
            has_history || !(is_dropped || gives_way)
        });
        self.accept(change.schema.fields())?;
        self.check_required(&change.schema)
    }

    /// Only the key is required, since a delete or a miss may leave any other column null.
    fn start_afresh(&mut self, columns: &ArrowSchema, key: &[String]) -> Result<()> {
        // A table with a key and no identifier fields is of a catalog that takes none.
        let has_identifiers = !self.identifiers.is_empty() || self.fields.iter().all(|field| !field.required);
        let places = places_in(columns);
        self.fields.retain(|field| {
            let is_same = |column: &Field| stored_type(field).is_ok_and(|stored| stored == *column.data_type());
            places.get(&field.name).is_some_and(|&at| is_same(columns.field(at)))
        });
        self.accept(columns.fields())?;
        self.fields.sort_by_key(|field| places.get(&field.name));
        self.fields.iter_mut().for_each(|field| field.required = key.contains(&field.name));
        self.identifiers =
            self.fields.iter().filter(|field| field.required && has_identifiers).map(|field| field.id).collect();
        Ok(())
    }

    /// Adds or widens what these columns need.
    fn accept(&mut self, columns: &[FieldRef]) -> Result<()> {
        let mut places: HashMap<_, _> = self.fields.iter().map(|field| field.name.clone()).zip(0..).collect();
        for column in columns {
            let mut next_id = || {
                self.last_id += 1;
                self.last_id
            };
            let at = *places.entry(column.name().clone()).or_insert(self.fields.len());
            let Some(field) = self.fields.get_mut(at) else {
                self.fields.push(new_field(column, &mut next_id)?);
                continue;
            };
            let stored = stored_type(field)?;
            let Some(both) = types::merged(&stored, column.data_type()) else {
                let name = &field.name;
                let [stored, ours] = [&stored, column.data_type()].map(types::name);
                return Err(Error::failed(format!(
                    "its column `{name}` is a {stored}, and the pipeline's is a {ours}"
                ))
                .with_help(format!("restore the type, or {RESYNC}")));
            };
            widen(field, &both, &mut next_id).within(format_args!("column `{}`", column.name()))?;
        }
        Ok(())
    }

    fn check_required(&self, columns: &ArrowSchema) -> Result<()> {
        let needs_value = |field: &&NestedField| field.required && field.write_default.is_none();
        match self.fields.iter().filter(needs_value).find(|field| columns.column_with_name(&field.name).is_none()) {
            None => Ok(()),
            Some(field) => {
                Err(Error::failed(format!("it requires the column `{}`, which the pipeline lacks", field.name))
                    .with_help("alter the table, or choose another target"))
            }
        }
    }

    fn build(&self, id: i32) -> Result<Schema> {
        let schema = Schema::builder().with_schema_id(id).with_identifier_field_ids(self.identifiers.clone());
        let is_free = |name: &String| self.fields.iter().all(|field| field.name != *name);
        let fields = self.fields.iter().cloned().map(|mut field| {
            let own = self.respelled.get(&field.id).filter(|own| own.to_lowercase() == field.name.to_lowercase());
            if let Some(own) = own.filter(|own| is_free(own)) {
                field.name.clone_from(own);
            }
            Arc::new(field)
        });
        schema.with_fields(fields).build().map_err(|error| {
            Error::failed(error.message())
                .with_help("rename one of them: to Iceberg, `a.b` is also the member `b` of `a`")
        })
    }
}
