//! Text to a syntax tree of bounded depth whose names are resolved.

use std::ops::ControlFlow;

use pilum_core::{Error, FieldTree, NamePart, Result};
use sqlparser::ast::{AccessExpr, Query, Select, TableFactor};
use sqlparser::ast::{
    BinaryOperator, CastKind, DataType, ExactNumberInfo, Expr, FunctionArguments, Ident, Value, VisitMut, VisitorMut,
};
use sqlparser::dialect::GenericDialect;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use super::messages::plain_syntax_error;
use super::{clauses, hooks, row_syntax};

const MAX_BYTES: usize = 64 << 20;
const MAX_DEPTH: usize = 200;
/// The most digits that an exact decimal has.
const MAX_DIGITS: usize = 76;
const BASE_STACK: usize = 512 << 10;
const STACK_PER_TOKEN: usize = 256;
/// DataFusion clones and prints expressions by plain recursion, with frames that are large in a debug build.
const STACK_PER_LEVEL: usize = 96 << 10;

/// The tokens of `text`, if it is within the limits.
pub(super) fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>> {
    if text.len() > MAX_BYTES {
        return Err(Error::invalid(format!("the SQL has {} bytes; the limit is 64 MiB", text.len())));
    }
    let mut tokens =
        Tokenizer::new(&GenericDialect, text).tokenize_with_location().map_err(|cause| malformed(cause.into()))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let (mut depth, mut deepest) = (0usize, 0);
    for token in &tokens {
        match token.token {
            Token::LParen | Token::LBracket => depth += 1,
            Token::RParen | Token::RBracket => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    if deepest > MAX_DEPTH { Err(too_deep()) } else { Ok(tokens) }
}

/// Parses all of `tokens` with `grammar`, and calls `finish` on a stack that is deep enough for the tree.
///
/// With `fields`, the tree is an expression on those, and its names are resolved.
pub(super) fn parse<Tree: VisitMut, T>(
    tokens: Vec<TokenWithSpan>,
    fields: Option<&FieldTree>,
    grammar: impl FnOnce(&mut Parser<'_>) -> Result<Tree, ParserError>,
    finish: impl FnOnce(Tree) -> Result<T>,
) -> Result<T> {
    // The parser makes a chain of operators into a tree as deep as the chain is long, and dropping that recurses, also
    // within the parser when it meets an error. Stack that is never touched costs nothing.
    let stack = BASE_STACK + tokens.len() * STACK_PER_TOKEN;
    let nodes_left = 8192 + 16 * tokens.len();
    stacker::maybe_grow(stack, stack, || {
        let mut parser =
            Parser::new(&GenericDialect).with_recursion_limit(4 * MAX_DEPTH).with_tokens_with_locations(tokens);
        let mut tree = grammar(&mut parser).map_err(malformed)?;
        parser.expect_token(&Token::EOF).map_err(malformed)?;
        drop(parser);

        let mut resolver = Resolver { fields, above: Vec::new(), height: 0, nodes_left };
        tree.visit(&mut resolver).break_value().map_or(Ok(()), Err)?;
        let stack = BASE_STACK + resolver.height * STACK_PER_LEVEL;
        stacker::maybe_grow(stack, stack, || finish(tree))
    })
}

fn malformed(cause: ParserError) -> Error {
    match cause {
        ParserError::RecursionLimitExceeded => too_deep(),
        ParserError::TokenizerError(cause) | ParserError::ParserError(cause) => {
            Error::invalid(format!("malformed SQL: {}", plain_syntax_error(&cause)))
        }
    }
}

fn too_deep() -> Error {
    Error::invalid(format!("the expression is nested more than {MAX_DEPTH} deep"))
}

struct Resolver<'a> {
    fields: Option<&'a FieldTree>,
    /// For each node above the current one: its operator if it is `AND` or `OR`, and its depth.
    above: Vec<(Option<BinaryOperator>, usize)>,
    /// The most nodes that have been on one path.
    height: usize,
    /// How many more nodes may be visited. Expanding a comparison of rows repeats their elements, which may compare
    /// rows in turn, so without a limit the tree could grow exponentially.
    nodes_left: usize,
}

fn flow(outcome: Result<()>) -> ControlFlow<Error> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl VisitorMut for Resolver<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        match self.fields {
            Some(_) => ControlFlow::Break(Error::invalid("an expression cannot hold a subquery")),
            None => flow(clauses::check_query(query)),
        }
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        flow(clauses::check_select(select))
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        flow(clauses::check_table(table))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        while let Expr::Nested(inner) = expr {
            *expr = take(inner);
        }
        if self.nodes_left == 0 {
            return ControlFlow::Break(Error::invalid("comparisons of rows are nested too deep in each other"));
        }
        self.nodes_left -= 1;
        match row_syntax::expand(expr) {
            Ok(Some(expanded)) => *expr = expanded,
            Ok(None) => {}
            Err(error) => return ControlFlow::Break(error),
        }

        let link = match expr {
            Expr::BinaryOp { op: op @ (BinaryOperator::And | BinaryOperator::Or), .. } => Some(op.clone()),
            _ => None,
        };
        let (parent, depth) = self.above.last().cloned().unwrap_or((None, 0));
        // A whole chain of one operator counts as one level. The innermost comparison and its operands do not count.
        let continues_chain = link.is_some() && link == parent;
        if depth > MAX_DEPTH + 1 {
            return ControlFlow::Break(too_deep());
        }
        if let Some(op) = link.as_ref().filter(|_| !continues_chain) {
            *expr = balance(take(expr), op);
        }
        self.above.push((link, depth + usize::from(!continues_chain)));
        self.height = self.height.max(self.above.len());
        flow(self.fields.map_or(Ok(()), |fields| Names(fields).resolve(expr)))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        self.above.pop();
        inexact_to_double(expr);
        hooks::route(expr);
        // By now its depth is known to be small enough to print.
        flow(clauses::check_expr(expr))
    }
}

