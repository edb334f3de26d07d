//! Follows a Delta or Iceberg table. The table owns the rows and the columns, so a sync only mirrors it.

mod columns;
mod compare;
mod fragments;
mod known;

use std::sync::Arc;

use pilum_core::store::Location;
use pilum_core::{Error, Result};
use pilum_lake::{LakeTable, LiveFiles};
use pilum_table::{Snapshot, Source};

use self::columns::Columns;
use super::adoption::{Adoption, Start};
use super::difference::Difference;
use super::{Goal, Request};
use crate::files::new_rows;
use crate::transaction::{Transaction, owned_by_table};

/// The table that `request` is for, unless it is for plain files. `base` is the version that it keeps, if any.
pub(super) async fn find(
    request: &Request,
    transaction: &Transaction,
    base: Option<&Snapshot>,
) -> Result<Option<LakeTable>> {
    let root = transaction.table.root();
    let followed = base.and_then(Snapshot::followed);
    let location = match (&request.sources[..], base.and_then(|base| base.source.as_ref())) {
        ([only], _) => Some(root.resolve(only)?),
        ([], Some(remembered)) if followed.is_some() => Some(root.resolve(&remembered.location)?),
        _ => None,
    };
    let table = match &location {
        Some(location) if transaction.publishes_at(location) => None,
        Some(location) if followed.is_some() || may_be_table(location).await => {
            LakeTable::at(location, followed).await?
        }
        _ => None,
    };

    match (table, base) {
        (_, Some(base)) if followed.is_some() && request.goal == Goal::Append => Err(owned_by_table(base)),
        (None, Some(base)) if let Some(followed) = followed => Err(match location {
            Some(location) if request.sources.is_empty() => Error::NotFound(format!(
                "the {} table at {location} is gone; if it has moved, sync from where it is now",
                followed.format
            )),
            _ => owned_by_table(base),
        }),
        (Some(table), Some(_)) if followed.is_none() => Err(Error::invalid(format!(
            "a dataset that follows {table} can hold nothing else; adopt it into a new one, or with mode \"overwrite\""
        ))),
        (table, _) => Ok(table),
    }
}

/// Whether to look for a table's log at `location`. A single remote data file is ruled out first, since a user who may
/// read it need not have the right to list other objects.
async fn may_be_table(location: &Location) -> bool {
    location.local_path().is_some()
        || location.name().contains("metadata.json")
        || !location.stamp().await.is_ok_and(|stamp| stamp.is_some_and(|stamp| stamp.size > 0))
}

/// Whether `snapshot` follows a table, and surely has it as it is now.
pub(super) async fn is_current(snapshot: &Snapshot) -> Result<bool> {
    let Some((source, known)) = snapshot.source.as_ref().zip(snapshot.followed()) else { return Ok(false) };
    match LakeTable::at(&snapshot.files.root.resolve(&source.location)?, Some(known)).await? {
        Some(table) => table.is_at(known).await,
        None => Ok(false),
    }
}

pub(super) async fn stage(
    request: &Request,
    transaction: &Transaction,
    base: Option<&Snapshot>,
    table: &LakeTable,
) -> Result<Adoption> {
    check_outside(transaction.table.root(), table)?;
    let start = Start::of(request, base);
    let remembered = base.and_then(|base| base.source.as_deref());
    let known_here =
        remembered.filter(|source| source.location == table.location.uri()).and_then(|source| source.table.as_ref());
    if let (Some(base), Some(source), Some(known), None) = (base, remembered, known_here, request.version)
        && table.is_at(known).await?
    {
        let rows = new_rows(&base.schema, Some(base), Vec::new())?;
        return Ok(Adoption::new(start, rows, Vec::new(), source.clone(), Difference::default()));
    }

    let read = table.read(request.version, known_here).await?;
    if let Some(known) = base
        .and_then(Snapshot::followed)
        .filter(|known| (known.format, &known.id) != (read.state.format, &read.state.id))
    {
        return Err(Error::invalid(format!(
            "{table} is another than the {} table that the dataset follows, as when it was dropped and made again; \
             adopt it with mode \"overwrite\"",
            known.format
        )));
    }
    compare::check_distinct(table, &read.files)?;
    let columns = Arc::new(Columns::new(read.schema, base)?);
    let source = Source {
        location: table.location.uri().into(),
        field_ids: columns.field_ids(),
        patterns: Vec::new(),
        table: Some(read.state),
    };

    let mut difference = Difference::default();
    let new = match (base, read.files) {
        (Some(base), files) => {
            let (known, mut new) = compare::compare(base, table, files, &mut difference).await?;
            let has_new_schema =
                base.followed().map(|known| known.schema_digest) != source.table.as_ref().map(|now| now.schema_digest);
            new.extend(known::update(transaction, base, &columns, has_new_schema, known, &mut difference).await?);
            new
        }
        (None, LiveFiles::All(files) | LiveFiles::Since { changed: files, .. }) => files,
    };
    let (rows, entries) = fragments::of(transaction, &columns, new, base).await?;
    Ok(Adoption::new(start, rows, entries, source, difference))
}

/// Pilum writes nothing in a table's folder, whose vacuum would remove it too.
fn check_outside(dataset: &Location, table: &LakeTable) -> Result<()> {
    let real = |location: &Location| {
        // The path may not exist yet, so links are resolved in the longest part of it that does.
        let path = location.local_path()?;
        let (existing, resolved) = path.ancestors().find_map(|folder| Some((folder, folder.canonicalize().ok()?)))?;
        Some(resolved.join(path.strip_prefix(existing).ok()?))
    };
    let [inner, outer] = [dataset, &table.location].map(|each| real(each).unwrap_or_else(|| each.uri().into()));
    if inner.starts_with(outer) {
        return Err(Error::invalid(format!(
            "{dataset} is inside {table}, where Pilum never writes; put the dataset elsewhere"
        )));
    }
    Ok(())
}
