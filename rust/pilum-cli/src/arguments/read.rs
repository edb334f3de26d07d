//! The options of the verbs that only read.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clap::{Args, ValueEnum};

use super::values::{bytes, duration, ordering, pair, time};

#[derive(Args)]
pub(crate) struct Version {
    /// The dataset's path or URL
    pub dataset: String,
    /// A version's number or tag; a tag of digits is written tag:2024 [default: the latest]
    #[arg(long)]
    pub version: Option<String>,
    /// The version that was the latest at this time
    #[arg(long, value_name = "TIME", value_parser = time, conflicts_with = "version")]
    pub asof: Option<SystemTime>,
    /// Read the dataset's source as it is now, with what no sync has taken up
    #[arg(long, conflicts_with_all = ["version", "asof"])]
    pub fresh: bool,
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
    /// The columns to sort by, each as in SQL: 'time desc,id' [default: dataset order]
    #[arg(long, value_delimiter = ',', value_name = "COLUMNS", value_parser = ordering)]
    pub order_by: Vec<pilum::ColumnOrdering>,
    /// The most rows to return
    #[arg(long, short = 'n', value_name = "ROWS")]
    pub limit: Option<u64>,
    /// How many of the rows that pass to leave out first
    #[arg(long, default_value_t = 0, value_name = "ROWS")]
    pub offset: u64,
    /// Return the rows whose vectors in this column are nearest to --vector; --limit of them, or 10
    #[arg(long, value_name = "COLUMN", requires = "vector")]
    pub nearest: Option<String>,
    /// The numbers of the query vector
    #[arg(long, value_delimiter = ',', allow_hyphen_values = true, value_name = "NUMBERS", requires = "nearest")]
    pub vector: Vec<f32>,
    #[command(flatten)]
    pub text: TextSearch,
}

#[derive(Args)]
pub(crate) struct TextSearch {
    /// Return the rows that have any of these words, best first. With --nearest too, the two searches are fused
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true)]
    pub search: Option<String>,
    /// The columns to look for the words in [default: all that have a text index]
    #[arg(long = "in", value_delimiter = ',', value_name = "COLUMNS", requires = "search")]
    pub searched: Vec<String>,
    /// A row must have all the words
    #[arg(long, requires = "search")]
    pub all_words: bool,
    /// A row must have the words in order
    #[arg(long, requires = "search", conflicts_with_all = ["all_words", "fuzziness"])]
    pub phrase: bool,
    /// How many other words may lie among those of the phrase
    #[arg(long, default_value_t = 0, value_name = "WORDS", requires = "phrase")]
    pub slop: u32,
    /// How many edits a word may be from one that it matches; 2 at most
    #[arg(long, default_value_t = 0, value_name = "EDITS", requires = "search")]
    pub fuzziness: u32,
}

#[derive(Args)]
pub(crate) struct Get {
    #[command(flatten)]
    pub dataset: Version,
    /// The keys. For a key of several columns, give a value for each column in turn
    #[arg(required = true, allow_negative_numbers = true, value_name = "VALUE")]
    pub keys: Vec<String>,
    /// The columns to return [default: all]
    #[arg(long, short, value_delimiter = ',')]
    pub columns: Vec<String>,
    #[command(flatten)]
    pub output: Output,
}

#[derive(Args)]
pub(crate) struct Changes {
    /// The dataset's path or URL
    pub dataset: String,
    /// The last version whose changes are left out; 0 for none
    #[arg(long, value_name = "VERSION")]
    pub since: u64,
    /// The last version whose changes are given [default: the latest]
    #[arg(long, value_name = "VERSION")]
    pub until: Option<u64>,
    /// The columns to return [default: all]
    #[arg(long, short, value_delimiter = ',')]
    pub columns: Vec<String>,
    #[command(flatten)]
    pub output: Output,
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
    /// The dataset's path or URL, to explain a filter on it
    #[arg(required_unless_present = "sql", conflicts_with_all = ["tables", "options"])]
    pub dataset: Option<String>,
    /// A version's number or tag; a tag of digits is written tag:2024 [default: the latest]
    #[arg(long)]
    pub version: Option<String>,
    #[command(flatten)]
    pub scan: Scan,
    /// An SQL query to explain instead
    #[arg(long, conflicts_with_all = ["dataset", "version", "filter", "columns", "order_by", "limit", "offset", "nearest", "search"])]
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

#[derive(Args)]
pub(crate) struct Serve {
    /// Each dataset, after the name that requests call it by
    #[arg(required = true, value_name = "NAME=DATASET", value_parser = pair)]
    pub datasets: Vec<(String, String)>,
    /// The address to listen on. Any but a loopback one needs a bearer token in the variable PILUM_TOKEN
    #[arg(long, default_value = "127.0.0.1")]
    pub host: IpAddr,
    /// The port; 0 takes any free one
    #[arg(long, default_value_t = 7878)]
    pub port: u16,
    /// The largest body of a request [default: 1MiB]
    #[arg(long, value_name = "SIZE", value_parser = bytes)]
    pub max_body: Option<usize>,
    /// The most rows in a reply [default: 10000]
    #[arg(long, value_name = "ROWS")]
    pub max_rows: Option<u64>,
    /// The largest reply [default: 64MiB]
    #[arg(long, value_name = "SIZE", value_parser = bytes)]
    pub max_reply: Option<usize>,
    /// The memory that one request may use, beside its reply [default: twice --max-reply, and at least 128MiB]
    #[arg(long, value_name = "SIZE", value_parser = bytes)]
    pub max_memory: Option<usize>,
    /// The most queries at once; further ones get status 503 [default: 256]
    #[arg(long, value_name = "COUNT")]
    pub max_concurrency: Option<usize>,
    /// The time that a request may take [default: 30s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// Serve each dataset that has a source with that source as it is now, with what no sync has taken up
    #[arg(long)]
    pub fresh: bool,
    /// How often to look for new versions [default: 1s]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub refresh: Option<Duration>,
}
