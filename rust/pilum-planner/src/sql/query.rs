//! Whole queries, for `pilum-sql`: the same limits, names and meaning as a filter has.

use std::collections::HashMap;
use std::ops::ControlFlow;

use pilum_core::{Error, Result};
use sqlparser::ast::{Statement, visit_relations};
use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::{bind, syntax};
use crate::Params;

/// DataFusion plans a chain of unions or joins by plain recursion.
const MOST_PARTS: usize = 256;

fn too_many(parts: &str) -> Error {
    Error::invalid(format!("a query can have at most {MOST_PARTS} {parts}"))
}

/// Parses one read-only query on tables whose own, column and field names are `names`.
///
/// Each placeholder becomes a call of one of the [`placeholder_functions`](super::placeholder_functions) of `params`.
pub fn parse_query(text: &str, names: &[String], params: &Params) -> Result<Statement> {
    let mut tokens = syntax::tokenize(text)?;
    let is_part = |token: &&TokenWithSpan| match &token.token {
        Token::Word(word) => matches!(word.keyword, Keyword::SELECT | Keyword::VALUES),
        _ => false,
    };
    if tokens.iter().filter(is_part).count() > MOST_PARTS {
        return Err(too_many("SELECTs"));
    }
    match_case(&mut tokens, names);
    let tokens = placeholders_as_calls(tokens, params)?;
    let only_query = |mut statements: Vec<Statement>| match statements.pop() {
        Some(query @ Statement::Query(_)) if statements.is_empty() => {
            let mut tables = 0..MOST_PARTS;
            let counted = visit_relations(&query, |_| {
                tables.next().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()))
            });
            if counted.is_break() { Err(too_many("tables")) } else { Ok(query) }
        }
        _ => Err(Error::invalid("SQL is read-only here: give exactly one SELECT, WITH or VALUES query")),
    };
    syntax::parse(tokens, None, |parser| parser.parse_statements(), only_query)
}

fn placeholders_as_calls(tokens: Vec<TokenWithSpan>, params: &Params) -> Result<Vec<TokenWithSpan>> {
    let mut replaced = Vec::with_capacity(tokens.len());
    for token in tokens {
        match &token.token {
            Token::Placeholder(id) if id.strip_prefix('$').is_some_and(|name| params.contains_key(name)) => {
                let call = [Token::make_word(id, Some('"')), Token::LParen, Token::RParen];
                replaced.extend(call.map(|part| TokenWithSpan::new(part, token.span)));
            }
            Token::Placeholder(id) => return Err(Error::invalid(bind::missing(id))),
            _ => replaced.push(token),
        }
    }
    Ok(replaced)
}

/// Spells each bare word that is not exactly a name or an alias as the one that differs from it only in case.
fn match_case(tokens: &mut [TokenWithSpan], names: &[String]) {
    let word = |token: &TokenWithSpan| if let Token::Word(word) = &token.token { Some(word.clone()) } else { None };
    let aliases = tokens.windows(2).filter(|pair| word(&pair[0]).is_some_and(|word| word.keyword == Keyword::AS));
    let mut spellings: HashMap<String, Vec<String>> = HashMap::new();
    for name in names.iter().cloned().chain(aliases.filter_map(|pair| Some(word(&pair[1])?.value))) {
        let known = spellings.entry(name.to_lowercase()).or_default();
        if !known.contains(&name) {
            known.push(name);
        }
    }

    for token in tokens {
        if let Token::Word(word) = &mut token.token
            && word.quote_style.is_none()
        {
            // The parser takes a bare `user` for a function.
            if word.keyword == Keyword::USER && spellings.contains_key("user") {
                word.keyword = Keyword::NoKeyword;
            }
            // Any other word, such as a table's alias without `AS`, is spelled as it first was.
            let known = spellings.entry(word.value.to_lowercase()).or_insert_with(|| vec![word.value.clone()]);
            if let [only] = &known[..] {
                word.value.clone_from(only);
            }
        }
    }
}
