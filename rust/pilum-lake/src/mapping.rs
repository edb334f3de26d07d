//! Finds a table's fields among the columns of a data file.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use pilum_core::types::{inner_fields, with_inner_fields, with_type};
use pilum_core::{Error, FieldTree, Result};

use crate::schema::{Matching, TableField};
use crate::{LiveFile, TableSchema};

const FIELD_ID: &str = "PARQUET:field_id";
/// The name that is given to a field inside a list or a map which the table does not have.
const UNUSED: &str = "\0";

/// How the columns of a file are those of its table.
#[derive(Debug, Default)]
pub struct FileColumns {
    /// For each node of the file, the table's node that it holds, if any.
    pub nodes: Vec<Option<usize>>,
    /// By the file's nodes: the lists and maps whose inner fields the table calls otherwise, with its names.
    pub renamed: BTreeMap<usize, DataType>,
}

/// The matching of one file.
struct Matcher<'a> {
    file: &'a FieldTree,
    /// The keys of the fields that are not sought.
    partition: &'a [String],
    by_id: bool,
    ignores_case: bool,
    columns: FileColumns,
}

impl TableSchema {
    /// Matches the table's fields with a file's [Parquet fields](pilum_parquet::Reader::parquet_fields).
    ///
    /// In a file without ids, no column counts for a field whose key is among those of the file's `partition`.
    pub fn find_in(&self, file: &FieldTree, partition: &[String]) -> Result<FileColumns> {
        let stored = Fields::from_iter(file.roots().iter().map(|&root| file[root].declared.clone()));
        let has_ids = stored.iter().any(|field| id_of(field).is_some());
        if self.matching == Matching::Ids && !has_ids {
            return Err(Error::invalid(
                "it has no field ids, and the table has no name mapping to find its columns by",
            ));
        }
        let mut matcher = Matcher {
            file,
            partition: if has_ids { &[] } else { partition },
            by_id: has_ids && self.matching != Matching::Names,
            ignores_case: self.matching == Matching::Names,
            columns: FileColumns { nodes: vec![None; file.nodes().len()], ..FileColumns::default() },
        };
        matcher.match_nodes(&self.columns, 0, file.roots())?;
        Ok(matcher.columns)
    }

    /// By the table's nodes: the values of the fields that `file` does not hold, unless those are null.
    pub fn constants(&self, file: &LiveFile, columns: &FileColumns) -> Result<BTreeMap<usize, ArrayRef>> {
        let nodes = self.nodes();
        let mut is_stored = vec![false; nodes.len()];
        columns.nodes.iter().flatten().for_each(|&node| is_stored[node] = true);

        let mut constants = BTreeMap::new();
        let mut node = 0;
        while let Some(field) = nodes.get(node) {
            if is_stored[node] {
                node += 1;
                continue;
            }
            let partition = file.partition.iter().find(|(key, _)| *key == field.key).map(|(_, value)| value);
            let value = partition.or(field.default.as_ref()).filter(|value| value.logical_null_count() == 0);
            match value {
                Some(value) => add_constant(field, value, node, &mut constants),
                None if field.arrow.is_nullable() => {}
                None => {
                    return Err(Error::invalid(format!("it lacks {:?}, which the table requires", field.arrow.name())));
                }
            }
            node += field.node_count();
        }
        Ok(constants)
    }
}

/// Adds `value`, and for a struct those of its fields.
fn add_constant(field: &TableField, value: &ArrayRef, mut node: usize, constants: &mut BTreeMap<usize, ArrayRef>) {
    if value.logical_null_count() > 0 {
        return;
    }
    constants.insert(node, value.clone());
    node += 1;
    for (position, child) in field.struct_fields().iter().enumerate() {
        add_constant(child, value.as_struct().column(position), node, constants);
        node += child.node_count();
    }
}

