mod bits;

use std::fmt;
use std::ops::{BitAnd, BitOr, Range, Sub};
use std::sync::Arc;

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use arrow::util::bit_chunk_iterator::BitChunks;
use arrow::util::bit_iterator::BitSliceIterator;

use self::bits::{deposit, last_set_bit, next_bit};
use crate::{Error, Result};

/// A run costs as much memory as this many rows of a bitmap.
const BITS_PER_RUN: u64 = 128;
/// Fewer runs than this are never worth a bitmap.
const FEW_RUNS: usize = 64;
/// Shorter gaps are bridged. It must be at least 64, since every gap within one word of a bitmap is bridged.
const BRIDGED_GAP: u64 = 128;

/// An immutable set of row numbers.
///
/// Everything that can skip rows produces one, and the reader consumes it. Clones are cheap. A set is held
/// as runs or as a bitmap, whichever is smaller, so a dense scattered selection costs a bit a row.
///
/// ```
/// # use pilum_core::RowRanges;
/// let mut builder = RowRanges::builder();
/// for row in [0, 1, 2, 7] {
///     builder.add_selected(row)?;
/// }
/// let rows = builder.build();
/// assert_eq!(rows.iter().collect::<Vec<_>>(), [0..3, 7..8]);
/// assert_eq!(&rows & &RowRanges::from(2..7), RowRanges::from(2..3));
/// # Ok::<(), pilum_core::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct RowRanges {
    rows: Rows,
    count: u64,
}

#[derive(Clone, Default)]
enum Rows {
    #[default]
    None,
    Run(Range<u64>),
    /// Sorted, not empty, and not touching.
    Runs(Arc<[Range<u64>]>),
    /// Bit `i` is row `start + i`. The first and last bits are set.
    Bits {
        start: u64,
        bits: BooleanBuffer,
    },
}

impl RowRanges {
    /// No rows.
    pub const EMPTY: Self = Self { rows: Rows::None, count: 0 };

    /// Starts a set from rows given in increasing order.
    pub fn builder() -> RowRangesBuilder {
        RowRangesBuilder::default()
    }

    /// The rows `start + i` for each set bit `i` of `mask`.
    #[doc(hidden)]
    pub fn from_mask(start: u64, mask: &BooleanBuffer) -> Self {
        let count = mask.count_set_bits();
        let scattered = count.min(mask.len() - count);
        if scattered < FEW_RUNS.max(mask.len() / BITS_PER_RUN as usize) {
            return mask.set_slices().map(|(from, to)| start + from as u64..start + to as u64).collect();
        }
        let first = mask.set_indices().next().unwrap_or(0);
        let last = last_set_bit(mask).unwrap_or(first);
        let bits = mask.slice(first, last + 1 - first);
        Self { rows: Rows::Bits { start: start + first as u64, bits }, count: count as u64 }
    }

    /// How many rows are in the set.
    pub fn row_count(&self) -> u64 {
        self.count
    }

    /// Whether the set has no rows.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// The smallest range that holds every row.
    pub fn span(&self) -> Range<u64> {
        match &self.rows {
            Rows::Bits { start, bits } => *start..start + bits.len() as u64,
            _ => self.runs().first().zip(self.runs().last()).map_or(0..0, |(first, last)| first.start..last.end),
        }
    }

    /// Whether `row` is in the set.
    pub fn contains(&self, row: u64) -> bool {
        match &self.rows {
            Rows::Bits { start, bits } => self.span().contains(&row) && bits.value((row - start) as usize),
            _ => !self.runs_touching(&(row..row.saturating_add(1))).is_empty(),
        }
    }

    /// The first run of the set's rows from `row` on.
    #[doc(hidden)]
    pub fn run_from(&self, row: u64) -> Option<Range<u64>> {
        match &self.rows {
            Rows::Bits { start, bits } => {
                let passed = row.saturating_sub(*start).min(bits.len() as u64) as usize;
                let from = next_bit(bits, passed, true);
                (from < bits.len()).then(|| start + from as u64..start + next_bit(bits, from, false) as u64)
            }
            _ => {
                let runs = self.runs();
                runs.get(runs.partition_point(|run| run.end <= row)).map(|run| run.start.max(row)..run.end)
            }
        }
    }

