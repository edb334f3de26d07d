//! Reads the rows of any version with the columns that a feed's last version has.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::{Field, Schema as ArrowSchema};
use pilum_core::types::{same_values, widens};
use pilum_core::{Error, FieldNode, Result};
use pilum_table::{FieldId, Header, Schema, Snapshot, Table};

use crate::primary_key;
use crate::snapshot::OpenSnapshot;

pub(super) struct Viewer {
    table: Table,
    /// The last version's schema with every column nullable, since an earlier version may lack the column.
    schema: Arc<Schema>,
    /// The columns of that version's primary key.
    key: Vec<usize>,
    last: Arc<Snapshot>,
    /// An overwrite or a cast gives columns new ids. This maps the version before each such commit to the ids that the
    /// columns had until then.
    earlier_ids: OnceLock<BTreeMap<u64, Vec<FieldId>>>,
}

/// The fragments of one version, under the feed's schema with that version's ids.
pub(super) struct View {
    pub snapshot: Arc<OpenSnapshot>,
}

impl Viewer {
    pub fn new(table: &Table, last: &Arc<Snapshot>) -> Result<Self> {
        let nullable = last.schema.arrow().fields().iter().map(|field| Field::clone(field).with_nullable(true));
        let key = primary_key::fields_of(last).into_iter().filter_map(|id| last.schema.node(id)).collect();
        Ok(Self {
            table: table.clone(),
            schema: last.schema.with_arrow(ArrowSchema::new(Vec::from_iter(nullable)))?,
            key,
            last: last.clone(),
            earlier_ids: OnceLock::new(),
        })
    }

    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// Follows the columns back to `snapshot`, across each commit that gave them new ids. Earlier versions must come first.
    pub async fn trace_back_to(&self, snapshot: &Snapshot) -> Result<()> {
        let has_all = self.schema.ids().iter().all(|&id| snapshot.schema.node(id).is_some());
        if has_all || self.earlier_ids.get().is_some() {
            return Ok(());
        }

        let mut found = BTreeMap::new();
        let mut later = self.last.clone();
        let mut ids = self.schema.ids().to_vec();
        for version in (snapshot.version()..self.last.version()).rev() {
            let earlier = self.table.version(version).await?;
            if earlier.schema.ids() != later.schema.ids() {
                for (id, &own) in ids.iter_mut().zip(self.schema.ids()) {
                    let mut known = [own, *id].into_iter().filter(|&id| earlier.schema.node(id).is_some());
                    *id = known.next().or_else(|| former_id(*id, &earlier, &later)).unwrap_or(*id);
                }
                found.insert(version, ids.clone());
            }
            later = earlier;
        }
        self.earlier_ids.get_or_init(|| found);
        Ok(())
    }

    /// For each column of the feed, its field id in `snapshot`, or `None` if that version lacks the column.
    fn fields_in(&self, snapshot: &Snapshot) -> Vec<Option<FieldId>> {
        let earlier = self.earlier_ids.get().and_then(|by_version| by_version.range(snapshot.version()..).next());
        let traced = earlier.map_or(self.schema.ids(), |(_, ids)| ids);
        let held = |(&own, &traced): (&FieldId, &FieldId)| {
            [own, traced].into_iter().find(|&id| snapshot.schema.node(id).is_some())
        };
        self.schema.ids().iter().zip(traced).map(held).collect()
    }

    /// The columns that identify a row in both versions; none unless they are the primary key of both.
    pub fn key_of(&self, before: Option<&Snapshot>, after: &Snapshot) -> Vec<usize> {
        let has_key = |snapshot: &Snapshot| {
            let fields = self.fields_in(snapshot);
            self.key.iter().map(|&column| fields[column]).eq(primary_key::fields_of(snapshot).into_iter().map(Some))
        };
        if before.is_some_and(has_key) && has_key(after) { self.key.clone() } else { Vec::new() }
    }

    /// It is an error if `snapshot` has values in any of `columns` that the feed's types do not hold.
    pub fn view(&self, snapshot: &Snapshot, columns: &[usize]) -> Result<View> {
        let fields = self.fields_in(snapshot);
        columns.iter().try_for_each(|&column| self.check_fit(column, &fields, snapshot))?;

        // A column that the version lacks gets an id that no file has, and so is null.
        let ids = fields.iter().zip(1..).map(|(id, number)| id.unwrap_or(FieldId::MAX - number));
        let mut schema = Schema::new(self.schema.arrow().clone(), ids)?;
        let categories = self
            .schema
            .ids()
            .iter()
            .zip(schema.ids())
            .filter_map(|(ours, &id)| Some((id, self.schema.categories.get(ours)?.clone())));
        schema.categories = categories.collect();

        let mut viewed = snapshot.clone();
        viewed.schema = Arc::new(schema);
        viewed.indices.clear();
        Ok(View { snapshot: OpenSnapshot::new(self.table.clone(), Arc::new(viewed))? })
    }

    fn check_fit(&self, column: usize, fields: &[Option<FieldId>], snapshot: &Snapshot) -> Result<()> {
        let Some(node) = fields[column].and_then(|id| snapshot.schema.node(id)) else { return Ok(()) };
        let (was, is) = (&snapshot.schema.fields()[node], &self.schema.fields()[column]);
        if !was.children.is_empty() && !is.children.is_empty() {
            return is.children.iter().try_for_each(|&child| self.check_fit(child, fields, snapshot));
        }
        if holds(is, was) {
            return Ok(());
        }
        let (name, version) = (&is.name, snapshot.version());
        let (was, is) = (was.declared.data_type(), is.declared.data_type());
        Err(Error::invalid(format!(
            "column {name:?} is {was} in version {version}, and {is} at the end of the range; leave it out, or read \
             that version and the later ones apart"
        )))
    }
}

/// The field of `earlier` that the field `id` replaced in `later`, which is the next version.
fn former_id(id: FieldId, earlier: &Snapshot, later: &Snapshot) -> Option<FieldId> {
    let node = later.schema.node(id)?;
    let operation = &later.header.operation;
    let is_overwrite = later.schema.ids().iter().all(|&id| earlier.schema.node(id).is_none());
    let former = match &operation[..] {
        Header::ALTER_COLUMNS => node,
        _ if is_overwrite || operation == Header::RESTORE => {
            earlier.schema.fields().named(&later.schema.fields()[node].name)?
        }
        _ => return None,
    };
    earlier.schema.ids().get(former).copied()
}

fn holds(wanted: &FieldNode, given: &FieldNode) -> bool {
    widens(given.plain.data_type(), wanted.plain.data_type()) || same_values(&given.plain, &wanted.plain, &|_, _| true)
}
