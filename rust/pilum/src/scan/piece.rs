//! One morsel of a query: the filter is checked part by part, and the other columns are read for the rows that pass.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{FilterBuilder, filter};
use futures::FutureExt;
use pilum_core::{Result, RowRanges, pool};
use pilum_parquet::DictionaryRows;
use pilum_planner::{Columns, Filter, Selection};

use super::Plan;
use super::output::addresses;
use super::stored::StoredColumns;
use crate::fragment::OpenFragment;

/// Checking this many rows costs more than a further piece does.
const LONG_RUN: u64 = 4096;

/// For fewer rows, keeping them as indices into their dictionary saves too little.
const LEAST_BY_DICTIONARY: u64 = 4096;

/// A scan of a small table is cut into about this many parts for each thread, of at least `LEAST_SHARE` rows.
const PARTS_PER_THREAD: u64 = 4;
const LEAST_SHARE: u64 = 32 << 10;

/// A piece of more rows than this is not joined with its neighbour.
const JOINED_ROWS: u64 = 256;

/// A morsel of a fragment, or several small ones.
pub(super) struct Piece {
    pub fragment: Arc<OpenFragment>,
    /// What an index gave of the fragment's columns.
    stored: Option<StoredColumns>,
    pub rows: RowRanges,
    /// The conjuncts of the filter that must be evaluated on it.
    checks: Vec<usize>,
    pub work: u64,
    /// Whether the threads share its columns among them.
    pub shares_columns: bool,
}

impl Piece {
    /// Whether it is a few rows of local files. A remote read of several row groups would take them one after another.
    fn is_few_and_local(&self) -> bool {
        self.rows.row_count() <= JOINED_ROWS && self.fragment.is_local()
    }
}

/// `pieces`, with neighbours that have few rows of one fragment joined. Each piece costs an array for each column.
pub(super) fn joined(mut pieces: Vec<Piece>) -> Vec<Piece> {
    pieces.dedup_by(|next, kept| {
        let is_alike = Arc::ptr_eq(&kept.fragment, &next.fragment) && kept.checks == next.checks;
        let joins = is_alike && kept.is_few_and_local() && next.is_few_and_local();
        if joins {
            kept.rows = &kept.rows | &next.rows;
        }
        joins
    });
    pieces
}

pub(super) async fn pieces(plan: &Plan, mut fragment: OpenFragment, selection: &Selection) -> Result<VecDeque<Piece>> {
    let mut columns = plan.output.columns.clone();
    for (conjunct, unsure) in plan.filter.conjuncts().iter().zip(&selection.unsure) {
        if !unsure.is_empty() {
            columns.extend(conjunct.columns().into_iter().filter(|column| !plan.output.columns.contains(column)));
        }
    }
    let stored = plan.stored_columns(fragment.fragment());
    if let Some(stored) = &stored {
        columns.retain(|&column| !stored.has(column));
    }
    fragment.open(&columns, &plan.counters).await?;

    let fragment = Arc::new(fragment);
    let mut parts = Vec::from_iter(split_at_sure_runs(selection));
    // Another writer's pages are too large to cut, and on an object store each part takes requests of its own.
    if !selection.is_settled() && fragment.fragment().is_written() && fragment.is_local() {
        parts = parts.into_iter().flat_map(|rows| split_among_threads(rows, plan.input.rows)).collect();
    }
    let mut morsels = Vec::new();
    for rows in parts {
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
            shares_columns: false,
        }
    };
    Ok(morsels.into_iter().map(piece).collect())
}

/// Splits the selected rows, in order, so that each long run that is sure to pass is a part of its own. A piece is
/// checked as a whole, so this spares those runs the check.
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

/// Splits `rows` to be checked, so that a scan of `scanned` rows has work for every thread even in few row groups.
fn split_among_threads(rows: RowRanges, scanned: u64) -> impl Iterator<Item = RowRanges> {
    let share = (scanned / (PARTS_PER_THREAD * pool::threads() as u64)).next_power_of_two().max(LEAST_SHARE);
    // A power of two ends where the row groups do.
    let step = if rows.row_count() > share { share } else { u64::MAX };
    let starts = (0..rows.span().end).step_by(step as usize);
    starts.map(move |start| rows.within(start..start + step)).filter(|rows| !rows.is_empty())
}

/// The rows of `piece` that pass, and what was read of them that is to be returned. Each conjunct is evaluated on the
/// rows that those before it left. Any of `dictionaries` may be returned as indices.
pub(super) async fn check(plan: &Plan, piece: &Piece, dictionaries: &[usize]) -> Result<(RowRanges, Columns)> {
    let checks = &piece.checks;
    let mut rows = piece.rows.clone();
    let mut columns = Columns { rows: rows.row_count() as usize, arrays: Vec::new() };
    let conjunct = |check: &usize| &plan.filter.conjuncts()[*check];
    for (done, check) in checks.iter().enumerate() {
        let is_checked_later =
            |column: &usize| checks[done + 1..].iter().any(|later| conjunct(later).columns().contains(column));
        let still_needed = |column: &usize| plan.output.columns.contains(column) || is_checked_later(column);
        let (passing, coded) = evaluate_conjunct(plan, piece, conjunct(check), &rows, &mut columns).await?;
        columns.arrays.retain(|(column, _)| still_needed(column));
        keep(&mut rows, &mut columns, &passing)?;
        if let Some((column, DictionaryRows { values, indices })) = coded.filter(|(column, _)| still_needed(column)) {
            let kept = DictionaryRows { values, indices: filter(&indices, &passing)?.as_primitive().clone() };
            let stays_coded = dictionaries.contains(&column) && !is_checked_later(&column);
            columns.arrays.push((column, if stays_coded { kept.into_array()? } else { kept.unpack()? }));
        }
        if rows.is_empty() {
            break;
        }
    }
    Ok((rows, columns))
}

