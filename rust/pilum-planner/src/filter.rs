use arrow::array::{Array, AsArray, BooleanArray};
use arrow::buffer::BooleanBuffer;
use pilum_core::Result;
use pilum_core::value::Predicate;

use crate::{Columns, Expression};

/// A normalised filter. It has no `NOT`, so all that matters of each part is the rows for which it is true, and no
/// later step complements a set of rows.
#[derive(Debug)]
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
#[derive(Debug)]
pub struct Leaf {
    /// Its position in [`Filter::leaves`].
    pub number: usize,
    /// The column.
    pub column: usize,
    /// What its values must pass.
    pub predicate: Predicate,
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

    /// The columns that it reads, each once.
    pub fn columns(&self) -> Vec<usize> {
        let mut columns = Vec::new();
        self.visit(&mut |part| match part {
            Self::Leaf(leaf) => columns.push(leaf.column),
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

    /// Which rows of `columns` pass.
    pub fn evaluate(&self, columns: &Columns) -> Result<BooleanBuffer> {
        self.evaluate_among(columns, &BooleanBuffer::new_set(columns.rows))
    }

    /// Which of the `open` rows pass. A residual sees only rows that the parts before it left open, as it would if an
    /// index had settled those parts; so whether it fails on some value does not depend on the plan.
    fn evaluate_among(&self, columns: &Columns, open: &BooleanBuffer) -> Result<BooleanBuffer> {
        Ok(match self {
            Self::Constant(true) => open.clone(),
            Self::Constant(false) => BooleanBuffer::new_unset(open.len()),
            Self::Leaf(leaf) => open & &leaf.predicate.evaluate(columns.get(leaf.column))?,
            Self::Residual(expression) => {
                let value = expression.evaluate(columns, Some(&BooleanArray::new(open.clone(), None)))?;
                let passing = open & value.as_boolean().values();
                value.nulls().map_or_else(|| passing.clone(), |valid| &passing & valid.inner())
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
