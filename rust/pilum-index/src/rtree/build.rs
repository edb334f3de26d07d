//! Sorts the boxes along the curve, packs them into leaves, and writes each level of branches over the one below.

use std::sync::Arc;

use arrow::array::{ArrayRef, FixedSizeBinaryBuilder};
use futures::{StreamExt, TryStreamExt};
use pilum_core::geo::{Box2D, Boxes, CURVE_KEY_LEN, curve_key};
use pilum_core::sort::{Merge, sort};
use pilum_core::{Result, pool};

use super::node::{BOX_LEN, FAN_OUT, NodeBuilder, box_bytes, read_box};
use crate::proto::{Place, RtreeFooter};
use crate::{SegmentWriter, Values, Written};

/// A sort key is whether the box is inverted, its position on the curve, and then the box itself.
const BOX_AT: usize = 1 + CURVE_KEY_LEN;

pub(super) async fn build(values: Values, mut out: SegmentWriter) -> Result<Written> {
    let keys = values.map_ok(|array| pool::spawn(async move { sort_keys(&array) })).try_buffered(pool::threads());
    let (mut sorted, _) = sort(keys.boxed()).await?;

    let mut level = write_leaves(&mut sorted, false, &mut out).await?;
    let inverted = write_leaves(&mut sorted, true, &mut out).await?.into_iter().map(|(_, place)| place).collect();

    let mut height = 0;
    while level.len() > FAN_OUT {
        for children in std::mem::take(&mut level).chunks(FAN_OUT) {
            write(branch(children), &mut level, &mut out).await?;
        }
        height += 1;
    }
    out.finish(RtreeFooter { root: branch(&level).bytes, height, inverted }).await
}

fn sort_keys(array: &ArrayRef) -> Result<ArrayRef> {
    let mut keys = FixedSizeBinaryBuilder::with_capacity(array.len(), (BOX_AT + BOX_LEN) as i32);
    let mut key = [0; BOX_AT + BOX_LEN];
    for stored in Boxes::of(array)?.comparable() {
        let Some(stored) = stored else {
            keys.append_null();
            continue;
        };
        key[0] = stored.is_inverted().into();
        key[1..BOX_AT].copy_from_slice(&curve_key(&stored));
        key[BOX_AT..].copy_from_slice(box_bytes(stored).as_flattened());
        keys.append_value(key)?;
    }
    Ok(Arc::new(keys.finish()))
}

/// Writes the entries at the front of `sorted` that are, or are not, `inverted`.
async fn write_leaves(sorted: &mut Merge, inverted: bool, out: &mut SegmentWriter) -> Result<Vec<(Box2D, Place)>> {
    let (mut leaf, mut written) = (NodeBuilder::default(), Vec::new());
    while let Some((key, row)) = sorted.peek().filter(|(key, _)| key[0] == u8::from(inverted)) {
        leaf.push(read_box(key[BOX_AT..].as_chunks().0), &[row]);
        sorted.advance()?;
        if leaf.len == FAN_OUT {
            write(std::mem::take(&mut leaf), &mut written, out).await?;
        }
    }
    write(leaf, &mut written, out).await?;
    Ok(written)
}

fn branch(children: &[(Box2D, Place)]) -> NodeBuilder {
    let mut branch = NodeBuilder::default();
    children.iter().for_each(|(bounds, place)| branch.push(*bounds, &[place.offset, place.len]));
    branch
}

/// Writes `node` unless it is empty, and adds it to its `level`.
async fn write(node: NodeBuilder, level: &mut Vec<(Box2D, Place)>, out: &mut SegmentWriter) -> Result<()> {
    if let Some(bounds) = node.bounds {
        level.push((bounds, out.write_page(node.bytes).await?));
    }
    Ok(())
}
