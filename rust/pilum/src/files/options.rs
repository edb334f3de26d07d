//! How new files are written: as the dataset's config says, unless the call says otherwise.

use pilum_core::{Error, Result};
use pilum_parquet::WriteOptions;
use pilum_table::{Schema, Snapshot};

use crate::config::{Config, check_page_size};

/// How large a call wants new files and their pages to be.
#[derive(Debug, Clone, Copy)]
pub(crate) struct FileSizes {
    pub rows: u64,
    pub page: Option<usize>,
}

impl Default for FileSizes {
    fn default() -> Self {
        Self { rows: 1 << 20, page: None }
    }
}

impl FileSizes {
    /// An error calls the rows by the caller's name for them.
    pub fn check(self, rows_option: &str) -> Result<()> {
        if !(1..=u32::MAX.into()).contains(&self.rows) {
            return Err(Error::invalid(format!("{rows_option} must be from 1 to {}, not {}", u32::MAX, self.rows)));
        }
        self.page.map(check_page_size).transpose().map(drop)
    }
}

/// All that decides how rows of one schema become files.
#[derive(Debug, Clone)]
pub(crate) struct FileOptions {
    /// The most in one file.
    pub rows: u64,
    /// The columns whose order the rows are put in. With none, they stay as they come.
    pub order: Vec<String>,
    pub parquet: WriteOptions,
}

impl FileOptions {
    pub fn new(config: &Config, schema: &Schema, sizes: FileSizes) -> Self {
        let parquet = WriteOptions {
            page_size: sizes.page.or(config.page_size),
            codec: config.codec,
            geoparquet: config.geoparquet,
            field_ids: Some(schema.ids().to_vec()),
            hides_arrow_schema: false,
        };
        Self { rows: sizes.rows, order: config.order_of(schema), parquet }
    }

    /// For rows with the columns of `snapshot`.
    pub fn of(snapshot: &Snapshot, sizes: FileSizes) -> Self {
        Self::new(&Config::of(&snapshot.config), &snapshot.schema, sizes)
    }
}
