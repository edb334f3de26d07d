//! Renames, casts and drops columns and struct fields.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema as ArrowSchema};
use pilum_core::geo::GeoMetadata;
use pilum_core::types::{plain_type, widens};
use pilum_core::{Error, FieldNode, Result};
use pilum_table::{Draft, FieldId, Header, Index, NewSegments, Schema};

use super::recast::recast;
use super::written::WrittenColumns;
use crate::config::follow_renames;
use crate::files::new_schema;
use crate::scan::Scan;
use crate::snapshot::{OpenSnapshot, known_kind};
use crate::transaction::{Change, Transaction};
use crate::{Dataset, geometry, segments};

/// pandas notes its own types by the names of columns, and would give them to the wrong ones.
const PANDAS: &str = "pandas";

/// A change to one column or struct field. See [`Dataset::alter_columns`].
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Alteration {
    column: String,
    name: Option<String>,
    data_type: Option<DataType>,
    /// Whether `data_type` may be narrower, so that the column is written again.
    may_narrow: bool,
    nullable: Option<bool>,
    dropped: bool,
}

impl Alteration {
    /// No change yet to the column with this name, which may be a struct's field.
    pub fn new(column: &str) -> Self {
        Self { column: column.into(), ..Self::default() }
    }

    /// Gives it another name.
    pub fn rename(self, name: &str) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Gives it a type that holds every value of the one it has, such as a wider integer.
    pub fn widen(self, data_type: DataType) -> Self {
        Self { data_type: Some(data_type), may_narrow: false, ..self }
    }

    /// Gives it any type of the same kind, such as a narrower integer, if that holds the values that it has.
    ///
    /// Unless the type is [wider](Self::widen), the column is written again and its indexes are rebuilt. Floats round.
    pub fn cast(self, data_type: DataType) -> Self {
        Self { data_type: Some(data_type), may_narrow: true, ..self }
    }

    /// Says whether it may hold nulls. Forbidding them fails if it has any.
    pub fn nullable(self, nullable: bool) -> Self {
        Self { nullable: Some(nullable), ..self }
    }
}

impl Dataset {
    /// Renames columns, or changes their types. Their indexes follow.
    pub async fn alter_columns(&mut self, alterations: impl IntoIterator<Item = Alteration>) -> Result<()> {
        self.commit(&mut Alter::new(Header::ALTER_COLUMNS, alterations)).await
    }

    /// Removes columns or struct fields, and their indexes. Their bytes stay on disk until a compaction and a cleanup.
    pub async fn drop_columns(&mut self, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let alterations =
            columns.into_iter().map(|name| Alteration { dropped: true, ..Alteration::new(name.as_ref()) });
        self.commit(&mut Alter::new("drop_columns", alterations)).await
    }
}

struct Alter {
    name: &'static str,
    alterations: Vec<Alteration>,
    /// Segments for the indexes whose keys change with their column's type.
    rebuilt: Vec<NewSegments>,
    /// The files of the columns that are narrowed.
    written: Option<WrittenColumns>,
}

impl Change for Alter {
    async fn apply(&mut self, transaction: &Transaction, latest: &Arc<OpenSnapshot>) -> Result<Option<Draft>> {
        let old = &latest.schema;
        let mut by_node = HashMap::new();
        for alteration in &self.alterations {
            let node = old.fields().resolve_name(&alteration.column)?;
            if by_node.insert(node, alteration).is_some() {
                return Err(Error::invalid(format!("column {:?} is named twice", alteration.column)));
            }
            if alteration.nullable == Some(false) && old.fields()[node].declared.is_nullable() {
                check_no_nulls(latest, node).await?;
            }
        }
        if by_node.is_empty() {
            return Ok(None);
        }

        let mut draft = latest.next(self.name);
        let narrowed = narrowed(old, &by_node)?;
        if !narrowed.is_empty() {
            // Segments from an earlier attempt may hold values that another writer has changed since.
            self.rebuilt.clear();
            recast(transaction, latest, &narrowed, &mut self.written, &mut draft).await?;
        }
        let before = draft.schema.clone();
        geometry::set_schema(&mut draft, altered(&before, &by_node)?).await?;
        follow_renames(&mut draft, &before);

        // An index whose keys have changed is a new one, with no segments.
        let is_new = |index: &&Index| latest.indices.iter().all(|old| old.id != index.id);
        for index in Vec::from_iter(draft.indices.iter().filter(is_new).cloned()) {
            self.rebuild(transaction, &mut draft, &index).await?;
        }
        Ok(Some(draft))
    }
}

impl Alter {
    fn new(name: &'static str, alterations: impl IntoIterator<Item = Alteration>) -> Self {
        Self { name, alterations: Vec::from_iter(alterations), rebuilt: Vec::new(), written: None }
    }

    /// Gives `index` a segment over all rows, or drops it if it no longer fits its column.
    async fn rebuild(&mut self, transaction: &Transaction, draft: &mut Draft, index: &Index) -> Result<()> {
        let Some(kind) = known_kind(index) else { return Ok(()) };
        if segments::check_fit(kind, index, &draft.schema).is_err() {
            return draft.drop_index(&index.name);
        }
        let position =
            self.rebuilt.iter().position(|built| built.index == index.definition).unwrap_or(self.rebuilt.len());
        if position == self.rebuilt.len() {
            self.rebuilt.push(segments::build(transaction, draft, index, draft.all_fragments().await?).await?);
        }
        draft.add_segments(&self.rebuilt[position]).await
    }
}

