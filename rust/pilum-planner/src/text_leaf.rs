//! A search for text as a leaf, with the substrings that a matching row must hold.

use datafusion_expr::Expr;

use crate::Planner;
use crate::sql::simplify;

/// The column that `expr` searches and its substrings, if it is a `LIKE`, an `ILIKE` or a `contains` of constant text.
pub(crate) fn substrings(planner: &Planner, expr: &Expr) -> Option<(usize, Vec<String>)> {
    let text =
        |expr: &Expr| simplify(expr.clone(), &planner.schema).ok()?.as_literal()?.try_as_str()?.map(String::from);
    let (subject, parts) = match expr {
        Expr::Like(like) if !like.negated && like.escape_char.is_none_or(|escape| escape == '\\') => {
            (&*like.expr, literal_parts(&text(&like.pattern)?))
        }
        Expr::ScalarFunction(call) if matches!(call.name(), "contains" | "ends_with") && call.args.len() == 2 => {
            (&call.args[0], vec![text(&call.args[1])?])
        }
        _ => return None,
    };
    let column = planner.column(subject)?;
    planner.fields[column].plain.data_type().is_string().then_some((column, parts))
}

/// The text between the wildcards of a pattern.
fn literal_parts(pattern: &str) -> Vec<String> {
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut rest = pattern.chars();
    while let Some(next) = rest.next() {
        match next {
            '%' | '_' => parts.push(std::mem::take(&mut part)),
            '\\' => part.extend(rest.next()),
            _ => part.push(next),
        }
    }
    parts.push(part);
    parts
}
