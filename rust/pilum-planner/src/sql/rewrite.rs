//! The one rewrite that gives an expression Pilum's meaning. It runs before DataFusion's coercion, which would round
//! literals and order floats in its own way.
//!
//! A comparison with constants becomes a [`KeyTest`], whose literals are fitted exactly. Any other comparison is left to
//! [`compare`], and any other expression to [`rewrite_operands`].

use arrow::datatypes::{DataType, TimeUnit};
use arrow::util::display::array_value_to_string;
use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_common::{Column, DFSchemaRef, Result, ScalarValue, plan_datafusion_err};
use datafusion_expr::expr::InList;
use datafusion_expr::{Between, BinaryExpr, Case, Cast, Expr, ExprSchemable, Like, Operator, lit};
use pilum_core::value::{Key, KeyRange, KeySet, KeyType};

use super::bind::literal;
use super::context::{is_constant, simplify, type_of};
use super::convert::{UUID, parse_uuid};
use super::functions::KeyTest;
use super::json::{self, JsonFunction};
use super::labels;
use super::literal::{Fit, fit};
use super::operands::{check_growth, compare, rewrite_operands};
use super::rows::{Row, RowTest, rows_of};
use super::spatial::{self, BoxFunction};
use super::tokens::{self, ContainsTokens};
use crate::{Param, Planner};

/// `expr`, on the columns of `schema`, with its literals fitted exactly and its floats in Pilum's order.
pub fn rewrite(expr: Expr, schema: &DFSchemaRef) -> Result<Expr> {
    check_growth(&expr)?;
    Rewriter { schema }.tree(expr)
}

/// The keys of `data_type` that equal `constant`, or `None` if that is null. An error names the lists `subject`.
pub(super) fn equal_keys(
    subject: &Expr,
    data_type: &DataType,
    constant: &Expr,
    schema: &DFSchemaRef,
) -> Result<Option<KeySet>> {
    let item = Subject {
        expr: Expr::Column(Column::new_unqualified(format!("an item of {}", subject.human_display()))),
        data_type: data_type.clone(),
    };
    let fitted = Rewriter { schema }.fit(constant, &item)?;
    Ok(fitted.map(|Fit { from, past }| range(from, past).into_iter().collect()))
}

/// Finds the keys that constants have in one scalar column, just as a comparison with it does.
pub(crate) struct KeyFitter<'a> {
    rewriter: Rewriter<'a>,
    subject: Subject,
}

impl<'a> KeyFitter<'a> {
    pub fn new(planner: &'a Planner, column: usize) -> Self {
        let node = &planner.fields[column];
        let expr = Expr::Column(Column::new_unqualified(&node.name));
        let subject = Subject { expr, data_type: node.plain.data_type().clone() };
        Self { rewriter: Rewriter { schema: &planner.schema }, subject }
    }

    /// `None` if no value of the column equals `value`.
    pub fn key(&self, value: &Param) -> Result<Option<Key>> {
        Ok(self.rewriter.fit(&literal(value), &self.subject)?.and_then(Fit::key))
    }
}

struct Rewriter<'a> {
    schema: &'a DFSchemaRef,
}

/// Something of a scalar type that is compared with constants.
struct Subject {
    expr: Expr,
    data_type: DataType,
}

