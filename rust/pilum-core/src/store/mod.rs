//! Storage: where files are, how they are written durably, and reads that are counted.

mod counters;
mod file;
mod location;
mod upload;

pub use counters::{Counters, Counts};
pub use file::{File, FileId, FileKind};
pub use location::{Location, Stamp};
pub use upload::Upload;
