//! The change record: what one commit did to the rows.

use std::collections::BTreeMap;

use pilum_core::RowRanges;

use crate::{FragmentId, FragmentIds, StoredFile};

/// What one commit did to the rows.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Changes {
    /// Whether it put other rows in place of all, as an overwrite and a restore do. The rest is then on top of that.
    pub replaced: bool,
    /// The fragments whose rows are new.
    pub added: FragmentIds,
    /// The fragments that left, whose live rows were thereby deleted.
    pub removed: FragmentIds,
    /// The rows that it deleted from fragments of the version before.
    pub deleted: BTreeMap<FragmentId, RowRanges>,
    /// The rows of fragments of the version before that it gave other values where they are.
    pub filled: BTreeMap<FragmentId, RowRanges>,
    /// The fragments that left, whose live rows only moved.
    pub moved_from: FragmentIds,
    /// The fragments that those rows moved to.
    pub moved_to: FragmentIds,
}

impl Changes {
    /// Records that the rows of the fragments `gone` are now in others. One that this commit made leaves no trace.
    pub(crate) fn record_rewrite(&mut self, gone: &FragmentIds, added: &FragmentIds, moved_to: &FragmentIds) {
        self.moved_from.add(&FragmentIds(&(&gone.0 - &self.added.0) - &self.moved_to.0));
        self.added = FragmentIds(&(&self.added.0 - &gone.0) | &added.0);
        self.moved_to = FragmentIds(&(&self.moved_to.0 - &gone.0) | &moved_to.0);
    }
}

/// Where a version's [`Changes`] are.
#[derive(Debug, Clone)]
pub(crate) enum ChangeRecord {
    /// Format 1 has none.
    Absent,
    Held(Box<Changes>),
    Stored(StoredFile),
}
