//! Why the engine could not do what it was asked. The variant decides the HTTP status.

use tripline_ports::WriteError;
use tripline_rules::Denial;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A missing or wrong key or signature: 401.
    #[error("{0}")]
    Unauthorized(String),
    /// The key is good, but does not allow this: 403.
    #[error("{0}")]
    Forbidden(String),
    /// 404.
    #[error("{0}")]
    NotFound(String),
    /// The present state does not allow it: 409.
    #[error("{0}")]
    Conflict(String),
    /// Past a limit, which the message names: 413.
    #[error("{0}")]
    TooLarge(String),
    /// The request is readable but wrong: 422.
    #[error("{0}")]
    Invalid(String),
    /// A workflow file with problems: 422.
    #[error(transparent)]
    File(#[from] tripline_workflow::Invalid),
    /// A webhook body that cannot be read. It knows its status.
    #[error(transparent)]
    Body(#[from] tripline_webhooks::BodyError),
    /// An app that had to be asked could not be reached: 502.
    #[error("{0}")]
    Unreachable(String),
    /// Another writer changed a record first. It reaches a caller only after many tries: 503.
    #[error("too many changes to the same record at once; try again")]
    Contended,
    /// An attempt has itself changed what it read, and has to read again. `Records::retrying` does
    /// that, so it reaches no caller.
    #[error("the attempt has to start over")]
    StartOver,
    /// The store, a queue or another port failed: 503. The text is for the log, not the caller.
    #[error(transparent)]
    Port(#[from] tripline_ports::Error),
    /// Stored data is missing or unreadable: 500. The text is for the log, not the caller.
    #[error("damaged data: {0}")]
    Damaged(String),
}

impl Error {
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::Invalid(message.into())
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::Conflict(message.into())
    }
}

impl From<WriteError> for Error {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::Conflict => Self::Contended,
            WriteError::Failed(error) => Self::Port(error),
        }
    }
}

/// The engine reads only JSON that it wrote or has already checked.
impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        // The error's own text could quote a payload.
        let (line, column) = (error.line(), error.column());
        Self::Damaged(format!("unreadable JSON ({:?} at {line}:{column})", error.classify()))
    }
}

impl From<Denial> for Error {
    fn from(denial: Denial) -> Self {
        match denial {
            Denial::Forbidden(why) => Self::Forbidden(why),
            Denial::NotFound(why) => Self::NotFound(why),
            Denial::Conflict(why) => Self::Conflict(why),
            Denial::Invalid(why) => Self::Invalid(why),
        }
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
