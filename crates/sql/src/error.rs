//! Why a statement was refused or failed.

use arrow::error::ArrowError;
use datafusion::error::DataFusionError;
use datafusion::sql::sqlparser::parser::ParserError;

use crate::limits;

/// An error of the caller's own, which it can downcast again.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// The result of parsing or planning.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a statement was refused. Each message is whole, and meant for the user.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The text is not Trino's SQL.
    #[error("syntax error: {0}")]
    Syntax(String),
    /// Valid SQL, perhaps, that cannot be honoured.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// A wrong name, type or value.
    #[error("{0}")]
    Invalid(String),
    /// A column that no table in scope has.
    #[error("{message}")]
    UnknownColumn {
        /// The column's name, as typed.
        name: String,
        /// What to tell the user.
        message: String,
    },
    /// Past one of the [`limits`].
    #[error("{0}")]
    TooLarge(String),
    /// What the [`Resolver`](crate::Resolver) returned.
    #[error("{0}")]
    Resolver(#[source] BoxError),
    /// DataFusion refused the plan.
    #[error(transparent)]
    DataFusion(#[from] DataFusionError),
}

impl Error {
    pub(crate) fn too_deep() -> Self {
        Self::TooLarge(format!(
            "the statement is nested more than {} levels deep: simplify it",
            limits::MAX_DEPTH
        ))
    }
}

impl From<ParserError> for Error {
    fn from(error: ParserError) -> Self {
        match error {
            ParserError::TokenizerError(message) | ParserError::ParserError(message) => {
                Self::Syntax(message)
            }
            ParserError::RecursionLimitExceeded => Self::too_deep(),
        }
    }
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::DivideByZero => Self::Invalid("division by zero".into()),
            ArrowError::ArithmeticOverflow(detail) => {
                Self::Invalid(format!("value out of range. {detail}"))
            }
            other => Self::DataFusion(other.into()),
        }
    }
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        match error {
            Error::DataFusion(error) => error,
            Error::Invalid(message) => Self::Execution(message),
            // TRY hides only `Execution` errors, and so not a limit or what is unsupported.
            other => Self::Plan(other.to_string()),
        }
    }
}

/// An [`Error::Invalid`] with a formatted message.
macro_rules! invalid {
    ($($message:tt)*) => { $crate::Error::Invalid(format!($($message)*)) };
}

/// Returns an [`Error::Invalid`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::error::invalid!($($message)*));
        }
    };
}

/// An [`Error::Unsupported`] with a formatted subject.
macro_rules! unsupported {
    ($($subject:tt)*) => { $crate::Error::Unsupported(format!($($subject)*)) };
}

pub(crate) use {ensure, invalid, unsupported};

/// Refuses the first clause that is present, so that none is silently ignored.
pub(crate) fn refuse(clauses: &[(bool, &str)]) -> Result<()> {
    match clauses.iter().find(|(present, _)| *present) {
        Some((_, clause)) => Err(unsupported!("{clause}")),
        None => Ok(()),
    }
}

/// The start of a user's text, short enough for a message.
pub(crate) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(100) {
        Some((end, _)) => format!("{}...", &text[..end]),
        None => text.to_owned(),
    }
}
