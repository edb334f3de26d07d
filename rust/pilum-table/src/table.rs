use pilum_core::Result;
use pilum_core::store::{File, FileKind, Location};
use uuid::Uuid;

use crate::{DataFile, Origin};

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
    pub(crate) const ALL: [Self; 4] = [Self::Data, Self::Indices, Self::Pages, Self::Deletions];

    /// The folder's name.
    pub fn name(self) -> &'static str {
        self.name_and_suffix().0
    }

    /// A path in this folder that no file has had.
    pub fn new_path(self) -> String {
        let (name, suffix) = self.name_and_suffix();
        format!("{name}/{}.{suffix}", Uuid::new_v4().simple())
    }

    /// Whether Pilum could have given this name to a file here, or to the temporary file that was to become one.
    pub(crate) fn made(self, name: &str) -> bool {
        let (id, suffix) = name.split('#').next().and_then(|name| name.split_once('.')).unwrap_or_default();
        id.len() == 32 && Uuid::try_parse(id).is_ok() && suffix == self.name_and_suffix().1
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
        let (location, kind) = match &file.origin {
            Origin::Written(_) => (self.root.join(&file.path), FileKind::Data),
            Origin::Adopted(stamp) => (self.root.resolve(&file.path)?, FileKind::Foreign(stamp.clone())),
        };
        Ok(File::new(location, file.size, kind, uuid.as_bytes()))
    }

    /// Any other file of the dataset with this UUID, to be read.
    pub fn stored_file(&self, uuid: Uuid, file: &crate::StoredFile, kind: FileKind) -> File {
        File::new(self.root.join(&file.path), file.size, kind, uuid.as_bytes())
    }
}
