//! Reads the selected rows. Morsels are gathered into jobs; a small query runs on the calling thread, and a larger one
//! on the pool, a few jobs ahead of its consumer.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::future::{BoxFuture, ready, try_join_all};
use futures::{FutureExt, StreamExt};
use pilum_core::{Result, pool};

use super::piece::{Piece, joined, pieces, read};
use super::select::Selector;
use super::{BatchStream, Plan};

/// The work of a job, in bytes to decode: several dozen small pages, or many times what a hop between threads costs.
pub(super) const JOB_WORK: u64 = 160 << 10;
/// Each job costs a wake-up and a batch. So as a query goes on, jobs of up to `FEW_ROWS` rows grow, to at most this
/// many times `JOB_WORK`.
const MOST_GROWTH: usize = 8;
const FEW_ROWS: u64 = 4096;
/// Small jobs run further ahead than two for each thread, up to this much work.
const WORK_AHEAD: u64 = 16 << 20;
/// A query of up to this many rows runs on the calling thread, however large their pages are.
const LOOKUP_ROWS: u64 = 64;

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
        selector: Selector::resume(&plan),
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
            self.to_skip -= start;
            self.to_return -= len;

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
            let (mut job, work) = self.next_job().await?;
            if job.is_empty() {
                break;
            }
            let is_lookup = work >= JOB_WORK && self.is_whole_lookup(&job).await?;
            job.iter_mut().for_each(|piece| piece.shares_columns = is_lookup);

            let run = run(self.plan.clone(), job, self.declared_types);
            // Only the last job can be this small. It runs here, while any others run on the pool.
            let job = if work < JOB_WORK || is_lookup { ready(run.await).boxed() } else { pool::spawn(run).boxed() };
            self.running.push_back((work, job));
        }
        self.finished_jobs += 1;
        match self.running.pop_front() {
            Some((_, job)) => job.await.map(Some),
            None => Ok(None),
        }
    }

    /// Whether `job` is all that the query reads, and is a few rows of local files. Their pages are then large.
    async fn is_whole_lookup(&mut self, job: &[Piece]) -> Result<bool> {
        let is_first = self.finished_jobs + self.running.len() == 0;
        let is_local = job.iter().all(|piece| piece.fragment.is_local());
        let rows: u64 = job.iter().map(|piece| piece.rows.row_count()).sum();
        let may_be = is_first && is_local && rows <= LOOKUP_ROWS && self.plan.window.limit.is_none();
        Ok(may_be && !self.has_more_pieces().await?)
    }

    async fn has_more_pieces(&mut self) -> Result<bool> {
        while self.pieces.is_empty()
            && let Some((fragment, selection)) = self.selector.next(&self.plan).await?
        {
            self.pieces = pieces(&self.plan, fragment, &selection).await?;
        }
        Ok(!self.pieces.is_empty())
    }

    /// A query with a limit may end at any job, so it runs only as far ahead as it has come.
    fn has_room(&self) -> bool {
        let work = || self.running.iter().map(|(work, _)| work).sum::<u64>();
        let ahead = self.running.len() < 2 * pool::threads() || work() < WORK_AHEAD;
        let affordable = self.plan.counters.budget().bytes().is_none_or(|bytes| work() <= bytes as u64 / 4);
        ahead && affordable && (self.plan.window.limit.is_none() || self.running.len() <= self.finished_jobs)
    }

    async fn next_job(&mut self) -> Result<(Vec<Piece>, u64)> {
        let started_jobs = self.finished_jobs + self.running.len();
        let growth = (started_jobs / pool::threads()).clamp(1, MOST_GROWTH) as u64;
        let target_work = move |rows: u64| if rows <= FEW_ROWS { JOB_WORK * growth } else { JOB_WORK };

        let mut job = Vec::new();
        let mut work = 0u64;
        let mut rows = 0u64;
        while work < target_work(rows)
            && self.has_more_pieces().await?
            && let Some(piece) = self.pieces.pop_front()
        {
            work = work.saturating_add(piece.work);
            rows += piece.rows.row_count();
            job.push(piece);
        }
        Ok((job, work))
    }
}

async fn run(plan: Arc<Plan>, job: Vec<Piece>, declared_types: bool) -> Result<Vec<RecordBatch>> {
    let large_end = job.last().is_some_and(|piece| piece.rows.row_count() > FEW_ROWS);
    let dictionaries = if declared_types { &plan.output.dictionaries[..] } else { &[] };
    let mut read = try_join_all(joined(job).into_iter().map(|piece| read(&plan, piece, dictionaries))).await?;

    // A consumer pays for each batch that it gets, so small ones are joined. Only the last piece can be large.
    let last = if large_end { read.pop().flatten() } else { None };
    let mut small: Vec<_> = read.into_iter().flatten().collect();
    let joined = if small.len() > 1 { Some(plan.output.join(&small)?) } else { small.pop() };

    let mut batches = Vec::new();
    for batch in joined.into_iter().chain(last) {
        if declared_types { plan.finish(batch, &mut batches)? } else { batches.push(batch) }
    }
    Ok(batches)
}
