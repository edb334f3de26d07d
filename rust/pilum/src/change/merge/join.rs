//! Matches the rows of a source and the dataset by sorting both by key, so that neither need fit in memory.
//!
//! Each row is sorted as a record whose number is its position in the source, or its address in the dataset.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryBuilder, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::UInt64Type;
use futures::{StreamExt, TryStreamExt};
use lance_core::utils::bloomfilter::sbbf::Sbbf;
use pilum_core::sort::{Merge, Record, RowCodec, sort};
use pilum_core::value::row_keys;
use pilum_core::{Error, Result, memory, pool};
use twox_hash::XxHash3_64;

use super::source::Source;
use crate::scan::Scan;

const PAIRS_AT_ONCE: usize = 8192;

/// Gives the pairs of rows that have the same key, in the order of their keys.
pub(super) struct Join<'a> {
    source: &'a Source,
    /// The sorted rows of the source.
    ours: Side,
    /// The sorted rows of the dataset.
    theirs: Side,
    /// The record of the source whose matches are being given.
    current: Option<Vec<u8>>,
}

struct Side {
    codec: Arc<RowCodec>,
    records: Merge,
}

/// Some pairs, with the columns that were asked for of each side.
pub(super) struct Pairs {
    pub source: RecordBatch,
    pub target: RecordBatch,
    /// For each pair, the position of its row of the source, and the address of its row of the dataset.
    pub positions: Vec<u64>,
    pub addresses: Vec<u64>,
}

impl<'a> Join<'a> {
    /// Joins `source` to the rows of `target`. The pairs are to have these top-level columns of each.
    pub async fn new(source: &'a Source, of_source: &[usize], target: Scan, of_target: &[usize]) -> Result<Self> {
        let codec = |columns: &[usize]| {
            RowCodec::new(columns.iter().map(|&column| &source.columns.with_extras.fields()[column].plain))
                .map(Arc::new)
        };
        let (our_codec, their_codec) = (codec(of_source)?, codec(of_target)?);
        let (ours, our_keys) = sorted_source(source, of_source, &our_codec).await?;

        let key = source.columns.key.columns();
        let candidates = target.passing(source.filter()).plain_columns(&[&key[..], of_target].concat());
        let theirs = sorted_target(candidates, key.len(), &their_codec, our_keys).await?;

        let ours = Side { codec: our_codec, records: ours };
        let theirs = Side { codec: their_codec, records: theirs };
        Ok(Self { source, ours, theirs, current: None })
    }

    /// The next pairs; `None` at the end. Two rows of the source with one key are an error.
    pub fn next(&mut self) -> Result<Option<Pairs>> {
        let (mut source, mut target) = (LargeBinaryBuilder::new(), LargeBinaryBuilder::new());
        let (mut positions, mut addresses) = (Vec::new(), Vec::new());
        while addresses.len() < PAIRS_AT_ONCE
            && source.values_slice().len() + target.values_slice().len() < memory::limit() / 32
            && self.has_current()?
        {
            let ours = Record::of(self.current.as_deref().unwrap_or_default());
            let Some(theirs) = self.theirs.peek().filter(|theirs| theirs.key <= ours.key) else {
                self.current = None;
                continue;
            };
            if theirs.key == ours.key {
                source.append_value(ours.values);
                target.append_value(theirs.values);
                positions.push(ours.number);
                addresses.push(theirs.number);
            }
            self.theirs.records.advance()?;
        }

        if addresses.is_empty() {
            return Ok(None);
        }
        let source = self.ours.codec.decode(&source.finish())?;
        let target = self.theirs.codec.decode(&target.finish())?;
        Ok(Some(Pairs { source, target, positions, addresses }))
    }

    /// Takes the next row of the source if it has none. Returns false at the end.
    fn has_current(&mut self) -> Result<bool> {
        if self.current.is_none()
            && let Some(record) = self.ours.records.peek().map(|(record, _)| record.to_vec())
        {
            self.ours.records.advance()?;
            let row = Record::of(&record);
            if let Some(twin) = self.ours.peek().filter(|next| next.key == row.key) {
                let (key, fields) = (&self.source.columns.key, self.source.columns.schema.fields());
                return Err(Error::invalid(format!(
                    "rows {} and {} of the source have the same {} = {}; keep one of them",
                    row.number,
                    twin.number,
                    key.describe(fields),
                    key.describe_key(row.key, fields)
                )));
            }
            self.current = Some(record);
        }
        Ok(self.current.is_some())
    }
}

impl Side {
    fn peek(&self) -> Option<Record<'_>> {
        self.records.peek().map(|(record, _)| Record::of(record))
    }
}

/// The records of the rows that have no null in `key`, and whose key's hash is `wanted`.
fn records(
    codec: &RowCodec,
    key: &[ArrayRef],
    columns: &[ArrayRef],
    numbers: &[u64],
    mut wanted: impl FnMut(u64) -> bool,
) -> Result<ArrayRef> {
    let keys = row_keys(key)?;
    let values = codec.encode(columns, numbers.len())?;

    let nulls = key.iter().fold(None, |all, column| NullBuffer::union(all.as_ref(), column.logical_nulls().as_ref()));
    let has_key = |&row: &usize| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
    let rows =
        Vec::from_iter((0..keys.len()).filter(has_key).filter(|&row| wanted(XxHash3_64::oneshot(keys.value(row)))));
    let record = |&row: &usize| Record { key: keys.value(row), number: numbers[row], values: values.value(row) };
    Ok(Record::store_all(rows.iter().map(record)))
}

/// The source's records, and a bloom filter of their keys.
async fn sorted_source(source: &Source, roots: &[usize], codec: &RowCodec) -> Result<(Merge, Sbbf)> {
    let filter_bytes = (4 * source.rows).min(memory::limit() / 16).max(32);
    let mut filter = Sbbf::with_log2_num_bytes(filter_bytes.ilog2() as u8);

    let columns = &source.columns;
    let mut passed = 0;
    let records = source.spool.read()?.map(|batch| {
        let batch = batch?;
        let positions = Vec::from_iter(passed..passed + batch.num_rows() as u64);
        passed += batch.num_rows() as u64;
        let note = |hash| {
            filter.insert_hash(hash);
            true
        };
        let key = columns.find_all(&batch, &columns.key.columns())?;
        let values = columns.find_all(&batch, roots)?;
        records(codec, &key, &values, &positions, note)
    });
    let (sorted, _) = sort(futures::stream::iter(records).boxed()).await?;
    Ok((sorted, filter))
}

/// The records of the rows of `scan` that `filter` may have. Its first `keys` columns are the key.
async fn sorted_target(mut scan: Scan, keys: usize, codec: &Arc<RowCodec>, filter: Sbbf) -> Result<Merge> {
    let filter = Arc::new(filter);
    let convert = |batch: RecordBatch| {
        let (codec, filter) = (codec.clone(), filter.clone());
        pool::spawn(async move {
            let (values, addresses) = batch.columns().split_at(batch.num_columns() - 1);
            let addresses = addresses[0].as_primitive::<UInt64Type>().values();
            records(&codec, &values[..keys], &values[keys..], addresses, |hash| filter.check_hash(hash))
        })
    };
    scan.returned.with_row_address = true;
    scan.returned.batch_size = Some(32 << 10);
    let batches = scan.into_stream();
    Ok(sort(batches.map_ok(convert).try_buffered(pool::threads()).boxed()).await?.0)
}
