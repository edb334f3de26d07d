//! A file's Arrow schema, mended where the `parquet` crate's reading of it would lose something.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Fields, Schema, TimeUnit};
use base64::prelude::{BASE64_STANDARD, Engine};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, Type as PhysicalType};
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader};
use parquet::schema::types::{SchemaDescriptor, Type, TypePtr};
use pilum_core::types::{map_type, with_type};

use crate::damage::Decoded;

/// Parses a footer, and gives the file's schema as PyArrow reads it.
pub(crate) fn parse(footer: &[u8]) -> Decoded<(ParquetMetaData, Schema)> {
    let mut metadata = ParquetMetaDataReader::decode_metadata(footer)?;
    let (file, written) = (metadata.file_metadata(), written_schema(metadata.file_metadata()));
    // With no Arrow schema to say which part of an interval is used, the crate drops the months.
    if written.is_none()
        && file.schema_descr().columns().iter().any(|leaf| leaf.converted_type() == ConvertedType::INTERVAL)
    {
        let schema = SchemaDescriptor::new(intervals_as_bytes(&file.schema_descr().root_schema_ptr())?);
        let options = ParquetMetaDataOptions::new().with_schema(Arc::new(schema));
        metadata = ParquetMetaDataReader::decode_metadata_with_options(footer, Some(&options))?;
    }
    let mut schema = parquet_to_arrow_schema(
        metadata.file_metadata().schema_descr(),
        metadata.file_metadata().key_value_metadata(),
    )?;
    if let Some(written) = written {
        schema.fields = with_written_zones(&schema.fields, &written.fields);
    }
    // Spark's legacy timestamps are microseconds, and often lie outside the years that nanoseconds reach.
    if metadata
        .file_metadata()
        .key_value_metadata()
        .into_iter()
        .flatten()
        .any(|pair| pair.key.starts_with("org.apache.spark."))
        && metadata
            .file_metadata()
            .schema_descr()
            .columns()
            .iter()
            .any(|leaf| leaf.physical_type() == PhysicalType::INT96)
    {
        let coarser = |inner| {
            if inner == DataType::Timestamp(TimeUnit::Nanosecond, None) {
                DataType::Timestamp(TimeUnit::Microsecond, None)
            } else {
                inner
            }
        };
        schema.fields =
            schema.fields.iter().map(|field| with_type(field, map_type(field.data_type(), &coarser))).collect();
    }
    Ok((metadata, schema))
}

/// The Arrow schema that the file's writer had.
fn written_schema(file: &FileMetaData) -> Option<Schema> {
    let encoded = file.key_value_metadata()?.iter().find(|pair| pair.key == ARROW_SCHEMA_META_KEY)?.value.as_ref()?;
    arrow::ipc::convert::try_schema_from_ipc_buffer(&BASE64_STANDARD.decode(encoded).ok()?).ok()
}

fn intervals_as_bytes(node: &TypePtr) -> Decoded<TypePtr> {
    let info = node.get_basic_info();
    Ok(Arc::new(match &**node {
        Type::GroupType { fields, .. } => Type::GroupType {
            basic_info: info.clone(),
            fields: fields.iter().map(intervals_as_bytes).collect::<Decoded<_>>()?,
        },
        Type::PrimitiveType { physical_type, type_length, .. } if info.converted_type() == ConvertedType::INTERVAL => {
            Type::primitive_type_builder(info.name(), *physical_type)
                .with_repetition(info.repetition())
                .with_length(*type_length)
                .build()?
        }
        other => other.clone(),
    }))
}

/// The crate forgets the time zone of a timestamp that was stored in another unit, as seconds always are.
fn with_written_zones(fields: &Fields, written: &Fields) -> Fields {
    fields
        .iter()
        .enumerate()
        .map(|(at, field)| written.get(at).map_or(field.clone(), |written| with_written_zone(field, written)))
        .collect()
}

fn with_written_zone(field: &FieldRef, written: &FieldRef) -> FieldRef {
    use DataType::*;
    let data_type = match (field.data_type(), written.data_type()) {
        (Timestamp(unit, Some(_)), Timestamp(_, zone @ Some(_))) => Timestamp(*unit, zone.clone()),
        (Struct(inner), Struct(written)) => Struct(with_written_zones(inner, written)),
        (List(item), List(written)) => List(with_written_zone(item, written)),
        (LargeList(item), LargeList(written)) => LargeList(with_written_zone(item, written)),
        (FixedSizeList(item, size), FixedSizeList(written, _)) => {
            FixedSizeList(with_written_zone(item, written), *size)
        }
        (Map(entries, sorted), Map(written, _)) => Map(with_written_zone(entries, written), *sorted),
        _ => return field.clone(),
    };
    Arc::new(with_type(field, data_type))
}