/// Tells which of `rows` pass `conjunct`. The columns that it reads are added to `columns`, except that a column which
/// it evaluated by its dictionary is returned, still encoded.
async fn evaluate_conjunct(
    plan: &Plan,
    piece: &Piece,
    conjunct: &Filter,
    rows: &RowRanges,
    columns: &mut Columns,
) -> Result<(BooleanArray, Option<(usize, DictionaryRows)>)> {
    let wanted = conjunct.columns();
    if let [column] = wanted[..]
        && !conjunct.is_volatile()
        && let Some(coded) = read_indices(plan, piece, rows, column, columns).await?
    {
        match evaluate_by_dictionary(conjunct, column, &coded) {
            Ok(passing) => return Ok((passing, Some((column, coded)))),
            // The value on which it failed may be in none of these rows.
            Err(_) => columns.arrays.push((column, coded.unpack()?)),
        }
    }

    read_missing(plan, piece, rows, &wanted, columns).await?;
    let passing = plan.counters.budget().enter(|| conjunct.evaluate(columns))?;
    Ok((BooleanArray::new(passing, None), None))
}

/// `rows` of `column` as indices, if it is stored so, they are many and it is not among the `columns` already read.
async fn read_indices(
    plan: &Plan,
    piece: &Piece,
    rows: &RowRanges,
    column: usize,
    columns: &Columns,
) -> Result<Option<DictionaryRows>> {
    let is_at_hand = columns.find(column).is_some() || piece.stored.iter().any(|stored| stored.has(column));
    if is_at_hand || rows.row_count() < LEAST_BY_DICTIONARY {
        return Ok(None);
    }
    piece.fragment.read_indices(rows, column, &plan.counters).boxed().await
}

/// Evaluates `conjunct` once for each value of the dictionary, instead of once for each row.
fn evaluate_by_dictionary(conjunct: &Filter, column: usize, coded: &DictionaryRows) -> Result<BooleanArray> {
    let evaluate =
        |values: ArrayRef| conjunct.evaluate(&Columns { rows: values.len(), arrays: vec![(column, values)] });
    let verdicts = Vec::from_iter(&evaluate(coded.values.clone())?);
    let indices = coded.indices.values();
    let passing = BooleanBuffer::collect_bool(indices.len(), |row| verdicts.get(indices[row] as usize) == Some(&true));

    let Some(nulls) = coded.indices.nulls() else { return Ok(BooleanArray::new(passing, None)) };
    let null_passes = evaluate(new_null_array(coded.values.data_type(), 1))?.value(0);
    Ok(BooleanArray::new(if null_passes { &passing | &!nulls.inner() } else { &passing & nulls.inner() }, None))
}

/// Reads the other columns for the matches alone. Any of `dictionaries` may be returned as indices.
pub(super) async fn read(plan: &Plan, piece: Piece, dictionaries: &[usize]) -> Result<Option<RecordBatch>> {
    let (mut rows, mut columns) = check(plan, &piece, dictionaries).await?;
    let most = plan.window.end().unwrap_or(u64::MAX);
    if most < rows.row_count() {
        rows = rows.at_positions(&(0..most).into());
        columns.rows = most as usize;
        columns.arrays.iter_mut().for_each(|(_, array)| *array = array.slice(0, most as usize));
    }
    if rows.is_empty() {
        return Ok(None);
    }

    for &column in dictionaries {
        if let Some(coded) = read_indices(plan, &piece, &rows, column, &columns).await? {
            columns.arrays.push((column, coded.into_array()?));
        }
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
    let arrays = if piece.shares_columns && missing.len() > 1 {
        read_together(plan, &piece.fragment, rows, &mut missing).boxed().await?
    } else {
        piece.fragment.read(rows, &missing, &plan.counters).await?
    };
    columns.arrays.extend(missing.into_iter().zip(arrays));
    Ok(())
}

/// Reads `columns` on several threads. It sorts them, so that the widest are started first.
async fn read_together(
    plan: &Plan,
    fragment: &Arc<OpenFragment>,
    rows: &RowRanges,
    columns: &mut [usize],
) -> Result<Vec<ArrayRef>> {
    columns.sort_by_cached_key(|&column| Reverse(fragment.row_bytes(column)));

    let count = columns.len();
    let shared = Arc::new((fragment.clone(), rows.clone(), columns.to_vec(), plan.counters.clone()));
    let read = move |number: usize| {
        let shared = shared.clone();
        async move {
            let (fragment, rows, columns, counters) = &*shared;
            fragment.read(rows, &columns[number..=number], counters).await.map(|mut arrays| arrays.remove(0))
        }
    };
    pool::share(count, read).await.into_iter().collect()
}

fn keep(rows: &mut RowRanges, columns: &mut Columns, passing: &BooleanArray) -> Result<()> {
    *rows = rows.at_positions(&RowRanges::from_mask(0, passing.values()));
    columns.rows = rows.row_count() as usize;
    let filter = FilterBuilder::new(passing).build();
    for (_, array) in &mut columns.arrays {
        *array = filter.filter(array)?;
    }
    Ok(())
}
