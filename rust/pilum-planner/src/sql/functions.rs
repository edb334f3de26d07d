//! The function that a comparison with constants becomes.

use std::sync::{Arc, LazyLock};

use arrow::array::BooleanArray;
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::DataType;
use datafusion_common::{DataFusionError, Result};
use datafusion_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};
use pilum_core::types::conform;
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

    /// Joins two tests of the same column into one: their `AND` if `all`, and otherwise their `OR`.
    ///
    /// This keeps a long chain of comparisons from DataFusion, which would recurse down it.
    pub fn joined(left: &Expr, all: bool, right: &Expr) -> Option<Expr> {
        let ((a, subject), (b, other)) = Self::of(left).zip(Self::of(right))?;
        if subject.try_as_col().is_none() || subject != other {
            return None;
        }

        let passing = |test: &Self| match (test.inside?, test.outside?) {
            (true, false) => Some(test.keys.clone()),
            (false, true) => Some(test.keys.complement()),
            _ => None,
        };
        let both = [passing(a)?, passing(b)?];
        let keys = if all { KeySet::intersection(both) } else { KeySet::union(both) };
        let joined = Self { keys, inside: Some(true), outside: Some(false), data_type: a.data_type.clone() };
        Some(joined.apply(subject.clone()))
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
        let outcomes = choose(self.inside == Some(true), self.outside == Some(true));
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::new(outcomes, nulls))))
    }
}
