//! The table format: manifests, immutable snapshots, and the commit that turns one snapshot into the next.
//!
//! This crate knows nothing of SQL or of what is inside an index.

mod commit;
mod deletions;
mod fragment;
mod index;
mod manifest;
mod operation;
mod schema;
mod snapshot;
mod table;

pub use fragment::{DataFile, Deletions, Fragment, FragmentId, Layout, Origin, Source, StoredFile};
pub use index::{Index, Segment};
pub use operation::{Operation, WriteMode};
pub use schema::{FieldId, Schema};
pub use snapshot::Snapshot;
pub use table::{Folder, Table};
