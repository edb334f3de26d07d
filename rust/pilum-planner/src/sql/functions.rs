//! The functions that the rewrite puts into an expression to give it Pilum's meaning.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray, BooleanArray, make_array};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Float64Type};
use datafusion_common::{DataFusionError, Result};
use datafusion_expr::{
    ColumnarValue, Expr, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use pilum_core::types::{conform, item_type};
use pilum_core::value::KeySet;

use crate::describe::describe_keys;

pub(super) static ONE_ARGUMENT: LazyLock<Signature> = LazyLock::new(|| Signature::any(1, Volatility::Immutable));

/// Any comparison of a value with constants. It is null for a null value.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct KeyTest {
    pub keys: KeySet,
    /// Its outcome for a value in `keys`.
    pub inside: Option<bool>,
    /// Its outcome for any other value.
    pub outside: Option<bool>,
    /// The type that the keys were fitted to.
    pub data_type: DataType,
}

impl KeyTest {
    pub fn apply(self, subject: Expr) -> Expr {
        Expr::ScalarFunction(datafusion_expr::expr::ScalarFunction::new_udf(
            Arc::new(ScalarUDF::from(self)),
            vec![subject],
        ))
    }

    /// The `AND`, or else the `OR`, of two tests of one column as one test. DataFusion would recurse down a long chain.
    pub fn joined(left: &Expr, all: bool, right: &Expr) -> Option<Expr> {
        let ((a, subject), (b, other)) = Self::of(left).zip(Self::of(right))?;
        let passing = |test: &Self| match (test.inside?, test.outside?) {
            (true, false) => Some(test.keys.clone()),
            (false, true) => Some(test.keys.complement()),
            _ => None,
        };
        subject.try_as_col().filter(|_| subject == other)?;
        let both = [passing(a)?, passing(b)?];
        let keys = if all { KeySet::intersection(both) } else { KeySet::union(both) };
        Some(
            Self { keys, inside: Some(true), outside: Some(false), data_type: a.data_type.clone() }
                .apply(subject.clone()),
        )
    }

    /// The test that `expr` is, and what it tests.
    pub fn of(expr: &Expr) -> Option<(&Self, &Expr)> {
        let Expr::ScalarFunction(call) = expr else { return None };
        call.func.inner().downcast_ref().zip(call.args.first())
    }
}

impl ScalarUDFImpl for KeyTest {
    fn name(&self) -> &str {
        "compare"
    }

    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        let subject: String = args.iter().map(|subject| subject.human_display().to_string()).collect();
        let passing = if self.inside == Some(false) { self.keys.complement() } else { self.keys.clone() };
        Ok(describe_keys(&subject, &passing, &self.data_type))
    }

    fn signature(&self) -> &Signature {
        &ONE_ARGUMENT
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let values = conform(&call.args[0].to_array(call.number_rows)?, &self.data_type)?;
        let found = self.keys.test(&values).map_err(|cause| DataFusionError::External(cause.into()))?;
        let choose = |inside: bool, outside: bool| {
            let [inside, outside] = [inside, outside].map(|bit| if bit { u64::MAX } else { 0 });
            BooleanBuffer::from_bitwise_unary_op(found.values(), found.offset(), found.len(), |bits| {
                bits & inside | !bits & outside
            })
        };
        let known = NullBuffer::new(choose(self.inside.is_some(), self.outside.is_some()));
        let nulls = NullBuffer::union(Some(&known), values.logical_nulls().as_ref());
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::new(
            choose(self.inside == Some(true), self.outside == Some(true)),
            nulls,
        ))))
    }
}

/// A number, or each in a list, as a float with one NaN and one zero, so that Arrow's total order is Pilum's order.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct OrderedFloat;

impl OrderedFloat {
    pub fn apply(subject: Expr) -> Expr {
        ScalarUDF::from(Self).call(vec![subject])
    }
}

impl ScalarUDFImpl for OrderedFloat {
    fn name(&self) -> &str {
        "ordered_float"
    }

    fn signature(&self) -> &Signature {
        &ONE_ARGUMENT
    }

    fn return_type(&self, args: &[DataType]) -> Result<DataType> {
        Ok(if args == [DataType::Float32] || args[0].is_nested() { args[0].clone() } else { DataType::Float64 })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(ColumnarValue::Array(ordered(&call.args[0].to_array(call.number_rows)?, call.return_type())?))
    }
}

fn ordered(values: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    if let Some(item) = item_type(wanted) {
        let lists = values.to_data();
        let items = ordered(&make_array(lists.child_data()[0].clone()), item)?;
        return Ok(make_array(lists.into_builder().child_data(vec![items.to_data()]).build()?));
    }
    let (values, one) =
        (conform(values, &DataType::Float64)?, |value: f64| if value.is_nan() { f64::NAN.abs() } else { value + 0.0 });
    Ok(conform(&(Arc::new(values.as_primitive::<Float64Type>().unary::<_, Float64Type>(one)) as ArrayRef), wanted)?)
}

/// `+`, `-` or `*` on integers, which fails where DataFusion's would wrap around.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct CheckedArithmetic {
    pub op: Operator,
    /// The type of the result, to which both operands widen.
    pub data_type: DataType,
}

impl ScalarUDFImpl for CheckedArithmetic {
    fn name(&self) -> &str {
        match self.op {
            Operator::Plus => "add",
            Operator::Minus => "subtract",
            _ => "multiply",
        }
    }

    fn signature(&self) -> &Signature {
        static TWO_ARGUMENTS: LazyLock<Signature> = LazyLock::new(|| Signature::any(2, Volatility::Immutable));
        &TWO_ARGUMENTS
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.data_type.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let operand =
            |at: usize| -> Result<_> { Ok(conform(&call.args[at].to_array(call.number_rows)?, &self.data_type)?) };
        let kernel = match self.op {
            Operator::Plus => numeric::add,
            Operator::Minus => numeric::sub,
            _ => numeric::mul,
        };
        Ok(ColumnarValue::Array(kernel(&operand(0)?, &operand(1)?)?))
    }
}
