//! Reads the selected rows. Morsels are gathered into jobs; a small query runs on the calling thread, and a larger one
//! on the pool, a few jobs ahead of its consumer.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
use arrow::compute::{FilterBuilder, concat_batches};
use futures::future::{BoxFuture, ready, try_join_all};
use futures::{FutureExt, StreamExt};
use pilum_core::{Result, RowRanges, pool};
use pilum_planner::{Columns, Selection};

use super::output::addresses;
use super::select::Selector;
use super::stored::StoredColumns;
use super::{BatchStream, Plan};
use crate::fragment::OpenFragment;

/// The work of a job, in bytes to decode: several dozen small pages, or many times what a hop between threads costs.
pub(super) const JOB_WORK: u64 = 160 << 10;
/// Each job costs a wake-up and a batch. So as a query goes on, those of few rows grow to this many times that.
const MOST_GROWTH: usize = 8;
const FEW_ROWS: u64 = 4096;
/// Small jobs run further ahead than two for each thread, up to this much work.
const WORK_AHEAD: u64 = 16 << 20;
/// Checking this many rows costs more than a further piece does.
const LONG_RUN: u64 = 4096;

/// A morsel of a fragment.
pub(super) struct Piece {
    fragment: Arc<OpenFragment>,
    /// What an index gave of the fragment's columns.
    stored: Option<StoredColumns>,
    rows: RowRanges,
    /// The conjuncts of the filter that must be evaluated on it.
    checks: Vec<usize>,
    pub work: u64,
}

struct Execution {
    plan: Arc<Plan>,
    declared_types: bool,
    selector: Selector,
    pieces: VecDeque<Piece>,
    /// The jobs that have been started, in order, each with its work.
    running: VecDeque<(u64, BoxFuture<'static, Result<Vec<RecordBatch>>>)>,
    finished_jobs: usize,
    ready: VecDeque<RecordBatch>,
    to_skip: u64,
    to_return: u64,
}

/// The result of `plan`, with its declared types or with plain ones.
pub(super) fn stream(plan: Arc<Plan>, declared_types: bool) -> BatchStream {
    let execution = Execution {
        declared_types,
        selector: Selector::new(&plan),
        pieces: VecDeque::new(),
        running: VecDeque::new(),
        finished_jobs: 0,
        ready: VecDeque::new(),
        to_skip: plan.window.offset,
        to_return: plan.window.limit.unwrap_or(u64::MAX),
        plan,
    };
    let step = async |mut execution: Execution| match execution.next_batch().await {
        Ok(batch) => Ok(batch.map(|batch| (batch, execution))),
        Err(failure) => Err(execution.plan.snapshot.clone().or_removed(failure).await),
    };
    futures::stream::try_unfold(execution, step).boxed()
}

impl Execution {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while self.to_return > 0 {
            let Some(batch) = self.ready.pop_front() else {
                let Some(batches) = self.next_result().await? else { break };
                self.ready = batches.into();
                continue;
            };
            let rows = batch.num_rows() as u64;
            let start = self.to_skip.min(rows);
            let len = (rows - start).min(self.to_return).min(self.plan.batch_size as u64);
            (self.to_skip, self.to_return) = (self.to_skip - start, self.to_return - len);
            if start + len < rows {
                self.ready.push_front(batch.slice((start + len) as usize, (rows - start - len) as usize));
            }
            if len > 0 {
                return Ok(Some(if len == rows { batch } else { batch.slice(start as usize, len as usize) }));
            }
        }
        Ok(None)
    }

    /// The batches of the next job.
    async fn next_result(&mut self) -> Result<Option<Vec<RecordBatch>>> {
        while self.has_room() {
            let (job, work) = self.next_job().await?;
            if job.is_empty() {
                break;
            }
            let run = run(self.plan.clone(), job, self.declared_types);
            // Only the last job can be this small. It runs here, while any others run on the pool.
            let job = if work < JOB_WORK { ready(run.await).boxed() } else { pool::spawn(run).boxed() };
            self.running.push_back((work, job));
        }
        self.finished_jobs += 1;
        match self.running.pop_front() {
            Some((_, job)) => job.await.map(Some),
            None => Ok(None),
        }
    }

    /// A query with a limit may end at any job, so it runs only as far ahead as it has come.
    fn has_room(&self) -> bool {
        let work = || self.running.iter().map(|(work, _)| work).sum::<u64>();
        let ahead = self.running.len() < 2 * pool::threads() || work() < WORK_AHEAD;
        let affordable = self.plan.counters.budget().bytes().is_none_or(|bytes| work() <= bytes as u64 / 4);
        ahead && affordable && (self.plan.window.limit.is_none() || self.running.len() <= self.finished_jobs)
    }

    async fn next_job(&mut self) -> Result<(Vec<Piece>, u64)> {
        let (mut job, mut work, mut rows) = (Vec::new(), 0u64, 0);
        let growth = ((self.finished_jobs + self.running.len()) / pool::threads()).clamp(1, MOST_GROWTH);
        while work < JOB_WORK * if rows <= FEW_ROWS { growth as u64 } else { 1 } {
            if let Some(piece) = self.pieces.pop_front() {
                (work, rows) = (work.saturating_add(piece.work), rows + piece.rows.row_count());
                job.push(piece);
            } else if let Some((fragment, selection)) = self.selector.next(&self.plan).await? {
                self.pieces = pieces(&self.plan, fragment, &selection).await?;
            } else {
                break;
            }
        }
        Ok((job, work))
    }
}

