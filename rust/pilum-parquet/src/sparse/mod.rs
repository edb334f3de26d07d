//! The sparse path: from a cached page map straight to a page, and from the page only the wanted values.

mod decode;
mod delta;
mod dictionary;
mod large_page;
mod leaf;
mod picked;
mod values;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, FixedSizeListArray, LargeListArray, StructArray};
use arrow::buffer::{BooleanBuffer, NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, FieldRef};
use futures::future::try_join_all;
use pilum_core::store::Counters;
use pilum_core::types::{conform, item_type};
use pilum_core::value::KeyType;
use pilum_core::{Error, Result};

pub(crate) use self::delta::Delta;
pub(crate) use self::dictionary::Dictionary;
use self::picked::Picked;
pub(crate) use self::values::Values;
use crate::Reader;
use crate::chunk::Chunk;
use crate::damage::{Damage, Decoded};
use crate::footer::Footer;

/// Whether the sparse path reads this plain type: scalars, lists of them, and structs of those.
pub(crate) fn knows(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => fields.iter().all(|field| knows(field.data_type())),
        list if let Some(item) = item_type(list) => !item.is_nested() && !item.is_null() && knows(item),
        DataType::FixedSizeBinary(width) => *width > 0,
        scalar => KeyType::of(scalar).is_some(),
    }
}

/// How much of its pages a read wants.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reading {
    Few,
    /// Most of their values, so they are decompressed whole and count as dense.
    Bulk,
}

/// The wanted rows of one row group.
#[derive(Clone, Copy)]
pub(crate) struct GroupRuns<'a> {
    pub group: usize,
    /// In order, and counted from the start of the row group.
    pub runs: &'a [Range<usize>],
}

/// The rows at `runs` of a scalar as indices into its dictionary, or `None` if a page has none.
pub(crate) async fn read_indices(
    chunk: &Chunk<'_>,
    runs: &[Range<usize>],
    counters: &Counters,
) -> Result<Option<ArrayRef>> {
    let mut picked = Picked::new(chunk.metadata.column_descr(), None, Values::indices());
    picked.reserve(chunk, runs.iter().map(Range::len).sum());
    if !leaf::pick(chunk, runs, Reading::Bulk, &mut picked, counters).await? {
        return Ok(None);
    }
    Ok(Some(chunk.decoded(picked.into_array(&DataType::UInt32))?.0))
}

/// The `wanted` rows of a column as one array, or `None` if a page needs the stock reader.
pub(crate) async fn read(
    reader: &Reader,
    column: usize,
    wanted: &[GroupRuns<'_>],
    reading: Reading,
    counters: &Counters,
) -> Result<Option<ArrayRef>> {
    let footer = &reader.footer;
    let pick = |leaf| async move {
        let first = Chunk::new(reader, wanted[0].group, leaf);
        let descriptor = first.metadata.column_descr();
        let items = match footer.fields[column].plain.data_type() {
            DataType::FixedSizeList(_, size) => usize::try_from(*size).ok(),
            _ => (descriptor.max_rep_level() == 0).then_some(1),
        };
        let mut picked = Picked::new(descriptor, items, Values::new(descriptor));
        picked.reserve(&first, wanted.iter().flat_map(|part| part.runs).map(Range::len).sum());

        for &GroupRuns { group, runs } in wanted {
            if !leaf::pick(&Chunk::new(reader, group, leaf), runs, reading, &mut picked, counters).await? {
                return Ok(None);
            }
        }
        Ok::<_, Error>(Some(picked))
    };
    let leaves = footer.columns[column].leaves.clone();
    let assembled = if leaves.len() == 1 {
        pick(leaves.start).await?.map(|only| assemble(footer, column, &mut [only].into_iter()))
    } else {
        let picked: Option<Vec<_>> = try_join_all(leaves.map(pick)).await?.into_iter().collect();
        picked.map(|leaves| assemble(footer, column, &mut leaves.into_iter()))
    };
    Ok(assembled.transpose().map_err(|damage| damage.of(&reader.file))?.map(|(array, _)| array))
}

/// The array of `column` from its leaves, and the definition levels of the first of them.
fn assemble(
    footer: &Footer,
    column: usize,
    leaves: &mut impl Iterator<Item = Picked>,
) -> Decoded<(ArrayRef, Vec<u32>)> {
    let node = &footer.fields[column];
    let DataType::Struct(fields) = node.plain.data_type() else {
        let picked = leaves.next().ok_or_else(Damage::truncated)?;
        return match node.plain.data_type() {
            list @ (DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _)) => {
                assemble_list(picked, list, item, footer.columns[column].level)
            }
            scalar => picked.into_array(scalar),
        };
    };
    let children = node.children.iter().map(|&child| assemble(footer, child, leaves));
    let (arrays, levels): (Vec<_>, Vec<_>) = children.collect::<Decoded<_>>()?;
    let levels = levels.into_iter().next().unwrap_or_default();
    let present_from = footer.columns[column].level;
    let any_null = levels.iter().any(|&level| level < present_from);
    let nulls = any_null.then(|| levels.iter().map(|&level| level >= present_from).collect::<NullBuffer>());
    Ok((Arc::new(StructArray::try_new(fields.clone(), arrays, nulls)?), levels))
}

/// Lists, which are not null from the definition level `present_from` on, and the level that each starts with.
fn assemble_list(
    mut picked: Picked,
    list: &DataType,
    item: &FieldRef,
    present_from: u32,
) -> Decoded<(ArrayRef, Vec<u32>)> {
    let row_ends = std::mem::take(&mut picked.row_ends);
    // It has a null for each null item, and also for each list with no items.
    let (mut items, levels) = picked.into_array(item.data_type())?;
    if let (DataType::FixedSizeList(_, size), []) = (list, &row_ends[..]) {
        return Ok((Arc::new(FixedSizeListArray::try_new(item.clone(), *size, items, None)?), levels));
    }

    let is_item = BooleanBuffer::collect_bool(levels.len(), |at| levels[at] > present_from);
    let spans = || [0].iter().chain(&row_ends).zip(&row_ends).map(|(&start, &end)| start..end);
    let offsets =
        OffsetBuffer::from_lengths(spans().map(|span| is_item.slice(span.start, span.len()).count_set_bits()));
    let first_levels: Vec<_> = spans().map(|span| levels[span.start]).collect();
    let nulls = Some(NullBuffer::from_iter(first_levels.iter().map(|&level| level >= present_from)))
        .filter(|nulls| nulls.null_count() > 0);

    if is_item.count_set_bits() < items.len() {
        items = arrow::compute::filter(&items, &BooleanArray::new(is_item, None))?;
    }
    let lists: ArrayRef = Arc::new(LargeListArray::try_new(item.clone(), offsets, items, nulls)?);
    Ok((conform(&lists, list)?, first_levels))
}
