//! The datasets that are served, each at its latest version.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use pilum::{Dataset, Error, Result};
use pilum_core::pool;

use crate::failure::log;

pub(crate) struct Datasets(BTreeMap<String, Served>);

pub(crate) struct Served(RwLock<Dataset>);

impl Datasets {
    pub fn new(datasets: impl IntoIterator<Item = (String, Dataset)>) -> Result<Self> {
        let mut by_name = BTreeMap::new();
        for (name, dataset) in datasets {
            if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)) {
                return Err(Error::invalid(format!(
                    "a served name has only ASCII letters, digits, _ and -, which {name:?} does not"
                )));
            }
            if by_name.insert(name.clone(), Served(RwLock::new(dataset))).is_some() {
                return Err(Error::invalid(format!("two datasets are named {name:?}")));
            }
        }
        Ok(Self(by_name))
    }

    pub fn get(&self, name: &str) -> Option<&Served> {
        self.0.get(name)
    }

    pub fn current(&self) -> impl Iterator<Item = (&str, Dataset)> {
        self.0.iter().map(|(name, served)| (&name[..], served.current()))
    }

    /// Looks for new versions for ever. A dataset that cannot be read stays on the version that it has.
    pub async fn follow(&self, every: Duration) -> Infallible {
        loop {
            tokio::time::sleep(every).await;
            let outcomes = futures::future::join_all(self.0.values().map(Served::refresh)).await;
            outcomes.iter().filter_map(|outcome| outcome.as_ref().err()).for_each(log);
        }
    }
}

impl Served {
    pub fn current(&self) -> Dataset {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub async fn refresh(&self) -> Result<Dataset> {
        let mut latest = self.current();
        let before = latest.version();
        // A fresh handle reads its source, which must not hold up the thread of the connections.
        let latest = pool::spawn(async move { latest.checkout_latest().await.map(|()| latest) }).await?;
        let mut held = self.0.write().unwrap_or_else(PoisonError::into_inner);
        // Another refresh may have got further meanwhile.
        if held.version() == before || held.version() < latest.version() {
            *held = latest;
        }
        Ok(held.clone())
    }
}
