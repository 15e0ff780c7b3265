//! The service's error, and the one map from errors to gRPC statuses.

use aeroflight_engine::ErrorKind;
use arrow::error::ArrowError;
use arrow_flight::error::FlightError;
use datafusion::error::DataFusionError;
use tokio::task::JoinError;
use tonic::{Code, Status};

use crate::auth::{self, Flaw, Refusal};

/// The text travels percent-encoded in a header, and clients refuse headers past 8 KiB.
const MAX_MESSAGE_BYTES: usize = 2048;

pub(super) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error(transparent)]
    Engine(#[from] aeroflight_engine::Error),
    #[error(transparent)]
    Login(#[from] auth::Error),
    #[error(transparent)]
    Sealed(#[from] Refusal),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unimplemented(String),
    #[error(
        "this connection's session is gone, since it was idle for longer than --session-timeout \
         or was kept by another gateway; repeat its USE, SET SESSION and PREPARE statements"
    )]
    SessionLost,
    #[error("the query was cancelled")]
    Cancelled,
    #[error("cannot encode the result: {0}")]
    Encoding(#[from] ArrowError),
    #[error("the call ended abnormally: {0}")]
    Task(#[from] JoinError),
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        Self::Engine(error.into())
    }
}

impl From<FlightError> for Error {
    fn from(error: FlightError) -> Self {
        Self::Encoding(ArrowError::from_external_error(Box::new(error)))
    }
}

impl Error {
    fn code(&self) -> Code {
        match self {
            Self::Engine(error) => match error.kind() {
                ErrorKind::InvalidArgument => Code::InvalidArgument,
                ErrorKind::NotFound => Code::NotFound,
                ErrorKind::AlreadyExists => Code::AlreadyExists,
                ErrorKind::PermissionDenied => Code::PermissionDenied,
                ErrorKind::Unauthenticated => Code::Unauthenticated,
                ErrorKind::FailedPrecondition => Code::FailedPrecondition,
                ErrorKind::ResourceExhausted => Code::ResourceExhausted,
                ErrorKind::Unavailable => Code::Unavailable,
                ErrorKind::Aborted => Code::Aborted,
                ErrorKind::Cancelled => Code::Cancelled,
                ErrorKind::DeadlineExceeded => Code::DeadlineExceeded,
                ErrorKind::DataLoss => Code::DataLoss,
                ErrorKind::Internal => Code::Internal,
            },
            Self::Login(auth::Error::TooManyFailures(_)) => Code::ResourceExhausted,
            Self::Login(_) => Code::Unauthenticated,
            Self::Sealed(refusal) => match refusal.flaw {
                Flaw::Forged | Flaw::Foreign => Code::PermissionDenied,
                Flaw::Expired | Flaw::OtherVersion => Code::FailedPrecondition,
            },
            Self::Invalid(_) => Code::InvalidArgument,
            Self::Unimplemented(_) => Code::Unimplemented,
            Self::SessionLost => Code::FailedPrecondition,
            Self::Cancelled => Code::Cancelled,
            Self::Encoding(_) | Self::Task(_) => Code::Internal,
        }
    }
}

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let (code, message) = (error.code(), shorten(error.to_string()));
        if code == Code::Internal {
            tracing::error!(cause = message, "internal error");
        }
        Self::new(code, message)
    }
}

/// Cuts from the middle, since the cause comes first and the remedy last.
fn shorten(message: String) -> String {
    if message.len() <= MAX_MESSAGE_BYTES {
        return message;
    }
    let head = message.floor_char_boundary(MAX_MESSAGE_BYTES / 2);
    let tail = message.ceil_char_boundary(message.len() - MAX_MESSAGE_BYTES / 2);
    format!("{} [...] {}", &message[..head], &message[tail..])
}
