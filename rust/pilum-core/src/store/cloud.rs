//! Clients of S3, GCS and Azure. Each is made once for a bucket, its settings and a process.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{ObjectStore, RetryConfig};
use quick_cache::sync::Cache;

use crate::{Error, Result};

/// The settings of stores, by the names that `object_store` gives them.
pub type StorageOptions = BTreeMap<String, String>;

const ENVIRONMENT: [&str; 3] = ["AWS_", "GOOGLE_", "AZURE_"];
/// A setting with one of these in its name is never shown.
const SECRET: [&str; 6] = ["key", "secret", "token", "password", "sas", "credential"];
/// By default, `object_store` would retry a store that is down for three minutes.
const RETRY_TIMEOUT: Duration = Duration::from_secs(45);
const MAX_RETRIES: usize = 5;

#[derive(Clone, Copy)]
enum Provider {
    S3,
    Gcs,
    Azure,
}

/// One store that is not the local disk.
pub(super) struct Remote {
    /// The URL of its root.
    pub root: String,
    /// `None` for a store that the caller made.
    provider: Option<Provider>,
    options: StorageOptions,
    secrets: Vec<String>,
    /// With the process that made it. A forked child must not use its parent's connections.
    client: Mutex<(u32, Arc<dyn ObjectStore>)>,
    pub checked_conditional_puts: AtomicBool,
}

impl Remote {
    pub fn given(root: &str, store: Arc<dyn ObjectStore>) -> Arc<Self> {
        let client = Mutex::new((std::process::id(), store));
        Arc::new(Self {
            root: root.into(),
            provider: None,
            options: StorageOptions::new(),
            secrets: Vec::new(),
            client,
            checked_conditional_puts: true.into(),
        })
    }

    /// The store at `scheme://bucket`. An option named `bucket.name` is for that bucket alone.
    pub fn connect(scheme: &str, bucket: &str, given: &StorageOptions) -> Result<Arc<Self>> {
        type Identity = (String, StorageOptions, StorageOptions);
        static KNOWN: LazyLock<Cache<Identity, Arc<Remote>>> = LazyLock::new(|| Cache::new(64));
        let provider = match scheme {
            "s3" | "s3a" => Provider::S3,
            "gs" => Provider::Gcs,
            "az" | "azure" | "abfs" | "abfss" | "adl" => Provider::Azure,
            _ => {
                return Err(Error::Unsupported(format!(
                    "{scheme}:// is not supported; give a path, s3://, gs:// or az://"
                )));
            }
        };

        let environment =
            variables().filter(|(name, _)| ENVIRONMENT.iter().any(|start| name.starts_with(start))).collect();
        let identity = (format!("{scheme}://{bucket}"), options_for(bucket, given)?, environment);
        if let Some(known) = KNOWN.get(&identity) {
            return Ok(known);
        }

        let (root, options, environment) = identity.clone();
        let secrets = secrets_in(&options, &environment);
        let client = build(provider, &root, &options)
            .map_err(|cause| Error::invalid(format!("cannot use {root}: {}", without(&secrets, cause.to_string()))))?;
        let client = Mutex::new((std::process::id(), client));
        let remote = Arc::new(Self {
            root,
            provider: Some(provider),
            options,
            secrets,
            client,
            checked_conditional_puts: false.into(),
        });
        KNOWN.insert(identity, remote.clone());
        Ok(remote)
    }

    pub fn client(&self) -> Result<Arc<dyn ObjectStore>> {
        let mut slot = self.client.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(provider) = self.provider.filter(|_| slot.0 != std::process::id()) {
            let fresh = build(provider, &self.root, &self.options).map_err(|cause| self.failed(&self.root, &cause))?;
            // Dropping it would close connections that the parent still uses.
            std::mem::forget(std::mem::replace(&mut *slot, (std::process::id(), fresh)));
        }
        Ok(slot.1.clone())
    }

    pub fn without_secrets(&self, text: String) -> String {
        without(&self.secrets, text)
    }

    /// The error for a failure on `file`. Secrets are hidden, since a store's reply can quote the request.
    pub fn failed(&self, file: &str, cause: &dyn std::error::Error) -> Error {
        let outer = cause.to_string();
        let innermost = std::iter::successors(Some(cause), |cause| cause.source()).last();
        let text = match innermost.map(ToString::to_string).filter(|inner| !outer.contains(inner)) {
            Some(inner) => format!("{outer}: {inner}"),
            None => outer,
        };

        let text = without(&self.secrets, text);
        let hint = if text.contains("URL scheme is not allowed") {
            "; for an http:// endpoint, set the storage option allow_http"
        } else {
            ""
        };
        Error::storage(file, text + hint)
    }
}

