use std::sync::Arc;

use pilum_core::store::{File, FileKind, Location};
use pilum_core::{Error, Result};
use uuid::Uuid;

use crate::{DataFile, Origin, Snapshot, manifest};

const VERSIONS: &str = "_versions";
const MANIFEST_SUFFIX: &str = ".manifest";
const HINT: &str = "_refs/latest";

/// The folder of a dataset, which need not exist yet.
#[derive(Debug, Clone)]
pub struct Table {
    root: Location,
}

/// Where in a dataset a new file goes.
#[derive(Debug, Clone, Copy)]
pub enum Folder {
    /// Parquet files.
    Data,
    /// Index segments.
    Indices,
    /// Page maps of adopted files.
    Pages,
    /// Bitmaps of deleted rows.
    Deletions,
}

impl Folder {
    /// The folder's name.
    pub fn name(self) -> &'static str {
        self.name_and_suffix().0
    }

    /// A path in this folder that no file has had.
    pub fn new_path(self) -> String {
        let (name, suffix) = self.name_and_suffix();
        format!("{name}/{}.{suffix}", Uuid::new_v4().simple())
    }

    fn name_and_suffix(self) -> (&'static str, &'static str) {
        match self {
            Self::Data => ("data", "parquet"),
            Self::Indices => ("_indices", "index"),
            Self::Pages => ("_pages", "pages"),
            Self::Deletions => ("_deletions", "bitmap"),
        }
    }
}

impl Table {
    /// The dataset at `root`. This does no I/O.
    pub fn new(root: Location) -> Self {
        Self { root }
    }

    /// The folder.
    pub fn root(&self) -> &Location {
        &self.root
    }

    /// A data file of the dataset with this UUID, to be read.
    pub fn data_file(&self, uuid: Uuid, file: &DataFile) -> Result<File> {
        let (location, kind) = match file.origin {
            Origin::Written => (self.root.join(&file.path), FileKind::Data),
            Origin::Adopted { modified_ns } => (Location::parse(&file.path)?, FileKind::Foreign { modified_ns }),
        };
        Ok(File::new(location, file.size, kind, uuid.as_bytes()))
    }

    /// Any other file of the dataset with this UUID, to be read.
    pub fn stored_file(&self, uuid: Uuid, file: &crate::StoredFile, kind: FileKind) -> File {
        File::new(self.root.join(&file.path), file.size, kind, uuid.as_bytes())
    }

    /// The latest version, or `None` if there is no dataset.
    ///
    /// It starts at the hint and probes forward, so its cost does not grow with the dataset's history.
    pub async fn latest(&self) -> Result<Option<Arc<Snapshot>>> {
        let hint = self.root.join(HINT).get().await?.and_then(|text| str::from_utf8(&text).ok()?.parse().ok());
        let known = match hint {
            Some(version) if self.exists(version).await? => Some(version),
            _ => self.versions().await?.pop(),
        };
        let Some(mut version) = known else { return Ok(None) };
        while self.exists(version + 1).await? {
            version += 1;
        }
        self.version(version).await.map(Some)
    }

    /// One version.
    pub async fn version(&self, version: u64) -> Result<Arc<Snapshot>> {
        let missing = || Error::NotFound(format!("there is no version {version} of a dataset at {}", self.root));
        self.try_version(version).await?.ok_or_else(missing)
    }

    /// The numbers of all versions, oldest first.
    pub async fn versions(&self) -> Result<Vec<u64>> {
        let number = |name: &String| Some(u64::MAX - name.strip_suffix(MANIFEST_SUFFIX)?.parse::<u64>().ok()?);
        let mut versions: Vec<_> = self.root.join(VERSIONS).list().await?.iter().filter_map(number).collect();
        versions.sort_unstable();
        Ok(versions)
    }

    pub(crate) async fn try_version(&self, version: u64) -> Result<Option<Arc<Snapshot>>> {
        let location = self.manifest(version);
        let Some(bytes) = location.get().await? else { return Ok(None) };
        let snapshot = manifest::decode(bytes, &location)?;
        if snapshot.version != version {
            return Err(Error::damaged(location, format!("it holds version {}", snapshot.version)));
        }
        Ok(Some(Arc::new(snapshot)))
    }

    async fn exists(&self, version: u64) -> Result<bool> {
        Ok(self.manifest(version).stamp().await?.is_some())
    }

    /// Named so that the newest sorts first.
    pub(crate) fn manifest(&self, version: u64) -> Location {
        self.root.join(&format!("{VERSIONS}/{:020}{MANIFEST_SUFFIX}", u64::MAX - version))
    }

    /// The hint only saves work, so failing to write it does not fail a commit.
    pub(crate) async fn hint_latest(&self, version: u64) {
        if let Err(cause) = self.root.join(HINT).put(version.to_string().into_bytes()).await {
            tracing::warn!(%cause, "could not update the latest-version hint");
        }
    }
}
