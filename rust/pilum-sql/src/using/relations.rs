//! The columns of a `FROM` clause, and the conditions that its joins by name stand for.

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, JoinConstraint, JoinOperator, Query,
    SetExpr, TableAlias, TableFactor, TableWithJoins, With,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use pilum::{Error, Result};

use super::select::replace_keys;

/// Gives the names of a table's columns.
pub(super) type Lookup<'a> = &'a dyn Fn(&TableFactor) -> Result<Vec<String>>;

/// A column of a join, as `*` gives it.
#[derive(Clone)]
pub(super) struct Column {
    pub name: String,
    pub value: Expr,
    /// Whether it stands for the columns of this name on both sides of a join.
    pub is_key: bool,
}

/// The syntax tree has too many fields to be written out, so its pieces are parsed from fixed text.
fn template<T>(text: &str, grammar: impl FnOnce(&mut Parser<'_>) -> Result<T, ParserError>) -> Result<T> {
    Parser::new(&GenericDialect).try_with_sql(text).and_then(|mut parser| grammar(&mut parser)).map_err(Error::invalid)
}

/// `SELECT * FROM table`.
pub(super) fn select_all(table: TableFactor) -> Result<Query> {
    let mut query = *template("SELECT *", |parser| parser.parse_query())?;
    if let SetExpr::Select(select) = &mut *query.body {
        select.from.push(TableWithJoins { relation: table, joins: Vec::new() });
    }
    Ok(query)
}

/// `WITH tables SELECT * FROM (query)`.
pub(super) fn nested(query: Query, tables: With) -> Result<Query> {
    let derived = TableFactor::Derived { lateral: false, subquery: Box::new(query), alias: None, sample: None };
    Ok(Query { with: Some(tables), ..select_all(derived)? })
}

fn coalesce(values: [Expr; 2]) -> Result<Expr> {
    let mut call = template("coalesce()", |parser| parser.parse_expr())?;
    if let Expr::Function(function) = &mut call
        && let FunctionArguments::List(list) = &mut function.args
    {
        list.args.extend(values.map(|value| FunctionArg::Unnamed(FunctionArgExpr::Expr(value))));
    }
    Ok(call)
}

pub(super) fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

fn constraint_of(operator: &mut JoinOperator) -> Option<&mut JoinConstraint> {
    use JoinOperator::*;
    match operator {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) => Some(on),
        LeftSemi(on) | RightSemi(on) | LeftAnti(on) | RightAnti(on) | AsOf { constraint: on, .. } => Some(on),
        _ => None,
    }
}

/// For each join by name in `from`, whether it is an inner join.
pub(super) fn joins_by_name(from: &mut TableWithJoins, found: &mut Vec<bool>) {
    let mut tables = vec![&mut from.relation];
    for join in &mut from.joins {
        let is_inner = matches!(join.join_operator, JoinOperator::Join(_) | JoinOperator::Inner(_));
        if let Some(JoinConstraint::Using(_) | JoinConstraint::Natural) = constraint_of(&mut join.join_operator) {
            found.push(is_inner);
        }
        tables.push(&mut join.relation);
    }
    for table in tables {
        if let TableFactor::NestedJoin { table_with_joins, .. } = table {
            joins_by_name(table_with_joins, found);
        }
    }
}

/// Goes through the tables of one `SELECT`.
pub(super) struct Relations<'a> {
    pub lookup: Lookup<'a>,
    /// How many tables have been given a name.
    pub named: usize,
}

