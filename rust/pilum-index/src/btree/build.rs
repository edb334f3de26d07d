//! Writes the leaves in key order, and then each level of branches over the one below.

use pilum_core::Result;
use pilum_core::value::Key;

use super::node::NodeBuilder;
use crate::proto::{BtreeFooter, Place};
use crate::rows::{serialize, to_bitmap};
use crate::{SegmentWriter, Values, Written};
use pilum_core::sort::{Merge, common_prefix, sort};

/// A lookup reads one leaf, so leaves are small. Branches stay cached, so they are wide and the tree is shallow.
const LEAF_BYTES: usize = 4 << 10;
const BRANCH_BYTES: usize = 16 << 10;

/// A written node, as its parent lists it.
struct Child {
    separator: Key,
    entries: u64,
    place: Place,
}

pub(super) async fn build(values: Values, mut out: SegmentWriter) -> Result<Written> {
    let (entries, nulls) = sort(values).await?;
    let mut footer = BtreeFooter::default();
    let (mut node, mut level) = write_leaves(entries, &mut out).await?;
    while !level.is_empty() {
        level.push(write_node(&mut node, None, &mut out).await?);
        (node, level) = write_branches(level, &mut out).await?;
        footer.height += 1;
    }
    (footer.entries, footer.root) = (node.entries(), node.finish());
    if !nulls.is_empty() {
        footer.nulls = Some(out.write_page(serialize(to_bitmap(&nulls))?).await?);
    }
    out.finish(footer).await
}

/// Writes all leaves but the last, which it returns with them. It is the root if it is the only one.
async fn write_leaves(mut entries: Merge, out: &mut SegmentWriter) -> Result<(NodeBuilder, Vec<Child>)> {
    let (mut leaf, mut written) = (NodeBuilder::default(), Vec::new());
    while let Some((key, row)) = entries.peek() {
        // A long key is not stored again for each of its rows.
        if leaf.bytes() >= LEAF_BYTES && (leaf.last_key() != Some(key) || leaf.numbers.len() >= LEAF_BYTES / 4) {
            written.push(write_node(&mut leaf, Some(key), out).await?);
        }
        leaf.push_entry(key, row);
        entries.advance()?;
    }
    Ok((leaf, written))
}

/// As [`write_leaves`], for the level above `children`.
async fn write_branches(children: Vec<Child>, out: &mut SegmentWriter) -> Result<(NodeBuilder, Vec<Child>)> {
    let (mut branch, mut written) = (NodeBuilder::default(), Vec::new());
    for child in children {
        if branch.bytes() >= BRANCH_BYTES && branch.len() >= 2 {
            written.push(write_node(&mut branch, None, out).await?);
        }
        if branch.len() == 0 {
            branch.numbers.push(child.place.offset);
        }
        branch.push_key(&child.separator, child.entries);
        branch.numbers.push(child.place.range().end);
    }
    Ok((branch, written))
}

/// Knowing the `next` key lets the separator be a short start of it, so long keys do not fill the branches.
async fn write_node(node: &mut NodeBuilder, next: Option<&[u8]>, out: &mut SegmentWriter) -> Result<Child> {
    let last = node.last_key().unwrap_or_default();
    let short = next.map(|next| (next, common_prefix(last, next) + 1)).filter(|(next, len)| *len < next.len());
    let (separator, entries) = (short.map_or(last, |(next, len)| &next[..len]).into(), node.entries());
    Ok(Child { separator, entries, place: out.write_page(node.finish()).await? })
}
