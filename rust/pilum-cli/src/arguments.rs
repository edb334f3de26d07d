//! The command line. Its doc comments are the text of `--help`.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

/// Indexed lookups on plain Parquet.
#[derive(Parser)]
#[command(
    name = "pilum",
    bin_name = "pilum",
    version,
    after_help = "Examples:
  pilum adopt logs/ logs.pilum
  pilum index logs.pilum user_id
  pilum query logs.pilum --where 'user_id = 42'"
)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub verb: Verb,
}

#[derive(Subcommand)]
pub(crate) enum Verb {
    /// Make a dataset of Parquet files where they are, with no copy
    #[command(after_help = "Example:\n  pilum adopt 'logs/2025-*.parquet' logs.pilum")]
    Adopt(Files),
    /// Copy Parquet files into a dataset that is laid out for lookups
    #[command(after_help = "Example:\n  pilum import buildings.parquet buildings.pilum --cluster-by bbox")]
    Import(Import),
    /// Index a column
    #[command(after_help = "Example:\n  pilum index logs.pilum session --kind bloomfilter")]
    Index(Index),
    /// Print the rows that pass a filter
    #[command(
        after_help = "Example:\n  pilum query logs.pilum --where 'name = $n' --param n=\"O'Hara\" --columns id,time"
    )]
    Query {
        #[command(flatten)]
        dataset: Version,
        #[command(flatten)]
        scan: Scan,
        #[command(flatten)]
        output: Output,
    },
    /// Run a read-only SQL query on some datasets
    #[command(
        after_help = "Example:\n  pilum sql 'SELECT * FROM o JOIN c ON o.customer = c.id' -t o=orders.pilum -t c=customers.pilum"
    )]
    Sql {
        /// One SELECT
        query: String,
        #[command(flatten)]
        tables: Tables,
        #[command(flatten)]
        output: Output,
    },
    /// Show how a filter or an SQL query would be answered
    #[command(
        after_help = "Examples:\n  pilum explain logs.pilum --where 'user_id = 42'\n  pilum explain --sql 'SELECT count(*) FROM l' -t l=logs.pilum"
    )]
    Explain(Explain),
    /// Show a dataset's rows, columns and indexes
    #[command(after_help = "Example:\n  pilum info logs.pilum")]
    Info {
        #[command(flatten)]
        dataset: Version,
    },
    /// List a dataset's versions
    #[command(after_help = "Example:\n  pilum versions logs.pilum")]
    Versions {
        /// The dataset's folder
        dataset: String,
        #[command(flatten)]
        output: Output,
    },
    /// Write a dataset's rows to one file
    #[command(after_help = "Example:\n  pilum export logs.pilum errors.csv --where 'status >= 500'")]
    Export {
        #[command(flatten)]
        dataset: Version,
        /// The file to write
        file: PathBuf,
        #[command(flatten)]
        scan: Scan,
        /// The file's format [default: by its extension]
        #[arg(long, short, ignore_case = true)]
        format: Option<Format>,
        /// Replace the file if it exists
        #[arg(long)]
        overwrite: bool,
    },
}

#[derive(Args)]
pub(crate) struct Files {
    /// Parquet files, folders or globs
    #[arg(required = true)]
    pub sources: Vec<String>,
    /// The dataset's folder
    pub dataset: String,
    /// What to do if the dataset exists
    #[arg(long, default_value = "create", ignore_case = true)]
    pub mode: Mode,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Mode {
    Create,
    Append,
    Overwrite,
}

#[derive(Args)]
pub(crate) struct Import {
    #[command(flatten)]
    pub files: Files,
    /// Columns by which to order the rows, so that statistics prune them
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS")]
    pub cluster_by: Vec<String>,
    /// The bytes that a page aims for [default: 4096]
    #[arg(long, value_name = "BYTES")]
    pub page_size: Option<usize>,
    /// The most rows in one file [default: 1048576]
    #[arg(long, value_name = "ROWS")]
    pub max_rows_per_file: Option<u64>,
}

#[derive(Args)]
pub(crate) struct Index {
    /// The dataset's folder
    pub dataset: String,
    /// A column, or a struct's field such as address.city
    pub column: String,
    /// btree, bloomfilter, zonemap or rtree
    #[arg(long, short, default_value = "btree")]
    pub kind: String,
    /// The index's name [default: COLUMN_idx]
    #[arg(long)]
    pub name: Option<String>,
}

#[derive(Args)]
pub(crate) struct Version {
    /// The dataset's folder
    pub dataset: String,
    /// The version to read [default: the latest]
    #[arg(long)]
    pub version: Option<u64>,
}

#[derive(Args)]
pub(crate) struct Scan {
    /// An SQL condition that rows must pass
    #[arg(long = "where", short = 'w', value_name = "SQL", allow_hyphen_values = true)]
    pub filter: Option<String>,
    /// The value of a $NAME in the condition, read as the type of the column beside it
    #[arg(long = "param", short, value_name = "NAME=VALUE", value_parser = pair)]
    pub params: Vec<(String, String)>,
    /// The columns to return [default: all]
    #[arg(long, short, value_delimiter = ',')]
    pub columns: Vec<String>,
    /// The most rows to return
    #[arg(long, short = 'n', value_name = "ROWS")]
    pub limit: Option<u64>,
    /// How many of the rows that pass to leave out first
    #[arg(long, default_value_t = 0, value_name = "ROWS")]
    pub offset: u64,
}

#[derive(Args)]
pub(crate) struct Tables {
    /// A dataset, and its name in the query
    #[arg(long = "table", short, value_name = "NAME=DATASET", value_parser = pair)]
    pub tables: Vec<(String, String)>,
    /// A setting, such as runtime_filter.enabled=false
    #[arg(long = "option", value_name = "NAME=VALUE", value_parser = pair)]
    pub options: Vec<(String, String)>,
}

#[derive(Args)]
pub(crate) struct Explain {
    /// The dataset's folder, to explain a filter on it
    #[arg(required_unless_present = "sql", conflicts_with_all = ["tables", "options"])]
    pub dataset: Option<String>,
    /// The version to read [default: the latest]
    #[arg(long)]
    pub version: Option<u64>,
    #[command(flatten)]
    pub scan: Scan,
    /// An SQL query to explain instead
    #[arg(long, conflicts_with_all = ["dataset", "version", "filter", "params", "columns", "limit", "offset"])]
    pub sql: Option<String>,
    #[command(flatten)]
    pub tables: Tables,
}

#[derive(Args)]
pub(crate) struct Output {
    /// The format [default: by the file's extension; else a table on a terminal, and CSV in a pipe]
    #[arg(long, short, ignore_case = true)]
    pub format: Option<Format>,
    /// A file to write instead of standard output
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Replace that file if it exists
    #[arg(long)]
    pub overwrite: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Format {
    Table,
    Csv,
    #[value(alias = "ndjson")]
    Jsonl,
    Parquet,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=')
        .map(|(name, value)| (name.into(), value.into()))
        .ok_or("it needs a = between a name and a value")
}
