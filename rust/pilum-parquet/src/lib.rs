//! Writes Parquet laid out for random access, and reads chosen rows of any Parquet file.
//!
//! This crate knows nothing of datasets or indexes.
//! It is a part of `pilum`, and may change in any release.

mod annotation;
mod bloom;
mod bulk;
mod chunk;
mod damage;
mod dense;
mod field_numbers;
mod file_schema;
mod footer;
mod foreign;
mod geospatial;
mod hidden_bounds;
mod morsels;
mod page;
mod reader;
mod sparse;
mod statistics;
mod thrift;
mod write;

pub use annotation::{as_variant, is_annotated, with_annotations_of};
pub use bulk::DictionaryRows;
pub use morsels::Morsel;
pub use reader::{ReadPath, Reader, Recorded};
pub use statistics::RunBounds;
pub use write::{
    Codec, DEFAULT_PAGE_SIZE, GeoParquet, WriteOptions, Writer, inner_field_ids, parquet_field_id, plain_column,
    stored_schema, stored_type,
};

mod proto {
    include!(concat!(env!("OUT_DIR"), "/pilum.pages.rs"));
}
