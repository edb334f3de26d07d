//! Storage: where files are, how they are written durably, and reads that are counted.

mod cloud;
mod counters;
mod create;
mod file;
mod listing;
mod location;
mod memory;
mod upload;
mod uri;

use cloud::StorageOptions;
pub use counters::{Counters, Counts};
pub use create::Created;
pub use file::{File, FileId, FileKind, close_files};
pub use listing::{Entry, Stamp};
pub use location::Location;
pub use upload::{Upload, Uploaded};
pub use uri::Uri;
