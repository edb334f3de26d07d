//! Makes fragments of plain files.

use std::sync::Arc;

use futures::TryStreamExt;
use pilum_core::geo::GeoMetadata;
use pilum_core::store::File;
use pilum_core::value::{Bounds, KeyType};
use pilum_core::{Error, Result};
use pilum_table::{Layout, LedgerEntry, NewRows, Origin, Schema, Snapshot};

use super::columns::Naming;
use super::fingerprint::{self, for_each};
use super::partitions;
use super::sources::Found;
use crate::files::{Layouts, NewFile, NewFragment, map_pages_if_due, new_rows};
use crate::transaction::Transaction;

/// What the fragments of one adoption share.
struct Adopter {
    transaction: Transaction,
    schema: Arc<Schema>,
    naming: Arc<Naming>,
    /// For the files that were named themselves.
    list_id: u64,
    layouts: Layouts,
}

pub(super) fn refused(file: &Found, cause: Error) -> Error {
    Error::invalid(format!("cannot adopt {}: {cause}", file.location))
}

/// A fragment of `schema` and an entry for each of `files`. If its ids are a dataset's, `base` is a version of that.
pub(super) async fn of(
    transaction: &Transaction,
    schema: &Arc<Schema>,
    files: &[Arc<Found>],
    naming: &Arc<Naming>,
    list_id: u64,
    base: Option<&Snapshot>,
) -> Result<(NewRows, Vec<LedgerEntry>)> {
    let adopter = Arc::new(Adopter {
        transaction: transaction.clone(),
        schema: schema.clone(),
        naming: naming.clone(),
        list_id,
        layouts: Layouts::default(),
    });
    let made = for_each(files, move |found, file| fragment(adopter.clone(), found, file));
    let mut made = transaction.settings.reporter.track("adopting files", Some(files.len() as u64), made, |_| 1);

    let mut rows = new_rows(schema, base, Vec::new())?;
    let mut entries = Vec::new();
    while let Some((new, entry)) = made.try_next().await? {
        new.add_to(&mut rows)?;
        entries.push(entry);
    }
    Ok((rows, entries))
}

async fn fragment(adopter: Arc<Adopter>, found: Arc<Found>, file: File) -> Result<(NewFragment, LedgerEntry)> {
    let Adopter { transaction, schema, naming, list_id, layouts } = &*adopter;
    let reader = fingerprint::open(file).await?;
    GeoMetadata::check_same_space(schema.arrow(), reader.schema()).map_err(|cause| refused(&found, cause))?;
    let page_maps = map_pages_if_due(transaction, &reader).await?;
    let entry = LedgerEntry {
        fingerprint: Some(fingerprint::of(&reader).await?),
        list_id: found.is_listed.then_some(*list_id),
        ..LedgerEntry::new(found.location.uri().into(), found.stamp.clone())
    };
    reader.file().check_unchanged().await?;

    let ids = Layout::ids(naming.ids(reader.fields(), schema));
    let new = NewFile { reader, path: entry.path.clone(), origin: Origin::Adopted(found.stamp.clone()), page_maps };
    let mut new = new.into_fragment(schema, ids, layouts).await?;
    for (name, value) in &found.partitions {
        let Some(column) = naming.of_partition(name).and_then(|name| schema.fields().child(None, name)) else {
            continue;
        };
        let (id, data_type) = (schema.ids()[column], schema.fields()[column].plain.data_type());
        if new.fragment.files[0].layout.locate(id).is_some() {
            continue;
        }
        let constant =
            partitions::constant(name, value.as_deref(), data_type).map_err(|cause| refused(&found, cause))?;
        if KeyType::of(data_type).is_some() {
            Arc::make_mut(&mut new.fragment.bounds).insert(id, Bounds::of(&constant)?.shortened());
        }
        new.fragment.constants.insert(id, constant);
    }
    Ok((new, entry))
}
