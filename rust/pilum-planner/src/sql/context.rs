//! The parts of DataFusion that plan one expression: its functions, its settings, and its coercion rules.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};

use arrow::datatypes::DataType;
use datafusion_common::config::ConfigOptions;
use datafusion_common::tree_node::TreeNode;
use datafusion_common::{DFSchema, DFSchemaRef, Result, ScalarValue, TableReference, plan_err};
use datafusion_expr::planner::{ContextProvider, ExprPlanner, TypePlanner};
use datafusion_expr::simplify::SimplifyContext;
use datafusion_expr::{
    AggregateUDF, Expr, ExprSchemable, HigherOrderUDF, ScalarUDF, TableSource, WindowUDF, ident, lit,
};
use datafusion_functions::core::planner::CoreFunctionPlanner;
use datafusion_functions::datetime::planner::DatetimeFunctionPlanner;
use datafusion_functions::unicode::planner::UnicodeFunctionPlanner;
use datafusion_functions_nested::planner::{FieldAccessPlanner, NestedFunctionPlanner};
use datafusion_optimizer::simplify_expressions::ExprSimplifier;
use datafusion_sql::planner::{ParserOptions, PlannerContext, SqlToRel};
use pilum_core::types::plain_type;
use sqlparser::ast;

use super::arithmetic::CheckedArithmetic;
use super::hooks::PlannerHooks;
use super::json_text::JsonTextFunction;
use super::{BoxFunction, ContainsTokens, JsonFunction, growth, time};

pub(super) const UTC: &str = "+00:00";

static CONFIG: LazyLock<Arc<ConfigOptions>> = LazyLock::new(|| {
    let mut config = ConfigOptions::default();
    // Without a zone, `now()` would be taken for a wall-clock time in the zone of the column beside it.
    config.execution.time_zone = UTC.parse().ok();
    config.sql_parser.parse_float_as_decimal = true;
    config.sql_parser.map_string_types_to_utf8view = false;
    // Names are spelled exactly by the time that DataFusion sees them.
    config.sql_parser.enable_ident_normalization = false;
    Arc::new(config)
});

/// The settings under which SQL has Pilum's meaning.
pub fn sql_config() -> ConfigOptions {
    ConfigOptions::clone(&CONFIG)
}

/// Every scalar function: DataFusion's or Pilum's in its place, and those on boxes, JSON and tokens.
pub fn scalar_functions() -> Vec<Arc<ScalarUDF>> {
    static ALL: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(|| {
        let own = [
            time::functions(),
            BoxFunction::all(),
            JsonFunction::all(),
            JsonTextFunction::all(),
            vec![Arc::new(ContainsTokens.into())],
        ]
        .concat();
        let theirs = [
            datafusion_functions::all_default_functions(),
            datafusion_functions_nested::all_default_nested_functions(),
        ];
        let kept = theirs.into_iter().flatten().filter(|function| own.iter().all(|own| own.name() != function.name()));
        let configured = kept.map(|function| function.inner().with_updated_config(&CONFIG).map_or(function, Arc::new));
        configured.map(growth::metered).chain(own.iter().cloned()).collect()
    });
    ALL.clone()
}

static FUNCTIONS: LazyLock<HashMap<String, Arc<ScalarUDF>>> = LazyLock::new(|| {
    let mut by_name = HashMap::new();
    for function in scalar_functions() {
        by_name.extend(function.aliases().iter().map(|alias| (alias.clone(), function.clone())));
        by_name.insert(function.name().to_owned(), function);
    }
    by_name
});

pub(super) fn is_scalar_function(name: &str) -> bool {
    FUNCTIONS.contains_key(name)
}

static PLANNERS: LazyLock<[Arc<dyn ExprPlanner>; 6]> = LazyLock::new(|| {
    [
        Arc::new(PlannerHooks),
        Arc::new(CoreFunctionPlanner::default()),
        Arc::new(NestedFunctionPlanner),
        Arc::new(FieldAccessPlanner),
        Arc::new(DatetimeFunctionPlanner),
        Arc::new(UnicodeFunctionPlanner),
    ]
});

