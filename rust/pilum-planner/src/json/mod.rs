//! Values at a path in JSON text.
//!
//! Whatever a document holds at a path becomes one key: a tag for its type, and then the key of its value. Filters test
//! those keys and an index on the path holds them, so one index serves every function, whatever types the path mixes.

mod keys;
mod path;
mod text;

use jiter::{Jiter, JiterError, NumberAny, NumberInt, Peek};

pub(crate) use self::keys::{Getter, as_keys};
pub use self::path::JsonPath;
use self::path::Step;
pub(crate) use self::text::{compact, is_item, items};

/// What a well-formed document has at a path.
pub(crate) enum Found {
    Nothing,
    Bool(bool),
    /// A whole number, however it is spelled.
    Int(i64),
    Float(f64),
    String(String),
    /// An object, an array or `null`.
    Other,
}

/// A double holds every integer up to this one exactly.
const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;

impl JsonPath {
    /// `None` if `document` is not JSON. All of it is parsed, so that does not depend on the path.
    pub(crate) fn find(&self, document: &[u8]) -> Option<Found> {
        let mut parser = Jiter::new(document);
        let found = parser.peek().and_then(|next| descend(&mut parser, next, &self.0, &value)).ok()?;
        parser.finish().is_ok().then(|| found.unwrap_or(Found::Nothing))
    }
}

/// Consumes the value that starts with `next`, and returns what `read` makes of the value at `steps` within it. If an
/// object has two members with the same name, the last one counts.
fn descend<T>(
    parser: &mut Jiter<'_>,
    next: Peek,
    steps: &[Step],
    read: &impl Fn(&mut Jiter<'_>, Peek) -> Result<T, JiterError>,
) -> Result<Option<T>, JiterError> {
    let mut found = None;
    match (steps, next) {
        ([], _) => found = Some(read(parser, next)?),
        ([Step::Member(name), rest @ ..], Peek::Object) => {
            let mut member = parser.known_object()?.map(|key| key == name);
            while let Some(wanted) = member {
                let next = parser.peek()?;
                if wanted {
                    found = descend(parser, next, rest, read)?
                } else {
                    parser.known_skip(next)?
                }
                member = parser.next_key()?.map(|key| key == name);
            }
        }
        ([Step::Item(position), rest @ ..], Peek::Array) => {
            let mut item = parser.known_array()?;
            let mut at = 0;
            while let Some(next) = item {
                if at == *position {
                    found = descend(parser, next, rest, read)?
                } else {
                    parser.known_skip(next)?
                }
                item = parser.array_step()?;
                at += 1;
            }
        }
        _ => parser.known_skip(next)?,
    }
    Ok(found)
}

fn value(parser: &mut Jiter<'_>, next: Peek) -> Result<Found, JiterError> {
    Ok(match next {
        Peek::True | Peek::False => Found::Bool(parser.known_bool(next)?),
        Peek::String => Found::String(parser.known_str()?.into()),
        Peek::Null | Peek::Object | Peek::Array => parser.known_skip(next).map(|()| Found::Other)?,
        _ => match parser.known_number(next)? {
            NumberAny::Int(NumberInt::Int(number)) => Found::Int(number),
            NumberAny::Int(NumberInt::BigInt(digits)) => {
                i64::try_from(&digits).map_or_else(|_| Found::Float(NumberInt::BigInt(digits).into()), Found::Int)
            }
            NumberAny::Float(number) if number.fract() == 0.0 && number.abs() < EXACT_INTEGERS => {
                Found::Int(number as i64)
            }
            NumberAny::Float(number) => Found::Float(number),
        },
    })
}
