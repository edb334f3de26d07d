//! Quicker kernels for decimals, with the results of Arrow's. Those check each value for overflow, which values of 64
//! bits cannot cause.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, AsArray, Decimal128Array};
use arrow::buffer::NullBuffer;
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Decimal128Type, Decimal256Type, FieldRef, Int64Type, i256};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::{
    BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF,
    ScalarUDFImpl, Signature, Volatility, cast,
};

static ANY_ARGUMENTS: LazyLock<Signature> = LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));

/// `expr`, which is coerced and on the columns of `schema`, with these kernels for its sums, differences and products.
pub(super) fn with_kernels(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    let replace = |expr: Expr| match expr {
        Expr::BinaryExpr(binary) if let Some(kernel) = Arithmetic::of(&binary, schema)? => {
            Ok(Transformed::yes(ScalarUDF::from(kernel).call(vec![*binary.left, *binary.right])))
        }
        other => Ok(Transformed::no(other)),
    };
    Ok(expr.transform_up(replace)?.data)
}

/// `values`, which are of the type `from`, as the decimal type `to`, which has their scale and holds them all.
pub(super) fn widened(values: Expr, from: &DataType, to: DataType) -> Expr {
    match (from, &to) {
        (DataType::Int64, DataType::Decimal128(..)) | (DataType::Decimal128(..), DataType::Decimal256(..)) => {
            ScalarUDF::from(Widen(to)).call(vec![values])
        }
        _ => cast(values, to),
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Arithmetic {
    op: Operator,
    /// What brings each operand to the scale that it is computed in.
    factors: [i64; 2],
    result: FieldRef,
}

impl Arithmetic {
    fn of(binary: &BinaryExpr, schema: &DFSchema) -> Result<Option<Self>> {
        use DataType::Decimal128;
        let BinaryExpr { left, op: op @ (Operator::Plus | Operator::Minus | Operator::Multiply), right } = binary
        else {
            return Ok(None);
        };
        let (Decimal128(_, left), Decimal128(_, right)) = (left.get_type(schema)?, right.get_type(schema)?) else {
            return Ok(None);
        };
        let (_, result) = Expr::BinaryExpr(binary.clone()).to_field(schema)?;
        let &Decimal128(_, scale) = result.data_type() else { return Ok(None) };

        let factor = |from: i8| 10i64.checked_pow(scale.checked_sub(from)?.try_into().ok()?);
        let factors = match op {
            Operator::Multiply => (left.checked_add(right) == Some(scale)).then_some([1, 1]),
            _ => factor(left).zip(factor(right)).map(Into::into),
        };
        Ok(factors.map(|factors| Self { op: *op, factors, result }))
    }

    /// `None` unless every value has 64 bits.
    fn of_narrow(&self, left: &[i128], right: &[i128]) -> Option<Vec<i128>> {
        let product = |a: i64, b: i64| i128::from(a) * i128::from(b);
        let [left_factor, right_factor] = self.factors;
        match self.op {
            Operator::Plus => pairwise(left, right, |a, b| product(a, left_factor) + product(b, right_factor)),
            Operator::Minus => pairwise(left, right, |a, b| product(a, left_factor) - product(b, right_factor)),
            _ => pairwise(left, right, product),
        }
    }
}

fn pairwise(left: &[i128], right: &[i128], compute: impl Fn(i64, i64) -> i128) -> Option<Vec<i128>> {
    let mut lost_bits = 0;
    let mut narrow = |value: i128| {
        lost_bits |= (value >> 64) as i64 ^ (value as i64 >> 63);
        value as i64
    };
    let results = Vec::from_iter(left.iter().zip(right).map(|(&a, &b)| compute(narrow(a), narrow(b))));
    (lost_bits == 0).then_some(results)
}

impl ScalarUDFImpl for Arithmetic {
    fn name(&self) -> &str {
        match self.op {
            Operator::Plus => "add",
            Operator::Minus => "subtract",
            _ => "multiply",
        }
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.data_type().clone())
    }

    fn return_field_from_args(&self, _: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(self.result.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let operands = [call.args[0].to_array(call.number_rows)?, call.args[1].to_array(call.number_rows)?];
        let [left, right] = operands.each_ref().map(AsArray::as_primitive::<Decimal128Type>);
        let results = match (self.of_narrow(left.values(), right.values()), self.op) {
            (Some(values), _) => {
                let results = Decimal128Array::new(values.into(), NullBuffer::union(left.nulls(), right.nulls()));
                Arc::new(results.with_data_type(self.result.data_type().clone()))
            }
            (None, Operator::Plus) => numeric::add(left, right)?,
            (None, Operator::Minus) => numeric::sub(left, right)?,
            (None, _) => numeric::mul(left, right)?,
        };
        Ok(ColumnarValue::Array(results))
    }
}

/// A cast to this type.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Widen(DataType);

impl ScalarUDFImpl for Widen {
    fn name(&self) -> &str {
        "widen"
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.0.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (values, to) = (call.args[0].to_array(call.number_rows)?, self.0.clone());
        let wide: ArrayRef = match values.as_primitive_opt::<Int64Type>() {
            Some(integers) => Arc::new(integers.unary::<_, Decimal128Type>(i128::from).with_data_type(to)),
            None => {
                let decimals = values.as_primitive::<Decimal128Type>();
                Arc::new(decimals.unary::<_, Decimal256Type>(i256::from_i128).with_data_type(to))
            }
        };
        Ok(ColumnarValue::Array(wide))
    }
}
