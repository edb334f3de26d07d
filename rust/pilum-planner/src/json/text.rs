//! Values within a document, as their own JSON text.

use jiter::{Jiter, JiterError, Peek};

use super::{JsonPath, descend};

impl JsonPath {
    /// `None` if `document` is not JSON, and otherwise the text of what it has at the path, if it has anything.
    pub(crate) fn text_in<'a>(&self, document: &'a str) -> Option<Option<&'a str>> {
        let mut parser = Jiter::new(document.as_bytes());
        let take_text = |parser: &mut Jiter<'_>, next| take_text(document, parser, next);
        let found = parser.peek().and_then(|next| descend(&mut parser, next, &self.0, &take_text)).ok()?;
        parser.finish().is_ok().then_some(found)
    }
}

/// Consumes the value of `document` that starts with `next`, and returns its text.
fn take_text<'a>(document: &'a str, parser: &mut Jiter<'_>, next: Peek) -> Result<&'a str, JiterError> {
    let start = parser.current_index();
    parser.known_skip(next).map(|()| &document[start..parser.current_index()])
}

/// The text of each item of `value`, if that is an array.
pub(crate) fn items(value: &str) -> Option<Vec<&str>> {
    let mut parser = Jiter::new(value.as_bytes());
    let mut items = Vec::new();
    let mut item = parser.next_array().ok()?;
    while let Some(next) = item {
        items.push(take_text(value, &mut parser, next).ok()?);
        item = parser.array_step().ok()?;
    }
    Some(items)
}

/// Whether the JSON text `item` is the string `wanted`, or is spelled as that.
pub(crate) fn is_item(item: &str, wanted: &str) -> bool {
    Jiter::new(item.as_bytes()).next_str().is_ok_and(|text| text == wanted) || compact(item) == wanted
}

/// JSON text without the white space between its tokens.
pub(crate) fn compact(value: &str) -> String {
    let (mut in_string, mut is_escaped) = (false, false);
    let is_kept = |&next: &char| {
        in_string ^= next == '"' && !is_escaped;
        is_escaped = next == '\\' && !is_escaped;
        in_string || !next.is_ascii_whitespace()
    };
    value.chars().filter(is_kept).collect()
}
