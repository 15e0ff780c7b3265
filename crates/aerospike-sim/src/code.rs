//! The server's result codes.

pub(crate) type Code = u8;

pub(crate) const OK: Code = 0;
pub(crate) const UNKNOWN: Code = 1;
pub(crate) const NOT_FOUND: Code = 2;
pub(crate) const GENERATION: Code = 3;
pub(crate) const PARAMETER: Code = 4;
pub(crate) const RECORD_EXISTS: Code = 5;
pub(crate) const BIN_EXISTS: Code = 6;
pub(crate) const TIMEOUT: Code = 9;
pub(crate) const UNAVAILABLE: Code = 11;
pub(crate) const INCOMPATIBLE_TYPE: Code = 12;
pub(crate) const RECORD_TOO_BIG: Code = 13;
pub(crate) const QUERY_ABORTED: Code = 15;
pub(crate) const UNSUPPORTED: Code = 16;
pub(crate) const BIN_NOT_FOUND: Code = 17;
pub(crate) const KEY_MISMATCH: Code = 19;
pub(crate) const NAMESPACE: Code = 20;
pub(crate) const BIN_NAME: Code = 21;
pub(crate) const FORBIDDEN: Code = 22;
pub(crate) const ENTERPRISE_ONLY: Code = 25;
pub(crate) const NOT_APPLICABLE: Code = 26;
pub(crate) const FILTERED_OUT: Code = 27;
pub(crate) const SECURITY_NOT_SUPPORTED: Code = 51;
pub(crate) const SECURITY_NOT_ENABLED: Code = 52;
pub(crate) const SECURITY_COMMAND: Code = 54;
pub(crate) const SECURITY_FIELD: Code = 55;
pub(crate) const UNKNOWN_USER: Code = 60;
pub(crate) const BAD_CREDENTIAL: Code = 65;
pub(crate) const EXPIRED_SESSION: Code = 66;
pub(crate) const NOT_AUTHENTICATED: Code = 80;
pub(crate) const ROLE_VIOLATION: Code = 81;
pub(crate) const INDEX_EXISTS: Code = 200;
pub(crate) const INDEX_NOT_FOUND: Code = 201;
pub(crate) const INDEX_NOT_READABLE: Code = 203;

/// Fails with `code` unless the condition holds.
pub(crate) fn require(condition: bool, code: Code) -> Result<(), Code> {
    if condition { Ok(()) } else { Err(code) }
}
