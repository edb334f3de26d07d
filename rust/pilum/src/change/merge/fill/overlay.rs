//! Writes some columns of fragments again, with a source's values over those of the rows that it matches.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray, LargeBinaryBuilder, RecordBatch, UInt64Array};
use arrow::compute::interleave;
use arrow::datatypes::{Schema as ArrowSchema, UInt64Type};
use futures::TryStreamExt;
use lance_core::utils::address::RowAddress;
use pilum_core::sort::{BatchSorter, RowCodec, Sorted};
use pilum_core::types::conform;
use pilum_core::{Error, Result, RowRanges, memory};
use pilum_table::{Filling, Fragment, FragmentId, FragmentIds, Schema, Snapshot};

use crate::change::merge::join::Join;
use crate::change::merge::source::Source;
use crate::config::Config;
use crate::files::{FileOptions, FileSizes, Files};
use crate::scan::Scan;
use crate::snapshot::OpenSnapshot;
use crate::transaction::Transaction;

pub(super) struct Overlay<'a> {
    transaction: &'a Transaction,
    /// Its schema has the filled columns, even if no file does yet.
    snapshot: Arc<OpenSnapshot>,
    columns: &'a [usize],
    /// The schema of the new files: only the filled columns, with their ids in the dataset.
    written_as: Arc<Schema>,
    codec: Arc<RowCodec>,
}

impl<'a> Overlay<'a> {
    /// For top-level `columns` of `snapshot`, in its order.
    pub fn new(transaction: &'a Transaction, snapshot: &Snapshot, columns: &'a [usize]) -> Result<Self> {
        let (schema, fields) = (&snapshot.schema, snapshot.schema.fields());
        let declared = ArrowSchema::new(Vec::from_iter(columns.iter().map(|&column| fields[column].declared.clone())));
        let nodes =
            (0..fields.nodes().len()).filter(|&node| columns.contains(&fields.roots()[fields.path_to(node)[0]]));
        Ok(Self {
            transaction,
            snapshot: transaction.read(snapshot)?,
            columns,
            written_as: Arc::new(Schema::new(Arc::new(declared), nodes.map(|node| schema.ids()[node]))?),
            codec: Arc::new(RowCodec::new(columns.iter().map(|&column| &fields[column].plain))?),
        })
    }

    /// A filling for each fragment of `target` in which `source` matches a row.
    pub async fn write(&self, source: &Source, target: Scan) -> Result<BTreeMap<FragmentId, Filling>> {
        let (mut values, ids) = self.matches_by_address(source, target).await?;
        let mut fragments = self.snapshot.fragments_by_id(&ids).await?;
        fragments.sort_unstable_by_key(|fragment| fragment.id);

        let total = fragments.iter().map(|fragment| fragment.rows).sum();
        let mut done = 0;
        let mut fillings = BTreeMap::new();
        for fragment in fragments {
            fillings.insert(fragment.id, self.write_fragment(&fragment, &mut values).await?);
            done += fragment.rows;
            self.transaction.settings.reporter.report("filling rows", done, Some(total));
        }
        Ok(fillings)
    }

    /// The source's values for each row that it matches, with the row's address for a key; and the fragments of those.
    async fn matches_by_address(&self, source: &Source, target: Scan) -> Result<(Sorted, FragmentIds)> {
        let split = |batch: RecordBatch| {
            let (addresses, values) = batch.columns().split_at(1);
            let addresses = addresses[0].as_primitive::<UInt64Type>();
            let keys =
                LargeBinaryArray::from_iter_values(addresses.values().iter().map(|address| address.to_be_bytes()));
            Ok((keys, values.to_vec()))
        };
        let mut sorter = BatchSorter::new(self.codec.clone(), split);
        let mut ids = BTreeSet::new();
        let mut join = Join::new(source, self.columns, target, &[]).await?;
        while let Some(pairs) = join.next()? {
            ids.extend(pairs.addresses.iter().map(|&address| RowAddress::from(address).fragment_id()));
            let addresses: ArrayRef = Arc::new(UInt64Array::from(pairs.addresses));
            let columns = [addresses].into_iter().chain(pairs.source.into_parts().1);
            sorter.push(RecordBatch::try_from_iter(columns.map(|array| ("", array)))?).await?;
        }
        Ok((sorter.finish().await?, ids.into_iter().collect()))
    }

    /// Takes the rows of `fragment` off the start of `values`.
    async fn write_fragment(&self, fragment: &Arc<Fragment>, values: &mut Sorted) -> Result<Filling> {
        let sizes = FileSizes { rows: fragment.rows, page: None };
        let options = FileOptions::new(&Config::of(&self.snapshot.config), &self.written_as, sizes);
        let mut files = Files::new(self.transaction, &self.written_as, options);
        let scan = Scan::new(&self.snapshot).plain_columns(self.columns).at_all_rows_of(std::slice::from_ref(fragment));

        let mut old_batches = scan.into_stream();
        let mut filled = RowRanges::builder();
        let mut next = u64::from(RowAddress::first_row(fragment.id));
        while let Some(mut old) = old_batches.try_next().await? {
            while old.num_rows() > 0 {
                let (new, places) = take_values(values, next, old.num_rows())?;
                for (_, address) in places.iter().zip(next..).filter(|((side, _), _)| *side == NEW) {
                    filled.add_selected(RowAddress::from(address).row_offset().into())?;
                }

                files.write(self.overlaid(&old, &new, &places)?).await?;
                next += places.len() as u64;
                old = old.slice(places.len(), old.num_rows() - places.len());
            }
        }
        let file = files.finish().await?.pop().ok_or_else(|| Error::invalid("a fragment has no rows to fill"))?;
        Ok(Filling { values: file.fragment, rows: filled.build() })
    }

    fn overlaid(&self, old: &RecordBatch, new: &LargeBinaryArray, places: &[(usize, usize)]) -> Result<RecordBatch> {
        if new.is_empty() {
            return Ok(old.slice(0, places.len()));
        }
        let new = self.codec.decode(new)?;
        let column =
            |(old, new): (&ArrayRef, &ArrayRef)| Ok(("", interleave(&[old, &conform(new, old.data_type())?], places)?));
        Ok(RecordBatch::try_from_iter(
            old.columns().iter().zip(new.columns()).map(column).collect::<Result<Vec<_>>>()?,
        )?)
    }
}

/// The two sides that a row's values can come from.
const OLD: usize = 0;
const NEW: usize = 1;

/// The new values of up to `rows` rows from the address `first` on, and for each of those rows where its values are.
fn take_values(values: &mut Sorted, first: u64, rows: usize) -> Result<(LargeBinaryArray, Vec<(usize, usize)>)> {
    let (mut new, mut places) = (LargeBinaryBuilder::new(), Vec::new());
    let mut count = 0;
    while places.len() < rows && new.values_slice().len() < memory::limit() / 32 {
        let address = first + places.len() as u64;
        match values.peek().filter(|record| record.key == address.to_be_bytes()) {
            Some(record) => {
                new.append_value(record.values);
                places.push((NEW, count));
                count += 1;
                values.advance()?;
            }
            None => places.push((OLD, places.len())),
        }
    }
    Ok((new.finish(), places))
}
