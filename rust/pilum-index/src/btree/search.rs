//! Descents. Each goes level by level, so that the pages of one level are fetched together.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use bytes::Bytes;
use pilum_core::store::Counters;
use pilum_core::value::KeySet;
use pilum_core::{Result, RowRanges};

use super::footer::Footer;
use super::node::Node;
use crate::long_keys::StoredKeys;
use crate::rows::{Nulls, Rows};
use crate::segment::{PAGES_AT_ONCE, Raw};
use crate::{Search, SegmentReader};

pub(super) struct Tree<'a> {
    segment: &'a SegmentReader,
    counters: &'a Counters,
    pub footer: Arc<Footer>,
}

/// A leaf that holds some of the entries that are sought.
pub(super) struct Leaf<'a> {
    pub bytes: &'a Bytes,
    pub node: Node<'a>,
    /// Those entries, by their positions in it.
    pub entries: RowRanges,
}

/// A node to visit, and the rank of its first entry.
#[derive(Clone)]
struct Visit {
    place: Range<u64>,
    first: u64,
}

impl<'a> Tree<'a> {
    pub async fn open(Search { segment, counters, .. }: Search<'a>) -> Result<Self> {
        Ok(Self { segment, counters, footer: segment.footer(counters).await? })
    }

    pub fn null_count(&self) -> u64 {
        self.segment.rows().saturating_sub(self.footer.entries)
    }

    pub fn stored_keys(&self, keys: &KeySet) -> StoredKeys {
        StoredKeys::new(keys, self.footer.bounded_keys)
    }

    fn node<'n>(&self, bytes: &'n [u8]) -> Result<Node<'n>> {
        Node::parse(bytes).ok_or_else(|| self.segment.damaged())
    }

    /// Where the entries of `keys` stand among all entries in key order.
    pub async fn ranks(&self, keys: &KeySet) -> Result<RowRanges> {
        let mut ranks = Vec::new();
        for ranges in keys.ranges().chunks(PAGES_AT_ONCE) {
            let edges: Vec<_> =
                ranges.iter().flat_map(|range| [Some(&range.start[..]), range.end.as_deref()]).flatten().collect();
            let mut found = self.entries_below(&edges).await?;
            // Only the last range can be open above.
            found.resize(2 * ranges.len(), self.footer.entries);
            ranks.extend(found.chunks(2).map(|pair| pair[0]..pair[1].min(self.segment.rows())));
        }
        Ok(ranks.into_iter().collect())
    }

    /// For each of `keys`, which are in order, how many entries are below it.
    async fn entries_below(&self, keys: &[&[u8]]) -> Result<Vec<u64>> {
        let mut visits = vec![Visit { place: 0..0, first: 0 }; keys.len()];
        descend(&self.node(&self.footer.root)?, keys, &mut visits);
        for _ in 0..self.footer.height {
            let mut places = Vec::from_iter(visits.iter().map(|visit| visit.place.clone()));
            places.dedup();
            places.retain(|place| !place.is_empty());
            let pages = self.segment.pages::<Raw>(&places, self.counters).await?;
            let mut start = 0;
            for (place, page) in places.iter().zip(&pages) {
                start += visits[start..].iter().take_while(|visit| visit.place.is_empty()).count();
                let is_here = |visit: &&Visit| visit.place == *place;
                let end = start + visits[start..].iter().take_while(is_here).count();
                descend(&self.node(&page.0)?, &keys[start..end], &mut visits[start..end]);
                start = end;
            }
        }
        Ok(visits.into_iter().map(|visit| visit.first).collect())
    }

    /// The rows of the entries at `ranks`, and the null rows if `null`.
    pub async fn rows(&self, ranks: &RowRanges, null: bool) -> Result<RowRanges> {
        let mut rows = Rows::new(ranks.row_count(), self.segment.rows());
        let add = |Leaf { node, entries, .. }: Leaf<'_>| {
            let is_sound =
                entries.iter().all(|run| rows.add_all(node.numbers.at(run.start as usize..run.end as usize)));
            is_sound.then_some(ControlFlow::Continue(()))
        };
        _ = self.visit_leaves(ranks, add).await?;

        let mut rows = rows.finish();
        if let Some(place) = self.footer.nulls.filter(|_| null) {
            for nulls in self.segment.pages::<Nulls>(&[place.range()], self.counters).await? {
                rows = &rows | &nulls.0;
            }
        }
        Ok(rows)
    }

    /// Calls `visit` with each leaf that holds any of `ranks`, in order. It returns `None` if the leaf makes no sense.
    pub async fn visit_leaves(
        &self,
        ranks: &RowRanges,
        mut visit: impl FnMut(Leaf<'_>) -> Option<ControlFlow<()>>,
    ) -> Result<ControlFlow<()>> {
        let mut enter = |bytes: &Bytes, first: u64, is_leaf: bool, below: &mut Vec<Visit>| {
            let node = self.node(bytes)?;
            let entries = ranks.slice(first..first.saturating_add(node.entries_before(node.len())));
            if !is_leaf {
                add_children(&node, first, &entries, below);
                return Ok(ControlFlow::Continue(()));
            }
            let is_sound = entries.span().end <= node.numbers.len() as u64;
            is_sound.then(|| visit(Leaf { bytes, node, entries })).flatten().ok_or_else(|| self.segment.damaged())
        };

        let mut visits = Vec::new();
        let flow = enter(&self.footer.root, 0, self.footer.height == 0, &mut visits)?;
        for height in (0..self.footer.height).rev() {
            for level in std::mem::take(&mut visits).chunks(PAGES_AT_ONCE) {
                let places: Vec<_> = level.iter().map(|visit| visit.place.clone()).collect();
                for (visit, page) in level.iter().zip(self.segment.pages::<Raw>(&places, self.counters).await?) {
                    if enter(&page.0, visit.first, height == 0, &mut visits)?.is_break() {
                        return Ok(ControlFlow::Break(()));
                    }
                }
            }
        }
        Ok(flow)
    }
}

/// Takes the visit of each of `keys` from `node` to its child. A key above all of a branch has its rank already, and gets
/// an empty place.
fn descend(node: &Node<'_>, keys: &[&[u8]], visits: &mut [Visit]) {
    // The two edges of a single value nearly always go the same way.
    let mut previous = None;
    for (key, visit) in keys.iter().zip(visits) {
        let position = node.position(key, previous);
        previous = Some(position);
        let place = if position < node.len() { node.child(position) } else { 0..0 };
        *visit = Visit { place, first: visit.first.saturating_add(node.entries_before(position)) };
    }
}

/// Adds the children that hold `entries` of a branch, whose first entry has the rank `first`.
fn add_children(branch: &Node<'_>, first: u64, entries: &RowRanges, visits: &mut Vec<Visit>) {
    let visit = |child| Visit { place: branch.child(child), first: first.saturating_add(branch.entries_before(child)) };
    let mut next_child = 0;
    for run in entries.iter() {
        let children = branch.children_holding(&run);
        visits.extend((children.start.max(next_child)..children.end).map(visit));
        next_child = children.end;
    }
}
