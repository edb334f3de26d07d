//! The settings that a dataset stores, and that every write obeys.

use std::collections::BTreeMap;
use std::time::Duration;

use pilum_core::{Error, Result, units};
use pilum_parquet::{Codec, GeoParquet};
use pilum_table::{Draft, Schema};

use crate::cluster;

const CLUSTER_BY: &str = "cluster_by";
const KEYS: &str = "page_size, compression, geoparquet, cluster_by, auto_optimize and retention";
const PAGE_SIZES: std::ops::RangeInclusive<usize> = 64..=256 << 20;

/// A dataset's config, as values.
#[derive(Debug, Clone)]
pub(crate) struct Config {
    pub page_size: Option<usize>,
    pub codec: Codec,
    pub geoparquet: GeoParquet,
    pub cluster_by: Vec<String>,
    pub auto_optimize: bool,
    pub retention: Option<Duration>,
}

impl Config {
    /// What `stored` says. A later release that needs more to be obeyed says so by a writer feature, so any key or value
    /// that this one does not know is passed over.
    pub fn of(stored: &BTreeMap<String, String>) -> Self {
        let mut config = Self {
            page_size: None,
            codec: Codec::default(),
            geoparquet: GeoParquet::default(),
            cluster_by: Vec::new(),
            auto_optimize: true,
            retention: None,
        };
        stored.iter().for_each(|(key, value)| _ = config.set(key, value));
        config
    }

    /// Fails unless each of `given` is a setting that rows of `schema` can be written under, or a key of the user's own.
    pub fn check(given: &BTreeMap<String, String>, schema: &Schema) -> Result<()> {
        let mut config = Self::of(&BTreeMap::new());
        given.iter().try_for_each(|(key, value)| config.set(key, value))?;
        if config.cluster_by.is_empty() { Ok(()) } else { cluster::check(schema, &config.cluster_by) }
    }

    fn set(&mut self, key: &str, value: &str) -> Result<()> {
        let refused = |remedy: &str| Error::invalid(format!("the config's {key} cannot be {value:?}; {remedy}"));
        match key {
            "page_size" => self.page_size = Some(check_page_size(units::bytes(value).map_err(refused)?)?),
            "compression" => {
                let codecs =
                    [("auto", Codec::Auto), ("zstd", Codec::Zstd), ("snappy", Codec::Snappy), ("none", Codec::None)];
                self.codec = one_of(value, codecs).map_err(|remedy| refused(&remedy))?;
            }
            "geoparquet" => {
                let versions = [("1.1", GeoParquet::V1_1), ("2.0", GeoParquet::V2_0)];
                self.geoparquet = one_of(value, versions).map_err(|remedy| refused(&remedy))?;
            }
            CLUSTER_BY => self.cluster_by = column_names(value),
            "auto_optimize" => {
                self.auto_optimize =
                    one_of(value, [("true", true), ("false", false)]).map_err(|remedy| refused(&remedy))?;
            }
            "retention" => self.retention = Some(units::duration(value).map_err(refused)?),
            _ if key.contains('.') => {}
            _ => {
                return Err(Error::invalid(format!(
                    "no config key {key:?}; the keys are {KEYS}, and your own need a dot in them"
                )));
            }
        }
        Ok(())
    }

    /// Those of the columns to cluster by that `schema` has. The others were dropped.
    pub fn order_of(&self, schema: &Schema) -> Vec<String> {
        self.cluster_by.iter().filter(|name| schema.fields().resolve_name(name).is_ok()).cloned().collect()
    }
}

pub(crate) fn check_page_size(bytes: usize) -> Result<usize> {
    if !PAGE_SIZES.contains(&bytes) {
        return Err(Error::invalid(format!("page_size must be from 64 bytes to 256 MiB, not {bytes}")));
    }
    Ok(bytes)
}

/// The choice that `value` names, or else what to give.
fn one_of<T: Copy, const N: usize>(value: &str, choices: [(&str, T); N]) -> Result<T, String> {
    let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(value.trim()));
    chosen.map(|(_, choice)| *choice).ok_or_else(|| format!("give one of {}", choices.map(|(name, _)| name).join(", ")))
}

/// The names between the commas of `list`. A comma within double quotes is a part of a name.
fn column_names(list: &str) -> Vec<String> {
    let mut is_quoted = false;
    let names = list.split(|character| {
        is_quoted ^= character == '"';
        character == ',' && !is_quoted
    });
    names.map(str::trim).filter(|name| !name.is_empty()).map(String::from).collect()
}

/// Gives the columns that the config of `draft` names, as they are called in `old`, the names that they have now.
pub(crate) fn follow_renames(draft: &mut Draft, old: &Schema) {
    let names = Config::of(&draft.config).cluster_by;
    let renamed = |name: &String| {
        let was = old.fields().resolve_name(name).ok()?;
        let is = &draft.schema.fields()[draft.schema.node(old.ids()[was])?];
        let needs_quotes = is.name.contains(',') && !is.name.contains('"') && is.parent.is_none();
        (is.name != old.fields()[was].name)
            .then(|| if needs_quotes { format!("\"{}\"", is.name) } else { is.name.clone() })
    };
    let followed = Vec::from_iter(names.iter().map(|name| renamed(name).unwrap_or(name.clone())));
    if followed != names {
        draft.config_mut().insert(CLUSTER_BY.into(), followed.join(","));
    }
}