pub(super) async fn pieces(plan: &Plan, mut fragment: OpenFragment, selection: &Selection) -> Result<VecDeque<Piece>> {
    let mut columns = plan.output.columns.clone();
    for (conjunct, _) in plan.filter.conjuncts().iter().zip(&selection.unsure).filter(|(_, unsure)| !unsure.is_empty())
    {
        columns.extend(conjunct.columns().into_iter().filter(|column| !plan.output.columns.contains(column)));
    }
    let stored = plan.stored_columns(fragment.fragment());
    stored.iter().for_each(|stored| columns.retain(|&column| !stored.has(column)));
    fragment.open(&columns, &plan.counters).await?;

    let (mut morsels, fragment) = (Vec::new(), Arc::new(fragment));
    for rows in split_at_sure_runs(selection) {
        morsels.append(&mut fragment.morsels(&rows, &columns, &plan.counters).await?);
    }
    let piece = |morsel: pilum_parquet::Morsel| {
        let checks =
            (0..selection.unsure.len()).filter(|&check| !selection.unsure[check].within(morsel.rows.span()).is_empty());
        Piece {
            fragment: fragment.clone(),
            stored: stored.clone(),
            checks: checks.collect(),
            rows: morsel.rows,
            work: morsel.work,
        }
    };
    Ok(morsels.into_iter().map(piece).collect())
}

/// The selected rows in order, with each long run that is sure to pass on its own, since a piece is checked as a whole.
fn split_at_sure_runs(selection: &Selection) -> impl Iterator<Item = RowRanges> {
    let mut cuts = Vec::new();
    if selection.rows.row_count() > LONG_RUN && !selection.is_settled() {
        let sure = selection.unsure.iter().fold(selection.rows.clone(), |sure, unsure| &sure - unsure);
        cuts.extend(sure.iter().filter(|run| run.end - run.start >= LONG_RUN).flat_map(|run| [run.start, run.end]));
    }
    let ends = cuts.into_iter().chain([u64::MAX]);
    let parts = ends.scan(0, |start, end| Some(selection.rows.within(std::mem::replace(start, end)..end)));
    parts.filter(|rows| !rows.is_empty())
}

async fn run(plan: Arc<Plan>, job: Vec<Piece>, declared_types: bool) -> Result<Vec<RecordBatch>> {
    // All but the last piece are small, and a consumer pays for each batch that it gets.
    let large_end = job.last().is_some_and(|piece| piece.rows.row_count() > FEW_ROWS);
    let mut read = try_join_all(job.into_iter().map(|piece| read(&plan, piece))).await?;
    let last = if large_end { read.pop().flatten() } else { None };
    let mut small: Vec<_> = read.into_iter().flatten().collect();
    let joined = if small.len() > 1 { Some(concat_batches(&plan.output.plain, &small)?) } else { small.pop() };
    let mut batches = Vec::new();
    for plain in joined.into_iter().chain(last) {
        if declared_types { plan.finish(plain, &mut batches)? } else { batches.push(plain) }
    }
    Ok(batches)
}

/// The rows of `piece` that pass, and what was read of them that is to be returned. Each conjunct is evaluated on the
/// rows that those before it left.
pub(super) async fn check(plan: &Plan, piece: &Piece) -> Result<(RowRanges, Columns)> {
    let (mut rows, checks) = (piece.rows.clone(), &piece.checks);
    let mut columns = Columns { rows: rows.row_count() as usize, arrays: Vec::new() };
    let conjunct = |check: &usize| &plan.filter.conjuncts()[*check];
    for (done, check) in checks.iter().enumerate() {
        read_missing(plan, piece, &rows, &conjunct(check).columns(), &mut columns).await?;
        let passing = plan.counters.budget().enter(|| conjunct(check).evaluate(&columns))?;
        let still_needed = |column: &usize| {
            plan.output.columns.contains(column)
                || checks[done + 1..].iter().any(|later| conjunct(later).columns().contains(column))
        };
        columns.arrays.retain(|(column, _)| still_needed(column));
        keep(&mut rows, &mut columns, BooleanArray::new(passing, None))?;
        if rows.is_empty() {
            break;
        }
    }
    Ok((rows, columns))
}

/// Reads the other columns for the matches alone.
async fn read(plan: &Plan, piece: Piece) -> Result<Option<RecordBatch>> {
    let (mut rows, mut columns) = check(plan, &piece).await?;
    let most = plan.window.end().unwrap_or(u64::MAX);
    if most < rows.row_count() {
        (rows, columns.rows) = (rows.at_positions(&(0..most).into()), most as usize);
        columns.arrays.iter_mut().for_each(|(_, array)| *array = array.slice(0, most as usize));
    }
    if rows.is_empty() {
        return Ok(None);
    }
    read_missing(plan, &piece, &rows, &plan.output.columns, &mut columns).await?;
    plan.output.project(&columns, || addresses(piece.fragment.fragment().id, &rows)).map(Some)
}

async fn read_missing(
    plan: &Plan,
    piece: &Piece,
    rows: &RowRanges,
    wanted: &[usize],
    columns: &mut Columns,
) -> Result<()> {
    let mut missing: Vec<_> = wanted.iter().copied().filter(|&column| columns.find(column).is_none()).collect();
    if let Some(stored) = &piece.stored {
        columns.arrays.extend(stored.read(rows, &missing)?);
        missing.retain(|&column| !stored.has(column));
    }
    let arrays = piece.fragment.read(rows, &missing, &plan.counters).await?;
    columns.arrays.extend(missing.into_iter().zip(arrays));
    Ok(())
}

fn keep(rows: &mut RowRanges, columns: &mut Columns, passing: BooleanArray) -> Result<()> {
    *rows = rows.at_positions(&RowRanges::from_mask(0, passing.values()));
    columns.rows = rows.row_count() as usize;
    let filter = FilterBuilder::new(&passing).build();
    for (_, array) in &mut columns.arrays {
        *array = filter.filter(array)?;
    }
    Ok(())
}
