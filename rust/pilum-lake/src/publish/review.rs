//! Decides, before a version is committed, how the formats will describe it and which fragments they cannot.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use pilum_core::Result;
use pilum_table::{Draft, FieldId, Fragment, FragmentId, Publications, Snapshot};

use super::columns::{self, Column};
use super::fit::{Judge, Misfit};
use super::{delta, iceberg};

const FOOTERS_AT_ONCE: usize = 32;

/// What must be done to a draft so that it can be published.
pub struct Review {
    /// How it is to be described.
    pub publications: Publications,
    /// The fragments to write again, in dataset order.
    pub misfits: Vec<(Arc<Fragment>, Misfit)>,
    /// The names that new files must have for some fields, in place of the dataset's.
    pub stored_names: BTreeMap<FieldId, String>,
    /// The others that were looked at. Only they can lack a copy of their deleted rows.
    pub examined: Vec<Arc<Fragment>>,
}

/// The fragments that are being looked at.
pub(super) struct Examined<'a> {
    pub draft: &'a Draft,
    pub columns: &'a [Column],
    /// Whether they are all the draft's, rather than those that it has changed.
    pub is_whole: bool,
    fragments: Vec<Arc<Fragment>>,
    misfits: BTreeMap<FragmentId, Misfit>,
}

impl Review {
    /// Reviews `draft`, which was made of `latest`. It is an error if a format lacks the type of a column.
    pub async fn of(latest: Option<&Snapshot>, draft: &Draft) -> Result<Self> {
        let columns = columns::of(&draft.schema);
        let formats = draft.publications.formats();
        formats.iter().try_for_each(|&format| columns::check(&columns, format))?;

        let mut publications = Publications::clone(&draft.publications);
        // Iceberg's paths are absolute, so a dataset that was moved or copied is described anew.
        let mut has_moved = false;
        if let Some(iceberg) = &mut publications.iceberg
            && iceberg.has_moved(&draft.files)
        {
            iceberg.location = draft.files.root.uri().into();
            has_moved = true;
        }

        // What was judged under fewer formats must be judged again.
        let judged = latest.filter(|latest| formats.iter().all(|&format| latest.publications.has(format)));
        let (before, changed) = match judged {
            Some(latest) => draft.unshared_fragments(latest).await?,
            None => (Vec::new(), draft.all_fragments().await?),
        };
        let is_whole = judged.is_none_or(|latest| !latest.schema.same_fields(&draft.schema))
            || has_moved
            || draft.changes().replaced
            || publications.iceberg.is_some() && iceberg::dictionaries::depends_on_all(draft)
            || publications.delta.as_ref().is_some_and(|delta| delta::depends_on_all(delta, draft, &changed));
        let fragments = if is_whole { draft.all_fragments().await? } else { changed.clone() };

        let mut examined = Examined { draft, columns: &columns, is_whole, fragments, misfits: BTreeMap::new() };
        let judge = Judge { files: &draft.files, columns: &columns, formats: &formats };
        examined.judge(&judge, &before, &changed).await?;
        if let Some(iceberg) = &mut publications.iceberg {
            iceberg::map_names(iceberg, &mut examined)?;
        }
        let mut stored_names = BTreeMap::new();
        if let Some(delta) = &mut publications.delta {
            let previous = latest.filter(|latest| latest.publications.delta.is_some());
            delta::plan(delta, previous.map(|previous| &*previous.schema), &mut examined);
            stored_names = delta::stored_names(delta);
        }

        if publications.iceberg.is_some() {
            iceberg::dictionaries::reject_mixed(&mut examined);
        }

        let fitting = examined.fitting().cloned().collect();
        let with_misfit = |fragment: &Arc<Fragment>| Some((fragment.clone(), *examined.misfits.get(&fragment.id)?));
        let misfits = examined.fragments.iter().filter_map(with_misfit).collect();
        Ok(Self { publications, misfits, stored_names, examined: fitting })
    }
}

impl Examined<'_> {
    /// All of them, in dataset order.
    pub fn all(&self) -> &[Arc<Fragment>] {
        &self.fragments
    }

    /// Those that are not to be written again, so far. Each has one file.
    pub fn fitting(&self) -> impl Iterator<Item = &Arc<Fragment>> {
        self.fragments.iter().filter(|fragment| !self.misfits.contains_key(&fragment.id))
    }

    /// Marks each fitting fragment for which `fails` is true as a `misfit`, so that it is written again.
    pub fn reject(&mut self, misfit: Misfit, mut fails: impl FnMut(&Fragment) -> bool) {
        let failing = Vec::from_iter(self.fitting().filter(|fragment| fails(fragment)).map(|fragment| fragment.id));
        self.misfits.extend(failing.into_iter().map(|id| (id, misfit)));
    }

    /// Reads the footers of only those files that are among `changed`, and were not there `before`.
    async fn judge(&mut self, judge: &Judge<'_>, before: &[Arc<Fragment>], changed: &[Arc<Fragment>]) -> Result<()> {
        self.misfits.extend(self.fragments.iter().filter_map(|fragment| Some((fragment.id, judge.misfit(fragment)?))));

        let known =
            HashSet::<_>::from_iter(before.iter().flat_map(|old| &old.files).map(|old| (&old.path, &old.origin)));
        let fitting = changed.iter().filter(|fragment| !self.misfits.contains_key(&fragment.id));
        let new = fitting.filter(|fragment| !known.contains(&(&fragment.files[0].path, &fragment.files[0].origin)));
        let (ids, reads): (Vec<_>, Vec<_>) = new.map(|new| (new.id, judge.misfit_of_footer(&new.files[0]))).unzip();
        let found: Vec<_> = futures::stream::iter(reads).buffered(FOOTERS_AT_ONCE).try_collect().await?;
        self.misfits.extend(ids.into_iter().zip(found).filter_map(|(id, misfit)| Some((id, misfit?))));
        Ok(())
    }
}