impl Matcher<'_> {
    /// Matches `wanted` siblings, of which the first is the table's `node`, with the file's `siblings`.
    fn match_nodes(&mut self, wanted: &[TableField], mut node: usize, siblings: &[usize]) -> Result<()> {
        let file = self.file;
        let stored = Fields::from_iter(siblings.iter().map(|&sibling| file[sibling].declared.clone()));
        for field in wanted {
            let is_sought = !field.is_partition && !self.partition.contains(&field.key);
            if let Some(position) = self.position(field, &stored).filter(|_| is_sought) {
                let (found, stored) = (siblings[position], stored[position].data_type());
                check_fit(field, stored)?;
                // A column of the null type holds nothing, whatever the table's type is.
                if !stored.is_null() && !field.arrow.data_type().is_null() {
                    self.columns.nodes[found] = Some(node);
                    self.match_inside(field, node, found)?;
                }
            }
            node += field.node_count();
        }
        Ok(())
    }

    fn match_inside(&mut self, field: &TableField, node: usize, found: usize) -> Result<()> {
        let stored = &self.file[found];
        if matches!(stored.declared.data_type(), DataType::Struct(_)) {
            return self.match_nodes(&field.inner, node + 1, &stored.children);
        }
        let renamed = self.with_table_names(field, stored.declared.data_type())?;
        if renamed != *stored.declared.data_type() {
            self.columns.renamed.insert(found, renamed);
        }
        Ok(())
    }

    /// The `stored` type of `field`, in which the fields of structs have the table's names.
    fn with_table_names(&self, field: &TableField, stored: &DataType) -> Result<DataType> {
        check_fit(field, stored)?;
        let inner = inner_fields(stored);
        let follow = |field: &TableField, stored: &FieldRef| -> Result<Field> {
            Ok(with_type(stored, self.with_table_names(field, stored.data_type())?))
        };
        let renamed = match stored {
            DataType::Struct(_) => {
                let mut renamed = Vec::from_iter(inner.iter().map(|each| Field::clone(each).with_name(UNUSED)));
                for child in &field.inner {
                    match self.position(child, &inner) {
                        Some(at) => renamed[at] = follow(child, &inner[at])?.with_name(child.arrow.name()),
                        None if child.default.is_some() => return Err(inner_default(child)),
                        None => {}
                    }
                }
                renamed
            }
            // A map's key and value go by their places.
            DataType::Map(entries, _) => {
                let pair = inner_fields(entries.data_type());
                let pair = field.inner[0].inner.iter().zip(&pair).map(|(part, stored)| follow(part, stored));
                vec![with_type(entries, DataType::Struct(pair.collect::<Result<_>>()?))]
            }
            _ => field.inner.iter().zip(&inner).map(|(item, stored)| follow(item, stored)).collect::<Result<_>>()?,
        };
        Ok(with_inner_fields(stored, renamed.into_iter().map(Arc::new).collect()))
    }

    /// Where `field` is among some siblings of the file.
    fn position(&self, field: &TableField, stored: &Fields) -> Option<usize> {
        if self.by_id && field.id.is_some() {
            return stored.iter().position(|each| id_of(each) == field.id);
        }
        let named = |is_same: &dyn Fn(&str, &str) -> bool| {
            stored.iter().position(|each| field.stored_names.iter().any(|name| is_same(name, each.name())))
        };
        named(&|a, b| a == b).or_else(|| named(&|a, b| self.ignores_case && a.to_lowercase() == b.to_lowercase()))
    }
}

fn id_of(field: &Field) -> Option<i64> {
    field.metadata().get(FIELD_ID)?.parse().ok()
}

fn inner_default(field: &TableField) -> Error {
    let name = field.arrow.name();
    Error::Unsupported(format!("it needs the default value of {name:?}, which is inside a list or a map"))
}

/// Fails unless values of the `stored` type can be read as those of `field`.
fn check_fit(field: &TableField, stored: &DataType) -> Result<()> {
    use DataType::*;
    let (name, wanted) = (field.arrow.name(), field.arrow.data_type());
    if field.is_variant && inner_fields(stored).find("typed_value").is_some() {
        return Err(Error::Unsupported(format!("its column {name:?} is a shredded variant, which is not supported")));
    }
    let is_bytes = |data_type: &DataType| data_type.is_string() || data_type.is_binary();
    let fits = match (stored, wanted) {
        (Null, _) | (_, Null) | (Struct(_), Struct(_)) | (List(_), List(_)) | (Map(..), Map(..)) => true,
        (Date32 | Timestamp(..), Timestamp(..)) | (Time32(_) | Time64(_), Time64(_)) => true,
        _ if stored.is_integer() => wanted.is_numeric(),
        _ if stored.is_floating() => wanted.is_floating(),
        _ if stored.is_decimal() => wanted.is_decimal(),
        _ => stored == wanted || is_bytes(stored) && is_bytes(wanted),
    };
    if fits {
        Ok(())
    } else {
        Err(Error::invalid(format!("its column {name:?} is {stored}, but the table's is {wanted}")))
    }
}