impl Rewriter<'_> {
    fn tree(&self, expr: Expr) -> Result<Expr> {
        // Rows are taken apart first, since their elements are fitted one by one.
        let rows = |expr: Expr| match &expr {
            Expr::InList(list) if let Some((subject, rows)) = rows_of(list)? => {
                let test = self.row_in(subject, rows)?;
                Ok(Transformed::new(if list.negated { !test } else { test }, true, TreeNodeRecursion::Jump))
            }
            _ => Ok(Transformed::no(expr)),
        };
        Ok(expr.transform_down_up(rows, |expr| self.node(expr).map(Transformed::yes))?.data)
    }

    /// Each element is also tested on its own, which changes no outcome and lets statistics and indexes serve it.
    fn row_in(&self, elements: Vec<Expr>, rows: Vec<Vec<Expr>>) -> Result<Expr> {
        let trees = |exprs: Vec<Expr>| exprs.into_iter().map(|expr| self.tree(expr)).collect::<Result<Vec<_>>>();
        let elements = trees(elements)?;
        let rows: Vec<_> = rows.into_iter().map(trees).collect::<Result<_>>()?;
        let column = |at: usize| rows.iter().map(move |row| &row[at]);
        let subjects = elements.iter().enumerate().map(|(at, element)| self.subject(element, column(at)));
        let Some(subjects) = subjects.collect::<Result<Option<Vec<_>>>>()? else {
            let equals = |row: &Vec<Expr>| {
                let each =
                    elements.iter().zip(row).map(|(element, value)| self.node(element.clone().eq(value.clone())));
                Ok(balanced(&each.collect::<Result<Vec<_>>>()?, Operator::And))
            };
            return Ok(balanced(&rows.iter().map(equals).collect::<Result<Vec<_>>>()?, Operator::Or));
        };

        let mut tests = Vec::new();
        for (at, element) in elements.iter().enumerate() {
            tests.push(self.node(element.clone().in_list(column(at).cloned().collect(), false))?);
        }
        let mut keys: Vec<Row> = Vec::new();
        for row in &rows {
            let fits = row.iter().zip(&subjects).map(|(value, subject)| self.fit(value, subject));
            let fits: Vec<_> = fits.collect::<Result<_>>()?;
            // A value that its column cannot hold has no key, and gets one that no value has.
            let key = |fit: Fit| fit.key().unwrap_or_default();
            keys.push(fits.into_iter().map(|fit| fit.map(key)).collect());
        }
        let types = subjects.into_iter().map(|subject| subject.data_type).collect();
        tests.push(RowTest::new(types, keys).apply(elements));
        Ok(balanced(&tests, Operator::And))
    }

    fn node(&self, expr: Expr) -> Result<Expr> {
        let rewritten = match &expr {
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
                KeyTest::joined(left, *op == Operator::And, right)
            }
            Expr::Column(_) | Expr::Literal(..) => None,
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(*op) => match op.swap() {
                Some(swapped) if !is_constant(right) => self.comparison(right, swapped, left)?,
                _ => self.comparison(left, *op, right)?,
            },
            Expr::Between(between) => self.between(between)?,
            Expr::InList(list) => self.in_list(list)?,
            Expr::Like(like) => self.like(like)?,
            Expr::Case(case) if let Some(subject) = &case.expr => {
                let branch = |(value, then): &(Box<Expr>, Box<Expr>)| {
                    Ok((Box::new(self.node(Expr::clone(subject).eq(*value.clone()))?), then.clone()))
                };
                let branches = case.when_then_expr.iter().map(branch).collect::<Result<_>>()?;
                Some(self.node(Expr::Case(Case::new(None, branches, case.else_expr.clone())))?)
            }
            Expr::ScalarFunction(call) if call.name() == "starts_with" && call.args.len() == 2 => {
                match text(&call.args[1]) {
                    Some(prefix) => self.text_test(&call.args[0], prefixed(prefix), false)?,
                    None => None,
                }
            }
            _ if let Some((function, args)) = BoxFunction::of(&expr) => {
                Some(spatial::rewrite(function, args, self.schema)?)
            }
            _ if let Some(args) = ContainsTokens::arguments(&expr) => Some(tokens::rewrite(args, self.schema)?),
            _ if let Some((getter, args)) = JsonFunction::of(&expr) => Some(json::rewrite(getter, args, self.schema)?),
            Expr::ScalarFunction(call)
                if matches!(call.name(), "array_has" | "array_has_any" | "array_has_all")
                    && let Some(test) = labels::rewrite(call, self.schema)? =>
            {
                Some(test)
            }
            _ => return rewrite_operands(expr, self.schema),
        };
        match (rewritten, &expr) {
            (Some(rewritten), _) => Ok(rewritten),
            (None, Expr::BinaryExpr(BinaryExpr { op, .. })) if is_comparison(*op) => compare(expr, self.schema),
            (None, Expr::Between(_) | Expr::InList(_)) => compare(expr, self.schema),
            (None, _) => Ok(expr),
        }
    }

    /// `expr` as the subject of a comparison with `others`, if they are constant and its type has keys.
    fn subject<'e>(&self, expr: &Expr, mut others: impl Iterator<Item = &'e Expr>) -> Result<Option<Subject>> {
        if !others.all(is_constant) || is_constant(expr) {
            return Ok(None);
        }
        let data_type = type_of(expr, self.schema)?;
        Ok(KeyType::of(&data_type).map(|_| Subject { expr: expr.clone(), data_type }))
    }

    /// Where a constant falls among the values of `subject`; `None` if it is null.
    fn fit(&self, constant: &Expr, subject: &Subject) -> Result<Option<Fit>> {
        let folded;
        let (value, explicit) = match constant {
            Expr::Literal(value, _) => (value, false),
            // A timestamp literal with no offset is a wall-clock time in the subject's zone.
            Expr::Cast(Cast { expr, field })
                if let Expr::Literal(value @ ScalarValue::Utf8(_), _) = &**expr
                    && matches!(
                        field.data_type(),
                        DataType::Timestamp(TimeUnit::Microsecond | TimeUnit::Nanosecond, _)
                    )
                    && matches!(subject.data_type, DataType::Timestamp(..) | DataType::Date32 | DataType::Date64) =>
            {
                (value, false)
            }
            _ => {
                folded = simplify(constant.clone(), self.schema)?;
                let value = folded
                    .as_literal()
                    .ok_or_else(|| plan_datafusion_err!("cannot compute {}", constant.human_display()))?;
                (value, value.data_type().is_floating())
            }
        };
        if value.is_null() {
            return Ok(None);
        }

        let mismatch = || {
            let (name, data_type) = (subject.expr.human_display(), &subject.data_type);
            let shown = value.try_as_str().flatten().map_or_else(|| shown(value), |text| format!("'{text}'"));
            let hint = match data_type {
                DataType::Timestamp(..) => {
                    "; write a time as '2024-12-31 23:59:00', with an offset if its zone skips or repeats it"
                }
                DataType::Date32 | DataType::Date64 => "; write a date as '2024-12-31'",
                &UUID => "; write a UUID as '123e4567-e89b-12d3-a456-426614174000'",
                _ => "",
            };
            plan_datafusion_err!("cannot compare {name}, which is {data_type}, with {shown:.80}{hint}")
        };
        let is_uuid = || {
            subject.expr.to_field(self.schema).is_ok_and(|(_, field)| field.extension_type_name() == Some("arrow.uuid"))
        };
        if subject.data_type == UUID
            && value.try_as_str().flatten().is_some_and(|text| parse_uuid(text).is_none())
            && is_uuid()
        {
            return Err(mismatch());
        }
        fit(value, explicit, &subject.data_type).map(Some).ok_or_else(mismatch)
    }

    fn comparison(&self, left: &Expr, op: Operator, right: &Expr) -> Result<Option<Expr>> {
        use Operator::*;
        let Some(subject) = self.subject(left, [right].into_iter())? else { return Ok(None) };
        let Some(Fit { from, past }) = self.fit(right, &subject)? else {
            return Ok(Some(match op {
                IsDistinctFrom => subject.expr.is_not_null(),
                IsNotDistinctFrom => subject.expr.is_null(),
                _ => subject.test(KeySet::default(), None, None, false),
            }));
        };
        let keys = match op {
            Lt => range(Some(Key::default()), from),
            LtEq => range(Some(Key::default()), past),
            Gt => range(past, None),
            GtEq => range(from, None),
            _ => range(from, past),
        };
        let test = subject.test(keys.into_iter().collect(), Some(true), Some(false), op == NotEq);
        Ok(Some(match op {
            IsDistinctFrom => test.is_not_true(),
            IsNotDistinctFrom => test.is_true(),
            _ => test,
        }))
    }

    fn between(&self, Between { expr, negated, low, high }: &Between) -> Result<Option<Expr>> {
        let Some(subject) = self.subject(expr, [&**low, high].into_iter())? else {
            // With one constant bound, that one is still to be fitted.
            if expr.try_as_col().is_none() {
                return Ok(None);
            }
            let bound = |op, bound: &Expr| {
                self.node(Expr::BinaryExpr(BinaryExpr::new(expr.clone(), op, Box::new(bound.clone()))))
            };
            let both = bound(Operator::GtEq, low)?.and(bound(Operator::LtEq, high)?);
            return Ok(Some(if *negated { Expr::Not(Box::new(both)) } else { both }));
        };
        let (low, high) = (self.fit(low, &subject)?, self.fit(high, &subject)?);
        // With a null bound, a value within the other bound gives null.
        let inside = (low.is_some() && high.is_some()).then_some(true);
        let keys = range(low.map_or(Some(Key::default()), |low| low.from), high.and_then(|high| high.past));
        Ok(Some(subject.test(keys.into_iter().collect(), inside, Some(false), *negated)))
    }

    fn in_list(&self, InList { expr, list, negated }: &InList) -> Result<Option<Expr>> {
        if list.is_empty() {
            return Ok(Some(lit(*negated)));
        }
        let (constants, others): (Vec<_>, Vec<_>) = list.iter().partition(|item| is_constant(item));
        let subject = self.subject(expr, constants.iter().copied())?;
        let Some(subject) = subject.filter(|_| others.is_empty() || expr.try_as_col().is_some()) else {
            return Ok(None);
        };

        let mut keys = Vec::with_capacity(constants.len());
        // If the list holds a null, the outcome is null for any value that it does not hold.
        let mut outside = Some(false);
        for constant in constants {
            match self.fit(constant, &subject)? {
                Some(Fit { from, past }) => keys.extend(range(from, past)),
                None => outside = None,
            }
        }
        let test = subject.test(keys.into_iter().collect(), Some(true), outside, *negated);
        if others.is_empty() {
            return Ok(Some(test));
        }
        let varying = InList::new(expr.clone(), others.into_iter().cloned().collect(), *negated);
        let rest = compare(Expr::InList(varying), self.schema)?;
        Ok(Some(if *negated { test.and(rest) } else { test.or(rest) }))
    }

    /// A pattern that starts with plain text confines the value to a range.
    fn like(&self, like: &Like) -> Result<Option<Expr>> {
        let plain = !like.case_insensitive && like.escape_char.is_none_or(|escape| escape == '\\');
        let Some(pattern) = text(&like.pattern).filter(|_| plain) else { return Ok(None) };
        let (prefix, rest) = split_at_wildcard(pattern);
        match rest {
            "" => self.text_test(&like.expr, KeyRange::point(prefix.as_bytes().into()), like.negated),
            rest if rest.bytes().all(|byte| byte == b'%') => {
                self.text_test(&like.expr, prefixed(&prefix), like.negated)
            }
            _ if prefix.is_empty() || like.negated || like.expr.try_as_col().is_none() => Ok(None),
            _ => Ok(self
                .text_test(&like.expr, prefixed(&prefix), false)?
                .map(|range| range.and(Expr::Like(like.clone())))),
        }
    }

    fn text_test(&self, expr: &Expr, keys: KeyRange, negated: bool) -> Result<Option<Expr>> {
        let subject = self.subject(expr, std::iter::empty())?.filter(|subject| subject.data_type.is_string());
        Ok(subject.map(|subject| subject.test(KeySet::from_iter([keys]), Some(true), Some(false), negated)))
    }
}

