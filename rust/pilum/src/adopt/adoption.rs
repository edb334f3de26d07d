//! An adoption or a sync that is ready to commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use pilum_core::store::Location;
use pilum_core::{Error, Result};
use pilum_table::{Draft, FragmentIds, Index, LedgerEntry, NewRows, NewSegments, Schema, Snapshot, Source, TableState};

use super::difference::Difference;
use super::{Goal, Request};
use crate::config::follow_renames;
use crate::files::recheck;
use crate::snapshot::{OpenSnapshot, known_kind};
use crate::transaction::{Change, Transaction};
use crate::upkeep::Upkeep;
use crate::{WriteMode, geometry, segments};

/// What the new files join.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Start {
    /// Nothing, as a write in this mode does.
    Anew(WriteMode),
    /// All that the dataset has.
    Append,
    /// What is left after a [`Difference`].
    Sync,
    /// The dataset's indexes, but none of its rows.
    Refill,
}

impl Start {
    /// That of `request`, where `base` is the version that it keeps, if there is one.
    pub fn of(request: &Request, base: Option<&Snapshot>) -> Self {
        match request.goal {
            Goal::Overwrite => Self::Anew(WriteMode::Overwrite),
            _ if base.is_none() => Self::Anew(WriteMode::Create),
            Goal::Append => Self::Append,
            _ => Self::Sync,
        }
    }
}

pub(super) struct Adoption {
    start: Start,
    /// The new files, with the columns that the dataset is to have.
    pub rows: NewRows,
    /// One for each of their fragments.
    entries: Vec<LedgerEntry>,
    /// For an append, only what it adds to the dataset's source.
    source: Source,
    difference: Difference,
    pub config: BTreeMap<String, String>,
    /// Segments over earlier fragments, in place of those that the sync has outdated.
    rebuilt: Option<Vec<NewSegments>>,
    upkeep: Upkeep,
}

impl Adoption {
    pub fn new(start: Start, rows: NewRows, entries: Vec<LedgerEntry>, source: Source, difference: Difference) -> Self {
        Self {
            start,
            rows,
            entries,
            source,
            difference,
            config: BTreeMap::new(),
            rebuilt: None,
            upkeep: Upkeep::default(),
        }
    }

    /// The snapshot that a commit on `base` would make, but for its indexes; or `None` if there is nothing to commit.
    pub async fn rehearse(&self, base: &Snapshot) -> Result<Option<Snapshot>> {
        if self.changes_nothing_in(base) {
            return Ok(None);
        }
        let (mut draft, entries) = self.prepare(base).await?;
        self.add_files(&mut draft, entries).await?;
        Ok(Some(draft.into_uncommitted(base.header.clone())))
    }

    /// Whether what was found by comparing the source with `base` holds for `latest` too.
    async fn holds_for(&self, base: &Snapshot, latest: &Snapshot) -> Result<bool> {
        let has_same_columns =
            base.schema.same_fields(&latest.schema) && base.next_field_id() == latest.next_field_id();
        if !has_same_columns {
            return Ok(false);
        }

        Ok(match self.start {
            Start::Sync => base.source == latest.source && self.difference.holds_for(base, latest).await?,
            _ => base.followed() == latest.followed(),
        })
    }

    fn changes_nothing_in(&self, latest: &Snapshot) -> bool {
        // A marker only spares some reading, and the location of plain files is only for show.
        let table = |source: &Source| {
            source.table.clone().map(|table| (source.location.clone(), TableState { marker: String::new(), ..table }))
        };
        let is_same = |known: &Source| known.patterns == self.source.patterns && table(known) == table(&self.source);
        self.start == Start::Sync
            && self.rows.fragments.is_empty()
            && self.difference.is_empty()
            && latest.source.as_deref().is_some_and(is_same)
            && self.config.iter().all(|(key, value)| latest.config.get(key) == Some(value))
    }

    /// The version after `latest` that the new files are to join, and the other entries that its ledger is to get.
    async fn prepare(&self, latest: &Snapshot) -> Result<(Draft, Vec<LedgerEntry>)> {
        let mut draft = match self.start {
            Start::Anew(mode) => return Ok((mode.begin(latest, &self.rows.schema)?, Vec::new())),
            Start::Append => latest.next("append"),
            Start::Sync => latest.next("sync"),
            Start::Refill => latest.emptied("sync")?,
        };
        let entries = self.difference.apply(&mut draft).await?;

        if self.start == Start::Refill {
            geometry::set_schema(&mut draft, self.rows.schema.clone()).await?;
        } else if !self.rows.schema.same_fields(&latest.schema) {
            geometry::set_schema(&mut draft, geometry::widened_for(&self.rows.schema, latest.schema.arrow())?).await?;
        }
        drop_unfit_indexes(&mut draft)?;
        follow_renames(&mut draft, &latest.schema);
        Ok((draft, entries))
    }

