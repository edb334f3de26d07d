//! What is done with the pairs of a source row and a dataset row that match.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Field, Schema as ArrowSchema};
use lance_core::utils::address::RowAddress;
use pilum_core::{Error, FieldTree, Result, RowRanges};
use pilum_planner::{Columns, Filter, Params, Planner};
use pilum_table::{FragmentId, Schema};

use super::Action;
use super::join::{Join, Pairs};
use super::source::{Source, SourceColumns};
use crate::files::OrderedFiles;
use crate::scan::Scan;

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Source,
    Target,
}

/// The clauses on matched rows, ready to be tried.
pub(super) struct MatchedClauses<'a> {
    columns: &'a SourceColumns,
    /// In order. A condition is on a struct `source` and then a struct `target`, which have those sides' columns.
    clauses: Vec<(Action, Filter)>,
    /// The top-level columns that they need of each side.
    of_source: Vec<usize>,
    of_target: Vec<usize>,
}

/// What came of the matched rows.
pub(super) struct Matched {
    /// For each row of the source, whether it matched.
    pub of_source: BooleanBuffer,
    /// The rows of the dataset that matched, and those of them that are replaced or deleted.
    pub of_target: BTreeMap<FragmentId, RowRanges>,
    pub changed: BTreeMap<FragmentId, RowRanges>,
    /// How many of those are replaced.
    pub updated: u64,
}

impl<'a> MatchedClauses<'a> {
    pub fn new(columns: &'a SourceColumns, given: &[(Action, String)]) -> Result<Self> {
        let side = |name, schema: &Schema| Field::new_struct(name, schema.arrow().fields().clone(), true);
        let both = ArrowSchema::new(vec![side("source", &columns.with_extras), side("target", &columns.schema)]);
        let planner = Planner::new(&both, Arc::new(FieldTree::new(both.fields())?))?;
        let hint = |cause| {
            Error::invalid(format!("{cause} (the condition on matched rows names columns as source.x and target.x)"))
        };
        let clause =
            |(action, text): &(Action, String)| Ok((*action, planner.filter(text, &Params::new()).map_err(hint)?));
        let clauses: Vec<_> = given.iter().map(clause).collect::<Result<_>>()?;

        let fields = columns.with_extras.fields();
        let (mut of_source, mut of_target) = (BTreeSet::new(), BTreeSet::new());
        for node in clauses.iter().flat_map(|(_, condition)| condition.columns()) {
            let unfit = || Error::invalid("source and target are rows; name a column of them");
            let (side, column) = split(columns, node).ok_or_else(unfit)?;
            let root = fields.roots()[fields.path_to(column)[0]];
            if side == Side::Source && !columns.roots.contains(&root) {
                let name = &fields[root].name;
                return Err(Error::invalid(format!("the condition names source.{name}, which the source lacks")));
            }
            let needed = if side == Side::Source { &mut of_source } else { &mut of_target };
            needed.insert(root);
        }

        // An update writes whole rows, and takes each column from the source if that has it.
        if clauses.iter().any(|(action, _)| *action == Action::Update) {
            for &root in columns.schema.fields().roots() {
                let needed = if columns.roots.contains(&root) { &mut of_source } else { &mut of_target };
                needed.insert(root);
            }
        }
        Ok(Self { columns, clauses, of_source: Vec::from_iter(of_source), of_target: Vec::from_iter(of_target) })
    }

    /// The top-level columns of the source that they use.
    pub fn source_columns(&self) -> &[usize] {
        &self.of_source
    }

    /// Joins `source` to the rows of `target`, and writes the rows that replace matched ones.
    pub async fn run(&self, source: &Source, target: Scan, files: &mut OrderedFiles<'_>) -> Result<Matched> {
        let mut join = Join::new(source, &self.of_source, target, &self.of_target).await?;
        let mut of_source = unset(source.rows);
        let mut of_target = Marks::default();
        let mut changed = Marks::default();
        let mut updated = 0;

        while let Some(pairs) = join.next()? {
            pairs.positions.iter().for_each(|&position| of_source.set_bit(position as usize, true));
            pairs.addresses.iter().for_each(|&address| of_target.mark(address));

            let mut undecided = BooleanBuffer::new_set(pairs.addresses.len());
            for (action, condition) in &self.clauses {
                let taken = condition.evaluate_among(&self.columns_of(&pairs, condition)?, &undecided)?;
                if let Some(pair) = taken.set_indices().next().filter(|_| *action == Action::Fail) {
                    let row = pairs.positions[pair];
                    return Err(Error::invalid(format!(
                        "the merge failed, as it was told to: row {row} of the source matched"
                    )));
                }
                undecided = &undecided ^ &taken;
                taken.set_indices().for_each(|pair| changed.mark(pairs.addresses[pair]));
                if *action == Action::Update {
                    updated += taken.count_set_bits() as u64;
                    files.write(filter_record_batch(&self.new_rows(&pairs)?, &BooleanArray::new(taken, None))?).await?;
                }
            }
        }
        Ok(Matched { of_source: of_source.finish(), of_target: of_target.finish(), changed: changed.finish(), updated })
    }

    fn find(&self, pairs: &Pairs, side: Side, column: usize) -> Result<arrow::array::ArrayRef> {
        match side {
            Side::Source => self.columns.find(&self.of_source, &pairs.source, column),
            Side::Target => self.columns.find(&self.of_target, &pairs.target, column),
        }
    }

    fn columns_of(&self, pairs: &Pairs, condition: &Filter) -> Result<Columns> {
        let nodes = condition.columns().into_iter().filter_map(|node| Some((node, split(self.columns, node)?)));
        let arrays = nodes.map(|(node, (side, column))| Ok((node, self.find(pairs, side, column)?)));
        Ok(Columns { rows: pairs.addresses.len(), arrays: arrays.collect::<Result<_>>()? })
    }

    /// The dataset's rows with the source's values, in the columns that the source has.
    fn new_rows(&self, pairs: &Pairs) -> Result<RecordBatch> {
        let side = |root| if self.columns.roots.contains(&root) { Side::Source } else { Side::Target };
        self.columns.whole_rows(|root| self.find(pairs, side(root), root))
    }
}

/// The side of a node of a condition's schema, and its column there. `None` if it is a whole side.
fn split(columns: &SourceColumns, node: usize) -> Option<(Side, usize)> {
    let target = columns.with_extras.ids().len() + 1;
    if node < target {
        Some((Side::Source, node.checked_sub(1)?))
    } else {
        Some((Side::Target, node.checked_sub(target + 1)?))
    }
}

fn unset(len: usize) -> BooleanBufferBuilder {
    let mut bits = BooleanBufferBuilder::new(len);
    bits.append_n(len, false);
    bits
}

/// Rows of the dataset that are found in any order.
#[derive(Default)]
struct Marks(BTreeMap<FragmentId, BooleanBufferBuilder>);

impl Marks {
    fn mark(&mut self, address: u64) {
        let address = RowAddress::from(address);
        let offset = address.row_offset() as usize;
        let bits = self.0.entry(address.fragment_id()).or_insert_with(|| unset(0));
        bits.append_n((offset + 1).saturating_sub(bits.len()), false);
        bits.set_bit(offset, true);
    }

    fn finish(self) -> BTreeMap<FragmentId, RowRanges> {
        self.0.into_iter().map(|(id, mut bits)| (id, RowRanges::from_mask(0, &bits.finish()))).collect()
    }
}
