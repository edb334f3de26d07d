//! The options of the verbs that make a new version.

use std::time::Duration;

use arrow::datatypes::DataType;
use clap::{Args, ValueEnum};

use super::values::{delimiter, duration, pair, table_format, transaction, typed};

/// What is recorded with a change of rows.
#[derive(Args)]
#[command(next_help_heading = "Commit")]
pub(crate) struct Commit {
    /// Do nothing if this application has already committed this number or a higher one
    #[arg(long, value_name = "APPLICATION=NUMBER", value_parser = transaction)]
    pub transaction: Option<(String, u64)>,
    /// Why the change is made
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    pub message: Option<String>,
}

impl From<Commit> for pilum::CommitOptions {
    fn from(commit: Commit) -> Self {
        let options = commit.message.iter().fold(Self::default(), |options, message| options.message(message));
        commit
            .transaction
            .iter()
            .fold(options, |options, (application, number)| options.transaction(application, *number))
    }
}

#[derive(Args)]
pub(crate) struct Adopt {
    /// Parquet files, folders or globs; or one Delta or Iceberg table's root, or an Iceberg metadata.json
    #[arg(required = true)]
    pub sources: Vec<String>,
    /// The dataset's path or URL
    pub dataset: String,
    /// What to do if the dataset exists. sync takes up the files that were added, changed or removed
    #[arg(long, default_value = "create", ignore_case = true)]
    pub mode: AdoptMode,
    /// A Delta version or an Iceberg snapshot id [default: the table as it is now]
    #[arg(long, value_name = "VERSION", allow_hyphen_values = true)]
    pub source_version: Option<i64>,
    /// Do not merge the small fragments and segments that earlier writes left
    #[arg(long)]
    pub no_auto_optimize: bool,
    /// A setting to store with the dataset, such as compression=zstd; see pilum config --help
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub config: Vec<(String, String)>,
    #[command(flatten)]
    pub commit: Commit,
}

