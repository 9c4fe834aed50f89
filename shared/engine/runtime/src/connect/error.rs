//! Tells a failure of the other side from one of tripline's own.

use tripline_ports::{Failure, Severity};
use tripline_records::{Error, Result};

use crate::gates::Clearance;

/// Why an outbound call gave no result.
pub enum CallError {
    /// The other side refused it or was not reached, or the call cannot be made as it is written.
    Failed(Failure),
    /// A step's call was not made, and may be once it has passed its gates again.
    NotBegun,
    /// The store or another port failed, which never counts as an attempt.
    Broken(Error),
}

impl CallError {
    pub(crate) fn failed(severity: Severity, message: impl Into<String>) -> Self {
        Self::Failed(Failure::new(severity, message))
    }

    /// A step's run waits for another turn. Any other call fails for the time being.
    pub(super) fn not_begun(clearance: &Clearance<'_>, failure: Failure) -> Self {
        if clearance.unheld.is_some() { Self::NotBegun } else { Self::Failed(failure) }
    }

    /// Gives the call's own failure, and leaves a broken port to `?`.
    pub fn failure(self) -> Result<Failure> {
        match self {
            Self::Failed(failure) => Ok(failure),
            Self::NotBegun => Err(Error::Contended),
            Self::Broken(error) => Err(error),
        }
    }
}

impl From<Error> for CallError {
    fn from(error: Error) -> Self {
        Self::Broken(error)
    }
}
