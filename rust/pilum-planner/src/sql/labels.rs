//! `array_has`, `array_has_any` and `array_has_all` against constants, whose items are fitted as any other literal is.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion_common::{DFSchemaRef, Result, ScalarValue};
use datafusion_expr::expr::ScalarFunction;
use datafusion_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, lit};
use pilum_core::LabelPredicate;
use pilum_core::types::{Lists, item_type};
use pilum_core::value::{KeySet, KeyType};

use super::context::{is_constant, simplify, type_of};
use super::functions::ONE_ARGUMENT;
use super::rewrite::equal_keys;
use super::{external, plain};
use crate::describe::describe_labels;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct LabelTest {
    pub labels: LabelPredicate,
    item_type: DataType,
}

impl LabelTest {
    /// The test that `expr` is, and the lists that it tests.
    pub fn of(expr: &Expr) -> Option<(&Self, &Expr)> {
        let Expr::ScalarFunction(call) = expr else { return None };
        call.func.inner().downcast_ref().zip(call.args.first())
    }
}

/// `call` as a [`LabelTest`], unless its labels vary, hold a null or are none.
pub(super) fn rewrite(call: &ScalarFunction, schema: &DFSchemaRef) -> Result<Option<Expr>> {
    let [lists, wanted] = &call.args[..] else { return Ok(None) };
    if is_constant(lists) || !is_constant(wanted) {
        return Ok(None);
    }
    let Some(item_type) = item_type(&type_of(lists, schema)?).filter(|item| KeyType::of(item).is_some()).cloned()
    else {
        return Ok(None);
    };
    let labels = if call.name() == "array_has" { vec![wanted.clone()] } else { items(wanted, schema)? };
    let each = labels.iter().map(|label| equal_keys(lists, &item_type, label, schema));
    let Some(sets) = each.collect::<Result<Option<Vec<_>>>>()?.filter(|sets| !sets.is_empty()) else { return Ok(None) };
    let labels = LabelPredicate(if call.name() == "array_has_any" { vec![KeySet::union(sets)] } else { sets });
    Ok(Some(ScalarUDF::from(LabelTest { labels, item_type }).call(vec![lists.clone()])))
}

/// The items of a constant list; none if it is no list.
fn items(list: &Expr, schema: &DFSchemaRef) -> Result<Vec<Expr>> {
    if let Expr::ScalarFunction(call) = list
        && call.name() == "make_array"
    {
        return Ok(call.args.clone());
    }
    let array = simplify(list.clone(), schema)?.as_literal().map(ScalarValue::to_array).transpose()?;
    let Some(lists) = array.and_then(|array| Lists::of(&array).ok()) else { return Ok(Vec::new()) };
    lists.span(0).map(|item| ScalarValue::try_from_array(&lists.items, item).map(lit)).collect()
}

impl ScalarUDFImpl for LabelTest {
    fn name(&self) -> &str {
        "has_labels"
    }

    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        Ok(describe_labels(
            &String::from_iter(args.iter().map(|lists| lists.human_display().to_string())),
            &self.labels,
            &self.item_type,
        ))
    }

    fn signature(&self) -> &Signature {
        &ONE_ARGUMENT
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let outcome = plain(&call.args[0].to_array(call.number_rows)?).and_then(|lists| self.labels.evaluate(&lists));
        Ok(ColumnarValue::Array(Arc::new(outcome.map_err(external)?)))
    }
}
