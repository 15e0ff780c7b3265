//! The engine's error: a message for the user and a kind that decides the status code.

use std::error::Error as StdError;

pub use aeroflight_lake::ErrorKind;
use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;
use tokio::task::JoinError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure whose message names the cause and, where there is one, the remedy.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// Builds an [`Error`] of the given kind from a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)*) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)*))
    };
}

/// Returns an [`Error`] of the given kind.
macro_rules! bail {
    ($($arguments:tt)*) => {
        return Err($crate::error::error!($($arguments)*).into())
    };
}

pub(crate) use {bail, error};

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { kind, message }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The same error, introduced by what was being done.
    pub(crate) fn within(self, context: impl std::fmt::Display) -> Self {
        Self::new(self.kind, format!("{context}: {}", self.message))
    }

    /// The same error, with one more sentence.
    pub(crate) fn followed_by(self, sentence: impl std::fmt::Display) -> Self {
        Self::new(self.kind, format!("{}. {sentence}", self.message.trim_end_matches('.')))
    }

    /// Finds an error of ours among the causes, however many libraries have wrapped it.
    fn among_causes(outer: &(dyn StdError + 'static)) -> Option<Self> {
        std::iter::successors(Some(outer), |&cause| cause.source())
            .find_map(|cause| cause.downcast_ref::<Self>().cloned())
            .or_else(|| aeroflight_lake::Error::among_causes(outer).cloned().map(Self::from))
    }
}

impl From<aerospike_arrow::Error> for Error {
    fn from(error: aerospike_arrow::Error) -> Self {
        use aerospike_arrow::ErrorKind as Cluster;
        let kind = match error.kind() {
            Cluster::Unavailable => ErrorKind::Unavailable,
            Cluster::Unauthenticated => ErrorKind::Unauthenticated,
            Cluster::Forbidden => ErrorKind::PermissionDenied,
            Cluster::NotFound => ErrorKind::NotFound,
            Cluster::InvalidInput => ErrorKind::InvalidArgument,
            Cluster::Misfit => ErrorKind::FailedPrecondition,
            Cluster::Conflict => ErrorKind::Aborted,
            Cluster::Exhausted => ErrorKind::ResourceExhausted,
            Cluster::Corrupt => ErrorKind::DataLoss,
            Cluster::Internal => ErrorKind::Internal,
        };
        Self::new(kind, error.to_string())
    }
}

impl From<aeroflight_lake::Error> for Error {
    fn from(error: aeroflight_lake::Error) -> Self {
        Self::new(error.kind(), error.to_string())
    }
}

impl From<aerospike::Error> for Error {
    fn from(error: aerospike::Error) -> Self {
        aerospike_arrow::Error::from(error).into()
    }
}

impl From<aeroflight_sql::Error> for Error {
    fn from(error: aeroflight_sql::Error) -> Self {
        match error {
            aeroflight_sql::Error::DataFusion(error) => error.into(),
            aeroflight_sql::Error::Resolver(error) => {
                Self::among_causes(&*error).unwrap_or_else(|| error!(InvalidArgument, "{error}"))
            }
            other => error!(InvalidArgument, "{other}"),
        }
    }
}

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        aeroflight_sql::Error::from(error).into()
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        if let Some(ours) = Self::among_causes(&error) {
            return ours;
        }
        match error.find_root() {
            DataFusionError::ResourcesExhausted(cause) => error!(
                ResourceExhausted,
                "the query needs more memory than the gateway has left. Filter the inputs of its \
                 joins, select fewer columns, or raise --memory-limit. {}",
                cause.lines().last().unwrap_or_default()
            ),
            root @ (DataFusionError::Internal(_) | DataFusionError::ExecutionJoin(_)) => {
                error!(Internal, "{}", root.message())
            }
            root @ (DataFusionError::IoError(_) | DataFusionError::ObjectStore(_)) => {
                error!(Unavailable, "{}", root.message())
            }
            DataFusionError::NotImplemented(what) => {
                error!(InvalidArgument, "not supported: {what}")
            }
            root => error!(InvalidArgument, "{}", root.message()),
        }
    }
}

impl From<JoinError> for Error {
    fn from(error: JoinError) -> Self {
        error!(Internal, "the query stopped: {error}")
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}
