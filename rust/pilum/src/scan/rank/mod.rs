//! The step of a plan that ranks rows. The filter goes through the ordinary planner, a [`Ranker`] picks the best of the
//! rows that pass, and the other columns are read for those alone.

mod fusion;
mod nearest;
mod places;
mod results;
mod text;

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use pilum_core::{Error, Result};
use pilum_planner::Filter;

use self::fusion::FusedRanker;
pub use self::fusion::Fusion;
pub use self::nearest::Nearest;
use self::nearest::VectorRanker;
use self::places::{AllRows, Candidates};
pub(crate) use self::text::TextCache;
use self::text::TextRanker;
pub use self::text::{BooleanQuery, BoostQuery, MatchQuery, Operator, PhraseQuery, TextQuery};
use super::plan::Input;
use super::{BatchStream, Output, Plan, Scan, matches};

const QUERY_INDEX: &str = "query_index";
const DISTANCE: &str = "_distance";
const SCORE: &str = "_score";
const RELEVANCE_SCORE: &str = "_relevance_score";

/// What a scan asks its rows to be ranked by.
#[derive(Clone, Default)]
pub(super) struct Ranking {
    pub nearest: Option<Arc<Nearest>>,
    pub text: Option<Arc<TextQuery>>,
    pub fusion: Option<Fusion>,
    /// Whether the filter is applied to the best rows, instead of before they are chosen.
    pub postfilter: bool,
}

impl Ranking {
    pub fn is_asked_for(&self) -> bool {
        self.nearest.is_some() || self.text.is_some()
    }

    /// Whether it gives the result a column of this name.
    pub fn adds(&self, name: &str) -> bool {
        match name {
            DISTANCE => self.nearest.is_some(),
            SCORE => self.text.is_some(),
            RELEVANCE_SCORE => self.nearest.is_some() && self.text.is_some(),
            _ => false,
        }
    }
}

/// Picks the best of some rows.
trait Ranker: Send + Sync {
    /// The columns of the scores that it gives a row.
    fn score_fields(&self) -> Vec<Field>;

    /// For each of its queries, the best rows, best first.
    fn rank(self: Arc<Self>, search: Search) -> BoxFuture<'static, Result<Vec<Vec<Hit>>>>;

    /// How it would find those.
    fn explain(self: Arc<Self>, search: Search) -> BoxFuture<'static, Result<String>>;
}

/// One run of a ranker.
#[derive(Clone)]
struct Search {
    plan: Arc<Plan>,
    among: Arc<Candidates>,
}

/// One of the best rows.
#[derive(Clone, Copy)]
struct Hit {
    place: u64,
    /// One for each of the ranker's score fields, with NaN for a null.
    scores: [f32; 3],
}

impl Hit {
    fn new((score, place): (f32, u64)) -> Self {
        Self { place, scores: [score, f32::NAN, f32::NAN] }
    }
}

/// What all the searches of one snapshot share.
#[derive(Default)]
pub(crate) struct RankingCache(OnceLock<Arc<AllRows>>);

/// A ranking that has been validated.
pub(super) struct Rank {
    ranker: Arc<dyn Ranker>,
    postfilter: bool,
    /// Whether the result starts with the number of each row's query.
    is_batch: bool,
    pub schema: SchemaRef,
    /// The positions in the index table of the indexes that have been searched.
    indexes_used: Mutex<Vec<usize>>,
}

impl Rank {
    /// Validates the ranking of `scan`, if it asks for one. `output` has the result's other columns.
    pub fn of(scan: &Scan, output: &Output) -> Result<Option<Arc<Self>>> {
        let Ranking { nearest, text, fusion, postfilter } = &scan.ranking;
        let ranker: Arc<dyn Ranker> = match (text, nearest) {
            (Some(text), Some(nearest)) => Arc::new(FusedRanker::new(scan, text, nearest, fusion.unwrap_or_default())?),
            _ if fusion.is_some() => return Err(Error::invalid("fusion needs both full_text_query and nearest")),
            (Some(text), None) => Arc::new(TextRanker::new(scan, text, scan.window.end())?),
            (None, Some(nearest)) => Arc::new(VectorRanker::new(scan, nearest)?),
            (None, None) => return Ok(None),
        };
        if !scan.order.is_empty() {
            return Err(Error::invalid("a search gives its rows best first, so it takes no order_by"));
        }

        let is_batch = nearest.as_ref().is_some_and(|nearest| nearest.is_batch);
        let first = is_batch.then(|| Field::new(QUERY_INDEX, DataType::Int32, false));
        let own = output.schema.fields();
        let last = ranker.score_fields();
        if let Some(taken) = first.iter().chain(&last).find(|added| own.find(added.name()).is_some()) {
            return Err(Error::invalid(format!("the result would have two columns named {:?}", taken.name())));
        }

        let fields = first.map(Arc::new).into_iter().chain(own.iter().cloned()).chain(last.into_iter().map(Arc::new));
        let schema = Arc::new(Schema::new_with_metadata(Vec::from_iter(fields), output.schema.metadata().clone()));
        Ok(Some(Arc::new(Self { ranker, postfilter: *postfilter, is_batch, schema, indexes_used: Mutex::default() })))
    }

