//! A node as it is stored. It is searched in place, so loading one decodes nothing.
//!
//! Leaves and branches have one shape: sorted keys, a running count of entries after each key, and a list of numbers.
//! In a leaf the keys are distinct and the numbers are the rows of its entries. In a branch each key is at least every
//! key of its child and at most every key of the next, and the numbers are where the children start and the last ends.

use std::ops::Range;

use pilum_core::sort::common_prefix;

/// A list of integers, each `base + stride * index` and a remainder of `width` bytes. So keys of one length, unique
/// keys and consecutive rows take no room for their offsets, counts and rows.
#[derive(Clone, Copy)]
pub(super) struct Numbers<'a> {
    len: usize,
    base: u64,
    stride: u64,
    width: usize,
    remainders: &'a [u8],
}

pub(super) struct Node<'a> {
    prefix: &'a [u8],
    /// Where each key, less the prefix, ends in `suffixes`.
    key_ends: Numbers<'a>,
    counts: Numbers<'a>,
    pub numbers: Numbers<'a>,
    suffixes: &'a [u8],
}

fn take<const N: usize>(rest: &mut &[u8]) -> Option<[u8; N]> {
    rest.split_off(..N)?.try_into().ok()
}

/// The first of `0..len` for which `below` is false.
fn partition(len: usize, below: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low + (high - low) / 2;
        if below(middle) { low = middle + 1 } else { high = middle }
    }
    low
}

impl<'a> Numbers<'a> {
    fn parse(rest: &mut &'a [u8]) -> Option<Self> {
        let len = u32::from_le_bytes(take(rest)?) as usize;
        let base = u64::from_le_bytes(take(rest)?);
        let stride = u64::from_le_bytes(take(rest)?);
        let width = usize::from(take::<1>(rest)?[0]);
        let remainders = *rest;
        rest.split_off(..len * width).filter(|_| width <= 8)?;
        Some(Self { len, base, stride, width, remainders })
    }

    fn write(values: &[u64], out: &mut Vec<u8>) {
        let step = |pair: &[u64]| pair[1].wrapping_sub(pair[0]);
        let stride = values.get(..2).map_or(0, step);
        let (base, stride, width) = if values.windows(2).all(|pair| step(pair) == stride) {
            (values.first().copied().unwrap_or(0), stride, 0)
        } else {
            let (min, max) = values.iter().fold((u64::MAX, 0), |(min, max), &value| (min.min(value), max.max(value)));
            (min, 0, 8 - (max - min).leading_zeros() as usize / 8)
        };
        out.extend((values.len() as u32).to_le_bytes());
        out.extend([base, stride].map(u64::to_le_bytes).as_flattened());
        out.push(width as u8);
        for value in values.iter().filter(|_| width > 0) {
            out.extend((value - base).to_le_bytes());
            out.truncate(out.len() - 8 + width);
        }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn get(&self, index: usize) -> u64 {
        let bytes = self.remainders.get(index * self.width..).unwrap_or_default();
        let remainder = match bytes.first_chunk() {
            _ if self.width == 0 => 0,
            Some(eight) => u64::from_le_bytes(*eight) & (u64::MAX >> (64 - 8 * self.width)),
            None => bytes.iter().take(self.width).rfold(0, |value, &byte| value << 8 | u64::from(byte)),
        };
        self.base.wrapping_add(self.stride.wrapping_mul(index as u64)).wrapping_add(remainder)
    }

    /// The numbers at `indices`.
    #[inline]
    pub fn at(self, indices: Range<usize>) -> impl Iterator<Item = u64> {
        let mask = u64::MAX.checked_shr(64 - 8 * self.width as u32).unwrap_or(0);
        indices.map(move |index| match self.remainders.get(index * self.width..).and_then(<[u8]>::first_chunk) {
            Some(eight) if self.stride == 0 => self.base.wrapping_add(u64::from_le_bytes(*eight) & mask),
            _ => self.get(index),
        })
    }

    /// The number before `index`, where the one before the first is 0.
    fn before(&self, index: usize) -> u64 {
        index.checked_sub(1).map_or(0, |index| self.get(index))
    }
}

impl<'a> Node<'a> {
    pub fn parse(mut rest: &'a [u8]) -> Option<Self> {
        let prefix_len = u32::from_le_bytes(take(&mut rest)?) as usize;
        let prefix = rest.split_off(..prefix_len)?;
        let key_ends = Numbers::parse(&mut rest)?;
        let counts = Numbers::parse(&mut rest)?;
        let numbers = Numbers::parse(&mut rest)?;
        Some(Self { prefix, key_ends, counts, numbers, suffixes: rest })
    }

