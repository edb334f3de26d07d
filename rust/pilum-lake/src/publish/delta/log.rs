//! The files of the published `_delta_log`.

use bytes::Bytes;
use pilum_core::Result;
use pilum_core::store::{Created, Entry, Location};
use pilum_table::{Publication, Snapshot, TableFormat};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::actions::{Description, publication_of};
use super::checkpoint;
use crate::publish::logs::Contents;
use crate::publish::mark::{Mark, foreign};
use crate::table::{DELTA_LOG, delta_commit};

const DIGITS_IN_NAME: usize = 20;
const LAST_CHECKPOINT: &str = "_last_checkpoint";
/// A larger commit gets a checkpoint at once, since that is quicker to read.
const LARGE_COMMIT_BYTES: usize = 1 << 20;

pub struct Log {
    root: Location,
    publication: Publication,
    /// The number of its last commit.
    last: Option<u64>,
    /// The numbers of those that it has appended.
    made: Vec<u64>,
}

impl Log {
    /// Finds how far the log of a dataset with the version `known` has come.
    pub async fn open(known: &Snapshot) -> Result<Self> {
        let publication = publication_of(known)?.publication;
        let mut log = Self { root: known.files.root.clone(), publication, last: None, made: Vec::new() };
        let number = known.version().saturating_sub(publication.first_version);

        let (has_it, has_next) = futures::try_join!(log.has(number, known), log.has(number + 1, known))?;
        log.last = if has_it || has_next {
            Some(number + u64::from(has_next))
        } else if number > 0 && log.has(number - 1, known).await? {
            Some(number - 1)
        } else {
            match commits(&log.folder().list().await?).max() {
                Some(last) => log.has(last, known).await?.then_some(last),
                None => None,
            }
        };
        Ok(log)
    }

    /// Whether it has this commit. A foreign one is an error.
    async fn has(&self, number: u64, known: &Snapshot) -> Result<bool> {
        let Some(stored) = self.commit(number).get().await? else { return Ok(false) };
        self.check_own(&stored, number, known).map(|()| true)
    }

    fn check_own(&self, stored: &[u8], number: u64, known: &Snapshot) -> Result<()> {
        match mark_in(stored) {
            Some(mark) if mark.is_own(&self.publication, number, known) => Ok(()),
            _ => Err(foreign(&self.commit(number), TableFormat::Delta)),
        }
    }

    /// The last version of the dataset that it has.
    pub fn published(&self) -> Option<u64> {
        self.last.map(|last| last + self.publication.first_version)
    }

    pub fn location(&self) -> Location {
        self.root.clone()
    }

    /// Publishes `next`, unless a rival does.
    pub async fn append(&mut self, previous: Option<&Snapshot>, next: &Snapshot) -> Result<()> {
        let number = self.last.map_or(0, |last| last + 1);
        let previous = previous.map(Description::of).transpose()?;
        let version = Description::of(next)?;
        let mark = Mark::new(&self.publication, number, next);
        let commit = Bytes::from(version.commit(previous.as_ref(), &mark).await?);

        if let Created::Before(stored) = self.commit(number).create(commit.clone()).await? {
            self.check_own(&stored, number, next)?;
        }
        self.made.push(number);
        self.last = Some(number);
        if commit.len() >= LARGE_COMMIT_BYTES || number > 0 && number.is_multiple_of(checkpoint_interval(next)) {
            self.write_checkpoint(&version, number, true).await?;
        }
        Ok(())
    }

    /// Removes the commits that it has appended, unless a later table's have taken their places.
    pub async fn withdraw(&self, known: &Snapshot) -> Result<()> {
        for &number in self.made.iter().rev() {
            let stored = self.commit(number).get().await?;
            if stored.is_some_and(|stored| self.check_own(&stored, number, known).is_ok()) {
                if self.hinted().await? == Some(number) {
                    self.folder().join(LAST_CHECKPOINT).delete().await?;
                }
                self.checkpoint(number).delete().await?;
                self.commit(number).delete().await?;
            }
        }
        Ok(())
    }

