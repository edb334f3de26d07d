//! The name mapping, by which readers find fields in the files that have no field ids.

use std::collections::HashMap;
use std::sync::Arc;

use pilum_core::{Error, Result};
use pilum_table::{Fragment, IcebergPublication};
use serde::{Deserialize, Serialize};

use crate::publish::columns::{self, Column};
use crate::publish::fit::Misfit;
use crate::publish::review::Examined;

/// The fields of one struct, list or map.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Mapping(Vec<MappedField>);

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
struct MappedField {
    field_id: Option<i32>,
    names: Vec<String>,
    #[serde(default, skip_serializing_if = "Mapping::is_empty")]
    fields: Mapping,
}

/// Adds the names of the examined files to the mapping. One that uses a name for another field is written again.
pub fn map_names(iceberg: &mut IcebergPublication, examined: &mut Examined<'_>) -> Result<()> {
    if examined.fitting().all(|fragment| fragment.files[0].layout.has_field_ids) {
        return Ok(());
    }
    let mut mapper = Mapper::new(Mapping::parse(&iceberg.name_mapping)?);
    // A conflicting name may belong only to files that have left the dataset, so start again from no names.
    if examined.is_whole && !examined.fitting().all(|fragment| mapper.try_add(fragment)) {
        mapper = Mapper::new(Mapping::default());
    }
    examined.reject(Misfit::Names, |fragment| !mapper.try_add(fragment));
    iceberg.name_mapping = serde_json::to_string(&mapper.mapping).map_err(Error::invalid)?;
    Ok(())
}

struct Mapper {
    mapping: Mapping,
    /// Whether the names of each layout, by its address, are in the mapping.
    judged: HashMap<usize, bool>,
}

impl Mapper {
    fn new(mapping: Mapping) -> Self {
        Self { mapping, judged: HashMap::new() }
    }

    /// Adds the names in the file of `fragment`, unless they conflict. Returns whether readers will find its fields.
    fn try_add(&mut self, fragment: &Fragment) -> bool {
        let layout = &fragment.files[0].layout;
        let add = || {
            let stored = columns::of(&layout.stored);
            let fits = self.mapping.allows(&stored);
            if fits {
                self.mapping.add(&stored);
            }
            fits
        };
        layout.has_field_ids || *self.judged.entry(Arc::as_ptr(layout).addr()).or_insert_with(add)
    }
}

impl Mapping {
    pub fn parse(text: &str) -> Result<Self> {
        if text.is_empty() {
            return Ok(Self::default());
        }
        serde_json::from_str(text).map_err(|cause| Error::damaged("the published name mapping", cause))
    }

    /// Whether each name of `other` stands for the same field here.
    pub fn includes(&self, other: &Self) -> bool {
        other.0.iter().all(|theirs| {
            let has = |name| {
                self.named(name)
                    .is_some_and(|ours| ours.field_id == theirs.field_id && ours.fields.includes(&theirs.fields))
            };
            theirs.names.iter().all(has)
        })
    }

    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn named(&self, name: &String) -> Option<&MappedField> {
        self.0.iter().find(|field| field.names.contains(name))
    }

    fn allows(&self, stored: &[Column]) -> bool {
        stored.iter().all(|column| {
            let own = self.0.iter().find(|field| field.field_id == column.id);
            self.named(&column.name).is_none_or(|field| field.field_id == column.id)
                && own.is_none_or(|field| field.fields.allows(&column.inner))
        })
    }

    fn add(&mut self, stored: &[Column]) {
        for column in stored {
            let position = self.0.iter().position(|field| field.field_id == column.id).unwrap_or_else(|| {
                self.0.push(MappedField { field_id: column.id, names: Vec::new(), fields: Self::default() });
                self.0.len() - 1
            });
            let field = &mut self.0[position];
            if !field.names.contains(&column.name) {
                field.names.push(column.name.clone());
            }
            field.fields.add(&column.inner);
        }
    }
}
