//! Keeps the primary key in every commit, so that no operation needs to know of it.

use std::sync::Arc;

use pilum_core::{Error, Result};
use pilum_table::{Draft, FieldId, Fragment, Index, IndexDefinition, NewSegments, Snapshot};

use super::check::{find_breach, find_breach_by};
use super::{fields_of, resolve};
use crate::facts::field_names;
use crate::segments;
use crate::snapshot::{OpenSnapshot, known_kind};
use crate::transaction::Transaction;

const KIND: &str = "BTREE";

/// The guard of one transaction. After a lost race, a key that is being set is checked only in what rivals have changed.
#[derive(Default)]
pub(crate) struct KeyGuard {
    /// A draft with no rows of its own, in which the key was found to hold.
    proved: Option<Snapshot>,
    /// The segments over those rows, if any were built.
    built: Option<NewSegments>,
}

impl KeyGuard {
    /// Gives `draft` the key that is `asked` for, or else the key of `latest`, from which it was made.
    ///
    /// Fails if a live row of `draft` has a null or a repeated key.
    pub async fn enforce(
        &mut self,
        transaction: &Transaction,
        latest: Option<&Snapshot>,
        asked: Option<&[String]>,
        draft: &mut Draft,
    ) -> Result<()> {
        let fields = match (asked, latest.filter(|latest| latest.primary_key().is_some())) {
            (Some(names), _) => resolve(&draft.schema, names)?,
            (None, Some(latest)) => kept_fields(latest, draft)?,
            (None, None) => fields_of(draft),
        };
        if fields.is_empty() {
            draft.set_primary_key(None);
            return Ok(());
        }

        let is_new = fields != fields_of(draft);
        if is_new {
            self.add_key(transaction, &fields, draft).await?;
        }
        let suspects = self.suspects(draft, is_new).await?;
        if suspects.as_ref().is_some_and(Vec::is_empty) {
            return Ok(());
        }

        let open = OpenSnapshot::new(transaction.table.clone(), Arc::new(Snapshot::clone(draft)))?;
        let breach = match suspects {
            Some(suspects) => find_breach_by(&open, &suspects).await?,
            None => find_breach(&open).await?,
        };
        if let Some(breach) = breach {
            return Err(Error::invalid(format!("{breach}; nothing was changed")));
        }

        self.proved = (is_new && has_no_rows_of_its_own(draft)).then(|| Snapshot::clone(draft));
        Ok(())
    }

    /// The fragments in which the key is not known to hold; `None` for all.
    async fn suspects(&self, draft: &Draft, is_new: bool) -> Result<Option<Vec<Arc<Fragment>>>> {
        let proved = self.proved.as_ref().filter(|proved| fields_of(proved) == fields_of(draft));
        match (proved, draft.with_new_keys()) {
            (Some(proved), _) if is_new => draft.changed_since(proved).await.map(Some),
            (_, Some(ids)) if !is_new && ids.is_empty() => Ok(Some(Vec::new())),
            (_, Some(ids)) if !is_new => draft.fragments_by_id(&ids).await.map(Some),
            _ => Ok(None),
        }
    }

    /// Makes a btree on `fields` the key. If there is none, it builds one.
    async fn add_key(&mut self, transaction: &Transaction, fields: &[FieldId], draft: &mut Draft) -> Result<()> {
        let wanted = IndexDefinition {
            kind: KIND.into(),
            version: 1,
            field: fields[0],
            further_fields: fields[1..].into(),
            ..IndexDefinition::default()
        };
        let serves = |index: &&Index| index.kind == KIND && index.has_keys_of(&wanted) && known_kind(index).is_some();
        if let Some(name) = draft.indices.iter().find(serves).map(|index| index.name.clone()) {
            draft.set_primary_key(Some(&name));
            return Ok(());
        }

        let index = draft.create_index(&wanted, false)?;
        draft.set_primary_key(Some(&index.name));
        let built = match self.built.take().filter(|built| built.index == index) {
            Some(built) => built,
            None => segments::build(transaction, draft, &index, draft.all_fragments().await?).await?,
        };
        draft.add_segments(&built).await?;
        self.built = has_no_rows_of_its_own(draft).then_some(built);
        Ok(())
    }
}

/// Only the work on such a draft is reused after a lost race, since the ids of new fragments may then change.
fn has_no_rows_of_its_own(draft: &Draft) -> bool {
    !draft.changes().replaced && draft.changes().added.is_empty()
}

/// The fields of `draft` that are the key of `latest`. An overwrite, a restore or a cast may have them under other ids.
fn kept_fields(latest: &Snapshot, draft: &Draft) -> Result<Vec<FieldId>> {
    let fields = fields_of(latest);
    let names = field_names(&latest.schema, fields.iter().copied());
    let refusal = |what: &str| {
        let key = names.join(", ");
        Error::invalid(format!(
            "that would drop {what} of the primary key ({key}); first remove the key with set_primary_key"
        ))
    };

    let has_fields = fields.iter().all(|&id| draft.schema.node(id).is_some());
    match (has_fields, draft.changes().replaced) {
        (true, false) if fields_of(draft) != fields => Err(refusal("the index")),
        (true, _) => Ok(fields),
        (false, true) if names.iter().all(|name| draft.schema.fields().named(name).is_some()) => {
            resolve(&draft.schema, &names)
        }
        (false, false) if fields_of(draft).len() == fields.len() => Ok(fields_of(draft)),
        (false, _) => Err(refusal("a column")),
    }
}
