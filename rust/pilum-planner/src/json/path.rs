use std::fmt;

use pilum_core::{Error, Result};

const MAX_STEPS: usize = 64;

/// A way into a JSON document, such as `$.items[0].price`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct JsonPath(pub(super) Vec<Step>);

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Step {
    Member(String),
    Item(u64),
}

impl JsonPath {
    /// Reads names joined by dots, and positions in brackets. A leading `$` is optional. A name that holds a dot or a
    /// bracket goes in double quotes, where a double quote is written twice.
    pub fn parse(text: &str) -> Result<Self> {
        let malformed = || {
            Error::invalid(format!(
                "'{text:.200}' is not a JSON path; write it as a.b[0].\"c.d\", at most {MAX_STEPS} steps"
            ))
        };
        let rooted = match text.strip_prefix('$') {
            Some(rest) if rest.is_empty() || rest.starts_with(['.', '[']) => rest.into(),
            _ if text.starts_with('[') => text.into(),
            _ => format!(".{text}"),
        };
        let (mut rest, mut steps) = (&rooted[..], Vec::new());
        while !rest.is_empty() {
            steps.push(take_step(&mut rest).filter(|_| steps.len() < MAX_STEPS).ok_or_else(malformed)?);
        }
        Ok(Self(steps))
    }
}

fn take_step(rest: &mut &str) -> Option<Step> {
    let (step, after) = if let Some(quoted) = rest.strip_prefix(".\"").or(rest.strip_prefix(".'")) {
        let (name, after) = unquote(quoted, rest.as_bytes()[1].into())?;
        (Step::Member(name), after)
    } else if let Some(quoted) = rest.strip_prefix("[\"").or(rest.strip_prefix("['")) {
        let (name, after) = unquote(quoted, rest.as_bytes()[1].into())?;
        (Step::Member(name), after.strip_prefix(']')?)
    } else if let Some(bare) = rest.strip_prefix('.') {
        let (name, after) = bare.split_at(bare.find(['.', '[']).unwrap_or(bare.len()));
        (Step::Member(Some(name).filter(|name| !matches!(*name, "" | "*"))?.into()), after)
    } else {
        let (position, after) = rest.strip_prefix('[')?.split_once(']')?;
        (Step::Item(position.parse().ok()?), after)
    };
    *rest = after;
    Some(step)
}

/// The text up to the closing `quote`, and what follows that.
fn unquote(mut rest: &str, quote: char) -> Option<(String, &str)> {
    let mut name = String::new();
    loop {
        let (part, after) = rest.split_once(quote)?;
        name += part;
        let Some(more) = after.strip_prefix(quote) else { return Some((name, after)) };
        name.push(quote);
        rest = more;
    }
}

/// The one spelling that manifests hold.
impl fmt::Display for JsonPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("$")?;
        self.0.iter().try_for_each(|step| match step {
            Step::Member(name)
                if !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') =>
            {
                write!(f, ".{name}")
            }
            Step::Member(name) => write!(f, ".\"{}\"", name.replace('"', "\"\"")),
            Step::Item(position) => write!(f, "[{position}]"),
        })
    }
}
