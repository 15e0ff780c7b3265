//! S3's failures in our own words: the client's messages quote the endpoint, and the server's the key.

use std::error::Error as _;

use object_store::Error as S3Error;
use object_store::client::{HttpError, HttpErrorKind};

use crate::error::{Error, ErrorKind};

pub(super) fn describe(url: &str, error: &S3Error) -> Error {
    // The client keeps the status and the server's code private, except in its text.
    let text = error.to_string();
    let word_after = |label: &str| {
        let word = text.split_once(label)?.1.split(|c: char| !c.is_ascii_alphanumeric()).next()?;
        (1..=64).contains(&word.len()).then_some(word)
    };
    let (code, status) = (word_after("<Code>"), word_after("status code: "));
    let transport = std::iter::successors(error.source(), |&cause| cause.source())
        .find_map(|cause| cause.downcast_ref());
    let (kind, cause) = match (error, code, status) {
        (_, Some("NoSuchBucket"), _) => (ErrorKind::NotFound, "the bucket does not exist"),
        (_, Some("AuthorizationHeaderMalformed" | "PermanentRedirect"), _) => wrong_region(),
        _ if text.contains("redirect without LOCATION") => wrong_region(),
        (S3Error::NotFound { .. }, ..) | (_, _, Some("404")) => {
            (ErrorKind::NotFound, "S3 has no such bucket or object")
        }
        (S3Error::PermissionDenied { .. } | S3Error::Unauthenticated { .. }, ..)
        | (_, _, Some("401" | "403")) => (
            ErrorKind::PermissionDenied,
            "S3 refused the gateway's credentials, or their right to this object",
        ),
        (S3Error::InvalidPath { .. }, ..) => (
            ErrorKind::FailedPrecondition,
            "a key here has '//', '.', '..' or a control character in it. Rename that object",
        ),
        (_, _, Some("400")) => (ErrorKind::FailedPrecondition, "S3 rejected the request"),
        _ => match transport.map(HttpError::kind) {
            Some(HttpErrorKind::Timeout) => {
                (ErrorKind::Unavailable, "the request to S3, or for its credentials, timed out")
            }
            Some(_) => (
                ErrorKind::Unavailable,
                "the gateway cannot reach S3, or the source of its credentials. Check its endpoint, network and certificates",
            ),
            None => (ErrorKind::Unavailable, "the request to S3, or for its credentials, failed"),
        },
    };
    let detail = code.or(status).map(|detail| format!(" ({detail})")).unwrap_or_default();
    Error::new(kind, format!("{url}: {cause}{detail}"))
}

fn wrong_region() -> (ErrorKind, &'static str) {
    (
        ErrorKind::FailedPrecondition,
        "the bucket is in another region. Set the gateway's AWS_REGION or --s3-region",
    )
}
