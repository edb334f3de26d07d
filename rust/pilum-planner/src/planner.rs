use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion_common::{DFSchema, DFSchemaRef};
use datafusion_expr::Expr;
use pilum_core::geo::GeoMetadata;
use pilum_core::value::Key;
use pilum_core::{Error, FieldTree, Result};

use crate::normalise::normalise;
use crate::sql::{self, KeyFitter, invalid};
use crate::{Expression, Filter, KeyColumns, Param, Params};

/// Turns SQL text into filters and projections over one schema.
///
/// A *column* here is the number of a node of the schema's [`FieldTree`]. SQL sees each node as a column of its own,
/// so a filter on a struct's field reads only that field.
#[derive(Debug)]
pub struct Planner {
    pub(crate) fields: Arc<FieldTree>,
    pub(crate) schema: DFSchemaRef,
    /// Each geometry column that has a covering box, with the corners of that box.
    pub(crate) coverings: Vec<(usize, [usize; 4])>,
}

/// One column of a scan's result.
#[derive(Debug, Clone)]
pub enum Projection {
    /// A column as it is stored.
    Column(usize),
    /// A column that is computed.
    Computed(Box<Expression>),
}

impl Planner {
    /// A planner for `schema`, whose nodes are `fields`.
    pub fn new(schema: &Schema, fields: Arc<FieldTree>) -> Result<Self> {
        let coverings = GeoMetadata::of(schema).map(|geo| geo.coverings(&fields)).unwrap_or_default();
        let flat: Vec<_> = fields.nodes().iter().map(|node| Field::clone(&node.plain).with_name(&node.name)).collect();
        Ok(Self { schema: Arc::new(DFSchema::try_from(Schema::new(flat)).map_err(invalid)?), fields, coverings })
    }

    /// Validates and normalises a filter. Every error in it surfaces here, before pruning could hide it.
    pub fn filter(&self, text: &str, params: &Params) -> Result<Filter> {
        sql::with_expr(self, text, params, |expr| normalise(self, sql::as_condition(expr)))
    }

    /// Normalises conditions that DataFusion pushed down, which must all hold.
    pub fn conditions(&self, conditions: Vec<Expr>) -> Result<Filter> {
        let each =
            conditions.into_iter().map(|condition| sql::from_pushed(self, condition)).collect::<Result<Vec<_>>>()?;
        each.into_iter().reduce(Expr::and).map_or(Ok(Filter::Constant(true)), |all| normalise(self, all))
    }

    /// Validates an expression whose value is to be returned.
    pub fn projection(&self, text: &str, params: &Params) -> Result<Projection> {
        sql::with_expr(self, text, params, |expr| match self.column(&expr) {
            Some(column) => Ok(Projection::Column(column)),
            None => Expression::new(self, expr).map(Box::new).map(Projection::Computed),
        })
    }

    /// The row key of each of `given`, which has a value for each column of `key`; `None` where no row can equal it.
    pub fn row_keys(&self, key: &KeyColumns, given: &[Param]) -> Result<Vec<Option<Key>>> {
        let fitters = Vec::from_iter(key.0.iter().map(|&(column, _)| KeyFitter::new(self, column)));
        let row_key = |values: &Param| {
            let values = values.items();
            if values.len() != fitters.len() {
                let (names, wanted, given) = (key.describe(&self.fields), fitters.len(), values.len());
                return Err(Error::invalid(format!(
                    "the key {names} has {wanted} values, but one with {given} was given"
                )));
            }
            let keys = fitters.iter().zip(values).map(|(fitter, value)| fitter.key(value).map_err(invalid));
            Ok(key.join(&keys.collect::<Result<Vec<_>>>()?))
        };
        given.iter().map(row_key).collect()
    }

    /// The column that `expr` is, if it is nothing more.
    pub(crate) fn column(&self, expr: &Expr) -> Option<usize> {
        self.fields.named(&expr.try_as_col()?.name)
    }
}