pub(super) fn to_expr(tree: ast::Expr, schema: &DFSchema) -> Result<Expr> {
    if let Some(equality) = plain_equality(&tree, schema) {
        return Ok(equality);
    }
    let options = ParserOptions::from(&CONFIG.sql_parser);
    SqlToRel::new_with_options(&ScalarFunctions, options).sql_to_expr(tree, schema, &mut PlannerContext::new())
}

/// A lookup's filter, such as `id = 7`, just as DataFusion would plan it. That would take a twentieth of the lookup's time.
fn plain_equality(tree: &ast::Expr, schema: &DFSchema) -> Option<Expr> {
    let ast::Expr::BinaryOp { left, op: ast::BinaryOperator::Eq, right } = tree else { return None };
    let (ast::Expr::Identifier(name), ast::Expr::Value(value)) = (&**left, &**right) else { return None };
    let data_type = schema.inner().field_with_name(&name.value).ok()?.data_type();
    let value = match &value.value {
        ast::Value::Number(digits, _) if data_type.is_integer() => lit(digits.parse::<i64>().ok()?),
        ast::Value::SingleQuotedString(text) if data_type.is_string() => lit(text),
        _ => return None,
    };
    Some(ident(&name.value).eq(value))
}

fn simplifier(schema: &DFSchemaRef) -> ExprSimplifier {
    ExprSimplifier::new(
        SimplifyContext::builder()
            .with_schema(schema.clone())
            .with_config_options(CONFIG.clone())
            .with_current_time()
            .build(),
    )
}

/// The plain type that `expr` has once it is coerced.
pub fn type_of(expr: &Expr, schema: &DFSchemaRef) -> Result<DataType> {
    Ok(plain_type(&match expr {
        Expr::Column(_) | Expr::Literal(..) => expr.get_type(schema)?,
        // Coercing a long sum again at each of its terms would take cubic time.
        Expr::ScalarFunction(call) if let Some(sum) = call.func.inner().downcast_ref::<CheckedArithmetic>() => {
            sum.data_type.clone()
        }
        _ => simplifier(schema).coerce(expr.clone(), schema)?.get_type(schema)?,
    }))
}

/// Whether `expr` has one value, which is known now.
pub(super) fn is_constant(expr: &Expr) -> bool {
    use Expr::*;
    let varies = |part: &Expr| {
        let from_rows = matches!(
            part,
            Column(_)
                | OuterReferenceColumn(..)
                | AggregateFunction(_)
                | WindowFunction(_)
                | Unnest(_)
                | LambdaVariable(_)
        );
        let from_elsewhere = matches!(
            part,
            Exists(_) | InSubquery(_) | SetComparison(_) | ScalarSubquery(_) | Placeholder(_) | ScalarVariable(..)
        );
        Ok(from_rows || from_elsewhere || part.is_volatile_node())
    };
    matches!(expr.exists(varies), Ok(false))
}

/// The value of `expr`, if it is constant and can be computed. If it cannot, evaluating it says why.
pub(super) fn fold(expr: &Expr, schema: &DFSchemaRef) -> Option<ScalarValue> {
    if expr.as_literal().is_some() || !is_constant(expr) {
        return expr.as_literal().cloned();
    }
    simplify(expr.clone(), schema).ok()?.as_literal().cloned()
}

/// `expr` coerced, with its constants folded, and ready to evaluate.
pub(crate) fn simplify(expr: Expr, schema: &DFSchemaRef) -> Result<Expr> {
    let simplifier = simplifier(schema);
    simplifier.simplify(simplifier.coerce(expr, schema)?)
}

/// Offers scalar functions, and nothing else.
struct ScalarFunctions;

impl ContextProvider for ScalarFunctions {
    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        FUNCTIONS.get(name).cloned()
    }

    fn udf_names(&self) -> Vec<String> {
        FUNCTIONS.keys().cloned().collect()
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &*PLANNERS
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(PlannerHooks))
    }

    fn options(&self) -> &ConfigOptions {
        &CONFIG
    }

    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        plan_err!("an expression cannot read the table {name}")
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, _: &str) -> Option<Arc<AggregateUDF>> {
        None
    }

    fn get_window_meta(&self, _: &str) -> Option<Arc<WindowUDF>> {
        None
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}