#[derive(Args)]
pub(crate) struct Synchronise {
    /// The dataset's path or URL
    pub dataset: String,
    /// What to mirror, as when the source has moved; given as to adopt [default: the source that the dataset remembers]
    pub sources: Vec<String>,
    /// A Delta version or an Iceberg snapshot id [default: the table as it is now]
    #[arg(long, value_name = "VERSION", allow_hyphen_values = true, conflicts_with = "watch")]
    pub source_version: Option<i64>,
    /// Give the dataset just the rows of its files, whatever was deleted, updated, appended or added to it
    #[arg(long)]
    pub discard_edits: bool,
    /// Keep syncing until interrupted. After the first sync, a failure is reported and the next is tried
    #[arg(long, conflicts_with = "transaction")]
    pub watch: bool,
    /// With --watch, the pause between syncs
    #[arg(long, visible_alias = "interval", default_value = "2s", value_name = "TIME", value_parser = duration, requires = "watch")]
    pub every: Duration,
    /// Do not merge the small fragments and segments that earlier writes left
    #[arg(long)]
    pub no_auto_optimize: bool,
    #[command(flatten)]
    pub commit: Commit,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum AdoptMode {
    Create,
    Append,
    Overwrite,
    Sync,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Mode {
    Create,
    Append,
    Overwrite,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum InputFormat {
    #[value(alias = "pq")]
    Parquet,
    Csv,
    #[value(alias = "tab")]
    Tsv,
    #[value(aliases = ["ndjson", "json"])]
    Jsonl,
    #[value(aliases = ["arrows", "feather", "ipc"])]
    Arrow,
}

/// How to read the files that rows come from.
#[derive(Args, Clone)]
#[command(next_help_heading = "Input")]
pub(crate) struct Input {
    /// The files' format [default: by their extension; else parquet]
    #[arg(long, short, ignore_case = true)]
    pub format: Option<InputFormat>,
    /// A column's type, such as zip=text, price=decimal(10,2) or day=date [default: what all its values are]
    #[arg(long = "type", value_name = "COLUMN=TYPE", value_parser = typed)]
    pub types: Vec<(String, DataType)>,
    /// The text's encoding, such as windows-1252 [default: utf-8, or what a byte order mark says]
    #[arg(long)]
    pub encoding: Option<String>,
    /// CSV: the character between values, or tab [default: ,]
    #[arg(long, value_parser = delimiter)]
    pub delimiter: Option<u8>,
    /// CSV: the line that has the names of the columns; those above it are left out. 0 if none has [default: 1]
    #[arg(long, value_name = "LINE")]
    pub header_row: Option<usize>,
    /// CSV: a text that stands for null, as an empty value does
    #[arg(long = "null", value_name = "TEXT", allow_hyphen_values = true)]
    pub nulls: Vec<String>,
    /// CSV: how dates or times are spelled where they are not as in ISO 8601, such as %d/%m/%Y
    #[arg(long = "date-format", value_name = "FORMAT")]
    pub date_formats: Vec<String>,
    /// CSV: numbers have a comma for their point
    #[arg(long)]
    pub decimal_comma: bool,
    /// CSV: numbers have their thousands apart, as in 1,234.5 or 1 234.5, or with --decimal-comma 1.234,5
    #[arg(long)]
    pub thousands: bool,
}

#[derive(Args)]
pub(crate) struct Import {
    /// The files; for Parquet, also folders or globs
    #[arg(required = true)]
    pub sources: Vec<String>,
    /// The dataset's path or URL
    pub dataset: String,
    /// What to do if the dataset exists
    #[arg(long, default_value = "create", ignore_case = true)]
    pub mode: Mode,
    /// Columns by which to order the rows, so that statistics prune them
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS")]
    pub cluster_by: Vec<String>,
    /// Columns that no two rows may have the same values in, now or later
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS")]
    pub primary_key: Vec<String>,
    /// The bytes that a page aims for [default: the config's, or 4096]
    #[arg(long, value_name = "BYTES")]
    pub page_size: Option<usize>,
    /// The most rows in one file [default: 1048576]
    #[arg(long, value_name = "ROWS")]
    pub max_rows_per_file: Option<u64>,
    /// Do not merge the small fragments and segments that earlier writes left
    #[arg(long)]
    pub no_auto_optimize: bool,
    /// A setting to store with the dataset, such as compression=zstd; see pilum config --help
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub config: Vec<(String, String)>,
    #[command(flatten)]
    pub commit: Commit,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Args)]
pub(crate) struct Index {
    /// The dataset's path or URL
    pub dataset: String,
    /// A column, or a struct's field such as address.city. A btree can be on several
    #[arg(required = true)]
    pub columns: Vec<String>,
    /// For a btree: further columns to store in it, so that queries on them read no data file
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS")]
    pub include: Vec<String>,
    /// btree, bitmap, bloomfilter, zonemap, label_list, ngram, inverted, rtree, ivf_sq, ivf_rq, ivf_pq or ivf_flat
    #[arg(long, short, default_value = "btree")]
    pub kind: String,
    /// The index's name [default: COLUMN_idx]
    #[arg(long)]
    pub name: Option<String>,
    /// For a column of JSON text: the path to index, such as a.b[0]
    #[arg(long)]
    pub path: Option<String>,
    /// For vectors: l2, cosine or dot [default: l2]
    #[arg(long)]
    pub metric: Option<String>,
    /// For vectors: the most partitions [default: the square root of the rows]
    #[arg(long, value_name = "COUNT")]
    pub partitions: Option<u32>,
    /// A setting, such as with_position=true for text or num_sub_vectors=16 for ivf_pq
    #[arg(long = "option", value_name = "NAME=VALUE", value_parser = pair)]
    pub options: Vec<(String, String)>,
}

#[derive(Args)]
pub(crate) struct Update {
    /// The dataset's path or URL
    pub dataset: String,
    /// A column and its new value
    #[arg(long = "set", required = true, value_name = "COLUMN=SQL", value_parser = pair)]
    pub values: Vec<(String, String)>,
    /// An SQL condition that rows must pass [default: all are changed]
    #[arg(long = "where", short = 'w', value_name = "SQL", allow_hyphen_values = true)]
    pub filter: Option<String>,
    /// The value of a $NAME in the SQL
    #[arg(long = "param", short, value_name = "NAME=VALUE", value_parser = pair)]
    pub params: Vec<(String, String)>,
    /// Do not merge the small fragments and segments that earlier writes left
    #[arg(long)]
    pub no_auto_optimize: bool,
    #[command(flatten)]
    pub commit: Commit,
}

#[derive(Args)]
pub(crate) struct Merge {
    /// The files; for Parquet, also folders or globs
    #[arg(required = true)]
    pub sources: Vec<String>,
    /// The dataset's path or URL
    pub dataset: String,
    /// The key's columns [default: the primary key]
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS")]
    pub on: Vec<String>,
    /// Delete a matched row instead of updating it, if this holds of source.COLUMN and target.COLUMN
    #[arg(long, value_name = "SQL")]
    pub delete_if: Option<String>,
    /// Update a matched row only if this holds of source.COLUMN and target.COLUMN; false updates none
    #[arg(long, value_name = "SQL")]
    pub update_if: Option<String>,
    /// Insert a row that matched none only if this holds of it; false inserts none
    #[arg(long, value_name = "SQL")]
    pub insert_if: Option<String>,
    /// Delete each row of the dataset that the files lack, if this holds of it; true deletes all of those
    #[arg(long, value_name = "SQL")]
    pub delete_missing_if: Option<String>,
    /// Do not merge the small fragments and segments that earlier writes left
    #[arg(long)]
    pub no_auto_optimize: bool,
    #[command(flatten)]
    pub commit: Commit,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Args)]
pub(crate) struct Fill {
    /// The files; for Parquet, also folders or globs
    #[arg(required = true)]
    pub sources: Vec<String>,
    /// The dataset's path or URL
    pub dataset: String,
    /// The key's columns
    #[arg(long, required = true, value_delimiter = ',', value_name = "COLUMNS")]
    pub on: Vec<String>,
    /// What the files call those, if that is otherwise
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS")]
    pub source_on: Vec<String>,
    #[command(flatten)]
    pub commit: Commit,
    #[command(flatten)]
    pub input: Input,
}

#[derive(Args)]
pub(crate) struct PrimaryKey {
    /// The dataset's path or URL
    pub dataset: String,
    /// The columns that are to be the key
    pub columns: Vec<String>,
    /// Have no key from now on. Its index stays
    #[arg(long, conflicts_with = "columns")]
    pub remove: bool,
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("change").required(true).multiple(true).args(["add", "rename", "widen", "cast", "drop"]))]
pub(crate) struct Alter {
    /// The dataset's path or URL
    pub dataset: String,
    /// A new column and its value
    #[arg(long, value_name = "COLUMN=SQL", value_parser = pair, conflicts_with_all = ["rename", "widen", "cast", "drop"])]
    pub add: Vec<(String, String)>,
    /// A column and its new name
    #[arg(long, value_name = "COLUMN=NAME", value_parser = pair)]
    pub rename: Vec<(String, String)>,
    /// A column and a wider type
    #[arg(long, value_name = "COLUMN=TYPE", value_parser = typed)]
    pub widen: Vec<(String, DataType)>,
    /// A column and a type that holds its values; a narrower type rewrites the column
    #[arg(long, value_name = "COLUMN=TYPE", value_parser = typed)]
    pub cast: Vec<(String, DataType)>,
    /// A column to remove
    #[arg(long, value_name = "COLUMN", conflicts_with_all = ["rename", "widen", "cast"])]
    pub drop: Vec<String>,
}