impl Subject {
    fn test(self, keys: KeySet, inside: Option<bool>, outside: Option<bool>, negated: bool) -> Expr {
        let [inside, outside] = [inside, outside].map(|outcome| outcome.map(|value| value != negated));
        KeyTest { keys, inside, outside, data_type: self.data_type }.apply(self.expr)
    }
}

/// The `AND` or the `OR` of `parts`, as a tree of logarithmic depth.
fn balanced(parts: &[Expr], op: Operator) -> Expr {
    match parts {
        [] => lit(op == Operator::And),
        [only] => only.clone(),
        _ => {
            let (left, right) = parts.split_at(parts.len() / 2);
            datafusion_expr::binary_expr(balanced(left, op), op, balanced(right, op))
        }
    }
}

/// Whether `op` compares two values.
pub fn is_comparison(op: Operator) -> bool {
    use Operator::*;
    matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

/// As a column of its type would show it.
fn shown(value: &ScalarValue) -> String {
    value.to_array().ok().and_then(|array| array_value_to_string(&array, 0).ok()).unwrap_or_else(|| value.to_string())
}

/// The unescaped text with which a `LIKE` pattern starts, and the rest of the pattern from its first wildcard on.
///
/// A backslash at the very end escapes nothing, so it stays in the rest.
fn split_at_wildcard(pattern: &str) -> (String, &str) {
    let mut prefix = String::new();
    let mut chars = pattern.chars();
    loop {
        let rest = chars.as_str();
        let unescaped = match chars.next() {
            Some('%' | '_') => None,
            Some('\\') => chars.next(),
            other => other,
        };
        let Some(next) = unescaped else { return (prefix, rest) };
        prefix.push(next);
    }
}

fn text(expr: &Expr) -> Option<&str> {
    expr.as_literal()?.try_as_str()?
}

fn range(start: Option<Key>, end: Option<Key>) -> Option<KeyRange> {
    Some(KeyRange { start: start?, end })
}

fn prefixed(prefix: &str) -> KeyRange {
    let start = Key::from(prefix.as_bytes());
    KeyRange { end: start.past_prefix(), start }
}