    /// The runs of consecutive rows, in order.
    pub fn iter(&self) -> impl Iterator<Item = Range<u64>> + '_ {
        let (start, slices) = match &self.rows {
            Rows::Bits { start, bits } => (*start, bits.set_slices()),
            _ => (0, BitSliceIterator::new(&[], 0, 0)),
        };
        self.runs().iter().cloned().chain(slices.map(move |(from, to)| start + from as u64..start + to as u64))
    }

    /// Whether any row lies in `window`.
    #[doc(hidden)]
    pub fn touches(&self, window: Range<u64>) -> bool {
        let common = overlap(&self.span(), &window);
        match &self.rows {
            _ if common.is_empty() => false,
            Rows::Bits { start, bits } => {
                let part = bits.slice((common.start - start) as usize, (common.end - common.start) as usize);
                part.set_indices().next().is_some()
            }
            _ => !self.runs_touching(&window).is_empty(),
        }
    }

    /// The rows that lie in `window`.
    #[doc(hidden)]
    pub fn within(&self, window: Range<u64>) -> Self {
        let span = self.span();
        if window.start <= span.start && span.end <= window.end {
            return self.clone();
        }
        self.cut(window, 0)
    }

    /// The rows that lie in `window`, counted from its start.
    #[doc(hidden)]
    pub fn slice(&self, window: Range<u64>) -> Self {
        let origin = window.start;
        self.cut(window, origin)
    }

    /// A bit for each row of `window`, set where the row is in the set.
    #[doc(hidden)]
    pub fn to_mask(&self, window: Range<u64>) -> BooleanBuffer {
        let len = (window.end - window.start) as usize;
        let mut mask = BooleanBufferBuilder::new(len);
        if let Rows::Bits { start, bits } = &self.rows {
            let common = overlap(&self.span(), &window);
            if !common.is_empty() {
                mask.append_n((common.start - window.start) as usize, false);
                mask.append_buffer(&bits.slice((common.start - start) as usize, (common.end - common.start) as usize));
            }
        }
        for run in self.runs_touching(&window) {
            let run = overlap(run, &window);
            mask.append_n((run.start - window.start) as usize - mask.len(), false);
            mask.append_n((run.end - run.start) as usize, true);
        }
        mask.append_n(len - mask.len(), false);
        mask.finish()
    }

    /// As [`Self::to_mask`], of the window from `first` on that has a bit in `words` for each row.
    #[doc(hidden)]
    pub fn fill_mask(&self, first: u64, words: &mut [u64]) {
        let window = first..first + 64 * words.len() as u64;
        let copy = |words: &mut [u64], bits: BitChunks<'_>| {
            words.fill(0);
            words.iter_mut().zip(bits.iter_padded()).for_each(|(word, bits)| *word = bits);
        };
        match &self.rows {
            Rows::Bits { start, bits } if self.span().contains(&first) => {
                let passed = (first - start) as usize;
                let len = (bits.len() - passed).min(64 * words.len());
                copy(words, BitChunks::new(bits.values(), bits.offset() + passed, len));
            }
            _ => copy(words, self.to_mask(window).bit_chunks()),
        }
    }

    /// The rows at `positions`, where the first row of this set has position 0.
    #[doc(hidden)]
    pub fn at_positions(&self, positions: &Self) -> Self {
        if let (Rows::Run(run), Rows::Bits { start, bits }) = (&self.rows, &positions.rows)
            && positions.span().end <= self.count
        {
            return Self { rows: Rows::Bits { start: run.start + start, bits: bits.clone() }, count: positions.count };
        }

        let span = self.span();
        let is_bitmap = |set: &Self| matches!(set.rows, Rows::Bits { .. });
        if (is_bitmap(self) || is_bitmap(positions)) && positions.count > (span.end - span.start) / 1024 {
            return Self::from_mask(span.start, &deposit(&positions.to_mask(0..self.count), &self.to_mask(span)));
        }

        let mut picked = RowRangesBuilder::default();
        let mut wanted = positions.iter().peekable();
        let mut passed = 0;
        for run in self.iter() {
            let here = passed..passed + (run.end - run.start);
            while let Some(next) = wanted.peek() {
                let part = overlap(next, &here);
                if !part.is_empty() {
                    picked.push(part.start - passed + run.start..part.end - passed + run.start);
                }
                if next.end > here.end {
                    break;
                }
                wanted.next();
            }
            if wanted.peek().is_none() {
                break;
            }
            passed = here.end;
        }
        picked.build()
    }

    /// Runs that cover the set, in order. They take in the gaps that cost more to skip than to decode.
    #[doc(hidden)]
    pub fn bridged(&self) -> Vec<Range<u64>> {
        let mut covering: Vec<Range<u64>> = Vec::new();
        let mut cover = |run: Range<u64>| match covering.last_mut() {
            Some(last) if run.start - last.end < BRIDGED_GAP => last.end = run.end,
            _ => covering.push(run),
        };
        self.runs().iter().cloned().for_each(&mut cover);
        if let Rows::Bits { start, bits } = &self.rows {
            let words = (*start..).step_by(64).zip(bits.bit_chunks().iter_padded());
            for (first, word) in words.filter(|(_, word)| *word != 0) {
                cover(first + u64::from(word.trailing_zeros())..first + u64::from(word.ilog2()) + 1);
            }
        }
        covering
    }

    /// The memory that the set holds.
    #[doc(hidden)]
    pub fn heap_bytes(&self) -> usize {
        if let Rows::Bits { bits, .. } = &self.rows { bits.inner().len() } else { size_of_val(self.runs()) }
    }

    /// The runs, unless the set is held as a bitmap.
    fn runs(&self) -> &[Range<u64>] {
        match &self.rows {
            Rows::Run(run) => std::slice::from_ref(run),
            Rows::Runs(runs) => runs,
            Rows::None | Rows::Bits { .. } => &[],
        }
    }

    fn runs_touching(&self, window: &Range<u64>) -> &[Range<u64>] {
        let runs = self.runs();
        let runs = &runs[runs.partition_point(|run| run.end <= window.start)..];
        &runs[..runs.partition_point(|run| run.start < window.end)]
    }

    fn cut(&self, window: Range<u64>, origin: u64) -> Self {
        let window = overlap(&self.span(), &window);
        if window.is_empty() {
            return Self::EMPTY;
        }
        if let Rows::Bits { start, bits } = &self.rows {
            if window == self.span() {
                return Self { rows: Rows::Bits { start: start - origin, bits: bits.clone() }, count: self.count };
            }
            let part = bits.slice((window.start - start) as usize, (window.end - window.start) as usize);
            return Self::from_mask(window.start - origin, &part);
        }
        let runs = self.runs_touching(&window).iter().map(|run| overlap(run, &window));
        runs.map(|run| run.start - origin..run.end - origin).collect()
    }

    /// The rows of `window` for which `keep(in self, in other)` holds. `keep` works on 64 rows at a time.
    fn combine(&self, other: &Self, window: Range<u64>, keep: impl Fn(u64, u64) -> u64) -> Self {
        let bitmap_rows = |set: &Self| if let Rows::Bits { bits, .. } = &set.rows { bits.len() as u64 } else { 0 };
        let len = window.end - window.start;
        if len / 8 < bitmap_rows(self) + bitmap_rows(other) {
            let (left, right) = (self.to_mask(window.clone()), other.to_mask(window.clone()));
            let both = BooleanBuffer::from_bitwise_binary_op(left.values(), 0, right.values(), 0, len as usize, keep);
            return Self::from_mask(window.start, &both);
        }

        // Walk the edges of both sets. A row is in a set when an odd number of its edges lie at or before it.
        let (left, right) = (self.within(window.clone()), other.within(window));
        let mut edges = [&left, &right].map(|set| set.iter().flat_map(|run| [run.start, run.end]).peekable());
        let mut inside = [0, 0];
        let mut from = 0;
        let mut result = RowRangesBuilder::default();
        while let Some(edge) = edges.iter_mut().filter_map(|side| side.peek().copied()).min() {
            if keep(inside[0], inside[1]) & 1 == 1 {
                result.push(from..edge);
            }
            for (side, inside) in edges.iter_mut().zip(&mut inside) {
                *inside ^= u64::from(side.next_if_eq(&edge).is_some());
            }
            from = edge;
        }
        result.build()
    }

    /// Whether the set holds every row of `other` as one run, or as a clone of it.
    fn plainly_holds(&self, other: &Self) -> bool {
        match (&self.rows, &other.rows) {
            (Rows::Run(run), _) => run.start <= other.span().start && other.span().end <= run.end,
            (Rows::Runs(runs), Rows::Runs(others)) => Arc::ptr_eq(runs, others),
            (Rows::Bits { bits, .. }, Rows::Bits { bits: others, .. }) => {
                bits.ptr_eq(others) && self.span() == other.span()
            }
            _ => false,
        }
    }
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}

