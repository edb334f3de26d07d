use std::fmt;
use std::sync::Arc;

use object_store::ObjectStore;

use super::{Location, StorageOptions};
use crate::Result;

/// Where a dataset or a file is: a path, or a URL such as `s3://bucket/key`, with the settings of its store.
///
/// It converts from text. Stores also read their usual environment variables.
#[derive(Clone)]
pub struct Uri {
    text: String,
    options: StorageOptions,
    store: Option<Arc<dyn ObjectStore>>,
}

impl Uri {
    /// Sets a storage option, by the name that `object_store` gives it. One named `bucket.name` is for that bucket alone.
    pub fn option(mut self, name: &str, value: &str) -> Self {
        self.options.insert(name.into(), value.into());
        self
    }

    /// The root of any store, which `name` stands for in errors. This is for tests, and may change in any release.
    #[doc(hidden)]
    pub fn in_store(store: Arc<dyn ObjectStore>, name: &str) -> Self {
        Self { store: Some(store), ..name.into() }
    }

    #[doc(hidden)]
    pub fn locate(&self) -> Result<Location> {
        match &self.store {
            Some(store) => Ok(Location::in_store(store.clone(), &self.text)),
            None => Location::with_options(&self.text, Arc::new(self.options.clone())),
        }
    }
}

impl<T: AsRef<str>> From<T> for Uri {
    fn from(text: T) -> Self {
        Self { text: text.as_ref().into(), options: StorageOptions::new(), store: None }
    }
}

/// The options are left out, as they may be secret.
impl fmt::Debug for Uri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}
