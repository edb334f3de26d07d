//! Physical values, and their conversion to the Arrow type that the stock reader would give.

use std::sync::Arc;

use arrow::array::{ArrayData, ArrayRef, BooleanArray, GenericByteArray, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, MutableBuffer, OffsetBuffer};
use arrow::datatypes::{
    ArrowNativeType, BinaryType, ByteArrayType, DataType, LargeBinaryType, LargeUtf8Type, TimeUnit, Utf8Type,
};
use parquet::basic::Type;
use parquet::schema::types::ColumnDescriptor;

use crate::damage::{Damage, Decoded};

/// The sizes that a file states are trusted no further.
const MOST_RESERVED: usize = 64 << 20;
const JULIAN_DAY_OF_EPOCH: i64 = 2_440_588;
const SECONDS_PER_DAY: i64 = 86_400;

/// Values of one leaf as Parquet stores them plain, without nulls. A boolean takes a byte.
pub(crate) struct Values {
    pub physical: Type,
    /// The bytes of each value; `None` for byte arrays.
    pub width: Option<usize>,
    pub data: MutableBuffer,
    /// For byte arrays: 0, and then where each ends in `data`.
    pub offsets: Vec<i64>,
    /// Whether they are indices into the leaf's dictionary, in place of its values.
    pub are_indices: bool,
}

/// The bytes of each value of `column`; `None` for byte arrays.
pub(crate) fn width(column: &ColumnDescriptor) -> Option<usize> {
    match column.physical_type() {
        Type::BOOLEAN => Some(1),
        Type::INT32 | Type::FLOAT => Some(4),
        Type::INT64 | Type::DOUBLE => Some(8),
        Type::INT96 => Some(12),
        Type::FIXED_LEN_BYTE_ARRAY => Some(column.type_length().max(1) as usize),
        Type::BYTE_ARRAY => None,
    }
}

impl Values {
    pub fn new(column: &ColumnDescriptor) -> Self {
        let width = width(column);
        let offsets = if width.is_none() { vec![0] } else { Vec::new() };
        Self { physical: column.physical_type(), width, data: MutableBuffer::new(0), offsets, are_indices: false }
    }

    pub fn indices() -> Self {
        Self {
            physical: Type::INT32,
            width: Some(4),
            data: MutableBuffer::new(0),
            offsets: Vec::new(),
            are_indices: true,
        }
    }

    /// Makes room for `count` more values, and for byte arrays a little longer than their `mean_len`.
    pub fn reserve(&mut self, count: usize, mean_len: usize) {
        self.data.reserve(count.saturating_mul(self.width.unwrap_or(mean_len + mean_len / 4 + 8)).min(MOST_RESERVED));
        self.offsets.reserve(if self.width.is_none() { count.min(MOST_RESERVED / 8) } else { 0 });
    }

    #[inline]
    pub fn push(&mut self, value: &[u8]) -> Decoded<()> {
        self.data.extend_from_slice(value);
        match self.width {
            None => self.offsets.push(self.data.len() as i64),
            Some(width) if width != value.len() => return Err(Damage::new("a value has the wrong length")),
            Some(_) => {}
        }
        Ok(())
    }

    fn len(&self) -> usize {
        self.width.map_or_else(|| self.offsets.len() - 1, |width| self.data.len() / width)
    }

    fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.len()).map(|index| match self.width {
            Some(width) => &self.data[index * width..][..width],
            None => &self.data[self.offsets[index] as usize..self.offsets[index + 1] as usize],
        })
    }

    /// The values as an array of `data_type`, which the sparse path [knows](super::knows).
    pub fn into_array(self, data_type: &DataType) -> Decoded<ArrayRef> {
        use DataType::*;
        let len = self.len();
        let buffers: Vec<Buffer> = match (data_type, self.physical) {
            (Boolean, _) => {
                let bits = BooleanBuffer::collect_bool(len, |index| self.data[index] != 0);
                return Ok(Arc::new(BooleanArray::new(bits, None)));
            }
            (Utf8View | BinaryView, _) => {
                let large = if *data_type == Utf8View { LargeUtf8 } else { LargeBinary };
                return Ok(arrow::compute::cast(&self.into_array(&large)?, data_type)?);
            }
            (Utf8, _) => return self.into_byte_arrays::<Utf8Type>(),
            (LargeUtf8, _) => return self.into_byte_arrays::<LargeUtf8Type>(),
            (Binary, _) => return self.into_byte_arrays::<BinaryType>(),
            (LargeBinary, _) => return self.into_byte_arrays::<LargeBinaryType>(),
            (FixedSizeBinary(_) | Float16, _) => vec![self.data.into()],
            (Timestamp(unit, _), Type::INT96) => vec![self.iter().map(|value| int96(value, *unit)).collect()],
            (Date64, Type::INT32) => {
                vec![
                    self.data
                        .typed_data::<i32>()
                        .iter()
                        .map(|&days| i64::from(days) * SECONDS_PER_DAY * 1000)
                        .collect(),
                ]
            }
            (Decimal128(..), Type::INT64) => {
                vec![self.data.typed_data::<i64>().iter().map(|&value| i128::from(value)).collect()]
            }
            _ => vec![self.into_integers(data_type.primitive_width().unwrap_or(1))],
        };
        Ok(make_array(ArrayData::builder(data_type.clone()).len(len).buffers(buffers).build()?))
    }

    fn into_byte_arrays<T: ByteArrayType>(self) -> Decoded<ArrayRef> {
        if self.width.is_some() || T::Offset::from_usize(self.data.len()).is_none() {
            return Err(Damage::new("a column's values do not fit its type"));
        }
        let offsets = self.offsets.iter().map(|&offset| T::Offset::usize_as(offset as usize)).collect();
        let offsets = OffsetBuffer::<T::Offset>::new(offsets);

        // Arrow would check the UTF-8 and then the start of each value, which is a tenth of a scan of text.
        let is_text = T::DATA_TYPE.is_string();
        if is_text && offsets[offsets.len() - 1].as_usize() <= self.data.len() && self.data.is_ascii() {
            // SAFETY: the offsets rise from zero or more and end within the data, and any piece of ASCII is UTF-8.
            #[allow(unsafe_code)]
            let array = unsafe { GenericByteArray::<T>::new_unchecked(offsets, self.data.into(), None) };
            return Ok(Arc::new(array));
        }
        Ok(Arc::new(GenericByteArray::<T>::try_new(offsets, self.data.into(), None)?))
    }

    /// The values as little-endian integers of `width` bytes. Byte arrays hold them big-endian.
    fn into_integers(self, width: usize) -> Buffer {
        let big_endian = matches!(self.physical, Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY);
        if self.width == Some(width) && !big_endian {
            return self.data.into();
        }
        let mut out = MutableBuffer::from_len_zeroed(self.len() * width);
        for (value, slot) in self.iter().zip(out.chunks_exact_mut(width)) {
            let byte = |at: usize| value[if big_endian { value.len() - 1 - at } else { at }];
            let sign = if !value.is_empty() && byte(value.len() - 1) >= 0x80 { 0xff } else { 0 };
            for (at, out) in slot.iter_mut().enumerate() {
                *out = if at < value.len() { byte(at) } else { sign };
            }
        }
        out.into()
    }
}

/// A legacy timestamp: nanoseconds into the day, and then the Julian day.
fn int96(value: &[u8], unit: TimeUnit) -> i64 {
    let nanos = value.first_chunk().map_or(0, |bytes| i64::from_le_bytes(*bytes));
    let days = value.last_chunk().map_or(0, |bytes| i64::from(i32::from_le_bytes(*bytes))) - JULIAN_DAY_OF_EPOCH;
    let per_second = pilum_core::types::ticks_per_second(unit);
    days.wrapping_mul(SECONDS_PER_DAY * per_second).wrapping_add(nanos / (1_000_000_000 / per_second))
}