fn and_not(a: u64, b: u64) -> u64 {
    a & !b
}

impl BitAnd for &RowRanges {
    type Output = RowRanges;

    fn bitand(self, other: Self) -> RowRanges {
        match (&self.rows, &other.rows) {
            (Rows::None, _) | (_, Rows::None) => RowRanges::EMPTY,
            (Rows::Run(run), _) => other.within(run.clone()),
            (_, Rows::Run(run)) => self.within(run.clone()),
            _ => self.combine(other, overlap(&self.span(), &other.span()), |a, b| a & b),
        }
    }
}

impl BitOr for &RowRanges {
    type Output = RowRanges;

    fn bitor(self, other: Self) -> RowRanges {
        if other.is_empty() || self.plainly_holds(other) {
            return self.clone();
        }
        if self.is_empty() || other.plainly_holds(self) {
            return other.clone();
        }
        let (a, b) = (self.span(), other.span());
        self.combine(other, a.start.min(b.start)..a.end.max(b.end), |a, b| a | b)
    }
}

impl Sub for &RowRanges {
    type Output = RowRanges;

    fn sub(self, other: Self) -> RowRanges {
        if self.is_empty() || other.plainly_holds(self) {
            return RowRanges::EMPTY;
        }
        if other.is_empty() {
            return self.clone();
        }
        self.combine(other, self.span(), and_not)
    }
}

