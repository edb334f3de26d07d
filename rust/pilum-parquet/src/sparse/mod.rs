//! The sparse path: from a cached page map straight to a page, and from the page only the wanted values.

pub(crate) mod bits;
mod decode;
mod delta;
mod dictionary;
pub(crate) mod hybrid;
mod leaf;
mod values;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, StructArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use futures::future::try_join_all;
use pilum_core::Result;
use pilum_core::store::Counters;
use pilum_core::value::KeyType;

pub(crate) use self::dictionary::Dictionary;
use self::leaf::Picked;
pub(crate) use self::values::Values;
use crate::Reader;
use crate::chunk::Chunk;
use crate::damage::{Damage, Decoded};
use crate::footer::Footer;

/// Whether the sparse path reads this plain type: scalars, and structs of them.
pub(crate) fn knows(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => fields.iter().all(|field| knows(field.data_type())),
        DataType::FixedSizeBinary(width) => *width > 0,
        scalar => KeyType::of(scalar).is_some(),
    }
}

/// The rows at `runs` of a column in one row group, or `None` if a page needs the stock reader.
pub(crate) async fn read(
    reader: &Reader,
    group: usize,
    column: usize,
    runs: &[Range<usize>],
    counters: &Counters,
) -> Result<Option<ArrayRef>> {
    let footer = &reader.footer;
    let pick = |leaf| async move { leaf::pick(&Chunk::new(reader, group, leaf), runs, counters).await };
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
        return leaves.next().ok_or_else(Damage::truncated)?.into_array(node.plain.data_type());
    };
    let children = node.children.iter().map(|&child| assemble(footer, child, leaves));
    let (arrays, levels): (Vec<_>, Vec<_>) = children.collect::<Decoded<_>>()?;
    let levels = levels.into_iter().next().unwrap_or_default();
    let present_from = footer.columns[column].level;
    let any_null = levels.iter().any(|&level| level < present_from);
    let nulls = any_null.then(|| levels.iter().map(|&level| level >= present_from).collect::<NullBuffer>());
    Ok((Arc::new(StructArray::try_new(fields.clone(), arrays, nulls)?), levels))
}
