//! Changes to the schema. A new or a narrowed column gets files of its own, and the rest is metadata.

mod add;
mod alter;
mod checkpoint;
mod function;
mod recast;
mod values;
mod written;

pub use self::alter::Alteration;
#[cfg(feature = "lake")]
pub(crate) use self::alter::renamed;
pub use self::values::NewColumns;