impl Relations<'_> {
    /// Gives each join by name in `from` its condition, and returns the columns of the whole.
    pub fn join(&mut self, from: &mut TableWithJoins) -> Result<Vec<Column>> {
        let mut left = self.table(&mut from.relation)?;
        for join in &mut from.joins {
            let right = self.table(&mut join.relation)?;
            let keys = match constraint_of(&mut join.join_operator) {
                Some(constraint) => rewrite_as_on(constraint, &left, &right)?,
                None => Vec::new(),
            };
            left = merge(left, &join.join_operator, right, &keys)?;
        }
        Ok(left)
    }

    fn table(&mut self, table: &mut TableFactor) -> Result<Vec<Column>> {
        let qualifier = match table {
            TableFactor::NestedJoin { table_with_joins, alias: None } => return self.join(table_with_joins),
            // With a name of its own, it is a subquery, in which each key is one column.
            TableFactor::NestedJoin { table_with_joins, alias } => {
                let mut subquery =
                    select_all(TableFactor::NestedJoin { table_with_joins: table_with_joins.clone(), alias: None })?;
                if let SetExpr::Select(select) = &mut *subquery.body {
                    super::select::rewrite(select, None, self.lookup)?;
                }
                *table = TableFactor::Derived {
                    lateral: false,
                    subquery: Box::new(subquery),
                    alias: alias.take(),
                    sample: None,
                };
                return self.table(table);
            }
            TableFactor::Table { name, alias: None, args: None, .. } => {
                name.0.iter().filter_map(|part| part.as_ident().cloned()).collect()
            }
            TableFactor::Table { alias, .. }
            | TableFactor::Derived { alias, .. }
            | TableFactor::Function { alias, .. }
            | TableFactor::UNNEST { alias, .. } => vec![alias.get_or_insert_with(|| self.new_alias()).name.clone()],
            other => return Err(Error::Unsupported(format!("{:.120} is not supported", other.to_string()))),
        };
        let column = |name: String| {
            let value = Expr::CompoundIdentifier(qualifier.iter().cloned().chain([quoted(&name)]).collect());
            Column { name, value, is_key: false }
        };
        Ok((self.lookup)(table)?.into_iter().map(column).collect())
    }

    fn new_alias(&mut self) -> TableAlias {
        self.named += 1;
        TableAlias { explicit: true, name: quoted(&format!("unnamed {}", self.named)), columns: Vec::new(), at: None }
    }
}

fn find<'a>(columns: &'a [Column], name: &str, side: &str) -> Result<&'a Column> {
    match &Vec::from_iter(columns.iter().filter(|column| column.name == name))[..] {
        [only] => Ok(only),
        [] => Err(Error::invalid(format!("the {side} side of the join has no column {name:?}"))),
        _ => Err(Error::invalid(format!("the {side} side of the join has two columns named {name:?}; join with ON"))),
    }
}

/// Makes `constraint` an `ON` that names each column by its table. Returns the keys, if it was a join by name.
fn rewrite_as_on(constraint: &mut JoinConstraint, left: &[Column], right: &[Column]) -> Result<Vec<String>> {
    let keys: Vec<String> = match constraint {
        JoinConstraint::Using(names) => {
            let name = |name: &datafusion::sql::sqlparser::ast::ObjectName| match &name.0[..] {
                [only] if let Some(only) = only.as_ident() => Ok(only.value.clone()),
                _ => Err(Error::invalid(format!("USING takes bare names of columns, not {name}"))),
            };
            names.iter().map(name).collect::<Result<_>>()?
        }
        JoinConstraint::Natural => {
            let shared = left.iter().filter(|column| right.iter().any(|other| other.name == column.name));
            shared.map(|column| column.name.clone()).collect()
        }
        JoinConstraint::On(condition) => {
            replace_keys(condition, &[left, right].concat());
            return Ok(Vec::new());
        }
        JoinConstraint::None => return Ok(Vec::new()),
    };
    let binary = |left, op, right| Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) };
    let equal = |key: &String| {
        Ok(binary(find(left, key, "left")?.value.clone(), BinaryOperator::Eq, find(right, key, "right")?.value.clone()))
    };
    let each: Vec<_> = keys.iter().map(equal).collect::<Result<_>>()?;
    let all = each.into_iter().reduce(|all, next| binary(all, BinaryOperator::And, next));
    *constraint = JoinConstraint::On(all.map_or_else(|| template("true", |parser| parser.parse_expr()), Ok)?);
    Ok(keys)
}

/// The columns of a join. Each key is where the left side has it.
fn merge(
    mut left: Vec<Column>,
    operator: &JoinOperator,
    mut right: Vec<Column>,
    keys: &[String],
) -> Result<Vec<Column>> {
    use JoinOperator::*;
    match operator {
        LeftSemi(_) | LeftAnti(_) => return Ok(left),
        RightSemi(_) | RightAnti(_) => return Ok(right),
        _ => {}
    }
    for column in left.iter_mut().filter(|column| keys.contains(&column.name)) {
        let other = find(&right, &column.name, "right")?.value.clone();
        column.is_key = true;
        match operator {
            Right(_) | RightOuter(_) => column.value = other,
            FullOuter(_) => column.value = either(column.value.clone(), other)?,
            _ => {}
        }
    }
    right.retain(|column| !keys.contains(&column.name));
    left.append(&mut right);
    Ok(left)
}

/// A chain of full joins makes one call, since nested ones would double in size as they are planned.
fn either(mut first: Expr, second: Expr) -> Result<Expr> {
    if let Expr::Function(function) = &mut first
        && let FunctionArguments::List(list) = &mut function.args
    {
        list.args.push(FunctionArg::Unnamed(FunctionArgExpr::Expr(second)));
        return Ok(first);
    }
    coalesce([first, second])
}