    /// The number of the checkpoint that readers start from.
    async fn hinted(&self) -> Result<Option<u64>> {
        let hint = self.folder().join(LAST_CHECKPOINT).get().await?;
        Ok(hint.and_then(|hint| serde_json::from_slice::<Json>(&hint).ok()?["version"].as_u64()))
    }

    async fn write_checkpoint(&self, version: &Description<'_>, number: u64, is_hinted: bool) -> Result<()> {
        let (bytes, actions) = checkpoint::encode(version).await?;
        self.checkpoint(number).create(bytes.into()).await?;
        if is_hinted {
            let hint = json!({ "version": number, "size": actions });
            self.folder().join(LAST_CHECKPOINT).put(hint.to_string().into()).await?;
        }
        Ok(())
    }

    /// Makes the log start at `oldest`, and returns the files that it no longer needs, oldest first.
    pub async fn expire(&self, oldest: &Snapshot, dry_run: bool) -> Result<Vec<Entry>> {
        let first = oldest.version() - self.publication.first_version;
        let mut files = self.folder().list().await?;
        let checkpoint = self.checkpoint(first);
        let has_checkpoint = files.iter().any(|file| file.name() == checkpoint.name());

        // An earlier cleanup, which then failed, may have made the log start later still.
        if !dry_run && commits(&files).any(|number| number == first) {
            let is_hint_stale = self.hinted().await? < Some(first);
            if is_hint_stale || !has_checkpoint {
                self.write_checkpoint(&Description::of(oldest)?, first, is_hint_stale).await?;
            }
        }
        files.retain(|file| number_of(file).is_some_and(|number| number < first));
        files.sort_by_key(number_of);
        Ok(files)
    }

    fn folder(&self) -> Location {
        self.root.join(DELTA_LOG)
    }

    fn commit(&self, number: u64) -> Location {
        delta_commit(&self.root, number as i64)
    }

    fn checkpoint(&self, number: u64) -> Location {
        self.folder().join(&format!("{number:020}.checkpoint.parquet"))
    }
}

pub async fn contents(root: &Location) -> Result<Contents> {
    let mut files = root.join(DELTA_LOG).list().await?;
    files.sort_by_key(number_of);
    files.retain(|file| number_of(file).is_some() || file.name() == LAST_CHECKPOINT);
    let Some(number) = commits(&files).max() else {
        // Pilum never leaves a checkpoint without a commit.
        let last = files.iter().rfind(|file| number_of(file).is_some()).map(|file| (file.location.clone(), None));
        return Ok(Contents { files, last });
    };

    let file = delta_commit(root, number as i64);
    let mark = file.get().await?.and_then(|stored| mark_in(&stored)).filter(|mark| mark.number == number);
    Ok(Contents { files, last: Some((file, mark)) })
}

/// A checkpoint costs its writer as much as the table has files, and spares a reader the commits before it. With one
/// commit for about a hundred files between two, neither pays much more than they must.
fn checkpoint_interval(snapshot: &Snapshot) -> u64 {
    10u64.pow((snapshot.totals().fragments / 100).clamp(10, 1000).ilog10())
}

fn number_of(file: &Entry) -> Option<u64> {
    file.name().split_once('.').filter(|(digits, _)| digits.len() == DIGITS_IN_NAME)?.0.parse().ok()
}

fn commits(files: &[Entry]) -> impl Iterator<Item = u64> {
    files.iter().filter(|file| file.name().get(DIGITS_IN_NAME..) == Some(".json")).filter_map(number_of)
}

fn mark_in(commit: &[u8]) -> Option<Mark> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Action {
        commit_info: Info,
    }
    #[derive(Deserialize)]
    struct Info {
        pilum: Mark,
    }
    let first: Action = serde_json::from_slice(commit.split(|&byte| byte == b'\n').next()?).ok()?;
    Some(first.commit_info.pilum)
}
