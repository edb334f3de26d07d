//! Writes the leaves in key order, and then each level of branches over the one below.

use std::sync::Arc;

use arrow::array::{AsArray, LargeBinaryBuilder, RecordBatch};
use arrow::datatypes::Fields;
use futures::{StreamExt, TryStreamExt};
use pilum_core::sort::{BatchSorter, Record, RowCodec, common_prefix, sort};
use pilum_core::value::Key;
use pilum_core::{Result, RowRanges};

use super::node::NodeBuilder;
use super::stored;
use crate::long_keys::bounded_values;
use crate::proto::{BtreeFooter, Place};
use crate::rows::{serialize, to_bitmap};
use crate::{SegmentWriter, Values, Written};

/// A lookup reads one leaf, so leaves are small. Branches stay cached, so they are wide and the tree is shallow.
const LEAF_BYTES: usize = 4 << 10;
const BRANCH_BYTES: usize = 16 << 10;
/// The most stored values in a leaf, beyond those of its last entry.
const LEAF_VALUE_BYTES: usize = 8 << 10;

/// A written node, as its parent lists it.
struct Child {
    separator: Key,
    entries: u64,
    place: Place,
}

pub(super) async fn build(values: Values, out: SegmentWriter) -> Result<Written> {
    let (mut entries, nulls) = sort(values.map(|array| bounded_values(array?)).boxed()).await?;
    let mut tree = TreeWriter::new(out, None);
    while let Some((key, row)) = entries.peek() {
        if tree.is_full_for(key) {
            tree.end_leaf(key).await?;
        }
        tree.push(key, row, &[]);
        entries.advance()?;
    }
    tree.finish(&nulls).await
}

/// Each of `values` is a struct of a row key and then the `stored` columns.
pub(super) async fn build_covering(mut values: Values, stored: Fields, out: SegmentWriter) -> Result<Written> {
    let codec = Arc::new(RowCodec::new(&stored)?);
    let split = |batch: RecordBatch| {
        let keys = bounded_values(batch.column(0).clone())?;
        Ok((keys.as_binary().clone(), batch.columns()[1..].to_vec()))
    };
    let mut sorter = BatchSorter::new(codec.clone(), split);
    while let Some(array) = values.try_next().await? {
        sorter.push(array.as_struct().into()).await?;
    }

    let mut entries = sorter.finish().await?;
    let mut tree = TreeWriter::new(out, Some(codec));
    while let Some(Record { key, number, values }) = entries.peek() {
        if tree.is_full_for(key) {
            tree.end_leaf(key).await?;
        }
        tree.push(key, number, values);
        entries.advance()?;
    }
    tree.finish(&RowRanges::EMPTY).await
}

/// Takes entries in order. Before each, its caller ends the leaf if that is full.
pub(super) struct TreeWriter {
    out: SegmentWriter,
    leaf: NodeBuilder,
    /// If the leaves store values: their codec, and those of the current leaf.
    values: Option<(Arc<RowCodec>, LargeBinaryBuilder)>,
    written: Vec<Child>,
}

impl TreeWriter {
    pub fn new(out: SegmentWriter, codec: Option<Arc<RowCodec>>) -> Self {
        let values = codec.map(|codec| (codec, LargeBinaryBuilder::new()));
        Self { out, leaf: NodeBuilder::default(), values, written: Vec::new() }
    }

    /// A long key is not stored again for each few of its rows.
    #[inline]
    pub fn is_full_for(&self, key: &[u8]) -> bool {
        let leaf = &self.leaf;
        leaf.bytes() >= LEAF_BYTES && (leaf.last_key() != Some(key) || leaf.numbers.len() >= LEAF_BYTES / 4)
            || self.values.as_ref().is_some_and(|(_, values)| values.values_slice().len() >= LEAF_VALUE_BYTES)
    }

    pub async fn end_leaf(&mut self, next_key: &[u8]) -> Result<()> {
        let leaf = self.take_leaf(Some(next_key))?;
        self.written.push(leaf.write(&mut self.out).await?);
        Ok(())
    }

    /// Adds an entry, with its `values` as the codec encodes them.
    #[inline]
    pub fn push(&mut self, key: &[u8], row: u64, values: &[u8]) {
        self.leaf.push_entry(key, row);
        if let Some((_, held)) = &mut self.values {
            held.append_value(values);
        }
    }

    fn take_leaf(&mut self, next_key: Option<&[u8]>) -> Result<Finished> {
        let mut leaf = Finished::of(&mut self.leaf, next_key);
        if let Some((codec, values)) = &mut self.values {
            stored::append(&codec.decode(&values.finish())?, &mut leaf.bytes)?;
        }
        Ok(leaf)
    }

    /// The last node of each level is the root if it is the only one.
    pub async fn finish(mut self, nulls: &RowRanges) -> Result<Written> {
        let mut node = self.take_leaf(None)?;
        let Self { mut out, values, written: mut level, .. } = self;
        let mut footer = BtreeFooter { bounded_keys: true, ..BtreeFooter::default() };
        while !level.is_empty() {
            level.push(node.write(&mut out).await?);
            (node, level) = write_branches(level, &mut out).await?;
            footer.height += 1;
        }

        footer.entries = node.entries;
        footer.root = node.bytes;
        if let Some((codec, _)) = values {
            footer.stored_types = stored::encode_types(codec.schema())?;
        }
        if !nulls.is_empty() {
            footer.nulls = Some(out.write_page(serialize(to_bitmap(nulls))?).await?);
        }
        out.finish(footer).await
    }
}

/// Writes all branches above `children` but the last, which it returns with them.
async fn write_branches(children: Vec<Child>, out: &mut SegmentWriter) -> Result<(Finished, Vec<Child>)> {
    let (mut branch, mut written) = (NodeBuilder::default(), Vec::new());
    for child in children {
        if branch.bytes() >= BRANCH_BYTES && branch.len() >= 2 {
            written.push(Finished::of(&mut branch, None).write(out).await?);
        }
        if branch.len() == 0 {
            branch.numbers.push(child.place.offset);
        }
        branch.push_key(&child.separator, child.entries);
        branch.numbers.push(child.place.range().end);
    }
    Ok((Finished::of(&mut branch, None), written))
}

/// A node that is not yet written.
struct Finished {
    separator: Key,
    entries: u64,
    bytes: Vec<u8>,
}

impl Finished {
    /// Knowing the `next` key lets the separator be a short start of it, so long keys do not fill the branches.
    fn of(node: &mut NodeBuilder, next: Option<&[u8]>) -> Self {
        let last = node.last_key().unwrap_or_default();
        let short = next.map(|next| (next, common_prefix(last, next) + 1)).filter(|(next, len)| *len < next.len());
        let separator = short.map_or(last, |(next, len)| &next[..len]).into();
        Self { separator, entries: node.entries(), bytes: node.finish() }
    }

    async fn write(self, out: &mut SegmentWriter) -> Result<Child> {
        Ok(Child { separator: self.separator, entries: self.entries, place: out.write_page(self.bytes).await? })
    }
}
