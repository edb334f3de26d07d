use pilum::{Error, Result};

const ENABLED: &str = "runtime_filter.enabled";
const THRESHOLD: &str = "runtime_filter.in_filter_threshold";
const FPP: &str = "runtime_filter.bloom_filter_fpp";

/// The settings of a query.
#[derive(Debug, Clone)]
pub struct Options {
    pub(crate) runtime_filters: bool,
    pub(crate) in_filter_threshold: usize,
    pub(crate) bloom_filter_fpp: f64,
}

impl Default for Options {
    fn default() -> Self {
        Self { runtime_filters: true, in_filter_threshold: 1000, bloom_filter_fpp: 0.01 }
    }
}

impl Options {
    /// Sets one option from text.
    ///
    /// | Name | Default | Meaning |
    /// | --- | --- | --- |
    /// | `runtime_filter.enabled` | `true` | Whether a join's keys filter its other side |
    /// | `runtime_filter.in_filter_threshold` | `1000` | Fewer distinct keys make an `IN` set, and more a bloom filter |
    /// | `runtime_filter.bloom_filter_fpp` | `0.01` | The share of other keys that a bloom filter lets through |
    pub fn set(mut self, name: &str, value: &str) -> Result<Self> {
        let wrong = |wanted: &str| Error::invalid(format!("{name} must be {wanted}, not {value}"));
        match name {
            ENABLED => self.runtime_filters = value.to_lowercase().parse().map_err(|_| wrong("true or false"))?,
            THRESHOLD => {
                self.in_filter_threshold = value.parse().map_err(|_| wrong("a whole number that is not negative"))?
            }
            FPP => {
                self.bloom_filter_fpp = value
                    .parse()
                    .ok()
                    .filter(|share| 0.0 < *share && *share < 1.0)
                    .ok_or_else(|| wrong("between 0 and 1"))?
            }
            _ => {
                return Err(Error::invalid(format!(
                    "no option {name:?}; the options are {ENABLED}, {THRESHOLD} and {FPP}"
                )));
            }
        }
        Ok(self)
    }
}
