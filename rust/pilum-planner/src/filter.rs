use arrow::array::{Array, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use pilum_core::geo::Boxes;
use pilum_core::value::{KeyPredicate, row_keys};
use pilum_core::{Predicate, Result};
use pilum_index::text::contains_tokens;

use crate::sql::boxes_of_geometries;
use crate::{Columns, Expression, JsonPath, KeyColumns};

/// A normalised filter. It has no `NOT`, so all that matters of each part is the rows for which it is true, and no
/// later step complements a set of rows.
#[derive(Debug, Clone)]
pub enum Filter {
    /// True for every row, or for none.
    Constant(bool),
    /// A comparison of one column with constants: what statistics and indexes can serve.
    Leaf(Leaf),
    /// Any other condition. It is evaluated on the rows that the leaves let through.
    Residual(Expression),
    /// At least two parts, leaves first, none of them an `And`.
    And(Vec<Filter>),
    /// At least two parts, leaves first, none of them an `Or`.
    Or(Vec<Filter>),
}

/// A predicate on one column.
#[derive(Debug, Clone)]
pub struct Leaf {
    /// Its position in [`Filter::judged_leaves`].
    pub number: usize,
    /// The column that an index must be on to serve it.
    pub column: usize,
    /// What its values must pass.
    pub predicate: Predicate,
    /// Why it is there.
    pub role: Role,
    pub(crate) source: Source,
    pub(crate) implied: Option<Box<Implied>>,
}

/// Why a leaf is there.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It is a part of the filter.
    Own,
    /// A box predicate implies it of one of the box's own corners.
    Inequality,
    /// A predicate on this geometry column implies it of a corner of the covering box, in all but exempt rows.
    Covering(usize),
}

/// Where a leaf's values come from.
#[derive(Debug, Clone)]
pub(crate) enum Source {
    /// Its column.
    Column,
    /// These four columns, as boxes.
    Corners([usize; 4]),
    /// The row keys of these columns, of which its own is the first.
    Row { key: KeyColumns, columns: Vec<usize> },
    /// The boxes of its column, which has this name.
    Geometry(String),
    /// The tagged keys at a path in its column. `shown` is the condition as it was written.
    Json { path: JsonPath, shown: String },
    /// This expression decides which rows pass. The leaf's predicate is only a necessary condition for it.
    Expression(Box<Expression>),
}

/// A condition on scalar columns that follows from a box predicate. Statistics judge it, and nothing evaluates it.
#[derive(Debug, Clone)]
pub(crate) struct Implied {
    pub filter: Filter,
    /// Whether the predicate follows from it too.
    pub exact: bool,
}

impl Leaf {
    pub(crate) fn new(column: usize, predicate: Predicate, source: Source) -> Self {
        Self { number: 0, column, predicate, role: Role::Own, source, implied: None }
    }

    /// The path in its column whose values it tests, if that is JSON.
    pub fn path(&self) -> Option<&JsonPath> {
        if let Source::Json { path, .. } = &self.source { Some(path) } else { None }
    }

    /// The columns that evaluating it reads.
    pub fn columns(&self) -> &[usize] {
        match &self.source {
            Source::Corners(corners) => corners,
            Source::Row { columns, .. } => columns,
            _ => std::slice::from_ref(&self.column),
        }
    }

    /// Its predicate, if that compares the values of its column themselves with constants.
    pub fn compared_keys(&self) -> Option<&KeyPredicate> {
        self.predicate.keys().filter(|_| matches!(self.source, Source::Column))
    }

    /// Whether it tests the boxes of a geometry column.
    pub fn is_on_geometry(&self) -> bool {
        matches!(self.source, Source::Geometry(_))
    }

    /// Which rows pass. For a row that is not `open`, the answer is arbitrary.
    fn evaluate(&self, columns: &Columns, open: &BooleanBuffer) -> Result<BooleanBuffer> {
        Ok(match (&self.predicate, &self.source) {
            (_, Source::Expression(expression)) => passing(&expression.evaluate(columns, None)?),
            (Predicate::Keys(keys), Source::Json { path, .. }) => {
                keys.evaluate(&path.keys(columns.get(self.column))?)?
            }
            (Predicate::Keys(keys), Source::Row { columns: row, .. }) => {
                keys.evaluate(&row_keys(&Vec::from_iter(row.iter().map(|&column| columns.get(column).clone())))?)?
            }
            (Predicate::Keys(keys), _) => keys.evaluate(columns.get(self.column))?,
            (Predicate::Labels(labels), _) => passing(&labels.evaluate(columns.get(self.column))?),
            (Predicate::Tokens(tokens), _) => passing(&contains_tokens(columns.get(self.column), tokens)?),
            (Predicate::Substrings(_), _) => open.clone(),
            (Predicate::Boxes(boxes), Source::Geometry(name)) => {
                boxes.evaluate(&boxes_of_geometries(name, columns.get(self.column), Some(open))?)
            }
            (Predicate::Boxes(boxes), Source::Corners(corners)) => {
                boxes.evaluate(&Boxes::from_corners(corners.map(|corner| columns.get(corner)))?)
            }
            (Predicate::Boxes(boxes), _) => boxes.evaluate(&Boxes::of(columns.get(self.column))?),
        })
    }
}