    pub fn indexes_used(&self) -> Vec<usize> {
        self.indexes_used.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The result of `plan`, whose rank this is.
    pub fn stream(self: Arc<Self>, plan: Arc<Plan>) -> BatchStream {
        let results = async move {
            let (search, hits) = plan.snapshot.unless_removed(self.find(&plan).boxed()).await?;
            Ok::<_, Error>(results::stream(self, search, hits))
        };
        stream::once(results).try_flatten().boxed()
    }

    /// How many rows `plan` returns.
    pub async fn count(&self, plan: &Arc<Plan>) -> Result<u64> {
        let (_, hits) = plan.snapshot.unless_removed(self.find(plan).boxed()).await?;
        Ok(hits.len() as u64)
    }

    pub async fn explain(&self, plan: &Arc<Plan>) -> Result<String> {
        self.ranker.clone().explain(self.start(plan).await?).await
    }

    /// Finds the rows to rank.
    async fn start(&self, plan: &Arc<Plan>) -> Result<Search> {
        let filter = if self.postfilter { Filter::Constant(true) } else { plan.filter.clone() };
        let among = match filter {
            Filter::Constant(true) if plan.input.is_whole() => all_rows(plan).await?.candidates.clone(),
            _ => Arc::new(passing(plan, filter, plan.input.clone()).await?),
        };
        Ok(Search { plan: plan.clone(), among })
    }

    /// Finds the rows to return, as pairs of a query's number and a hit.
    async fn find(&self, plan: &Arc<Plan>) -> Result<(Search, Vec<(i32, Hit)>)> {
        let search = self.start(plan).await?;
        let mut found = self.ranker.clone().rank(search.clone()).await?;
        if self.postfilter {
            let best = search.among.addresses(&found.iter().flatten().map(|hit| hit.place).collect());
            let kept = search.among.places_of(passing(plan, plan.filter.clone(), Input::at(best)).await?);
            found.iter_mut().for_each(|hits| hits.retain(|hit| kept.contains(hit.place)));
        }

        let end = plan.window.end().map_or(usize::MAX, |end| end as usize);
        let in_window = |(query, hits): (i32, Vec<Hit>)| {
            hits.into_iter().take(end).skip(plan.window.offset as usize).map(move |hit| (query, hit))
        };
        Ok((search, (0..).zip(found).flat_map(in_window).collect()))
    }
}

impl Search {
    /// Records that the index at this position in the table was searched.
    fn used(&self, index: usize) {
        note_indexes(&self.plan, [index]);
    }

    /// What a ranker's explanation says of the filter.
    fn when_filtered(&self) -> &'static str {
        if self.plan.rank.as_ref().is_some_and(|rank| rank.postfilter) { ", filtered afterwards" } else { "" }
    }

    /// A plan that reads one column of some rows, with its plain type.
    fn reading(&self, column: usize, rows: Input) -> Plan {
        let output = Output::plain(self.plan.snapshot.schema.fields(), &[column], false);
        Plan { input: rows, ..self.plan.part(Filter::Constant(true), Arc::new(output)) }
    }
}

fn note_indexes(plan: &Plan, indexes: impl IntoIterator<Item = usize>) {
    if let Some(rank) = &plan.rank {
        rank.indexes_used.lock().unwrap_or_else(PoisonError::into_inner).extend(indexes);
    }
}

/// The rows of `input` that pass `filter`.
async fn passing(plan: &Plan, filter: Filter, input: Input) -> Result<Candidates> {
    let no_columns = Arc::new(Output::plain(plan.snapshot.schema.fields(), &[], false));
    let part = Plan { input, ..plan.part(filter, no_columns) }.search().await?;
    note_indexes(plan, part.indexes_used());
    matches::find(&part).await.map(Candidates::new)
}

/// The live rows of the plan's snapshot.
async fn all_rows(plan: &Plan) -> Result<Arc<AllRows>> {
    let cache = &plan.snapshot.ranking.0;
    if let Some(rows) = cache.get() {
        return Ok(rows.clone());
    }
    let live = passing(plan, Filter::Constant(true), Input::whole(&plan.snapshot)).boxed().await?;
    Ok(cache.get_or_init(|| Arc::new(AllRows::new(live))).clone())
}