    pub fn len(&self) -> usize {
        self.key_ends.len
    }

    /// How many of the node's keys are below `key`. It tries `guess` first.
    pub fn position(&self, key: &[u8], guess: Option<usize>) -> usize {
        let Some(rest) = key.strip_prefix(self.prefix) else { return if key < self.prefix { 0 } else { self.len() } };
        let suffix = |index| self.suffixes.get(self.key_ends.before(index) as usize..self.key_ends.get(index) as usize);
        let is_below = |index| suffix(index) < Some(rest);
        let is_right = |&at: &usize| at < self.len() && !is_below(at) && (at == 0 || is_below(at - 1));
        guess.filter(is_right).unwrap_or_else(|| partition(self.len(), is_below))
    }

    /// Puts the key at `position` in `key`.
    pub fn copy_key(&self, position: usize, key: &mut Vec<u8>) -> Option<()> {
        let suffix =
            self.suffixes.get(self.key_ends.before(position) as usize..self.key_ends.get(position) as usize)?;
        self.prefix.clone_into(key);
        key.extend_from_slice(suffix);
        Some(())
    }

    /// How many entries come before the key or child at `position`.
    pub fn entries_before(&self, position: usize) -> u64 {
        self.counts.before(position)
    }

    /// The position of the key or child that holds the entry at `rank`.
    pub fn holding(&self, rank: u64) -> usize {
        partition(self.len(), |position| self.counts.get(position) <= rank)
    }

    /// The children of a branch that hold the entries at `ranks`.
    pub fn children_holding(&self, ranks: &Range<u64>) -> Range<usize> {
        self.holding(ranks.start)..(self.holding(ranks.end - 1) + 1).min(self.len())
    }

    /// Where a branch's child is in the file.
    pub fn child(&self, position: usize) -> Range<u64> {
        self.numbers.get(position)..self.numbers.get(position + 1)
    }
}

/// Gathers the parts of one node.
#[derive(Default)]
pub(super) struct NodeBuilder {
    keys: Vec<u8>,
    key_ends: Vec<u64>,
    counts: Vec<u64>,
    pub numbers: Vec<u64>,
}

impl NodeBuilder {
    pub fn len(&self) -> usize {
        self.key_ends.len()
    }

    /// About how long the stored node would be.
    pub fn bytes(&self) -> usize {
        self.keys.len() + 2 * self.len() + 3 * self.numbers.len()
    }

    pub fn entries(&self) -> u64 {
        self.counts.last().copied().unwrap_or(0)
    }

    fn key(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.key_ends[before]);
        &self.keys[start as usize..self.key_ends[index] as usize]
    }

    pub fn last_key(&self) -> Option<&[u8]> {
        self.len().checked_sub(1).map(|last| self.key(last))
    }

    /// Adds a key with `entries` entries.
    pub fn push_key(&mut self, key: &[u8], entries: u64) {
        self.keys.extend_from_slice(key);
        self.key_ends.push(self.keys.len() as u64);
        self.counts.push(self.entries() + entries);
    }

    /// Adds an entry to a leaf.
    pub fn push_entry(&mut self, key: &[u8], row: u64) {
        if self.last_key() != Some(key) {
            self.push_key(key, 0);
        }
        self.counts.last_mut().into_iter().for_each(|count| *count += 1);
        self.numbers.push(row);
    }

    /// The stored node. The builder is left empty.
    pub fn finish(&mut self) -> Vec<u8> {
        let prefix_len = self.last_key().map_or(0, |last| common_prefix(self.key(0), last));
        let mut out = Vec::with_capacity(self.bytes() + 128);
        out.extend((prefix_len as u32).to_le_bytes());
        out.extend_from_slice(&self.keys[..prefix_len]);

        let suffix_ends: Vec<_> = (1..).zip(&self.key_ends).map(|(keys, end)| end - keys * prefix_len as u64).collect();
        [&suffix_ends, &self.counts, &self.numbers].into_iter().for_each(|values| Numbers::write(values, &mut out));
        (0..self.len()).for_each(|index| out.extend_from_slice(&self.key(index)[prefix_len..]));

        self.keys.clear();
        [&mut self.key_ends, &mut self.counts, &mut self.numbers].into_iter().for_each(Vec::clear);
        out
    }
}
