//! Edits the maps of a dataset: its config, its own metadata, and that of its schema and of its fields.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Metadata, Schema as ArrowSchema};
use pilum_core::{Error, Result};
use pilum_table::{Draft, Schema, Snapshot};

use crate::config::Config;
use crate::snapshot::OpenSnapshot;
use crate::transaction::{Change, Transaction};
use crate::{Dataset, geometry};

/// The keys of a field's metadata that start with these are a part of its type.
const TYPE_KEYS: [&str; 2] = ["ARROW:extension:", "parquet.annotation"];

/// A change to a map of text. It collects from pairs of a key and a value.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct MapUpdate {
    values: BTreeMap<String, Option<String>>,
    replace: bool,
}

impl MapUpdate {
    /// Gives a key a value.
    pub fn set(mut self, key: &str, value: &str) -> Self {
        self.values.insert(key.into(), Some(value.into()));
        self
    }

    /// Removes a key, if the map has it.
    pub fn remove(mut self, key: &str) -> Self {
        self.values.insert(key.into(), None);
        self
    }

    /// Whether all other keys are removed. By default they stay.
    pub fn replace(self, replace: bool) -> Self {
        Self { replace, ..self }
    }

    fn apply_to(&self, map: &mut BTreeMap<String, String>) {
        map.retain(|key, _| !self.replace && !self.values.contains_key(key));
        map.extend(self.new_values());
    }

    fn new_values(&self) -> BTreeMap<String, String> {
        self.values.iter().filter_map(|(key, value)| Some((key.clone(), value.clone()?))).collect()
    }

    /// What it makes of Arrow's `metadata`, but for the keys that are `fixed`.
    fn applied_to(&self, metadata: &Metadata, fixed: fn(&str) -> bool) -> Metadata {
        let old = BTreeMap::from_iter(metadata.iter().map(|(key, value)| (key.clone(), value.clone())));
        let mut new = old.clone();
        self.apply_to(&mut new);
        new.into_iter().chain(old.into_iter().filter(|(key, _)| fixed(key))).collect()
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for MapUpdate {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self {
            values: pairs.into_iter().map(|(key, value)| (key.into(), Some(value.into()))).collect(),
            replace: false,
        }
    }
}

impl Dataset {
    /// The settings that every write obeys. See [`Self::update_config`].
    pub fn config(&self) -> &BTreeMap<String, String> {
        &self.snapshot.config
    }

    /// Commits a change to the config. Every later write, merge and compaction obeys it.
    ///
    /// | Key | Value |
    /// | --- | --- |
    /// | `page_size` | The bytes that a page aims for; 4096 by default |
    /// | `compression` | `auto`, the default; `zstd`, `snappy` or `none` |
    /// | `geoparquet` | `1.1`, the default, or `2.0` |
    /// | `cluster_by` | The columns whose order new rows are put in, with commas between them |
    /// | `auto_optimize` | `true`, the default, or `false` for no [automatic maintenance](Self::auto_optimize) |
    /// | `retention` | How long maintenance keeps a version after the next, such as `7d`; for ever by default |
    ///
    /// A key with a dot in it is the user's own.
    pub async fn update_config(&mut self, update: MapUpdate) -> Result<()> {
        self.commit(&mut |latest: &Snapshot| {
            Config::check(&update.new_values(), &latest.schema)?;
            let mut draft = latest.next("update_config");
            update.apply_to(draft.config_mut());
            Ok(draft)
        })
        .await
    }

    /// What its users say of the dataset. Pilum gives it no meaning.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.snapshot.metadata
    }

    /// Commits a change to [`Self::metadata`].
    pub async fn update_metadata(&mut self, update: MapUpdate) -> Result<()> {
        self.commit(&mut |latest: &Snapshot| {
            let mut draft = latest.next("update_metadata");
            update.apply_to(draft.metadata_mut());
            Ok(draft)
        })
        .await
    }

    /// Commits a change to the metadata of [the schema](Self::schema).
    pub async fn update_schema_metadata(&mut self, update: MapUpdate) -> Result<()> {
        self.commit(&mut Annotate { name: "update_schema_metadata", of_schema: update, of_fields: Vec::new() }).await
    }

    /// Commits changes to the metadata of some columns or struct fields. The keys of an extension type stay as they are.
    pub async fn update_field_metadata(
        &mut self,
        updates: impl IntoIterator<Item = (impl Into<String>, MapUpdate)>,
    ) -> Result<()> {
        let of_fields = updates.into_iter().map(|(name, update)| (name.into(), update)).collect();
        self.commit(&mut Annotate { name: "update_field_metadata", of_schema: MapUpdate::default(), of_fields }).await
    }
}

struct Annotate {
    name: &'static str,
    of_schema: MapUpdate,
    of_fields: Vec<(String, MapUpdate)>,
}

impl Change for Annotate {
    async fn apply(&mut self, _: &Transaction, latest: &Arc<OpenSnapshot>) -> Result<Option<Draft>> {
        let schema = &latest.schema;
        let mut by_node = HashMap::new();
        for (name, update) in &self.of_fields {
            if by_node.insert(schema.fields().resolve_name(name)?, update).is_some() {
                return Err(Error::invalid(format!("column {name:?} is named twice")));
            }
        }
        let fields = annotated(schema, schema.fields().roots(), &by_node)?;
        let metadata = self.of_schema.applied_to(schema.arrow().metadata(), |_| false);

        let mut draft = latest.next(self.name);
        geometry::set_schema(&mut draft, schema.with_arrow(ArrowSchema::new_with_metadata(fields, metadata))?).await?;
        Ok(Some(draft))
    }
}

/// The sibling `nodes` of `schema`, with the updates of them and of their fields.
fn annotated(schema: &Schema, nodes: &[usize], by_node: &HashMap<usize, &MapUpdate>) -> Result<Fields> {
    let is_of_type = |key: &str| TYPE_KEYS.iter().any(|start| key.starts_with(start));
    let mut fields = Vec::new();
    for &number in nodes {
        let node = &schema.fields()[number];
        let mut field = Field::clone(&node.declared);
        if let DataType::Struct(_) = field.data_type() {
            field.set_data_type(DataType::Struct(annotated(schema, &node.children, by_node)?));
        }
        if let Some(update) = by_node.get(&number) {
            let changes_type = |(key, value): &(&String, &Option<String>)| {
                is_of_type(key) && field.metadata().get(key) != value.as_ref()
            };
            if let Some((key, _)) = update.values.iter().find(changes_type) {
                return Err(Error::invalid(format!(
                    "the key {key:?} is a part of the type of {:?}, and cannot change",
                    node.name
                )));
            }
            field.set_metadata(update.applied_to(field.metadata(), is_of_type));
        }
        fields.push(field);
    }
    Ok(fields.into())
}
