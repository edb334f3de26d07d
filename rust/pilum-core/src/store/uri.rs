use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object_store::ObjectStore;

use super::{Location, StorageOptions};
use crate::{Error, Result};

/// Where a dataset or a file is: a path, or a URL such as `s3://bucket/key`, with the settings of its store.
///
/// It converts from text and from paths. Stores also read their usual environment variables.
#[derive(Clone)]
pub struct Uri {
    text: OsString,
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
        let text = self.text.to_str().ok_or_else(|| Error::invalid(format!("the path {self:?} is not UTF-8")))?;
        match &self.store {
            Some(store) => Ok(Location::in_store(store.clone(), text)),
            None => Location::with_options(text, Arc::new(self.options.clone())),
        }
    }
}

/// Each is named, since a blanket impl would rule out any other.
macro_rules! uri_from {
    ($($source:ty),*) => {$(
        impl From<$source> for Uri {
            fn from(text: $source) -> Self {
                Self { text: text.into(), options: StorageOptions::new(), store: None }
            }
        }
    )*};
}

uri_from!(&str, String, &String, &Path, PathBuf, &PathBuf);

/// The options are left out, as they may be secret.
impl fmt::Debug for Uri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}
