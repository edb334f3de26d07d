//! Puts values in the place of `$name`, and columns in the place of `s['field']`.

use std::sync::LazyLock;

use arrow::datatypes::DataType;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{Column, DFSchema, Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion_expr::expr::InList;
use datafusion_expr::{
    ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion_functions_nested::expr_fn::make_array;
use pilum_core::Budget;

use super::{external, simplify};
use crate::param::Value;
use crate::{Param, Params, Planner};

pub(super) fn bind(expr: Expr, params: &Params, planner: &Planner) -> Result<Expr> {
    let value_of = |expr: &Expr| {
        let Expr::Placeholder(place) = expr else { return Ok(None) };
        let value = place.id.get(1..).and_then(|name| params.get(name));
        let value = value.ok_or_else(|| plan_datafusion_err!("{}", missing(&place.id)))?;
        Budget::spend(value.size()).map_err(external)?;
        Ok(Some(value.clone()))
    };
    let replace = |expr| match &expr {
        _ if let Some(value) = value_of(&expr)? => Ok(Transformed::yes(literal(&value))),
        _ if let Some(node) = struct_field(&expr, planner) => {
            Ok(Transformed::yes(Expr::Column(Column::new_unqualified(&planner.fields[node].name))))
        }
        _ => Ok(Transformed::no(expr)),
    };
    Ok(expr.transform_down_up(|expr| expand_lists(expr, value_of), replace)?.data)
}

pub(super) fn missing(placeholder: &str) -> String {
    format!("there is no value for {placeholder}; give it in params")
}

/// In `x IN ($name)`, a list stands for its elements.
fn expand_lists(expr: Expr, value_of: impl Fn(&Expr) -> Result<Option<Param>>) -> Result<Transformed<Expr>> {
    let Expr::InList(InList { expr, list, negated }) = expr else { return Ok(Transformed::no(expr)) };
    let mut items = Vec::with_capacity(list.len());
    for item in list {
        match value_of(&item)? {
            Some(Param(Value::List(values))) => items.extend(values.iter().map(literal)),
            Some(one) => items.push(literal(&one)),
            None => items.push(item),
        }
    }
    Ok(Transformed::yes(Expr::InList(InList::new(expr, items, negated))))
}

pub(super) fn literal(param: &Param) -> Expr {
    match &param.0 {
        Value::One(value) => Expr::Literal(value.clone(), None),
        Value::List(values) => make_array(values.iter().map(literal).collect()),
    }
}

/// For each of `params`, the function that [`parse_query`](super::parse_query) has its placeholder call.
///
/// A query is planned before its values are bound, and unlike a placeholder, a call has its type by then.
pub fn placeholder_functions(params: &Params) -> Vec<ScalarUDF> {
    let function = |(name, value): (&String, &Param)| Placeholder { name: format!("${name}"), value: value.clone() };
    params.iter().map(function).map(ScalarUDF::from).collect()
}

/// `expr`, with values in the place of the calls of [`placeholder_functions`].
pub fn bind_calls(expr: Expr) -> Result<Transformed<Expr>> {
    let value_of = |expr: &Expr| {
        let Expr::ScalarFunction(call) = expr else { return Ok(None) };
        Ok(call.func.inner().downcast_ref::<Placeholder>().map(|placeholder| placeholder.value.clone()))
    };
    let replace = |expr| Ok(value_of(&expr)?.map_or(Transformed::no(expr), |value| Transformed::yes(literal(&value))));
    expr.transform_down_up(|expr| expand_lists(expr, value_of), replace)
}

/// The value of an argument that must be constant. It may call [`placeholder_functions`].
pub fn constant_value(expr: &Expr) -> Result<ScalarValue> {
    let folded = simplify(bind_calls(expr.clone())?.data, &DFSchema::empty().into())?;
    folded.as_literal().cloned().ok_or_else(|| plan_datafusion_err!("{} is not constant", expr.human_display()))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Placeholder {
    name: String,
    value: Param,
}

impl ScalarUDFImpl for Placeholder {
    fn name(&self) -> &str {
        &self.name
    }

    fn schema_name(&self, _: &[Expr]) -> Result<String> {
        Ok(self.name.clone())
    }

    fn signature(&self) -> &Signature {
        static NO_ARGUMENTS: LazyLock<Signature> = LazyLock::new(|| Signature::nullary(Volatility::Immutable));
        &NO_ARGUMENTS
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        // A list of rows has no type, and needs none within `IN`.
        Ok(literal(&self.value).get_type(&DFSchema::empty()).unwrap_or(DataType::Null))
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        plan_err!("{} cannot stand here", self.name)
    }
}

fn struct_field(expr: &Expr, planner: &Planner) -> Option<usize> {
    let Expr::ScalarFunction(call) = expr else { return None };
    let (parent, names) = call.args.split_first().filter(|_| call.name() == "get_field")?;
    names.iter().try_fold(planner.column(parent)?, |parent, name| {
        planner.fields.child(Some(parent), name.as_literal()?.try_as_str()??)
    })
}
