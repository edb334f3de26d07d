//! Tests of `pilum-parquet` through its public items.

mod damage;
mod large_pages;
mod layout;
mod paths;
mod samples;
mod split_rows;