#[derive(Args)]
pub(crate) struct Tag {
    /// The dataset's path or URL
    pub dataset: String,
    /// The tag to create
    pub name: Option<String>,
    /// The version to tag, by its number or another tag [default: the latest]
    #[arg(long, requires = "name")]
    pub version: Option<String>,
    /// Move the tag, which exists
    #[arg(long = "move", requires = "name")]
    pub moved: bool,
    /// Remove the tag
    #[arg(long, requires = "name", conflicts_with_all = ["version", "moved"])]
    pub delete: bool,
}

#[derive(Args)]
pub(crate) struct Formats {
    /// The dataset's path or URL
    pub dataset: String,
    /// delta, iceberg or both
    #[arg(required = true, value_name = "FORMAT", value_parser = table_format)]
    pub formats: Vec<pilum::TableFormat>,
}

#[derive(Args)]
pub(crate) struct Config {
    /// The dataset's path or URL
    pub dataset: String,
    /// page_size, compression (auto, zstd, snappy or none), geoparquet (1.1 or 2.0), cluster_by, auto_optimize,
    /// retention (such as 7d), or a key of your own, which has a dot in it
    #[arg(long, value_name = "KEY=VALUE", value_parser = pair)]
    pub set: Vec<(String, String)>,
    /// A key to give its default again
    #[arg(long, value_name = "KEY")]
    pub unset: Vec<String>,
}
