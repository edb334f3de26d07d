//! DataFusion's errors in plain words.

use datafusion_common::DataFusionError;
use pilum_core::spelling::typos;

const PREFIXES: [&str; 4] = ["Error during planning: ", "Execution error: ", "Internal error: ", "Arrow error: "];
const SUBQUERIES: [&str; 5] = ["Exists(", "InSubquery(", "ScalarSubquery(", "SetComparison(", "OuterReferenceColumn("];

/// What `error` says, without the dumps of DataFusion's own types that many of its messages end in.
pub fn plain_message(error: &DataFusionError) -> String {
    let message = match error.find_root() {
        DataFusionError::Internal(cause) => format!("the SQL engine cannot plan this: {cause}"),
        other => other.message().into_owned(),
    };
    if SUBQUERIES.iter().any(|dump| message.contains(dump)) || message.contains("__correlated_sq") {
        return "a subquery of this form, or in this place, cannot be planned; write it as a join".into();
    }
    if message.contains("retract_batch") {
        return "this aggregate cannot be used over a window frame whose start moves".into();
    }
    let message = PREFIXES.iter().fold(message, |message, prefix| message.replace(prefix, ""));
    unknown_function(&message).unwrap_or_else(|| without_dump(&message).into())
}

/// DataFusion suggests some function for any name, however far it is.
fn unknown_function(message: &str) -> Option<String> {
    let (name, rest) = message.strip_prefix("Invalid function '")?.split_once("'.\nDid you mean '")?;
    let (nearest, _) = rest.split_once('\'')?;
    let hint = typos(name, nearest).map(|_| format!("; did you mean {nearest:?}?"));
    Some(format!("no function {name:?}{}", hint.unwrap_or_default()))
}

/// What the parser says, which for a word that it does not expect is a dump of its token.
pub(super) fn plain_syntax_error(message: &str) -> String {
    match message.split_once("Word { value: ").and_then(|(_, rest)| rest.split_once(", quote_style")) {
        Some((word, _)) => format!("{word} is not expected there"),
        None => without_dump(message).into(),
    }
}

/// `message` up to the first thing like `Name { field:` or `Some(`, and the names and brackets that lead into that.
fn without_dump(message: &str) -> &str {
    let opens_struct = |&(at, _): &(usize, &str)| {
        let field = message[at + " { ".len()..].split_once(": ").map_or("", |(field, _)| field);
        !field.is_empty() && field.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
    };
    let dumps =
        message.match_indices(" { ").find(opens_struct).map(|(at, _)| at).into_iter().chain(message.find("Some("));
    let Some(start) = dumps.min() else { return message };
    let lead = message[..start].trim_end_matches(|c: char| c.is_alphanumeric() || "([_".contains(c));
    lead.trim_end_matches([' ', ':', ','])
}
