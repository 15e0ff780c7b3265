//! The server's result codes, and what each means to a user.

use std::fmt::Display;

use crate::Error;

pub(crate) const OK: u8 = 0;
pub(crate) const UNKNOWN: u8 = 1;
pub(crate) const NOT_FOUND: u8 = 2;
pub(crate) const GENERATION: u8 = 3;
pub(crate) const PARAMETER: u8 = 4;
pub(crate) const EXISTS: u8 = 5;
pub(crate) const TIMEOUT: u8 = 9;
pub(crate) const FORBIDDEN: u8 = 22;
pub(crate) const FILTERED_OUT: u8 = 27;
pub(crate) const SECURITY_NOT_SUPPORTED: u8 = 51;
pub(crate) const SECURITY_NOT_ENABLED: u8 = 52;
pub(crate) const EXPIRED_SESSION: u8 = 66;
pub(crate) const NOT_AUTHENTICATED: u8 = 80;
pub(crate) const NO_INDEX: u8 = 201;
pub(crate) const INDEX_NOT_BUILT: u8 = 203;

/// The error for a result code; `doing` says what failed.
pub(crate) fn error(code: u8, doing: impl Display) -> Error {
    let (kind, meaning): (fn(String) -> Error, _) = match code {
        PARAMETER => (Error::InvalidInput, "the server rejects a parameter"),
        8 => (Error::Forbidden, "the namespace or set is full and has stopped writes"),
        7 | 11 => (Error::Unavailable, "a partition is unavailable"),
        TIMEOUT | 212 => (Error::Unavailable, "the server timed out"),
        12 => (Error::InvalidInput, "a bin holds a value of another type"),
        13 => (Error::InvalidInput, "the record is larger than the namespace's max-record-size"),
        14 => (Error::Exhausted, "too many requests are waiting for the same record"),
        15 | 210 => (Error::Conflict, "the job was aborted on the server"),
        16 | 25 => (Error::InvalidInput, "this version or edition of the server lacks a feature"),
        18 => (Error::Exhausted, "the storage device is overloaded"),
        19 => (Error::Conflict, "the record is stored under a different key"),
        20 => (Error::NotFound, "the namespace does not exist"),
        21 => (Error::InvalidInput, "a bin name is too long, or the record has too many bins"),
        FORBIDDEN => (
            Error::Forbidden,
            "the server forbids it: a TTL needs the namespace's nsup-period above 0, \
             and a set quota or clock skew stops writes",
        ),
        SECURITY_NOT_SUPPORTED => (
            Error::Unauthenticated,
            "the Community server has no login; remove the user and password",
        ),
        60..=66 | 90..=94 => (Error::Unauthenticated, "the user or password is not accepted"),
        NOT_AUTHENTICATED => (Error::Unauthenticated, "the cluster needs a login"),
        81 => (Error::Forbidden, "the cluster user's roles do not allow it"),
        82 => (Error::Forbidden, "the cluster user may not connect from this address"),
        83 => (Error::Exhausted, "the cluster user's quota is used up"),
        120 => (Error::Exhausted, "a transaction holds the record"),
        150 => (Error::Forbidden, "batch requests are disabled (batch-index-threads is 0)"),
        151 => (Error::InvalidInput, "the batch exceeds the server's batch-max-requests"),
        152 => (Error::Exhausted, "the node's batch queues are full"),
        200 => (Error::Conflict, "an index of that name or definition exists"),
        NO_INDEX => (Error::NotFound, "the index does not exist"),
        INDEX_NOT_BUILT => (Error::Conflict, "the index is still being built"),
        206 => (Error::InvalidInput, "the namespace has as many indexes as it can hold"),
        _ => (Error::Internal, "the server reports a failure"),
    };
    kind(format!("{doing}: {meaning} (Aerospike error {code})"))
}