impl PartialEq for RowRanges {
    fn eq(&self, other: &Self) -> bool {
        self.count == other.count && self.iter().eq(other.iter())
    }
}

impl Eq for RowRanges {}

impl fmt::Debug for RowRanges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl From<Range<u64>> for RowRanges {
    fn from(run: Range<u64>) -> Self {
        if run.is_empty() { Self::EMPTY } else { Self { count: run.end - run.start, rows: Rows::Run(run) } }
    }
}

/// The union of ranges, which may come in any order and overlap.
impl FromIterator<Range<u64>> for RowRanges {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut runs: Vec<_> = ranges.into_iter().filter(|run| !run.is_empty()).collect();
        runs.sort_unstable_by_key(|run| run.start);
        runs.dedup_by(|next, kept| {
            let joins = next.start <= kept.end;
            if joins {
                kept.end = kept.end.max(next.end);
            }
            joins
        });
        RowRangesBuilder { runs }.build()
    }
}

/// Builds [`RowRanges`] from strictly increasing rows. Consecutive rows coalesce into runs.
#[derive(Debug, Default, Clone)]
pub struct RowRangesBuilder {
    runs: Vec<Range<u64>>,
}

impl RowRangesBuilder {
    /// Selects `row`. A repeat or a step back is an error, and changes nothing.
    pub fn add_selected(&mut self, row: u64) -> Result<()> {
        if let Some(last) = self.runs.last().filter(|last| row < last.end) {
            return Err(Error::invalid(format!("rows must strictly increase, but {row} follows {}", last.end - 1)));
        }
        let end = row.checked_add(1).ok_or_else(|| Error::invalid(format!("row {row} is too large")))?;
        self.push(row..end);
        Ok(())
    }

    /// The selected rows; [`RowRanges::EMPTY`] if there are none.
    pub fn build(self) -> RowRanges {
        let count = self.runs.iter().map(|run| run.end - run.start).sum();
        let span = match self.runs.as_slice() {
            [] => return RowRanges::EMPTY,
            [run] => return run.clone().into(),
            [first, .., last] => first.start..last.end,
        };
        let dense = self.runs.len() >= FEW_RUNS && (span.end - span.start) / BITS_PER_RUN < self.runs.len() as u64;
        let runs = RowRanges { rows: Rows::Runs(self.runs.into()), count };
        if dense { RowRanges { rows: Rows::Bits { start: span.start, bits: runs.to_mask(span) }, count } } else { runs }
    }

    /// Adds a run that is not empty and starts at or after the end of the last one.
    fn push(&mut self, run: Range<u64>) {
        match self.runs.last_mut() {
            Some(last) if last.end == run.start => last.end = run.end,
            _ => self.runs.push(run),
        }
    }
}
