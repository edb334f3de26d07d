//! Checkpoints: all the actions of one version in a Parquet file.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema};
use delta_kernel::arrow::json::ReaderBuilder;
use pilum_core::Result;

use super::actions::Description;
use crate::publish::parquet_bytes;

const ACTIONS_IN_BATCH: usize = 1024;

/// The checkpoint of a version, and how many actions it has. It needs no `remove`, which only a vacuum would read.
pub(super) async fn encode(version: &Description<'_>) -> Result<(Vec<u8>, usize)> {
    let of_table = version.table_actions();
    let fragments = version.snapshot.all_fragments().await?;
    let count = of_table.len() + fragments.len();
    let adds =
        fragments.chunks(ACTIONS_IN_BATCH).map(|some| some.iter().map(|each| version.add(each, false)).collect());

    let schema = Arc::new(schema());
    let mut decoder = ReaderBuilder::new(schema.clone()).build_decoder()?;
    let batches = std::iter::once(of_table).chain(adds).filter_map(|actions: Vec<_>| {
        decoder.serialize(&actions).and_then(|()| decoder.flush()).map_err(Into::into).transpose()
    });
    Ok((parquet_bytes(schema, batches)?, count))
}

fn schema() -> Schema {
    use DataType::{Boolean, Int32, Int64, Utf8};
    let structure = |fields: &[(&str, DataType)]| {
        DataType::Struct(Fields::from_iter(fields.iter().map(|(name, inner)| Field::new(*name, inner.clone(), true))))
    };
    let texts = DataType::List(Arc::new(Field::new("element", Utf8, true)));
    let (key, value) = (Field::new("key", Utf8, false), Field::new("value", Utf8, true));
    let map = Field::new_map("", "key_value", key, value, false, true).data_type().clone();

    let protocol = structure(&[
        ("minReaderVersion", Int32),
        ("minWriterVersion", Int32),
        ("readerFeatures", texts.clone()),
        ("writerFeatures", texts.clone()),
    ]);
    let metadata = structure(&[
        ("id", Utf8),
        ("name", Utf8),
        ("description", Utf8),
        ("format", structure(&[("provider", Utf8), ("options", map.clone())])),
        ("schemaString", Utf8),
        ("partitionColumns", texts),
        ("createdTime", Int64),
        ("configuration", map.clone()),
    ]);
    let vector = structure(&[
        ("storageType", Utf8),
        ("pathOrInlineDv", Utf8),
        ("offset", Int32),
        ("sizeInBytes", Int32),
        ("cardinality", Int64),
    ]);
    let add = structure(&[
        ("path", Utf8),
        ("partitionValues", map.clone()),
        ("size", Int64),
        ("modificationTime", Int64),
        ("dataChange", Boolean),
        ("stats", Utf8),
        ("tags", map),
        ("deletionVector", vector.clone()),
    ]);
    let remove =
        structure(&[("path", Utf8), ("deletionTimestamp", Int64), ("dataChange", Boolean), ("deletionVector", vector)]);
    let transaction = structure(&[("appId", Utf8), ("version", Int64), ("lastUpdated", Int64)]);

    let actions =
        [("txn", transaction), ("add", add), ("remove", remove), ("metaData", metadata), ("protocol", protocol)];
    Schema::new(Vec::from(actions.map(|(name, action)| Field::new(name, action, true))))
}
