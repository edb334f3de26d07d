//! The planner: pure functions from a filter's text to what must be read. It does no I/O.
//!
//! 1. [`Planner`] parses and validates SQL, and normalises it into a [`Filter`].
//! 2. [`Choice`] dispatches the filter's leaves to indexes, and chooses between them and the scan by cost.
//! 3. [`Filter::select`] turns what is [`Known`] from indexes and statistics into the rows to read.
//! 4. [`Filter::evaluate`] checks those rows.
//!
//! This crate is a part of `pilum`, and may change in any release.

mod box_leaf;
mod choice;
mod composite;
mod cost;
mod describe;
mod dispatch;
mod expression;
mod filter;
mod json;
mod key_columns;
mod known;
mod normalise;
mod order;
mod param;
mod planner;
pub mod sql;
mod text_leaf;

pub use choice::{Choice, ChoiceOptions, IndexUse, Probe};
pub use composite::Lookup;
pub use cost::Storage;
pub use dispatch::{IndexEntry, IndexTable, SegmentEntry};
pub use expression::{Columns, Expression};
pub use filter::{Filter, Leaf, Role};
pub use json::JsonPath;
pub use key_columns::KeyColumns;
pub use known::{Known, Selection};
pub use order::{OrderedRuns, SortColumn};
pub use param::{Param, Params};
pub use planner::{Planner, Projection};
