//! `BLOOMFILTER`: a split-block bloom filter for each zone. It suits equality on a column of many distinct values.
//!
//! A key falls in the same block of every zone's filter. Those blocks are stored together, so one key is one read.

use std::collections::BTreeMap;

use bytes::Bytes;
use futures::future::BoxFuture;
use lance_core::utils::bloomfilter::sbbf::Sbbf;
use pilum_core::cache::Cached;
use pilum_core::value::for_each_key;
use pilum_core::{Predicate, Result, checksum};
use prost::Message;
use twox_hash::XxHash64;

use crate::proto::BloomFooter;
use crate::segment::{Page, Raw};
use crate::zones::{Zones, rows_of};
use crate::{Capability, FilterSearch, IndexKind, Matches, Search, SegmentInput, SegmentWriter, Written};

const ZONE_ROWS: u64 = 4096;
/// At 32 bits a row, about one zone in 25,000 matches falsely.
const ROWS_PER_BLOCK: u64 = 8;
const BLOCK_BYTES: usize = 32;
/// A stripe's filters are held in memory while it is built: 64 MiB.
const STRIPE_ZONES: u64 = 4096;
/// The time to fetch and test one block.
const BLOCK_NS: f64 = 6.0;

pub(crate) struct BloomFilter;

impl IndexKind for BloomFilter {
    fn name(&self) -> &'static str {
        "BLOOMFILTER"
    }

    fn build(
        &self,
        SegmentInput { values, rows, .. }: SegmentInput,
        mut out: SegmentWriter,
    ) -> BoxFuture<'static, Result<Written>> {
        Box::pin(async move {
            let blocks = rows.clamp(1, ZONE_ROWS).div_ceil(ROWS_PER_BLOCK).next_power_of_two();
            let mut footer =
                BloomFooter { zone_rows: ZONE_ROWS, blocks, stripe_zones: STRIPE_ZONES, null_zones: Vec::new() };
            let mut pages = vec![Vec::new(); blocks as usize];

            let mut zones = Zones::new(values(), ZONE_ROWS);
            let mut zone = 0;
            while let Some(pieces) = zones.next().await? {
                let mut filter = empty_filter(blocks);
                let mut has_null = false;
                for piece in pieces {
                    for_each_key(&piece, |key| {
                        key.map_or_else(|| has_null = true, |key| filter.insert_hash(hash(key)))
                    })?;
                }

                footer.null_zones.extend(has_null.then_some(zone));
                pages
                    .iter_mut()
                    .zip(filter.to_bytes().chunks(BLOCK_BYTES))
                    .for_each(|(page, block)| page.extend_from_slice(block));

                zone += 1;
                if zone % STRIPE_ZONES == 0 || zone == rows.div_ceil(ZONE_ROWS) {
                    for page in &mut pages {
                        out.write_page(std::mem::take(page)).await?;
                    }
                }
            }
            out.finish(footer).await
        })
    }

    fn filters(&self) -> Option<&dyn FilterSearch> {
        Some(self)
    }
}

impl FilterSearch for BloomFilter {
    fn parse(&self, predicate: &Predicate, rows: u64) -> Option<Capability> {
        let predicate = predicate.keys()?;
        let keys = predicate.keys.ranges().len() as f64;
        let estimate_ns = 2_000.0 + keys * (1_000.0 + rows.div_ceil(ZONE_ROWS) as f64 * BLOCK_NS);
        predicate.keys.is_points().then_some(Capability {
            exact: false,
            counts: false,
            estimate_ns,
            granule: ZONE_ROWS,
        })
    }

    fn search<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Matches>> {
        Box::pin(async move {
            let Search { segment, counters, .. } = search;
            let predicate = search.keys()?;
            let footer = segment.footer::<BloomFooter>(counters).await?;

            // The masks of the keys are grouped by block, so that each block's page is read once.
            let mut masks: BTreeMap<u64, Vec<[u128; 2]>> = BTreeMap::new();
            for hash in predicate.keys.ranges().iter().map(|key| hash(&key.start)) {
                masks.entry(((hash >> 32) * footer.blocks) >> 32).or_default().push(mask(hash));
            }

            let mut found = if predicate.null { footer.null_zones.clone() } else { Vec::new() };
            let zones = segment.rows().div_ceil(footer.zone_rows);
            let mut offset = 0;
            for first in (0..zones).step_by(footer.stripe_zones as usize) {
                let page_len = (zones - first).min(footer.stripe_zones) * BLOCK_BYTES as u64 + checksum::LEN as u64;
                let places: Vec<_> =
                    masks.keys().map(|block| offset + block * page_len..offset + (block + 1) * page_len).collect();
                for (page, masks) in segment.pages::<Raw>(&places, counters).await?.iter().zip(masks.values()) {
                    let holds =
                        |block: [u128; 2]| masks.iter().any(|mask| mask[0] & !block[0] | mask[1] & !block[1] == 0);
                    let blocks = (first..).zip(page.0.as_chunks::<BLOCK_BYTES>().0);
                    found.extend(blocks.filter(|(_, block)| holds(halves(*block))).map(|(zone, _)| zone));
                }
                offset += footer.blocks * page_len;
            }
            Ok(Matches::AtMost(rows_of(found, footer.zone_rows, segment.rows())))
        })
    }
}

fn hash(key: &[u8]) -> u64 {
    XxHash64::oneshot(0, key)
}

fn empty_filter(blocks: u64) -> Sbbf {
    Sbbf::with_log2_num_bytes((blocks * BLOCK_BYTES as u64).ilog2() as u8)
}

/// The bits that a key sets in its block.
fn mask(hash: u64) -> [u128; 2] {
    let mut block = empty_filter(1);
    block.insert_hash(hash);
    halves(&block.to_bytes())
}

fn halves(block: &[u8]) -> [u128; 2] {
    [block.first_chunk(), block.last_chunk()].map(|half| half.copied().map_or(0, u128::from_le_bytes))
}

impl Page for BloomFooter {
    fn decode(bytes: Bytes) -> Option<Self> {
        let sound = |footer: &Self| {
            [footer.zone_rows, footer.blocks, footer.stripe_zones].iter().all(|size| (1..1 << 24).contains(size))
        };
        <Self as Message>::decode(bytes).ok().filter(sound)
    }
}

impl Cached for BloomFooter {
    fn weight(&self) -> usize {
        size_of_val(&self.null_zones[..])
    }
}
