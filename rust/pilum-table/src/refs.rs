//! What holds versions against cleanup, and what cleanup has given up: tags, pins and the boundary.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use pilum_core::store::{Created, Entry, Location};
use pilum_core::{Error, Result, pool};
use uuid::Uuid;

use crate::cleanup::is_past_grace;
use crate::{Snapshot, Table};

const TAGS: &str = "_refs/tags";
/// Empty files, each named by a version and a random id.
const PINS: &str = "_refs/pins";
/// Empty files, each named by a version. The highest counts, so rival cleanups cannot lower it.
const BOUNDARY: &str = "_refs/boundary";
const LONGEST_TAG: usize = 200;

fn is_tag(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    (1..=LONGEST_TAG).contains(&name.len()) && name.bytes().all(allowed) && !name.starts_with('.')
}

/// The version on two lines, so that no flipped bit gives another.
fn tag_text(version: u64) -> String {
    format!("{version}\n{version}")
}

/// Format 1 has only the first line.
fn version_in_tag(text: &str) -> Option<u64> {
    let version = text.split('\n').next()?.parse().ok()?;
    (text == tag_text(version) || text == version.to_string()).then_some(version)
}

fn number_of(entry: &Entry) -> Option<u64> {
    entry.name().split('-').next()?.parse().ok()
}

impl Table {
    fn tag(&self, name: &str) -> Result<Location> {
        if !is_tag(name) {
            let rule =
                format!("1 to {LONGEST_TAG} ASCII letters, digits, dots, dashes and underscores, with no dot first");
            return Err(Error::invalid(format!("a tag is {rule}, not {name:.250?}")));
        }
        Ok(self.root().join(TAGS).join(name))
    }

    async fn read_tag(&self, tag: &Location) -> Result<Option<u64>> {
        let version = |bytes: bytes::Bytes| version_in_tag(str::from_utf8(&bytes).ok()?);
        tag.get().await?.map(|text| version(text).ok_or_else(|| Error::damaged(tag, "it holds no version"))).transpose()
    }

    /// Each tag with its version.
    pub async fn tags(&self) -> Result<BTreeMap<String, u64>> {
        let mut tags = BTreeMap::new();
        for entry in self.root().join(TAGS).list().await?.iter().filter(|entry| is_tag(entry.name())) {
            tags.extend(self.read_tag(&entry.location).await?.map(|version| (entry.name().into(), version)));
        }
        Ok(tags)
    }

    /// The version that a tag names.
    pub async fn tagged(&self, name: &str) -> Result<u64> {
        self.read_tag(&self.tag(name)?)
            .await?
            .ok_or_else(|| Error::NotFound(format!("there is no tag {name:?} at {}", self.root())))
    }

    /// Tags a version, which cleanup then keeps. With `replace` the tag must exist, and without it must not.
    pub async fn set_tag(&self, name: &str, version: u64, replace: bool) -> Result<()> {
        let tag = self.tag(name)?;
        let text = tag_text(version).into_bytes();
        self.writable_latest().await?;

        let taken = || Error::Conflict(format!("the tag {name:?} exists; update it, or delete it first"));
        if replace {
            self.tagged(name).await?;
        } else if tag.stamp().await?.is_some() {
            return Err(taken());
        }

        let put = |_| async {
            pool::hold_interrupts().await;
            if !replace {
                let is_anothers =
                    matches!(tag.create(text.clone().into()).await?, Created::Before(stored) if stored != text);
                return if is_anothers { Err(taken()) } else { Ok(()) };
            }
            match tag.put(text).await {
                // The store's reply may have been lost.
                Err(_) if self.read_tag(&tag).await? == Some(version) => Ok(()),
                outcome => outcome,
            }
        };
        self.pinned(version, put).await
    }

    /// Removes a tag.
    pub async fn delete_tag(&self, name: &str) -> Result<()> {
        self.tagged(name).await?;
        self.writable_latest().await?;
        pool::hold_interrupts().await;
        self.tag(name)?.delete().await
    }

    /// Runs `work` on a version while no cleanup can remove it.
    ///
    /// The pin is stored before the boundary is read, and cleanup stores the boundary before it reads the pins. So one
    /// of the two sees the other.
    pub async fn pinned<T, F: Future<Output = Result<T>>>(
        &self,
        version: u64,
        work: impl FnOnce(Arc<Snapshot>) -> F,
    ) -> Result<T> {
        let pin = self.root().join(&format!("{PINS}/{version}-{}", Uuid::new_v4().simple()));
        pin.put(Vec::new()).await?;
        let outcome = match self.version(version).await {
            Ok(snapshot) => work(snapshot).await,
            Err(failure) => Err(failure),
        };
        if let Err(cause) = pin.delete().await {
            tracing::warn!(%cause, "could not remove a pin");
        }
        outcome
    }

    /// The versions that tags and pins hold.
    pub(crate) async fn held_versions(&self) -> Result<BTreeSet<u64>> {
        let mut held = BTreeSet::new();
        // A pin and a tag hand a version over to each other, and one pass could miss both.
        for _ in 0..2 {
            let pins = self.root().join(PINS).list().await?;
            held.extend(pins.iter().filter(|pin| !is_past_grace(pin.modified)).filter_map(number_of));
            held.extend(self.tags().await?.into_values());
        }
        Ok(held)
    }

    /// At or below this version, only tagged ones open. It is 0 before any cleanup.
    pub(crate) async fn boundary(&self) -> Result<u64> {
        Ok(self.root().join(BOUNDARY).list().await?.iter().filter_map(number_of).max().unwrap_or(0))
    }

    pub(crate) async fn raise_boundary(&self, version: u64) -> Result<()> {
        self.root().join(&format!("{BOUNDARY}/{version}")).put(Vec::new()).await
    }

    /// Boundaries below `boundary`, and the pins of writers that died.
    pub(crate) async fn spent_refs(&self, boundary: u64) -> Result<Vec<Entry>> {
        let mut spent = self.root().join(BOUNDARY).list().await?;
        let pins = self.root().join(PINS).list().await?;
        spent.retain(|entry| number_of(entry).is_some_and(|version| version < boundary));
        Ok(spent.into_iter().chain(pins.into_iter().filter(|pin| is_past_grace(pin.modified))).collect())
    }
}
