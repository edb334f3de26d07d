//! The table format: manifests, immutable snapshots, and the commit that turns one snapshot into the next.
//!
//! This crate knows nothing of SQL, of geometries or of what is inside an index.
//! It is a part of `pilum`, and may change in any release.

mod changes;
mod cleanup;
mod commit;
mod deletions;
mod draft;
mod files;
mod fragment;
mod hint;
mod history;
mod index;
mod latest;
mod ledger;
mod manifest;
mod publication;
mod reach;
mod refs;
mod schema;
mod snapshot;
mod source;
mod summary;
mod table;
mod tree;

pub use changes::Changes;
pub use cleanup::{Cleanup, CleanupStats, Dependents};
pub use commit::Commit;
pub use deletions::{Deletion, DeletionCopy, Deletions};
pub use draft::{Draft, Filling, NewRows, Rewrite};
pub use files::{DatasetFiles, Folder, StoredFile};
pub use fragment::{DataFile, Fragment, FragmentId, Layout, Origin};
pub use index::{Index, IndexDefinition, IndexId, IndexedFragment, NewSegment, NewSegments, Segment, SegmentFile};
pub use ledger::{Fingerprint, LedgerEntry, Presence};
pub use manifest::{Part, SplitRows};
pub use publication::{ColumnMapping, DeltaPublication, IcebergPublication, Publication, Publications};
pub use schema::{FieldId, Schema};
pub use snapshot::{Header, Snapshot};
pub use source::{Source, TableFormat, TableState};
pub use summary::{Coverage, FragmentIds, Summary, Totals};
pub use table::Table;
pub use tree::{Entry, List, Tree};
