//! What is wrong with a schedule, and how to put it right.

/// A schedule that cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{field}`: {message}{}", help.as_ref().map(|help| format!("; {help}")).unwrap_or_default())]
pub struct SpecError {
    /// The key of the schedule that is at fault, or `schedule` for the whole.
    pub field: &'static str,
    /// The cause.
    pub message: String,
    /// The likely cure.
    pub help: Option<String>,
}

impl SpecError {
    pub(crate) fn new(
        field: &'static str,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Self {
        Self { field, message: message.into(), help: Some(help.into()) }
    }
}

/// A user's text as a message shows it: short, and harmless to a terminal.
pub(crate) fn quoted(text: &str) -> String {
    let mut chars = text.chars();
    let shown: String = chars.by_ref().take(60).collect();
    let more = if chars.next().is_some() { "…" } else { "" };
    format!("`{}{more}`", shown.escape_debug())
}