/// The values that must never be shown: those of secret settings, and the credentials in any URL.
fn secrets_in(options: &StorageOptions, environment: &StorageOptions) -> Vec<String> {
    let is_secret = |name: &str| SECRET.iter().any(|word| name.to_lowercase().contains(word));
    let secrets = options.iter().chain(environment).filter(|(name, value)| is_secret(name) && value.len() > 5);
    let values = options.values().chain(environment.values());
    let passwords = values.filter_map(|url| Some(url.split_once("://")?.1.rsplit_once('@')?.0));
    let passwords = passwords.filter(|credentials| !credentials.is_empty());
    secrets.map(|(_, value)| &value[..]).chain(passwords).map(String::from).collect()
}

fn without(secrets: &[String], text: String) -> String {
    let text = secrets.iter().fold(text, |text, secret| text.replace(secret, "[hidden]"));
    // The signature of an Azure SAS is encoded anew in each request, so it is known by its place.
    let mut parts = text.split("sig=");
    let before = parts.next().unwrap_or_default().to_owned();
    let in_signature = |c: char| c.is_ascii_alphanumeric() || "%+/=-_".contains(c);
    parts.fold(before, |text, part| text + "sig=[hidden]" + part.trim_start_matches(in_signature))
}

/// The options that apply to `bucket`. Those that are for it alone have `~` before their names.
fn options_for(bucket: &str, given: &StorageOptions) -> Result<StorageOptions> {
    let (mut options, mut its_own) = (StorageOptions::new(), StorageOptions::new());
    for (name, value) in given {
        let (scope, key) = name.rsplit_once('.').map_or((None, &name[..]), |(scope, key)| (Some(scope), key));
        let key = key.to_lowercase();
        if key.parse::<AmazonS3ConfigKey>().is_err()
            && key.parse::<GoogleConfigKey>().is_err()
            && key.parse::<AzureConfigKey>().is_err()
        {
            return Err(Error::invalid(format!(
                "no storage option {name:?}; some are endpoint, region and access_key_id"
            )));
        }
        match scope {
            None => _ = options.insert(key, value.clone()),
            Some(scope) if scope == bucket => _ = its_own.insert(format!("~{key}"), value.clone()),
            Some(_) => {}
        }
    }
    // One setting can have several names. The `~` sorts the bucket's own options last, so they override the others.
    options.append(&mut its_own);
    Ok(options)
}

fn build(provider: Provider, root: &str, options: &StorageOptions) -> object_store::Result<Arc<dyn ObjectStore>> {
    // It fails only if the program has chosen a provider already.
    #[allow(deprecated, reason = "it lacks post-quantum key exchange, which the stores do not require")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let retry = RetryConfig { max_retries: MAX_RETRIES, retry_timeout: RETRY_TIMEOUT, ..RetryConfig::default() };
    macro_rules! built {
        ($builder:expr) => {{
            let known =
                options.iter().filter_map(|(name, value)| Some((name.trim_start_matches('~').parse().ok()?, value)));
            let builder = $builder.with_url(root).with_retry(retry);
            Arc::new(known.fold(builder, |builder, (key, value)| builder.with_config(key, value)).build()?)
        }};
    }
    Ok(match provider {
        Provider::S3 => built!(s3_from_env(options)),
        Provider::Gcs => built!(GoogleCloudStorageBuilder::from_env()),
        Provider::Azure => built!(MicrosoftAzureBuilder::from_env()),
    })
}

/// A builder with the environment's settings. It leaves out an endpoint that would override the one in `options`, and
/// a session token that belongs to another access key than the one in `options`.
fn s3_from_env(options: &StorageOptions) -> AmazonS3Builder {
    use AmazonS3ConfigKey::*;
    let given = |key| {
        options
            .keys()
            .any(|name| name.trim_start_matches('~').parse().is_ok_and(|given: AmazonS3ConfigKey| given == key))
    };
    let settings = variables()
        .filter(|(name, _)| name.starts_with("AWS_"))
        .filter_map(|(name, value)| Some((name.to_lowercase().parse().ok()?, value)));
    let kept =
        settings.filter(|(key, _)| !(*key == S3Endpoint && given(Endpoint) || *key == Token && given(AccessKeyId)));
    kept.fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value))
}

fn variables() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
}
