//! Computes new columns by a caller's function, once for each row.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use pilum_core::store::Counters;
use pilum_core::{Error, Result, RowRanges};
use pilum_table::Fragment;
use twox_hash::XxHash3_64;

use super::checkpoint::{Checkpoint, Piece};
use super::values::Batches;
use crate::scan::{Output, Requested, Scan};
use crate::snapshot::OpenSnapshot;

const DEFAULT_BATCH_ROWS: usize = 8192;

type Call<'a> = Box<dyn FnMut(RecordBatch) -> Result<RecordBatch> + Send + 'a>;

pub(super) struct Function<'a> {
    columns: Requested,
    call: Call<'a>,
    pub batch_size: usize,
    pub checkpoint: Option<Checkpoint>,
    /// The result that showed which columns it makes, until that is used.
    first: Option<(Piece, RecordBatch)>,
}

/// The work on one fragment.
pub(super) struct Computation {
    /// What its results are named by.
    names: Names,
    /// The results that are there already, in order.
    known: VecDeque<Piece>,
    /// The function's arguments for all other rows.
    arguments: Batches<'static>,
}

/// Names results by all that they were computed from.
struct Names {
    fragment: u32,
    seed: u64,
}

impl Names {
    fn of(scan: &Scan, fragment: &Fragment) -> Result<Self> {
        let snapshot = &scan.snapshot;
        let output = Output::new(scan)?;
        let ids = output.columns.iter().flat_map(|&column| snapshot.schema.ids()[column].to_le_bytes());
        let identity = snapshot.uuid().into_bytes().into_iter().chain(fragment.revision.to_le_bytes()).chain(ids);
        Ok(Self { fragment: fragment.id, seed: XxHash3_64::oneshot(&Vec::from_iter(identity)) })
    }

    fn piece(&self, rows: &RowRanges) -> Piece {
        let edges = Vec::from_iter(rows.iter().flat_map(|run| [run.start, run.end]).flat_map(u64::to_le_bytes));
        let span = rows.span();
        Piece {
            fragment: self.fragment,
            start: span.start,
            end: span.end,
            digest: XxHash3_64::oneshot_with_seed(self.seed, &edges),
        }
    }
}

impl<'a> Function<'a> {
    pub fn new(columns: Requested, call: Call<'a>) -> Self {
        Self { columns, call, batch_size: DEFAULT_BATCH_ROWS, checkpoint: None, first: None }
    }

    fn scan(&self, snapshot: &Arc<OpenSnapshot>) -> Scan {
        Scan::new(snapshot).returning(self.columns.clone())
    }

    /// The columns that it makes of the first rows, or of none if there are none.
    pub async fn schema(&mut self, snapshot: &Arc<OpenSnapshot>) -> Result<SchemaRef> {
        let Some(fragment) = snapshot.all_fragments().await?.into_iter().next() else {
            let no_rows = RecordBatch::new_empty(self.scan(snapshot).schema()?);
            return Ok((self.call)(no_rows)?.schema());
        };
        let live = snapshot.files.live_rows(&fragment, &Counters::default()).await?;
        let mut computation = self.start(snapshot, &fragment, &live)?;
        let made = self.next(&mut computation, &live).await?;

        let rows = live.at_positions(&(0..made.num_rows() as u64).into());
        let schema = made.schema();
        self.first = Some((computation.names.piece(&rows), made));
        Ok(schema)
    }

    /// Starts on the `live` rows of `fragment`.
    pub fn start(
        &self,
        snapshot: &Arc<OpenSnapshot>,
        fragment: &Arc<Fragment>,
        live: &RowRanges,
    ) -> Result<Computation> {
        let scan = self.scan(snapshot);
        let names = Names::of(&scan, fragment)?;
        let kept = self.checkpoint.iter().flat_map(|checkpoint| checkpoint.pieces_of(fragment.id));

        let mut known = VecDeque::<Piece>::new();
        for &piece in self.first.iter().map(|(piece, _)| piece).chain(kept) {
            // If any row of a piece has been deleted or filled since, its digest no longer matches.
            let holds = names.piece(&live.within(piece.start..piece.end)) == piece;
            if holds && known.back().is_none_or(|last| last.end <= piece.start) {
                known.push_back(piece);
            }
        }
        let unknown = live - &known.iter().map(|piece| piece.start..piece.end).collect();
        let arguments = Batches::new(scan.at(vec![(fragment.clone(), unknown)]).into_stream());
        Ok(Computation { names, known, arguments })
    }

    /// The values of the first few of the rows that are `left` of its fragment.
    pub async fn next(&mut self, computation: &mut Computation, left: &RowRanges) -> Result<RecordBatch> {
        if let Some(piece) = computation.known.pop_front_if(|piece| piece.start == left.span().start) {
            return match (self.first.take_if(|(first, _)| *first == piece), &self.checkpoint) {
                (Some((_, made)), _) => Ok(made),
                (None, Some(checkpoint)) => checkpoint.read(piece).await,
                (None, None) => Err(Error::invalid("a result of the function was lost")),
            };
        }

        let unknown = left.within(0..computation.known.front().map_or(u64::MAX, |next| next.start));
        let arguments = computation.arguments.take(unknown.row_count().min(self.batch_size as u64)).await?;
        let arguments = arguments.ok_or_else(|| Error::invalid("a fragment has fewer rows than its manifest says"))?;
        let rows = arguments.num_rows();
        let made = (self.call)(arguments)?;
        if made.num_rows() != rows {
            return Err(Error::invalid(format!("the function returned {} rows for {rows}", made.num_rows())));
        }

        if let Some(checkpoint) = &mut self.checkpoint {
            checkpoint.write(computation.names.piece(&unknown.at_positions(&(0..rows as u64).into())), &made).await?;
        }
        Ok(made)
    }
}
