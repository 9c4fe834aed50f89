//! The one error of the infrastructure ports.

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A port could not do what was asked. Messages never hold a payload or a secret.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Trying again may help. A write that ends this way may or may not have happened.
    #[error("{doing}: {source}")]
    Unavailable { doing: &'static str, source: Cause },
    /// The same request will always be refused, for instance because it passes a size limit.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    /// `doing` reads as the start of a sentence: "could not read the store".
    pub fn unavailable(doing: &'static str, source: impl Into<Cause>) -> Self {
        Self::Unavailable { doing, source: source.into() }
    }

    /// The refusal for data that a later release wrote.
    pub fn newer_format(found: u32) -> Self {
        Self::Refused(format!(
            "the data is in format {found}, and this release reads format {}; upgrade tripline",
            crate::FORMAT
        ))
    }
}
