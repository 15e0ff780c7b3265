//! The URL of a table's files. It is taken literally: whatever needs normalising is refused.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result, bail};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(crate) struct Location {
    url: String,
    /// None on the gateway's own file system.
    bucket: Option<String>,
    segments: Vec<String>,
}

impl Location {
    pub(crate) fn parse(url: &str) -> Result<Self> {
        // No refusal repeats the URL, which could hold a password or a signature.
        let (scheme, rest) = url.split_once(":/").unwrap_or_default();
        let (bucket, path) = match (scheme.to_ascii_lowercase().as_str(), rest.strip_prefix('/')) {
            ("s3" | "s3a", Some(rest)) => {
                let (bucket, path) = rest.split_once('/').unwrap_or((rest, ""));
                let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-".contains(c);
                if !bucket.starts_with(|c: char| c.is_ascii_alphanumeric())
                    || !bucket.chars().all(is_plain)
                {
                    bail!(
                        InvalidArgument,
                        "a location must have a bucket's name after s3://. Endpoints and credentials come from the gateway's settings"
                    );
                }
                (Some(bucket.to_owned()), path)
            }
            ("file", None) => (None, rest),
            ("file", Some(rest)) if rest.starts_with('/') => (None, &rest[1..]),
            _ => bail!(InvalidArgument, "a location must start with s3://, s3a:// or file:///"),
        };
        if let Some(refused) = path.chars().find(|c| c.is_control() || "%\\?#*[]{}".contains(*c)) {
            bail!(
                InvalidArgument,
                "a location cannot contain {refused:?}. Name one folder or file as it is spelt, without wildcards or encoded characters"
            );
        }
        let segments: Vec<_> = path.split_terminator('/').map(str::to_owned).collect();
        if segments.iter().any(|segment| matches!(segment.as_str(), "" | "." | "..")) {
            bail!(
                InvalidArgument,
                "a location cannot have '..', '.' or an empty name between its slashes"
            );
        }
        Ok(Self { url: url.to_owned(), bucket, segments })
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.url
    }

    pub(crate) fn bucket(&self) -> Option<&str> {
        self.bucket.as_deref()
    }

    pub(crate) fn segments(&self) -> &[String] {
        &self.segments
    }

    /// The names that lead from `outer` to here, if this is `outer` or lies within it.
    pub(crate) fn below(&self, outer: &Self) -> Option<&[String]> {
        self.segments.strip_prefix(outer.segments()).filter(|_| self.bucket == outer.bucket)
    }

    /// The URL of something within, for messages. The empty path is the location itself.
    pub(crate) fn url_of(&self, path: &str) -> String {
        match path {
            "" => self.url.clone(),
            _ => format!("{}/{path}", self.url.strip_suffix('/').unwrap_or(&self.url)),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.url)
    }
}

impl TryFrom<String> for Location {
    type Error = Error;

    fn try_from(url: String) -> Result<Self> {
        Self::parse(&url)
    }
}

impl From<Location> for String {
    fn from(location: Location) -> Self {
        location.url
    }
}
