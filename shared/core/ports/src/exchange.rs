//! What a call that failed had sent, and what came back.

use std::fmt;

/// It is whole and holds secrets until the engine has masked it, so its `Debug` shows nothing.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Exchange {
    pub request: Option<Sent>,
    pub response: Option<Answered>,
}

/// A call that is not plain HTTP has its operation as `method`, and its target as `url`.
#[derive(Clone, PartialEq, Eq)]
pub struct Sent {
    pub method: String,
    pub url: String,
    pub content: Content,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Answered {
    pub status: u16,
    pub content: Content,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Content {
    /// Names are in lower case, and may be repeated.
    pub headers: Vec<(String, String)>,
    pub body: String,
}

impl fmt::Debug for Exchange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exchange").finish_non_exhaustive()
    }
}
