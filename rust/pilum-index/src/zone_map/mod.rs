//! `ZONEMAP`: the bounds of each zone. It suits a column whose values follow the row order.

use bytes::Bytes;
use futures::future::BoxFuture;
use pilum_core::cache::Cached;
use pilum_core::value::{Bounds, KeyPredicate, StoredBounds, Verdict};
use pilum_core::{Predicate, Result};
use prost::Message;

use crate::proto::{ZoneMapFooter, ZoneMapPage};
use crate::segment::Page;
use crate::zones::{Zones, rows_of};
use crate::{Capability, FilterSearch, IndexKind, Matches, Search, SegmentInput, SegmentWriter, Written};

const ZONE_ROWS: u64 = 1024;
const PAGE_ZONES: u64 = 128;
/// The time to judge one zone or page.
const JUDGE_NS: f64 = 20.0;

pub(crate) struct ZoneMap;

struct Footer(ZoneMapFooter, Zoned);
struct Zoned(Vec<Bounds>);

impl IndexKind for ZoneMap {
    fn name(&self) -> &'static str {
        "ZONEMAP"
    }

    fn build(&self, source: SegmentInput, mut out: SegmentWriter) -> BoxFuture<'static, Result<Written>> {
        Box::pin(async move {
            let mut footer = ZoneMapFooter { zone_rows: ZONE_ROWS, page_zones: PAGE_ZONES, ..Default::default() };
            let mut zones = Zones::new((source.values)(), ZONE_ROWS);
            loop {
                let mut page = Vec::new();
                while page.len() < PAGE_ZONES as usize
                    && let Some(pieces) = zones.next().await?
                {
                    let bounds = pieces
                        .iter()
                        .try_fold(Bounds::EMPTY, |all, piece| Bounds::of(piece).map(|one| all.merge(&one)))?;
                    page.push(bounds.shortened());
                }
                if !page.is_empty() {
                    footer.bounds.push((&page.iter().fold(Bounds::EMPTY, Bounds::merge)).into());
                    let stored = ZoneMapPage { zones: page.iter().map(StoredBounds::from).collect() };
                    footer.pages.push(out.write_page(stored.encode_to_vec()).await?);
                }
                if page.len() < PAGE_ZONES as usize {
                    return out.finish(footer).await;
                }
            }
        })
    }

    fn filters(&self) -> Option<&dyn FilterSearch> {
        Some(self)
    }
}

impl FilterSearch for ZoneMap {
    fn parse(&self, predicate: &Predicate, rows: u64) -> Option<Capability> {
        predicate.keys()?;
        let zones = rows.div_ceil(ZONE_ROWS);
        let judged = zones.div_ceil(PAGE_ZONES) + zones.min(PAGE_ZONES);
        Some(Capability {
            exact: false,
            counts: false,
            estimate_ns: 2_000.0 + judged as f64 * JUDGE_NS,
            granule: ZONE_ROWS,
        })
    }

    fn search<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Matches>> {
        Box::pin(async move {
            let Search { segment, counters, .. } = search;
            let predicate = search.keys()?;
            let Footer(footer, summaries) = &*segment.footer(counters).await?;

            let numbers: Vec<_> = summaries.possible(predicate).collect();
            let places: Vec<_> = numbers.iter().map(|&page| footer.pages[page as usize].range()).collect();
            let pages = segment.pages::<Zoned>(&places, counters).await?;

            let zones = numbers.iter().zip(&pages).flat_map(|(number, page)| {
                page.possible(predicate).map(move |zone| number.saturating_mul(footer.page_zones).saturating_add(zone))
            });
            Ok(Matches::AtMost(rows_of(zones, footer.zone_rows, segment.rows())))
        })
    }
}

impl Zoned {
    fn new(stored: &[StoredBounds]) -> Self {
        Self(stored.iter().map(Bounds::from).collect())
    }

    fn possible(&self, predicate: &KeyPredicate) -> impl Iterator<Item = u64> {
        (0..).zip(&self.0).filter(|(_, bounds)| predicate.judge(bounds) != Verdict::None).map(|(number, _)| number)
    }
}

impl Page for Zoned {
    fn decode(bytes: Bytes) -> Option<Self> {
        Some(Self::new(&ZoneMapPage::decode(bytes).ok()?.zones))
    }
}

impl Page for Footer {
    fn decode(bytes: Bytes) -> Option<Self> {
        let mut footer =
            ZoneMapFooter::decode(bytes).ok().filter(|footer| footer.pages.len() == footer.bounds.len())?;
        let summaries = Zoned::new(&std::mem::take(&mut footer.bounds));
        Some(Self(footer, summaries))
    }
}

impl Cached for Zoned {
    fn weight(&self) -> usize {
        // Keys of up to 32 bytes may be on the heap.
        self.0.len() * (size_of::<Bounds>() + 64)
    }
}

impl Cached for Footer {
    fn weight(&self) -> usize {
        size_of_val(&self.0.pages[..]) + self.1.weight()
    }
}
