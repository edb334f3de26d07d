//! Results in the order of some columns.
//!
//! An ordered query runs as further plans that have no order. Without a limit or a btree there is one, whose rows are
//! [sorted](sort). With both, a [cursor] cuts the first column's keys into steps, and each step is a plan that is sorted,
//! until there are enough rows. The steps divide all keys among them, so the index decides only how much is read.

mod cursor;
mod sort;

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::UInt64Type;
use futures::stream::{empty, iter, once, try_unfold};
use futures::{FutureExt, StreamExt, TryStreamExt};
use pilum_core::value::{Direction, KeyType};
use pilum_core::{Error, Result, memory, size};
use pilum_planner::{Filter, SortColumn};

use self::cursor::{Cursor, Step};
use super::output::Output;
use super::request::Window;
use super::take::at_addresses;
use super::{BatchStream, Plan, Scan, search};

/// The other columns of up to this many rows are read once their order is known, rather than carried through the sort.
const MOST_FETCHED: u64 = 64 << 10;
/// How many of those are read first, which shows how large they are.
const FIRST_FETCHED: usize = 256;
/// Starting that second read costs about as much as reading this many rows.
const FETCH_COST_IN_ROWS: u64 = 16;

/// One column of [`Scanner::order_by`](super::Scanner::order_by). A name converts to an ascending one.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct ColumnOrdering {
    column: String,
    direction: Direction,
}

impl ColumnOrdering {
    /// From the least value to the greatest, and then the nulls. The name may be a struct's field.
    pub fn ascending(column: &str) -> Self {
        Self { column: column.into(), direction: Direction::default() }
    }

    /// From the greatest value to the least, and then the nulls.
    pub fn descending(column: &str) -> Self {
        Self { column: column.into(), direction: Direction { descending: true, nulls_first: false } }
    }

    /// Whether the nulls come before the values instead.
    pub fn nulls_first(self, nulls_first: bool) -> Self {
        Self { direction: Direction { nulls_first, ..self.direction }, ..self }
    }
}

impl From<&str> for ColumnOrdering {
    fn from(column: &str) -> Self {
        Self::ascending(column)
    }
}

/// The order of a plan.
pub(super) struct Order {
    /// Each column once.
    columns: Vec<SortColumn>,
    /// The indexes that its parts have used, by their positions in the table.
    used: Mutex<BTreeSet<usize>>,
}

impl Order {
    /// `None` if `scan` asks for dataset order.
    pub fn of(scan: &Scan) -> Result<Option<Self>> {
        let fields = scan.snapshot.schema.fields();
        let mut columns: Vec<SortColumn> = Vec::new();
        for ColumnOrdering { column: name, direction } in &scan.order {
            let column = fields.resolve_name(name)?;
            if KeyType::of(fields[column].plain.data_type()).is_none() {
                let (name, declared) = (&fields[column].name, fields[column].declared.data_type());
                return Err(Error::invalid(format!(
                    "cannot order by {name:?}, which is {declared}; it must be a scalar"
                )));
            }
            if columns.iter().all(|earlier| earlier.column != column) {
                columns.push(SortColumn { column, direction: *direction });
            }
        }
        Ok((!columns.is_empty()).then(|| Self { columns, used: Mutex::default() }))
    }

    /// The column that decides first.
    pub fn first(&self) -> usize {
        self.columns[0].column
    }