/// The rows in which an array of booleans is true.
fn passing(outcomes: &dyn Array) -> BooleanBuffer {
    let values = outcomes.as_boolean().values();
    outcomes.nulls().map_or_else(|| values.clone(), |valid| values & valid.inner())
}

impl Filter {
    /// The parts that must all be true.
    pub fn conjuncts(&self) -> &[Filter] {
        match self {
            Self::And(parts) => parts,
            Self::Constant(true) => &[],
            other => std::slice::from_ref(other),
        }
    }

    /// Every leaf, in order.
    pub fn leaves(&self) -> Vec<&Leaf> {
        let mut leaves = Vec::new();
        self.visit(&mut |part| leaves.extend(if let Self::Leaf(leaf) = part { Some(leaf) } else { None }));
        leaves
    }

    /// Every leaf, and then every leaf that those imply: all that statistics may tell something of.
    pub fn judged_leaves(&self) -> Vec<&Leaf> {
        let mut leaves = self.leaves();
        leaves.extend(Vec::from_iter(
            leaves.iter().flat_map(|leaf| &leaf.implied).flat_map(|implied| implied.filter.leaves()),
        ));
        leaves
    }

    /// Gives each leaf its position in [`Self::judged_leaves`].
    pub(crate) fn number_leaves(&mut self) {
        let mut next = 0;
        let mut number = |leaf: &mut Leaf| {
            leaf.number = next;
            next += 1;
        };
        self.visit_leaves_mut(&mut number);
        self.visit_leaves_mut(&mut |leaf| {
            if let Some(implied) = &mut leaf.implied {
                implied.filter.visit_leaves_mut(&mut number);
            }
        });
    }

    fn visit_leaves_mut(&mut self, visit: &mut impl FnMut(&mut Leaf)) {
        match self {
            Self::Leaf(leaf) => visit(leaf),
            Self::And(parts) | Self::Or(parts) => parts.iter_mut().for_each(|part| part.visit_leaves_mut(visit)),
            Self::Constant(_) | Self::Residual(_) => {}
        }
    }

    /// The columns that it reads, each once.
    pub fn columns(&self) -> Vec<usize> {
        let mut columns = Vec::new();
        self.visit(&mut |part| match part {
            Self::Leaf(leaf) => columns.extend(leaf.columns()),
            Self::Residual(expression) => columns.extend(expression.columns()),
            _ => {}
        });
        columns.sort_unstable();
        columns.dedup();
        columns
    }

    fn visit<'a>(&'a self, visit: &mut impl FnMut(&'a Self)) {
        match self {
            Self::And(parts) | Self::Or(parts) => parts.iter().for_each(|part| part.visit(visit)),
            part => visit(part),
        }
    }

    /// Whether it may judge two rows with the same values differently, as with `random()`.
    pub fn is_volatile(&self) -> bool {
        match self {
            Self::Constant(_) | Self::Leaf(_) => false,
            Self::Residual(expression) => expression.is_volatile(),
            Self::And(parts) | Self::Or(parts) => parts.iter().any(Self::is_volatile),
        }
    }

    /// Which rows of `columns` pass.
    pub fn evaluate(&self, columns: &Columns) -> Result<BooleanBuffer> {
        self.evaluate_among(columns, &BooleanBuffer::new_set(columns.rows))
    }

    /// Which of the `open` rows pass. A residual sees only rows that the parts before it left open, as it would if an
    /// index had settled those parts; so whether it fails on some value does not depend on the plan.
    pub fn evaluate_among(&self, columns: &Columns, open: &BooleanBuffer) -> Result<BooleanBuffer> {
        Ok(match self {
            Self::Constant(true) => open.clone(),
            Self::Constant(false) => BooleanBuffer::new_unset(open.len()),
            Self::Leaf(leaf) => open & &leaf.evaluate(columns, open)?,
            Self::Residual(expression) => {
                open & &passing(&expression.evaluate(columns, Some(&BooleanArray::new(open.clone(), None)))?)
            }
            Self::And(parts) => {
                parts.iter().try_fold(open.clone(), |open, part| part.evaluate_among(columns, &open))?
            }
            Self::Or(parts) => {
                let fail = |open: BooleanBuffer, part: &Self| {
                    part.evaluate_among(columns, &open).map(|passing| &open ^ &passing)
                };
                open ^ &parts.iter().try_fold(open.clone(), fail)?
            }
        })
    }
}
