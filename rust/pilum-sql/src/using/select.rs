//! Spells out `*` and the bare names of keys in a `SELECT` that has joins by name.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    ExcludeSelectItem, Expr, OrderBy, Query, Select, SelectItem, SelectItemQualifiedWildcardKind, VisitMut, VisitorMut,
    WildcardAdditionalOptions, visit_expressions,
};
use pilum::{Error, Result};

use super::relations::{Column, Lookup, Relations, joins_by_name, quoted};

/// Added to the name of a key when one side's column of that name is used too, since DataFusion refuses the clash.
const CLASH_SUFFIX: char = '\u{1f}';

/// The name that the user gave a column of the result.
pub(crate) fn shown_name(name: &str) -> &str {
    name.trim_end_matches(CLASH_SUFFIX)
}

pub(super) fn rewrite(select: &mut Select, order_by: Option<&mut OrderBy>, lookup: Lookup<'_>) -> Result<()> {
    let mut are_inner = Vec::new();
    select.from.iter_mut().for_each(|from| joins_by_name(from, &mut are_inner));
    if are_inner.is_empty() {
        return Ok(());
    }
    let mut from = select.from.clone();
    let mut relations = Relations { lookup, named: 0 };
    let columns = match from.iter_mut().map(|from| relations.join(from)).collect::<Result<Vec<_>>>() {
        Ok(columns) => columns.concat(),
        // A table that refers to another cannot be planned alone. In an inner join, either side's key will do.
        Err(_) if are_inner.iter().all(|is_inner| *is_inner) => return Ok(()),
        Err(failure) => return Err(failure),
    };

    let mut items = Vec::new();
    for item in std::mem::take(&mut select.projection) {
        match item {
            SelectItem::Wildcard(options) => items.extend(wildcard(&columns, options)?),
            SelectItem::UnnamedExpr(Expr::Identifier(name)) if let Some(key) = key(&columns, &name.value) => {
                items.push(named(key.value.clone(), &key.name));
            }
            other => items.push(other),
        }
    }
    rename_clashing_keys(&mut items, order_by.as_deref(), &columns);
    if let Some(order_by) = order_by {
        // There, the name of a result comes before that of a table's column.
        let is_result = |column: &Column| items.iter().any(|item| alias_of(item) == Some(&column.name));
        replace_keys(order_by, &Vec::from_iter(columns.iter().filter(|column| !is_result(column)).cloned()));
    }

    // The joins' conditions are already rewritten, so `FROM` is left out while the other clauses' keys are replaced.
    select.projection = items;
    select.from = Vec::new();
    replace_keys(select, &columns);
    select.from = from;
    Ok(())
}

/// The key that a bare `name` stands for, unless another table has such a column too.
fn key<'a>(columns: &'a [Column], name: &str) -> Option<&'a Column> {
    let mut with_name = columns.iter().filter(|column| column.name == name);
    with_name.next().filter(|column| column.is_key && with_name.next().is_none())
}

fn named(value: Expr, name: &str) -> SelectItem {
    match value {
        Expr::CompoundIdentifier(ref parts) if parts.last().is_some_and(|last| last.value == name) => {
            SelectItem::UnnamedExpr(value)
        }
        _ => SelectItem::ExprWithAlias { expr: value, alias: quoted(name) },
    }
}

fn alias_of(item: &SelectItem) -> Option<&String> {
    if let SelectItem::ExprWithAlias { alias, .. } = item { Some(&alias.value) } else { None }
}

fn wildcard(columns: &[Column], options: WildcardAdditionalOptions) -> Result<Vec<SelectItem>> {
    if options.opt_rename.is_some() {
        return Err(Error::Unsupported("* RENAME is not supported".into()));
    }
    let mut left_out: Vec<Vec<String>> = Vec::new();
    let excluded = match options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => vec![name],
        Some(ExcludeSelectItem::Multiple(names)) => names,
        None => Vec::new(),
    };
    left_out.extend(
        excluded.iter().map(|name| name.0.iter().filter_map(|part| Some(part.as_ident()?.value.clone())).collect()),
    );
    if let Some(except) = options.opt_except {
        left_out
            .extend([except.first_element].into_iter().chain(except.additional_elements).map(|name| vec![name.value]));
    }
    let replaced = options.opt_replace.map(|replace| replace.items).unwrap_or_default();

    let is_named = |column: &Column, name: &[String]| match (&column.value, name) {
        (_, [bare]) => *bare == column.name,
        (Expr::CompoundIdentifier(parts), _) => parts.iter().map(|part| &part.value).eq(name),
        _ => false,
    };
    let mentioned = left_out.iter().cloned().chain(replaced.iter().map(|item| vec![item.column_name.value.clone()]));
    if let Some(name) = mentioned.into_iter().find(|name| !columns.iter().any(|column| is_named(column, name))) {
        return Err(Error::invalid(format!("* has no column {:?}", name.join("."))));
    }
    let kept = columns.iter().filter(|column| !left_out.iter().any(|name| is_named(column, name)));
    let item = |column: &Column| match replaced.iter().find(|item| item.column_name.value == column.name) {
        Some(item) => SelectItem::ExprWithAlias { expr: item.expr.clone(), alias: quoted(&column.name) },
        None => named(column.value.clone(), &column.name),
    };
    Ok(kept.map(item).collect())
}

/// Renames each key among `items` that they, or `order_by`, also have as one side's column.
fn rename_clashing_keys(items: &mut [SelectItem], order_by: Option<&OrderBy>, columns: &[Column]) {
    for key in columns.iter().filter(|column| column.is_key) {
        let is_side = |expr: &Expr| match expr {
            Expr::CompoundIdentifier(parts) => parts.last().is_some_and(|last| last.value == key.name),
            _ => false,
        };
        let is_key = |item: &SelectItem| *item == named(key.value.clone(), &key.name);
        let Some(place) = items.iter().position(is_key) else { continue };
        let is_aliased = alias_of(&items[place]).is_some();
        let clashes = |(at, item): (usize, &SelectItem)| match item {
            _ if at == place => false,
            SelectItem::UnnamedExpr(expr) => is_side(expr) && (is_aliased || *expr == key.value),
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(_), _) => true,
            _ => false,
        };
        let sorts_by_side = |order_by: &OrderBy| {
            visit_expressions(
                order_by,
                |expr| if is_side(expr) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) },
            )
            .is_break()
        };
        if items.iter().enumerate().any(clashes) || is_aliased && order_by.is_some_and(sorts_by_side) {
            items[place] = SelectItem::ExprWithAlias {
                expr: key.value.clone(),
                alias: quoted(&format!("{}{CLASH_SUFFIX}", key.name)),
            };
        }
    }
}

/// Puts the value of each key among `columns` in the place of its bare name, but not within a subquery.
pub(super) fn replace_keys(node: &mut impl VisitMut, columns: &[Column]) {
    let ControlFlow::Continue(()) = node.visit(&mut Keys { columns, depth: 0 });
}

struct Keys<'a> {
    columns: &'a [Column],
    depth: usize,
}

impl VisitorMut for Keys<'_> {
    type Break = Infallible;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        if let Expr::Identifier(name) = expr
            && let Some(key) = key(self.columns, &name.value).filter(|_| self.depth == 0)
        {
            *expr = key.value.clone();
        }
        ControlFlow::Continue(())
    }
}