struct Names<'a>(&'a FieldTree);

impl Names<'_> {
    /// Replaces a name, dotted or not, with the exact name of its node.
    fn resolve(&self, expr: &mut Expr) -> Result<()> {
        let node = match &*expr {
            Expr::Identifier(name) => self.find(std::slice::from_ref(name))?,
            Expr::CompoundIdentifier(names) => self.find(names)?,
            // The parser takes some bare words, such as `user`, for functions.
            Expr::Function(function) if function.args == FunctionArguments::None => {
                let names: Vec<_> = function.name.0.iter().filter_map(|part| part.as_ident().cloned()).collect();
                let Ok(node) = self.find(&names) else { return Ok(()) };
                node
            }
            Expr::CompoundFieldAccess { .. } => return self.resolve_access(expr),
            _ => return Ok(()),
        };
        *expr = self.name_of(node);
        Ok(())
    }

    /// In `a.b[1].c`, the leading names are a node, and the later ones are no columns.
    fn resolve_access(&self, expr: &mut Expr) -> Result<()> {
        let Expr::CompoundFieldAccess { root, access_chain } = expr else { return Ok(()) };
        if let Expr::Identifier(first) = &**root {
            let dotted = access_chain.iter().map_while(|access| {
                if let AccessExpr::Dot(Expr::Identifier(name)) = access { Some(name) } else { None }
            });
            let names: Vec<_> = [first].into_iter().chain(dotted).cloned().collect();
            access_chain.drain(..names.len() - 1);
            **root = Expr::CompoundIdentifier(names);
        }
        for access in access_chain {
            if let AccessExpr::Dot(Expr::Identifier(name)) = access {
                *access = AccessExpr::Dot(Expr::value(Value::SingleQuotedString(name.value.clone())));
            }
        }
        Ok(())
    }

    fn find(&self, names: &[Ident]) -> Result<usize> {
        let step = |parent, name: &Ident| {
            self.0.resolve(parent, NamePart { text: &name.value, quoted: name.quote_style.is_some() }).map(Some)
        };
        names.iter().try_fold(None, step)?.ok_or_else(|| Error::invalid("a name is empty"))
    }

    fn name_of(&self, node: usize) -> Expr {
        Expr::Identifier(Ident::with_quote('"', &self.0[node].name))
    }
}

fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

/// A chain of `op` as a tree of logarithmic depth.
fn balance(chain: Expr, op: &BinaryOperator) -> Expr {
    fn tree(operands: &mut impl Iterator<Item = Box<Expr>>, len: usize, op: &BinaryOperator) -> Option<Box<Expr>> {
        if len == 1 {
            return operands.next();
        }
        let (left, right) = (tree(operands, len / 2, op)?, tree(operands, len - len / 2, op)?);
        Some(Box::new(Expr::BinaryOp { left, op: op.clone(), right }))
    }
    let (mut operands, mut pending) = (Vec::new(), vec![Box::new(chain)]);
    while let Some(next) = pending.pop() {
        match *next {
            Expr::BinaryOp { left, op: link, right } if link == *op => pending.extend([right, left]),
            Expr::Nested(inner) => pending.push(inner),
            _ => operands.push(next),
        }
    }
    let len = operands.len();
    tree(&mut operands.into_iter(), len, op).map_or(Expr::value(Value::Null), |tree| *tree)
}

/// Numbers are read as exact decimals. One that no decimal can hold is a double.
fn inexact_to_double(expr: &mut Expr) {
    let Expr::Value(value) = expr else { return };
    let Value::Number(number, _) = &value.value else { return };
    let (digits, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    if exponent.parse::<i32>().map_or(true, |exponent| digits.len() + exponent.unsigned_abs() as usize > MAX_DIGITS) {
        let text = Box::new(Expr::value(Value::SingleQuotedString(number.clone())));
        *expr = Expr::Cast {
            kind: CastKind::Cast,
            expr: text,
            data_type: DataType::Double(ExactNumberInfo::None),
            format: None,
        };
    }
}
