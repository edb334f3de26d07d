//! The command line. Its doc comments are the text of `--help`.

mod change;
mod read;
mod values;

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};

pub(crate) use self::change::*;
pub(crate) use self::read::*;
use self::values::{bytes, duration, pair};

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
    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Args)]
#[command(next_help_heading = "Settings")]
pub(crate) struct Settings {
    /// What one operation may hold before it spills to disk, such as 512MiB [default: 1GiB]
    #[arg(long, global = true, value_name = "SIZE", value_parser = bytes)]
    pub memory_limit: Option<usize>,
    /// The cache of index pages, footers and dictionaries [default: 512MiB]
    #[arg(long, global = true, value_name = "SIZE", value_parser = bytes)]
    pub cache_size: Option<usize>,
    /// A setting of an object store, such as region=eu-west-1. Give secrets in the environment instead
    #[arg(long = "storage-option", global = true, value_name = "NAME=VALUE", value_parser = pair)]
    pub storage_options: Vec<(String, String)>,
}

#[derive(Subcommand)]
pub(crate) enum Verb {
    /// Make a dataset of a Delta or Iceberg table, or of Parquet files, where they are and with no copy
    #[command(
        after_help = "Examples:\n  pilum adopt warehouse/orders orders.pilum\n  pilum adopt 'logs/2025-*.parquet' logs.pilum"
    )]
    Adopt(Adopt),
    /// Take up what has changed in the table or the files that a dataset has adopted
    #[command(after_help = "Examples:\n  pilum sync orders.pilum\n  pilum sync orders.pilum --watch --every 30s")]
    Sync(Synchronise),
    /// Copy Parquet, CSV, JSON Lines or Arrow files into a dataset that is laid out for lookups
    #[command(
        after_help = "Examples:\n  pilum import buildings.parquet buildings.pilum --cluster-by bbox\n  pilum import sales.csv sales.pilum --delimiter ';' --type zip=text"
    )]
    Import(Import),
    /// Index a column, or several together
    #[command(
        after_help = "Examples:\n  pilum index logs.pilum session --kind bloomfilter\n  pilum index logs.pilum user_id time --include status"
    )]
    Index(Index),
    /// Show the primary key; or set it, if the rows allow that
    #[command(after_help = "Examples:\n  pilum primary-key items.pilum\n  pilum primary-key items.pilum shop sku")]
    PrimaryKey(PrimaryKey),
    /// Print the rows that have some primary keys
    #[command(after_help = "Example:\n  pilum get orders.pilum 1017 1018 --columns id,total")]
    Get(Get),
    /// Print the rows that the commits since a version inserted, deleted and updated
    #[command(after_help = "Example:\n  pilum changes orders.pilum --since 12")]
    Changes(Changes),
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
        /// The value of a $NAME in the query, read as the type of the column beside it
        #[arg(long = "param", short, value_name = "NAME=VALUE", value_parser = pair)]
        params: Vec<(String, String)>,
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
        /// The dataset's path or URL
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
    /// Delete the rows that pass a filter
    #[command(after_help = "Example:\n  pilum delete logs.pilum --where 'user_id = 42'")]
    Delete {
        /// The dataset's path or URL
        dataset: String,
        /// An SQL condition; true deletes every row
        #[arg(long = "where", short = 'w', value_name = "SQL", allow_hyphen_values = true)]
        filter: String,
        /// The value of a $NAME in the condition
        #[arg(long = "param", short, value_name = "NAME=VALUE", value_parser = pair)]
        params: Vec<(String, String)>,
        #[command(flatten)]
        commit: Commit,
    },
    /// Set columns to SQL expressions
    #[command(after_help = "Example:\n  pilum update items.pilum --set 'price=price * 1.1' --where 'shop = 7'")]
    Update(Update),
    /// Upsert the rows of some files, by key
    #[command(after_help = "Example:\n  pilum merge changes.parquet items.pilum --on id")]
    Merge(Merge),
    /// Add or replace columns by key, from some files, without rewriting other columns
    #[command(after_help = "Example:\n  pilum fill scores.parquet items.pilum --on id")]
    Fill(Fill),
    /// Add, rename, cast or drop columns
    #[command(
        after_help = "Examples:\n  pilum alter items.pilum --add 'total=price * count'\n  pilum alter items.pilum --rename cost=price --widen count=int64"
    )]
    Alter(Alter),
    /// Join small fragments and leave out deleted rows; or put all rows in an order
    #[command(after_help = "Examples:\n  pilum compact logs.pilum\n  pilum compact logs.pilum --cluster-by time")]
    Compact {
        /// The dataset's path or URL
        dataset: String,
        /// Columns by which to order all rows, so that statistics prune them
        #[arg(long, value_delimiter = ',', value_name = "COLUMNS")]
        cluster_by: Vec<String>,
        /// The rows of a new fragment [default: 1048576]
        #[arg(long, value_name = "ROWS")]
        target_rows: Option<u64>,
        /// Rewrite every fragment, as the config and this release of Pilum would write it
        #[arg(long)]
        rewrite_all: bool,
    },
    /// Describe a dataset as a Delta or Iceberg table on the same files, now and after every commit
    #[command(after_help = "Example:\n  pilum publish orders.pilum delta iceberg")]
    Publish(Formats),
    /// Stop publishing a dataset, and remove the table's metadata
    #[command(after_help = "Example:\n  pilum unpublish orders.pilum delta")]
    Unpublish(Formats),
    /// Show or change the settings that every write obeys
    #[command(after_help = "Examples:\n  pilum config logs.pilum\n  pilum config logs.pilum --set retention=7d")]
    Config(Config),
    /// Bring the indexes up to date, and join their small segments
    #[command(after_help = "Example:\n  pilum optimize-indices logs.pilum")]
    OptimizeIndices {
        /// The dataset's path or URL
        dataset: String,
        /// Build every index anew
        #[arg(long)]
        retrain: bool,
    },
    /// Remove an index
    #[command(after_help = "Example:\n  pilum drop-index logs.pilum user_id_idx")]
    DropIndex {
        /// The dataset's path or URL
        dataset: String,
        /// The index's name, as info shows it
        name: String,
    },
    /// Make an earlier version the latest again
    #[command(after_help = "Example:\n  pilum restore logs.pilum --version 12", group = clap::ArgGroup::new("at").args(["version", "asof"]).required(true))]
    Restore {
        #[command(flatten)]
        dataset: Version,
    },
    /// List the tags; or give a version one, which keeps it from cleanup
    #[command(after_help = "Examples:\n  pilum tag logs.pilum\n  pilum tag logs.pilum release-3 --version 12")]
    Tag(Tag),
    /// Remove old versions, and the files that only they need
    #[command(after_help = "Example:\n  pilum cleanup logs.pilum --older-than 30d --dry-run")]
    Cleanup {
        /// The dataset's path or URL
        dataset: String,
        /// How long a version stays after the next: a number with ms, s, m, h, d or w; 0s with --retain-versions
        #[arg(long, default_value = "14d", default_value_if("retain_versions", clap::builder::ArgPredicate::IsPresent, "0s"), value_name = "AGE", value_parser = duration)]
        older_than: Duration,
        /// How many of the newest versions stay, however old
        #[arg(long, value_name = "COUNT")]
        retain_versions: Option<u64>,
        /// Also remove files under a week old that no version names; safe only while no one writes
        #[arg(long)]
        delete_unverified: bool,
        /// Only say what would go
        #[arg(long)]
        dry_run: bool,
    },
    /// Erase deleted values from every file, and remove all earlier versions
    #[command(after_help = "Example:\n  pilum purge customers.pilum")]
    Purge {
        /// The dataset's path or URL
        dataset: String,
        /// Also remove files under a week old that no version names; safe only while no one writes
        #[arg(long)]
        delete_unverified: bool,
    },
    /// Check a version's files, checksums, deletions and indexes
    #[command(after_help = "Example:\n  pilum validate logs.pilum")]
    Validate {
        #[command(flatten)]
        dataset: Version,
    },
    /// Serve lookups and vector search over HTTP, read-only
    #[command(after_help = "Example:\n  pilum serve products=products.pilum --port 8080")]
    Serve(Serve),
}
