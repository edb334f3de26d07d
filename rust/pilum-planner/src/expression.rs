use std::fmt;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion_common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion_common::{DFSchema, ScalarValue};
use datafusion_expr::Expr;
use datafusion_expr::execution_props::ExecutionProps;
use datafusion_physical_expr::{PhysicalExpr, create_physical_expr};
use pilum_core::size::unpacked_bytes;
use pilum_core::types::{conform, plain_type};
use pilum_core::{Budget, Result};

use crate::Planner;
use crate::sql::{self, invalid};

/// Under a budget, at most this many rows are evaluated at once, so that a query that is stopped ends soon.
const ROWS_BETWEEN_CHECKS: usize = 2048;

/// The columns that have been read of some rows.
#[derive(Debug, Default)]
pub struct Columns {
    /// How many rows there are.
    pub rows: usize,
    /// Each column's number and values.
    pub arrays: Vec<(usize, ArrayRef)>,
}

impl Columns {
    /// The values of `column`, if it has been read.
    pub fn find(&self, column: usize) -> Option<&ArrayRef> {
        self.arrays.iter().find(|(number, _)| *number == column).map(|(_, array)| array)
    }

    /// The values of a column that the caller has read.
    pub fn get(&self, column: usize) -> &ArrayRef {
        self.find(column).expect("columns are read before they are used")
    }
}

/// An expression that DataFusion evaluates.
#[derive(Debug, Clone)]
pub struct Expression {
    logical: Expr,
    physical: Arc<dyn PhysicalExpr>,
    columns: Vec<usize>,
    input: SchemaRef,
    data_type: DataType,
    /// How often it names each of its columns, and the bytes of its constants. A row's values are made of those.
    uses: Vec<usize>,
    constant_bytes: usize,
}

impl Expression {
    pub(crate) fn is_volatile(&self) -> bool {
        self.logical.is_volatile()
    }

    pub(crate) fn new(planner: &Planner, expr: Expr) -> Result<Self> {
        let logical = sql::simplify(expr, &planner.schema).map_err(invalid)?;
        let mut columns: Vec<_> =
            logical.column_refs().iter().filter_map(|column| planner.fields.named(&column.name)).collect();
        columns.sort_unstable();
        let input = Arc::new(planner.schema.as_arrow().project(&columns)?);
        let schema = DFSchema::try_from(input.clone()).map_err(invalid)?;
        let guarded = sql::guard(logical.clone(), &schema).map_err(invalid)?;
        let physical =
            create_physical_expr(&guarded, &schema, &ExecutionProps::new(), &Default::default()).map_err(invalid)?;
        let data_type = plain_type(&physical.data_type(&input).map_err(invalid)?);

        let (mut uses, mut constant_bytes) = (vec![0; columns.len()], 0);
        let measure = |part: &Expr| {
            match part {
                Expr::Column(column) => uses[schema.index_of_column(column)?] += 1,
                Expr::Literal(value, _) => constant_bytes += value.size(),
                _ => {}
            }
            Ok(TreeNodeRecursion::Continue)
        };
        logical.apply(measure).map_err(invalid)?;
        Ok(Self { logical, physical, columns, input, data_type, uses, constant_bytes })
    }

    /// The columns that it reads.
    pub fn columns(&self) -> &[usize] {
        &self.columns
    }

    /// The plain type of its value.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    pub(crate) fn as_constant(&self) -> Option<&ScalarValue> {
        self.logical.as_literal()
    }

    /// Its value in each row. With a `selection`, other rows are not evaluated, so they cannot make it fail.
    pub fn evaluate(&self, columns: &Columns, selection: Option<&BooleanArray>) -> Result<ArrayRef> {
        let arrays = self.columns.iter().map(|&column| columns.get(column).clone()).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(columns.rows));
        let batch = RecordBatch::try_new_with_options(self.input.clone(), arrays, &options)?;
        let budget = Budget::current();
        let Some(bytes) = budget.bytes() else { return self.evaluate_batch(&batch, selection) };

        let (mut start, mut parts) = (0, Vec::new());
        while start < columns.rows || parts.is_empty() {
            let mut part = batch.slice(start, ROWS_BETWEEN_CHECKS.min(columns.rows - start));
            while part.num_rows() > 1 && self.working_bytes(&part) > bytes / 4 {
                part = part.slice(0, part.num_rows() / 2);
            }
            budget.admit(self.working_bytes(&part))?;
            let selection = selection.map(|selection| selection.slice(start, part.num_rows()));
            parts.push(budget.enter(|| self.evaluate_batch(&part, selection.as_ref()))?);
            start += part.num_rows();
        }
        Ok(arrow::compute::concat(&Vec::from_iter(parts.iter().map(AsRef::as_ref)))?)
    }

    /// About the most that evaluating it holds, beside what functions that multiply their arguments spend.
    fn working_bytes(&self, batch: &RecordBatch) -> usize {
        let columns = batch.columns().iter().zip(&self.uses).map(|(values, uses)| unpacked_bytes(values) * uses);
        columns.sum::<usize>() + self.constant_bytes * batch.num_rows()
    }

    fn evaluate_batch(&self, batch: &RecordBatch, selection: Option<&BooleanArray>) -> Result<ArrayRef> {
        let value = match selection {
            Some(selection) => self.physical.evaluate_selection(batch, selection),
            None => self.physical.evaluate(batch),
        };
        Ok(conform(&value.and_then(|value| value.into_array(batch.num_rows())).map_err(invalid)?, &self.data_type)?)
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.logical.human_display().fmt(f)
    }
}
