//! `contains_tokens(text, 'some words')`, which is true where the text has every one of those words.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType;
use datafusion_common::{DFSchemaRef, Result, ScalarValue, plan_err};
use datafusion_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit};
use pilum_index::text::{contains_tokens, is_text, tokens_of};

use super::context::{fold, type_of};
use super::{external, plain};

const MOST_TOKENS: usize = 1024;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct ContainsTokens;

impl ContainsTokens {
    /// The arguments of `expr`, if it is a call of this.
    pub(super) fn arguments(expr: &Expr) -> Option<&[Expr]> {
        let Expr::ScalarFunction(call) = expr else { return None };
        call.func.inner().downcast_ref::<Self>().map(|_| &call.args[..])
    }

    /// What a rewritten `expr` looks in, and the tokens that it looks for.
    pub fn parts(expr: &Expr) -> Option<(&Expr, Vec<String>)> {
        let [texts, words] = Self::arguments(expr)? else { return None };
        Some((texts, tokens_of(words.as_literal()?.try_as_str()??)))
    }
}

/// Checks the arguments of a call, and folds its words.
pub(super) fn rewrite(args: &[Expr], schema: &DFSchemaRef) -> Result<Expr> {
    let [texts, words] = args else {
        return plan_err!("contains_tokens takes text and the words to find in it, not {} arguments", args.len());
    };
    let given = type_of(texts, schema)?;
    if !is_text(&given) && !given.is_null() {
        return plan_err!("contains_tokens needs text, but {:.80} is {given}", texts.human_display().to_string());
    }
    match fold(words, schema) {
        Some(value) if value.is_null() => Ok(lit(ScalarValue::Boolean(None))),
        Some(ref value) if let Some(Some(words)) = value.try_as_str() => {
            if tokens_of(words).len() > MOST_TOKENS {
                return plan_err!("contains_tokens takes at most {MOST_TOKENS} words");
            }
            Ok(ScalarUDF::from(ContainsTokens).call(vec![texts.clone(), lit(words)]))
        }
        _ => plan_err!("the words of contains_tokens must be constant text"),
    }
}

impl ScalarUDFImpl for ContainsTokens {
    fn name(&self) -> &str {
        "contains_tokens"
    }

    fn signature(&self) -> &Signature {
        static SIGNATURE: LazyLock<Signature> = LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));
        &SIGNATURE
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let [texts, ColumnarValue::Scalar(words)] = &call.args[..] else {
            return plan_err!("contains_tokens takes text and constant words");
        };
        let tokens = tokens_of(words.try_as_str().flatten().unwrap_or_default());
        let outcome = plain(&texts.to_array(call.number_rows)?).and_then(|texts| contains_tokens(&texts, &tokens));
        Ok(ColumnarValue::Array(Arc::new(outcome.map_err(external)?)))
    }
}
