//! Merges trees by reading the leaves of each in order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use arrow::array::{Array, LargeBinaryArray};
use bytes::Bytes;
use pilum_core::sort::RowCodec;
use pilum_core::store::Counters;
use pilum_core::{Result, RowRanges};

use super::build::TreeWriter;
use super::footer::Footer;
use super::node::Node;
use super::stored;
use crate::rows::Nulls;
use crate::segment::PageStream;
use crate::{MergeInput, SegmentReader, SegmentWriter, Written};

pub(super) async fn merge(inputs: Vec<MergeInput>, out: SegmentWriter) -> Result<Option<Written>> {
    let counters = Counters::default();
    let mut footers = Vec::new();
    for input in &inputs {
        footers.push(input.segment.footer::<Footer>(&counters).await?);
    }
    // A stored column may have been widened between two of the builds.
    let stored_types = footers.first().and_then(|first| first.stored_types.clone());
    if footers.iter().any(|footer| !footer.bounded_keys || footer.stored_types != stored_types) {
        return Ok(None);
    }
    let codec = stored_types.map(|types| RowCodec::new(types.fields()).map(Arc::new)).transpose()?;

    let (mut cursors, mut nulls) = (Vec::new(), Vec::new());
    for (input, footer) in inputs.into_iter().zip(footers) {
        for page in input.segment.pages::<Nulls>(footer.nulls.map(|place| place.range()).as_slice(), &counters).await? {
            nulls.extend(page.0.iter().flat_map(|run| input.moved_run(run)));
        }
        cursors.push(Cursor::new(input, &footer, codec.clone()).await?);
    }

    // Of equal keys, that of the earlier input comes first, as its rows do.
    let mut heap = BinaryHeap::new();
    for (number, cursor) in cursors.iter_mut().enumerate() {
        let mut key = Vec::new();
        if cursor.advance(&mut key).await? {
            heap.push(Reverse((key, number)));
        }
    }
    let mut tree = TreeWriter::new(out, codec);
    while let Some(mut top) = heap.peek_mut() {
        let Reverse((key, number)) = &mut *top;
        let cursor = &cursors[*number];
        for &(entry, row) in &cursor.rows {
            if tree.is_full_for(key) {
                tree.end_leaf(key).await?;
            }
            tree.push(key, row, cursor.values.as_ref().map_or(&[], |values| values.value(entry)));
        }
        if !cursors[*number].advance(key).await? {
            PeekMut::pop(top);
        }
    }
    tree.finish(&RowRanges::from_iter(nulls)).await.map(Some)
}

/// A key of one tree.
struct Cursor {
    input: MergeInput,
    leaves: PageStream,
    leaf: Option<Bytes>,
    /// The position in `leaf` of the next key.
    next: usize,
    /// The key's entries in `leaf` that are kept, each with the new number of its row.
    rows: Vec<(usize, u64)>,
    codec: Option<Arc<RowCodec>>,
    /// What `leaf` stores for each of its entries.
    values: Option<LargeBinaryArray>,
}

fn parse<'a>(node: &'a [u8], segment: &SegmentReader) -> Result<Node<'a>> {
    Node::parse(node).ok_or_else(|| segment.damaged())
}

impl Cursor {
    async fn new(input: MergeInput, footer: &Footer, codec: Option<Arc<RowCodec>>) -> Result<Self> {
        let segment = &input.segment;
        let children = |branch: &[u8]| {
            parse(branch, segment).map(|branch| Vec::from_iter((0..branch.len()).map(|child| branch.child(child))))
        };
        let mut places = if footer.height > 0 { children(&footer.root)? } else { Vec::new() };
        for _ in 1..footer.height {
            let mut branches = PageStream::new(segment, std::mem::take(&mut places));
            while let Some(branch) = branches.next().await? {
                places.extend(children(&branch)?);
            }
        }
        let leaves = PageStream::new(segment, places);
        let mut cursor = Self { input, leaves, leaf: None, next: 0, rows: Vec::new(), codec, values: None };
        if footer.height == 0 {
            cursor.enter(footer.root.clone())?;
        }
        Ok(cursor)
    }

    fn enter(&mut self, leaf: Bytes) -> Result<()> {
        if let Some(codec) = &self.codec {
            let values = stored::read(&leaf, codec.schema(), None).ok_or_else(|| self.input.segment.damaged())?;
            self.values = Some(codec.encode(values.columns(), values.num_rows())?);
        }
        self.leaf = Some(leaf);
        self.next = 0;
        Ok(())
    }

    /// Moves to the next key, and puts it in `key`. Returns false at the end.
    async fn advance(&mut self, key: &mut Vec<u8>) -> Result<bool> {
        while !self.advance_in_leaf(key)? {
            let Some(leaf) = self.leaves.next().await? else { return Ok(false) };
            self.enter(leaf)?;
        }
        Ok(true)
    }

    fn advance_in_leaf(&mut self, key: &mut Vec<u8>) -> Result<bool> {
        let segment = &self.input.segment;
        let leaf = self.leaf.as_ref().map(|leaf| parse(leaf, segment)).transpose()?;
        let Some(leaf) = leaf.filter(|leaf| self.next < leaf.len()) else { return Ok(false) };

        let entries = leaf.entries_before(self.next) as usize..leaf.entries_before(self.next + 1) as usize;
        let held = self.values.as_ref().map_or(usize::MAX, Array::len).min(leaf.numbers.len());
        leaf.copy_key(self.next, key).filter(|()| entries.end <= held).ok_or_else(|| segment.damaged())?;
        self.rows.clear();
        self.rows.extend(entries.filter_map(|entry| Some((entry, self.input.moved(leaf.numbers.get(entry))?))));
        self.next += 1;
        Ok(true)
    }
}
