//! Keeps the best few of many rows.

use std::collections::BinaryHeap;

/// The few with the lowest keys of the things that are offered, each known by a number. Of two with equal keys, the
/// lower number wins.
#[derive(Debug, Clone)]
pub struct Top {
    most: usize,
    /// Keys are held as integers that sort as they do.
    heap: BinaryHeap<(i32, u64)>,
    bar: f32,
}

/// An integer that sorts as `key` does.
pub(crate) fn sortable(key: f32) -> i32 {
    flipped(key.to_bits() as i32)
}

fn key_of(sortable: i32) -> f32 {
    f32::from_bits(flipped(sortable) as u32)
}

/// It is its own inverse.
fn flipped(bits: i32) -> i32 {
    bits ^ ((bits >> 31) as u32 >> 1) as i32
}

impl Top {
    /// Keeps at `most` this many.
    pub fn new(most: usize) -> Self {
        Self { most, heap: BinaryHeap::new(), bar: f32::MAX }
    }

    /// One whose key is not finite never gets in.
    #[inline]
    pub fn offer(&mut self, key: f32, number: u64) {
        if key <= self.bar && key > f32::NEG_INFINITY {
            self.admit((sortable(key + 0.0), number));
        }
    }

    fn admit(&mut self, entry: (i32, u64)) {
        if !self.is_full() {
            self.heap.push(entry);
        } else if let Some(mut worst) = self.heap.peek_mut().filter(|worst| entry < **worst) {
            *worst = entry;
        }
        if self.is_full() {
            self.bar = self.heap.peek().map_or(f32::NEG_INFINITY, |&(bits, _)| key_of(bits));
        }
    }

    /// No key above this gets in.
    #[inline]
    pub fn bar(&self) -> f32 {
        self.bar
    }

    /// Whether it keeps as many as it may.
    pub fn is_full(&self) -> bool {
        self.heap.len() >= self.most
    }

    /// Once it is full, the highest key that it keeps.
    #[inline]
    pub(crate) fn worst(&self) -> Option<f32> {
        let highest = self.heap.peek().filter(|_| self.is_full());
        highest.map(|(bits, _)| key_of(*bits))
    }

    pub(crate) fn len(&self) -> usize {
        self.heap.len()
    }

    /// Offers all that `other` kept.
    pub fn absorb(&mut self, other: Self) {
        other.into_sorted().for_each(|(key, number)| self.offer(key, number));
    }

    pub(crate) fn numbers(&self) -> impl Iterator<Item = u64> {
        self.heap.iter().map(|(_, number)| *number)
    }

    /// The keys and the numbers, lowest first.
    pub fn into_sorted(self) -> impl Iterator<Item = (f32, u64)> {
        self.heap.into_sorted_vec().into_iter().map(|(bits, number)| (key_of(bits), number))
    }
}