    pub fn indexes_used(&self) -> BTreeSet<usize> {
        self.used.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// Those of the sort columns of `plan` that can differ among the rows that pass `filter`.
fn deciding(plan: &Plan, filter: &Filter) -> Vec<SortColumn> {
    plan.order.iter().flat_map(|order| &order.columns).copied().filter(|each| !filter.fixes(each.column)).collect()
}

/// One run of an ordered plan.
struct Run {
    plan: Arc<Plan>,
    /// The sort columns, and then the others that the result is made of.
    columns: Vec<usize>,
    /// How many of `columns` are sort columns.
    sorted_by: usize,
    /// An output of all of `columns`, and then the row address.
    whole: Arc<Output>,
}

/// The result of an ordered `plan`.
pub(super) fn stream(plan: Arc<Plan>) -> BatchStream {
    let sorted_by = Vec::from_iter(plan.order.iter().flat_map(|order| &order.columns).map(|each| each.column));
    let columns = plan.output.columns_after(&sorted_by);
    let whole = Arc::new(Output::plain(plan.snapshot.schema.fields(), &columns, true));
    let run = Arc::new(Run { plan: plan.clone(), columns, sorted_by: sorted_by.len(), whole });

    let ordered = run.clone().in_order(plan.filter.clone(), plan.window.end());
    let finished = within(ordered, plan.window).map_ok(move |batch| run.clone().finish(batch)).try_flatten();
    let batch_size = plan.batch_size;
    let or_removed = move |failure| {
        let snapshot = plan.snapshot.clone();
        async move { Err(snapshot.or_removed(failure).await) }
    };
    finished.map_ok(move |batch| iter(pieces(batch, batch_size).map(Ok))).try_flatten().or_else(or_removed).boxed()
}

fn pieces(batch: RecordBatch, rows: usize) -> impl Iterator<Item = RecordBatch> {
    (0..batch.num_rows()).step_by(rows).map(move |start| batch.slice(start, rows.min(batch.num_rows() - start)))
}

/// The rows of `batches` that are in `window`. It asks for no batch after those.
fn within(batches: BatchStream, window: Window) -> BatchStream {
    let next = async |(mut batches, mut to_skip, to_return): (BatchStream, u64, u64)| {
        while to_return > 0
            && let Some(batch) = batches.try_next().await?
        {
            let start = to_skip.min(batch.num_rows() as u64);
            let len = (batch.num_rows() as u64 - start).min(to_return);
            to_skip -= start;
            if len > 0 {
                return Ok(Some((batch.slice(start as usize, len as usize), (batches, to_skip, to_return - len))));
            }
        }
        Ok(None)
    };
    try_unfold((batches, window.offset, window.limit.unwrap_or(u64::MAX)), next).boxed()
}

impl Run {
    /// The rows that pass `filter`, in order: at least the first `wanted`, or all. Each batch has the sort columns,
    /// perhaps the other columns, and the addresses.
    fn in_order(self: Arc<Self>, filter: Filter, wanted: Option<u64>) -> BatchStream {
        let start = async move {
            match Cursor::open(&self.plan, &filter, wanted).await? {
                Some(cursor) => Ok(self.by_steps(cursor, filter)),
                None => self.sorted(filter, wanted).await,
            }
        };
        once(start.boxed()).try_flatten().boxed()
    }

    fn by_steps(self: Arc<Self>, cursor: Cursor, filter: Filter) -> BatchStream {
        self.note_used([cursor.index()]);
        let next = async |(run, mut cursor, filter, mut batches): (Arc<Self>, Cursor, Filter, BatchStream)| {
            loop {
                if let Some(batch) = batches.try_next().await? {
                    cursor.count(batch.num_rows() as u64);
                    return Ok(Some((batch, (run, cursor, filter, batches))));
                }
                let wanted = Some(cursor.wanted());
                batches = match cursor.next(&run.plan, &filter).await? {
                    // A later column decides among these, and may have a cursor of its own.
                    Some(Step::Ties(filter)) => run.clone().in_order(filter, wanted),
                    Some(Step::Range(filter)) => run.sorted(filter, wanted).await?,
                    None => return Ok(None),
                };
            }
        };
        try_unfold((self, cursor, filter, empty().boxed()), next).boxed()
    }

    /// As [`Self::in_order`], by one plan.
    async fn sorted(&self, filter: Filter, wanted: Option<u64>) -> Result<BatchStream> {
        let order = deciding(&self.plan, &filter);
        let mut part = self.plan.part(filter, self.whole.clone());
        part.window.limit = wanted.filter(|_| order.is_empty());

        let decision = search::decide(&part).await?;
        let candidates = decision.estimated_rows.unwrap_or(part.input.rows);
        let others = &self.columns[self.sorted_by..];
        // Fetching afterwards spares the other columns of the rows that are dropped, but reads the sort columns again.
        let fetching_pays = wanted.filter(|&wanted| wanted <= MOST_FETCHED).is_some_and(|wanted| {
            let spared = candidates.saturating_sub(wanted + FETCH_COST_IN_ROWS).saturating_mul(others.len() as u64);
            spared > wanted * self.sorted_by as u64
        });
        let part = if fetching_pays && !order.is_empty() && !decision.gives(others) {
            part.output = Arc::new(Output::plain(part.snapshot.schema.fields(), &self.columns[..self.sorted_by], true));
            part.search().await?
        } else {
            part.search_as(decision).await?
        };
        self.note_used(part.indexes_used());

        let position =
            |each: &SortColumn| Some((self.columns.iter().position(|&column| column == each.column)?, *each));
        let sorted_by = Vec::from_iter(order.iter().filter_map(position));
        if sorted_by.is_empty() {
            return Ok(part.plain_stream());
        }
        sort::sort(&part, sorted_by, wanted).await
    }

    fn note_used(&self, indexes: impl IntoIterator<Item = usize>) {
        if let Some(order) = &self.plan.order {
            order.used.lock().unwrap_or_else(PoisonError::into_inner).extend(indexes);
        }
    }

    /// The result for a batch of [`Self::in_order`].
    fn finish(self: Arc<Self>, batch: RecordBatch) -> BatchStream {
        let has_all_columns = batch.num_columns() > self.columns.len();
        if has_all_columns {
            let mut finished = Vec::new();
            let plain = self.plan.budget().enter(|| self.plan.output.project_batch(&self.columns, &batch));
            return match plain.and_then(|plain| self.plan.finish(plain, &mut finished)) {
                Ok(()) => iter(finished).map(Ok).boxed(),
                Err(failure) => iter([Err(failure)]).boxed(),
            };
        }

        // Only the sort columns and the addresses were sorted. Fetch the result in chunks, each sized by the last.
        let addresses = batch.column(self.sorted_by).as_primitive::<UInt64Type>().values().clone();
        let fetch = move |(start, count): (usize, usize)| {
            let run = self.clone();
            let addresses = addresses.slice(start, count.min(addresses.len() - start));
            async move {
                if addresses.is_empty() {
                    return Ok(None);
                }
                let batches = at_addresses(&run.plan, &addresses).await?;
                let row_bytes = batches.iter().map(size::batch_bytes).sum::<usize>() / addresses.len() + 1;
                let next = (start + addresses.len(), (memory::limit() / 16 / row_bytes).max(1));
                Ok::<_, Error>(Some((iter(batches).map(Ok), next)))
            }
        };
        try_unfold((0, FIRST_FETCHED), fetch).try_flatten().boxed()
    }
}

/// Describes how `plan` orders its rows. If it walks an index in steps, also returns the plan of the first step.
pub(super) async fn explain(plan: &Plan) -> Result<(String, Option<Plan>)> {
    let Some(order) = &plan.order else { return Ok(Default::default()) };
    let fields = plan.snapshot.schema.fields();
    let describe = |SortColumn { column, direction }: &SortColumn| {
        let descending = if direction.descending { " DESC" } else { "" };
        let nulls = if direction.nulls_first { " NULLS FIRST" } else { "" };
        format!("{}{descending}{nulls}", fields[*column].name)
    };
    let mut text = format!("Order: {}\n", Vec::from_iter(order.columns.iter().map(describe)).join(", "));

    let Some(mut cursor) = Cursor::open(plan, &plan.filter, plan.window.end()).await? else {
        _ = match plan.window.end() {
            _ if deciding(plan, &plan.filter).is_empty() => writeln!(text, "  the filter leaves one value of each"),
            Some(wanted) => writeln!(text, "  keep the best {wanted} of the rows that pass"),
            None => writeln!(text, "  sort the rows that pass"),
        };
        return Ok((text, None));
    };
    let name = &plan.snapshot.index_table[cursor.index()].name;
    let wanted = cursor.wanted();
    _ = writeln!(text, "  walk {name} in steps, until {wanted} rows pass");

    let sorted_by = Vec::from_iter(order.columns.iter().map(|each| each.column));
    let whole = Arc::new(Output::plain(fields, &plan.output.columns_after(&sorted_by), true));
    let first = cursor.next(plan, &plan.filter).await?;
    Ok((text, first.map(|(Step::Ties(filter) | Step::Range(filter))| plan.part(filter, whole))))
}
