//! In a search, a row is known by its *place*: the slot of its fragment among the candidates in the high 32 bits, and its
//! offset in the low. So places are in dataset order.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use pilum_core::RowRanges;
use pilum_index::text::Allowed;
use pilum_table::{Fragment, FragmentId};

use crate::scan::Addresses;

/// The rows that one search ranges over, in dataset order.
pub(super) struct Candidates(Addresses);

/// Some rows, as their offsets for each slot.
#[derive(Default)]
pub(super) struct Places(pub BTreeMap<usize, RowRanges>);

pub(super) fn place(slot: usize, offset: u64) -> u64 {
    (slot as u64) << 32 | offset
}

fn slot_and_offset(place: u64) -> (usize, u64) {
    ((place >> 32) as usize, u64::from(place as u32))
}

impl Candidates {
    pub fn new(rows: Addresses) -> Self {
        Self(rows)
    }

    /// The fragment of each slot.
    pub fn fragments(&self) -> impl Iterator<Item = &Arc<Fragment>> {
        self.0.iter().map(|(fragment, _)| fragment)
    }

    /// The places of all of them.
    pub fn places(&self) -> Places {
        Places(self.0.iter().map(|(_, offsets)| offsets.clone()).enumerate().collect())
    }

    pub fn addresses(&self, places: &Places) -> Addresses {
        places.0.iter().map(|(&slot, offsets)| (self.0[slot].0.clone(), offsets.clone())).collect()
    }

    /// The places that `some` of them have here.
    pub fn places_of(&self, some: Self) -> Places {
        let mut by_id: HashMap<_, _> = some.0.into_iter().map(|(fragment, offsets)| (fragment.id, offsets)).collect();
        let slots = self.fragments().enumerate();
        Places(slots.filter_map(|(slot, fragment)| Some((slot, by_id.remove(&fragment.id)?))).collect())
    }
}

/// The live rows of a snapshot. It gives a *number* to each row of their fragments, deleted or not, in dataset order.
pub(super) struct AllRows {
    pub candidates: Arc<Candidates>,
    /// The number of the first row of each slot, and of each fragment by its id.
    pub starts: Arc<[u64]>,
    start_by_id: HashMap<FragmentId, u64>,
}

impl AllRows {
    pub fn new(live: Candidates) -> Self {
        let next_start =
            |next: &mut u64, fragment: &Arc<Fragment>| Some(std::mem::replace(next, *next + fragment.rows));
        let starts: Arc<[u64]> = live.fragments().scan(0, next_start).collect();
        let start_by_id = live.fragments().map(|fragment| fragment.id).zip(starts.iter().copied()).collect();
        Self { candidates: Arc::new(live), starts, start_by_id }
    }
}

/// Some candidates, by the numbers that [`AllRows`] gives them.
pub(super) struct Numbered<'a> {
    candidates: &'a Candidates,
    starts: Arc<[u64]>,
}

impl<'a> Numbered<'a> {
    pub fn new(all: &AllRows, candidates: &'a Arc<Candidates>) -> Self {
        let starts = match Arc::ptr_eq(candidates, &all.candidates) {
            true => all.starts.clone(),
            false => candidates.fragments().map(|fragment| all.start_by_id[&fragment.id]).collect(),
        };
        Self { candidates, starts }
    }

    fn slot_of(&self, number: u64) -> usize {
        self.starts.partition_point(|&start| start <= number).saturating_sub(1)
    }

    /// The place of a candidate.
    pub fn place(&self, number: u64) -> u64 {
        let slot = self.slot_of(number);
        place(slot, number - self.starts[slot])
    }
}

impl Allowed for Numbered<'_> {
    /// The run ends with its fragment, if not before.
    fn run_from(&self, number: u64) -> Option<Range<u64>> {
        (self.slot_of(number)..self.starts.len()).find_map(|slot| {
            let (start, offsets) = (self.starts[slot], &self.candidates.0[slot].1);
            offsets.run_from(number.saturating_sub(start)).map(|run| start + run.start..start + run.end)
        })
    }

    fn fill_mask(&self, first: u64, words: &mut [u64]) -> u64 {
        let slot = self.slot_of(first);
        let (start, (fragment, offsets)) = (self.starts[slot], &self.candidates.0[slot]);
        offsets.fill_mask(first - start, words);
        start + fragment.rows
    }
}

impl Places {
    pub fn row_count(&self) -> u64 {
        self.0.values().map(RowRanges::row_count).sum()
    }

    pub fn contains(&self, place: u64) -> bool {
        let (slot, offset) = slot_and_offset(place);
        self.0.get(&slot).is_some_and(|offsets| offsets.contains(offset))
    }

    /// The places, in order.
    pub fn iter(&self) -> impl Iterator<Item = u64> + Send {
        self.0.iter().flat_map(|(&slot, offsets)| offsets.iter().flatten().map(move |offset| place(slot, offset)))
    }
}

impl FromIterator<u64> for Places {
    fn from_iter<I: IntoIterator<Item = u64>>(places: I) -> Self {
        let mut places = Vec::from_iter(places.into_iter().map(slot_and_offset));
        places.sort_unstable();
        let offsets = |same: &[(usize, u64)]| same.iter().map(|&(_, offset)| offset..offset + 1).collect();
        Self(places.chunk_by(|a, b| a.0 == b.0).map(|same| (same[0].0, offsets(same))).collect())
    }
}
