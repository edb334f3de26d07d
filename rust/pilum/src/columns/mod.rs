//! Changes to the schema. None rewrites stored data: a new column gets files of its own, and the rest is metadata.

mod add;
mod alter;
mod checkpoint;
mod function;
mod values;

pub use self::alter::Alteration;
#[cfg(feature = "lake")]
pub(crate) use self::alter::renamed;
pub use self::values::NewColumns;
