//! The JSON functions. Each takes text and a constant path, and gives null for a value of another type.

use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, BooleanArray, Float64Array, Int64Array, StringArray};
use arrow::datatypes::DataType;
use datafusion_common::{DFSchemaRef, Result, plan_datafusion_err, plan_err};
use datafusion_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit};
use pilum_core::value::for_each_key;

use super::context::{is_constant, simplify, type_of};
use super::{external, plain};
use crate::JsonPath;
use crate::json::{Found, Getter};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct JsonFunction(Getter);

impl JsonFunction {
    pub(super) fn all() -> Vec<Arc<ScalarUDF>> {
        use Getter::*;
        [Int, Float, String, Bool, Exists].map(|getter| Arc::new(Self(getter).into())).into()
    }

    pub(super) fn of(expr: &Expr) -> Option<(Getter, &[Expr])> {
        let Expr::ScalarFunction(call) = expr else { return None };
        Some((call.func.inner().downcast_ref::<Self>()?.0, &call.args))
    }

    /// The function that a rewritten `expr` calls, its document and its path.
    pub fn parts(expr: &Expr) -> Option<(Getter, &Expr, JsonPath)> {
        let (getter, [document, path]) = Self::of(expr)? else { return None };
        Some((getter, document, JsonPath::parse(path.as_literal()?.try_as_str()??).ok()?))
    }
}

/// Checks the arguments of a call, and folds its path.
pub(super) fn rewrite(getter: Getter, args: &[Expr], schema: &DFSchemaRef) -> Result<Expr> {
    let function = ScalarUDF::from(JsonFunction(getter));
    let name = function.name();
    let [document, path] = args else {
        return plan_err!("{name} takes JSON text and a path such as 'a.b[0]', not {} arguments", args.len());
    };
    let given = type_of(document, schema)?;
    if !given.is_string() && !given.is_null() {
        return plan_err!("{name} needs JSON text, but {:.80} is {given}", document.human_display().to_string());
    }
    let folded = is_constant(path).then(|| simplify(path.clone(), schema)).transpose()?;
    let text = folded.as_ref().and_then(|path| path.as_literal()?.try_as_str()?);
    let path = JsonPath::parse(text.ok_or_else(|| plan_datafusion_err!("the path of {name} must be constant text"))?);
    Ok(function.call(vec![document.clone(), lit(path.map_err(external)?.to_string())]))
}

impl ScalarUDFImpl for JsonFunction {
    fn name(&self) -> &str {
        match self.0 {
            Getter::Int => "json_get_int",
            Getter::Float => "json_get_float",
            Getter::String => "json_get_string",
            Getter::Bool => "json_get_bool",
            Getter::Exists => "json_exists",
        }
    }

    fn signature(&self) -> &Signature {
        static SIGNATURE: LazyLock<Signature> = LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));
        &SIGNATURE
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(match self.0 {
            Getter::Int => DataType::Int64,
            Getter::Float => DataType::Float64,
            Getter::String => DataType::Utf8,
            Getter::Bool | Getter::Exists => DataType::Boolean,
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [documents, ColumnarValue::Scalar(path)] = &call.args[..] else {
            return plan_err!("{} takes JSON text and a constant path", self.name());
        };
        let path = JsonPath::parse(path.try_as_str().flatten().unwrap_or_default()).map_err(external)?;
        let documents = plain(&documents.to_array(call.number_rows)?).map_err(external)?;
        let mut found = Vec::new();
        for_each_key(&documents, |document| found.push(document.and_then(|text| path.find(text)))).map_err(external)?;

        let found = found.into_iter();
        let values: ArrayRef = match self.0 {
            Getter::Int => Arc::new(Int64Array::from_iter(
                found.map(|one| if let Found::Int(value) = one? { Some(value) } else { None }),
            )),
            Getter::Float => Arc::new(Float64Array::from_iter(found.map(|one| match one? {
                Found::Int(value) => Some(value as f64),
                Found::Float(value) => Some(value),
                _ => None,
            }))),
            Getter::String => Arc::new(StringArray::from_iter(
                found.map(|one| if let Found::String(value) = one? { Some(value) } else { None }),
            )),
            Getter::Bool => Arc::new(BooleanArray::from_iter(
                found.map(|one| if let Found::Bool(value) = one? { Some(value) } else { None }),
            )),
            Getter::Exists => Arc::new(BooleanArray::from_iter(found.map(|one| Some(!matches!(one?, Found::Nothing))))),
        };
        Ok(ColumnarValue::Array(values))
    }
}