/// The nodes that are cast to a type that is not wider, each with that type.
fn narrowed<'a>(schema: &Schema, by_node: &HashMap<usize, &'a Alteration>) -> Result<HashMap<usize, &'a DataType>> {
    let mut types = HashMap::new();
    for (&number, alteration) in by_node {
        let node = &schema.fields()[number];
        let Some(wanted) = alteration.data_type.as_ref().filter(|_| alteration.may_narrow) else { continue };
        if widens(node.plain.data_type(), &plain_type(wanted)) {
            continue;
        }
        check_not_extension(node)?;
        if !node.children.is_empty() || matches!(plain_type(wanted), DataType::Struct(_)) {
            return Err(Error::invalid(format!("cannot cast {:?} as a whole struct; cast each field", node.name)));
        }
        types.insert(number, wanted);
    }
    Ok(types)
}

fn check_not_extension(node: &FieldNode) -> Result<()> {
    let Some(extension) = node.declared.extension_type_name() else { return Ok(()) };
    let name = &node.name;
    Err(Error::invalid(format!("column {name:?} is the extension type {extension}, whose storage cannot change")))
}

async fn check_no_nulls(snapshot: &Arc<OpenSnapshot>, column: usize) -> Result<()> {
    let name = &snapshot.schema.fields()[column].name;
    let scan = Scan::new(snapshot).plain_columns(&[column]).at_all_rows_of(&snapshot.all_fragments().await?);
    let mut batches = scan.into_stream();
    while let Some(batch) = futures::TryStreamExt::try_next(&mut batches).await? {
        if batch.column(0).logical_null_count() > 0 {
            return Err(Error::invalid(format!(
                "column {name:?} holds nulls, if only in deleted rows; replace them and compact first"
            )));
        }
    }
    Ok(())
}

/// `schema` with other `names` for some of its fields.
#[cfg(feature = "lake")]
pub(crate) fn renamed(
    schema: &Arc<Schema>,
    names: &std::collections::BTreeMap<FieldId, String>,
) -> Result<Arc<Schema>> {
    let rename = |(&id, name): (&FieldId, &String)| Some((schema.node(id)?, Alteration::default().rename(name)));
    let renames = Vec::from_iter(names.iter().filter_map(rename));
    if renames.is_empty() {
        return Ok(schema.clone());
    }
    altered(schema, &renames.iter().map(|(node, rename)| (*node, rename)).collect())
}

fn altered(old: &Schema, by_node: &HashMap<usize, &Alteration>) -> Result<Arc<Schema>> {
    let mut ids = Vec::new();
    let mut arrow = ArrowSchema::new_with_metadata(
        fields(old, old.fields().roots(), by_node, &mut ids)?,
        old.arrow().metadata().clone(),
    );
    arrow.metadata.remove(PANDAS);
    if let Some(geo) = GeoMetadata::of(&arrow) {
        let moved = |path: &[String]| {
            let step = |parent: &mut Option<usize>, name: &String| {
                *parent = old.fields().child(*parent, name);
                Some(parent.and_then(|node| match by_node.get(&node) {
                    Some(change) => (!change.dropped).then(|| change.name.clone().unwrap_or(name.clone())),
                    None => Some(name.clone()),
                }))
            };
            path.iter().scan(None, step).collect()
        };
        match geo.follow(moved) {
            Some(geo) => _ = arrow.metadata.insert(GeoMetadata::KEY, geo.to_string()),
            None => _ = arrow.metadata.remove(GeoMetadata::KEY),
        }
    }
    let mut new = Schema::new(Arc::new(arrow), ids)?;
    new.keep_categories(old);
    Ok(Arc::new(new))
}

/// What becomes of the sibling `nodes`. Adds the ids of those that stay, and of their fields, to `ids`.
fn fields(
    old: &Schema,
    nodes: &[usize],
    by_node: &HashMap<usize, &Alteration>,
    ids: &mut Vec<FieldId>,
) -> Result<Fields> {
    let mut kept = Vec::new();
    for &number in nodes {
        let change = by_node.get(&number);
        if change.is_some_and(|change| change.dropped) {
            continue;
        }

        let node = &old.fields()[number];
        let mut field = Field::clone(&node.declared);
        ids.push(old.ids()[number]);
        if !node.children.is_empty() {
            let children = fields(old, &node.children, by_node, ids)?;
            if children.is_empty() {
                return Err(Error::invalid(format!("{:?} would have no field left; drop it whole", node.name)));
            }

            // An encoded struct keeps its encoding as long as its plain type does not change.
            let new_type = DataType::Struct(children);
            if matches!(field.data_type(), DataType::Struct(_)) || plain_type(&new_type) != *node.plain.data_type() {
                field.set_data_type(new_type);
            }
        }
        kept.push(change.map_or(Ok(field.clone()), |change| change.applied_to(field, node))?);
    }
    Ok(kept.into())
}

impl Alteration {
    fn applied_to(&self, mut field: Field, node: &FieldNode) -> Result<Field> {
        if self.name.as_ref().is_some_and(|name| name.is_empty() || name.contains('\0')) {
            return Err(Error::invalid("a column's name cannot be empty, or hold a zero byte"));
        }
        if let Some(name) = &self.name {
            field.set_name(name);
        }
        if let Some(nullable) = self.nullable {
            field.set_nullable(nullable);
        }

        if let Some(wanted) = &self.data_type {
            if !widens(node.plain.data_type(), &plain_type(wanted)) {
                let (name, is) = (&node.name, node.declared.data_type());
                return Err(Error::invalid(format!(
                    "column {name:?} is {is}, and {wanted} is not wider; cast it instead"
                )));
            }
            if !matches!(node.plain.data_type(), DataType::Utf8 | DataType::Binary) {
                check_not_extension(node)?;
            }
            field.set_data_type(wanted.clone());
            new_schema(Arc::new(ArrowSchema::new(vec![field.clone()])), 0)?;
        }
        Ok(field)
    }
}
