//! How a file is written.

/// The size that data pages aim for, before compression. Reading one value decodes one page.
pub const DEFAULT_PAGE_SIZE: usize = 4096;

/// How one file is written.
#[derive(Debug, Clone)]
pub struct WriteOptions {
    /// The bytes that a page aims for. By default the writer chooses for each column.
    pub page_size: Option<usize>,
    /// How pages are compressed.
    pub codec: Codec,
    /// How geometries are marked.
    pub geoparquet: GeoParquet,
    /// A dataset's id for each column and struct field, depth first. Parquet's field ids are made from them.
    pub field_ids: Option<Vec<u32>>,
    /// Whether only Pilum finds the file's Arrow schema. Readers of tables take that for the table's, and may refuse it.
    pub hides_arrow_schema: bool,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self {
            page_size: None,
            codec: Codec::Auto,
            geoparquet: GeoParquet::V1_1,
            field_ids: None,
            hides_arrow_schema: false,
        }
    }
}

/// How pages are compressed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Codec {
    /// For each column chunk, by whichever codec saves enough to pay for its time.
    #[default]
    Auto,
    /// All by Zstandard.
    Zstd,
    /// All by Snappy.
    Snappy,
    /// Not at all.
    None,
}

/// The version of GeoParquet that geometries are written in.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum GeoParquet {
    /// As binary columns that the `geo` metadata describes, which every engine opens.
    #[default]
    V1_1,
    /// Also with Parquet's `GEOMETRY` or `GEOGRAPHY` type.
    V2_0,
}
