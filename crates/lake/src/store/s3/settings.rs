//! Where S3 is and how to sign in to it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{ObjectStore, RetryConfig};
use url::Url;

use crate::error::{Result, bail, error};

/// The operator's settings for S3. The default holds the process's `AWS_*` variables.
#[derive(Clone)]
pub struct S3Settings {
    /// An S3-compatible server. Overrides `AWS_ENDPOINT_URL`.
    pub endpoint: Option<String>,
    /// Overrides `AWS_REGION`.
    pub region: Option<String>,
    /// Whether to ask EC2's instance metadata service when no variable gives credentials.
    pub instance_credentials: bool,
    /// Variables such as `AWS_ACCESS_KEY_ID`.
    pub variables: BTreeMap<String, String>,
}

impl Default for S3Settings {
    fn default() -> Self {
        let variables = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .filter(|(name, _)| name.starts_with("AWS_"))
            .collect();
        Self { endpoint: None, region: None, instance_credentials: false, variables }
    }
}

impl fmt::Debug for S3Settings {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter
            .debug_struct("S3Settings")
            .field("region", &self.region)
            .field("instance_credentials", &self.instance_credentials)
            .field("variables", &self.variables.keys())
            .finish_non_exhaustive()
    }
}

impl S3Settings {
    /// A client, which makes no request until it is used.
    pub(super) fn client(&self, bucket: &str) -> Result<Arc<dyn ObjectStore>> {
        // Someone is waiting: the default goes on for three minutes.
        let retry = RetryConfig {
            max_retries: 5,
            retry_timeout: Duration::from_secs(60),
            ..RetryConfig::default()
        };
        // Not every server has bulk deletion, and files are deleted one by one in any case.
        let mut builder = AmazonS3Builder::new().with_retry(retry).with_disable_bulk_delete(true);
        for (name, value) in &self.variables {
            // A mounted secret often ends in a line break, and an unset template leaves an empty value.
            let value = value.trim();
            if let (Ok(key), false) = (name.to_ascii_lowercase().parse(), value.is_empty()) {
                let is_header = matches!(key, Key::AccessKeyId | Key::Token);
                if is_header && value.contains(|c: char| !c.is_ascii_graphic()) {
                    bail!(
                        InvalidArgument,
                        "{name} has a space or a character that is not ASCII in it"
                    );
                }
                builder = builder.with_config(key, value);
            }
        }
        if let Some(region) = &self.region {
            builder = builder.with_region(region);
        }
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        if builder
            .get_config_value(&Key::Region)
            .is_some_and(|region| !region.chars().all(is_in_name))
        {
            bail!(InvalidArgument, "the S3 region must be a name such as eu-west-1");
        }
        let variable = builder
            .get_config_value(&Key::S3Endpoint)
            .or_else(|| builder.get_config_value(&Key::Endpoint));
        if let Some(endpoint) = self.endpoint.clone().or(variable) {
            let url =
                Url::parse(&endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
            let Some(url) = url.filter(|url| url.username().is_empty() && url.query().is_none())
            else {
                bail!(
                    InvalidArgument,
                    "the S3 endpoint must be a URL of the form https://host[:port] or http://host[:port]"
                );
            };
            builder = builder
                .with_allow_http(url.scheme() == "http")
                .with_config(Key::S3Endpoint, url.as_str().trim_end_matches('/'));
        }
        if !self.instance_credentials && !has_credentials(&builder) {
            bail!(
                InvalidArgument,
                "--external-location names the bucket {bucket}, but the gateway has no S3 credentials. Set AWS_ACCESS_KEY_ID and \
                 AWS_SECRET_ACCESS_KEY, or AWS_SKIP_SIGNATURE=true for a public bucket, or pass --s3-instance-credentials on EC2"
            );
        }
        #[expect(
            deprecated,
            reason = "the Aerospike client links ring, and one provider is enough"
        )]
        let provider = rustls::crypto::ring::default_provider();
        // It fails only if the process has a provider already.
        let _ = provider.install_default();
        let client = builder.with_bucket_name(bucket).build();
        let client = client.map_err(|_| {
            error!(
                InvalidArgument,
                "one of the gateway's AWS_* variables has a value that S3's client cannot use"
            )
        })?;
        Ok(Arc::new(client))
    }
}

/// Whether the client would do anything but fall back on the instance metadata service.
fn has_credentials(builder: &AmazonS3Builder) -> bool {
    let sources: [&[Key]; 4] = [
        &[Key::AccessKeyId, Key::SecretAccessKey],
        &[Key::WebIdentityTokenFile, Key::RoleArn],
        &[Key::ContainerCredentialsRelativeUri],
        &[Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
    ];
    sources.iter().any(|keys| keys.iter().all(|key| builder.get_config_value(key).is_some()))
        || builder
            .get_config_value(&Key::SkipSignature)
            .is_some_and(|skip| skip.eq_ignore_ascii_case("true"))
}
