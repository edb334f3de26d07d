//! Arithmetic on exact numbers, which fails where DataFusion's would wrap around.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::kernels::numeric;
use arrow::compute::try_binary;
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, Decimal128Type};
use arrow::error::ArrowError;
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::type_coercion::binary::BinaryTypeCoercer;
use datafusion_expr::{
    ColumnarValue, Expr, Operator, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, binary_expr,
    lit,
};
use pilum_core::types::conform;

use super::convert::within_range;

/// It holds every signed and every unsigned integer.
const ANY_INTEGER: DataType = DataType::Decimal128(20, 0);

/// `left op right`, for operands of the plain `types`.
pub(super) fn checked(left: Expr, op: Operator, right: Expr, types: [&DataType; 2]) -> Expr {
    use Operator::*;
    let Ok(result) = BinaryTypeCoercer::new(types[0], &op, types[1]).get_result_type() else {
        return binary_expr(left, op, right);
    };
    let on_integers = types.iter().all(|operand| operand.is_integer());
    let data_type = match (op, &result) {
        (Plus | Minus | Multiply | BitwiseShiftLeft | BitwiseShiftRight, _) if on_integers && result.is_integer() => {
            result
        }
        // An unsigned 64-bit integer beside a signed one is a decimal, whose division would not truncate.
        (Divide, _) if on_integers && !result.is_integer() => ANY_INTEGER,
        // The result could have had more digits than any decimal does, and Arrow does not check that it has not.
        (_, DataType::Decimal128(DECIMAL128_MAX_PRECISION, _) | DataType::Decimal256(DECIMAL256_MAX_PRECISION, _)) => {
            return within_range(binary_expr(left, op, right), &result, "");
        }
        _ => return binary_expr(left, op, right),
    };
    ScalarUDF::from(CheckedArithmetic { op, data_type }).call(vec![left, right])
}

/// `-operand`, for an operand of the plain `data_type`.
pub(super) fn negated(operand: Expr, data_type: DataType) -> Result<Expr> {
    if !data_type.is_signed_integer() {
        return Ok(Expr::Negative(Box::new(operand)));
    }
    let zero = lit(ScalarValue::new_zero(&data_type)?);
    Ok(ScalarUDF::from(CheckedArithmetic { op: Operator::Minus, data_type }).call(vec![zero, operand]))
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct CheckedArithmetic {
    op: Operator,
    /// The type of the result, to which both operands widen.
    pub data_type: DataType,
}

impl CheckedArithmetic {
    /// `compute` of each pair, in 128 bits.
    fn in_128_bits(
        &self,
        left: &ArrayRef,
        right: &ArrayRef,
        compute: fn(i128, i128) -> Option<i128>,
    ) -> Result<ArrayRef> {
        let (left, right) = (conform(left, &ANY_INTEGER)?, conform(right, &ANY_INTEGER)?);
        let overflow = |what: String| ArrowError::ArithmeticOverflow(format!("{what} does not fit {}", self.data_type));
        let each = |a, b| match compute(a, b) {
            None if self.op == Operator::Divide => Err(ArrowError::DivideByZero),
            result => result.ok_or_else(|| overflow(format!("{a} {} {b}", self.op))),
        };
        let (left, right) = (left.as_primitive::<Decimal128Type>(), right.as_primitive::<Decimal128Type>());
        let results = try_binary::<_, _, _, Decimal128Type>(left, right, each)?;
        let results: ArrayRef = Arc::new(results.with_precision_and_scale(DECIMAL128_MAX_PRECISION, 0)?);
        Ok(conform(&results, &self.data_type).map_err(|_| overflow(format!("the result of {}", self.op)))?)
    }
}

impl ScalarUDFImpl for CheckedArithmetic {
    fn name(&self) -> &str {
        match self.op {
            Operator::Plus => "add",
            Operator::Minus => "subtract",
            Operator::Multiply => "multiply",
            Operator::Divide => "divide",
            Operator::BitwiseShiftLeft => "shift_left",
            _ => "shift_right",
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
        let (left, right) = (operand(0)?, operand(1)?);
        Ok(ColumnarValue::Array(match self.op {
            Operator::Plus => numeric::add(&left, &right)?,
            Operator::Minus => numeric::sub(&left, &right)?,
            Operator::Multiply => numeric::mul(&left, &right)?,
            Operator::Divide => self.in_128_bits(&left, &right, i128::checked_div)?,
            Operator::BitwiseShiftLeft => self.in_128_bits(&left, &right, shift_left)?,
            _ => self.in_128_bits(&left, &right, |value, bits| (bits >= 0).then(|| value >> bits.min(127)))?,
        }))
    }
}

fn shift_left(value: i128, bits: i128) -> Option<i128> {
    match bits {
        0.. if value == 0 => Some(0),
        0..64 => Some(value << bits),
        _ => None,
    }
}
