//! The values that a covering index stores in its leaves.
//!
//! They follow the leaf's node as one Arrow IPC batch, with a row for each entry: the message, its body, and then the
//! lengths of both.

use std::collections::HashMap;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::datatypes::{Schema, SchemaRef};
use arrow::ipc::reader::{StreamReader, read_record_batch};
use arrow::ipc::writer::{DictionaryTracker, IpcDataGenerator, IpcWriteContext, IpcWriteOptions, StreamWriter};
use arrow::ipc::{MetadataVersion, root_as_message};
use bytes::Bytes;
use pilum_core::Result;

const ALIGNMENT: usize = 8;

fn options() -> Result<IpcWriteOptions> {
    Ok(IpcWriteOptions::try_new(ALIGNMENT, false, MetadataVersion::V5)?)
}

pub(super) fn encode_types(schema: &Schema) -> Result<Vec<u8>> {
    Ok(StreamWriter::try_new_with_options(Vec::new(), schema, options()?)?.into_inner()?)
}

pub(super) fn decode_types(bytes: &[u8]) -> Option<SchemaRef> {
    Some(StreamReader::try_new(bytes, None).ok()?.schema())
}

/// Adds `values` to the end of a leaf.
pub(super) fn append(values: &RecordBatch, leaf: &mut Vec<u8>) -> Result<()> {
    let (mut dictionaries, mut context) = (DictionaryTracker::new(false), IpcWriteContext::default());
    let (_, encoded) = IpcDataGenerator::default().encode(values, &mut dictionaries, &options()?, &mut context)?;

    leaf.extend_from_slice(&encoded.ipc_message);
    let body_start = leaf.len().next_multiple_of(ALIGNMENT);
    let message_len = encoded.ipc_message.len() + body_start - leaf.len();
    leaf.resize(body_start, 0);
    leaf.extend_from_slice(&encoded.arrow_data);
    leaf.extend([message_len as u64, encoded.arrow_data.len() as u64].map(u64::to_le_bytes).as_flattened());
    Ok(())
}

/// The values of a leaf: all columns, or those at some positions. `None` if the bytes make no sense.
pub(super) fn read(leaf: &Bytes, types: &SchemaRef, columns: Option<&[usize]>) -> Option<RecordBatch> {
    let (rest, body_len) = leaf.split_last_chunk()?;
    let (rest, message_len) = rest.split_last_chunk()?;
    let body_start = rest.len().checked_sub(u64::from_le_bytes(*body_len) as usize)?;
    let message_start = body_start.checked_sub(u64::from_le_bytes(*message_len) as usize)?;

    let message = root_as_message(&rest[message_start..body_start]).ok()?;
    let body = Buffer::from(leaf.slice(body_start..rest.len()));
    let header = message.header_as_record_batch()?;
    read_record_batch(&body, header, types.clone(), &HashMap::new(), columns, &message.version()).ok()
}