    async fn add_files(&self, draft: &mut Draft, mut entries: Vec<LedgerEntry>) -> Result<()> {
        draft.config_mut().extend(self.config.clone());
        let rows = geometry::fit(draft, &self.rows).await?;
        let source = self.source_in(draft, &rows.schema);
        let ids = draft.append(rows).await?;

        entries.extend(self.entries.iter().zip(ids).map(|(entry, fragment)| LedgerEntry { fragment, ..entry.clone() }));
        draft.set_source(source);
        draft.add_to_ledger(entries).await
    }

    /// The source to record in `draft`. `fitted` is the schema of the new rows, with the ids that `draft` gave them.
    fn source_in(&self, draft: &Draft, fitted: &Schema) -> Source {
        let mut source = self.source.clone();
        for id in source.field_ids.values_mut() {
            *id = self.rows.schema.node(*id).map_or(*id, |node| fitted.ids()[node]);
        }
        if let Some(earlier) = draft.source.as_deref().filter(|_| self.start == Start::Append) {
            source.patterns.retain(|pattern| !earlier.patterns.contains(pattern));
            source.patterns.splice(0..0, earlier.patterns.iter().cloned());
            source.field_ids = earlier.field_ids.clone().into_iter().chain(source.field_ids).collect();
        }
        source
    }

    /// Gives the new rows their segments. A few rows of a folder wait for upkeep, unless they replace others.
    async fn index_new_rows(&mut self, transaction: &Transaction, draft: &Draft) -> Result<()> {
        if self.source.table.is_some() || self.start == Start::Refill || !self.difference.removed.is_empty() {
            segments::cover_rewritten(transaction, draft, &mut self.rows).await
        } else {
            segments::cover_if_many(transaction, draft, &mut self.rows).await
        }
    }

    /// Indexes again the earlier rows that `draft` has taken out of an index of `latest`.
    async fn reindex(&mut self, transaction: &Transaction, draft: &mut Draft, latest: &Snapshot) -> Result<()> {
        if self.rebuilt.is_none() {
            let doubted = FragmentIds::from_iter(self.difference.doubted.iter().copied());
            let mut rebuilt = Vec::new();
            for index in &draft.indices {
                let was_emptied = latest.indices.iter().all(|earlier| earlier.id != index.id);
                let mut fragments =
                    if was_emptied { draft.all_fragments().await? } else { draft.fragments_by_id(&doubted).await? };
                // The id of a fragment that has just come may change after a lost race.
                fragments.retain(|fragment| !draft.changes().added.contains(fragment.id));
                rebuilt.push(segments::build_accepted(transaction, draft, index, fragments).await?.0);
            }
            self.rebuilt = Some(rebuilt);
        }
        for new in self.rebuilt.iter().flatten().filter(|new| !new.segments.is_empty()) {
            draft.add_segments(new).await?;
        }
        Ok(())
    }
}

/// Drops each index whose column has come to have a type that its kind cannot index.
fn drop_unfit_indexes(draft: &mut Draft) -> Result<()> {
    let is_unfit =
        |index: &&Index| known_kind(index).is_some_and(|kind| segments::check_fit(kind, index, &draft.schema).is_err());
    let names = Vec::from_iter(draft.indices.iter().filter(is_unfit).map(|index| index.name.clone()));
    names.iter().try_for_each(|name| draft.drop_index(name))
}

impl Change for Adoption {
    fn edits_rows(&self) -> bool {
        false
    }

    async fn apply(&mut self, transaction: &Transaction, latest: &Arc<OpenSnapshot>) -> Result<Option<Draft>> {
        let is_anew = matches!(self.start, Start::Anew(_));
        match transaction.base.as_deref() {
            _ if is_anew => {}
            Some(base) if self.holds_for(base, latest).await? => {}
            _ => return Err(Error::Conflict("other writers keep changing what is being adopted; try again".into())),
        }
        let rechecks = self.start == Start::Sync && latest.totals.unchecked_files > 0;
        if self.changes_nothing_in(latest) && !rechecks {
            return Ok(None);
        }

        let (mut draft, entries) = self.prepare(latest).await?;
        if is_anew {
            self.add_files(&mut draft, entries).await?;
            return Ok(Some(draft));
        }
        if rechecks {
            recheck(&mut draft).await?;
        }
        self.reindex(transaction, &mut draft, latest).await?;
        self.index_new_rows(transaction, &draft).await?;
        self.add_files(&mut draft, entries).await?;
        Ok(Some(self.upkeep.added_to(draft, transaction, latest).await))
    }

    async fn create(&mut self, root: &Location) -> Result<Draft> {
        let mut draft = Draft::create(root.clone(), &self.rows.schema)?;
        self.add_files(&mut draft, Vec::new()).await?;
        Ok(draft)
    }
}
