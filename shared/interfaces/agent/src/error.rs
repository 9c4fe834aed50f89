use std::path::PathBuf;

/// Why the agent cannot start or go on. Anything else is retried, or shown as a trigger's problem.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the server's address must be a URL such as https://example.com")]
    BadUrl,
    #[error("the key is empty or has a character that no key has; copy it again")]
    BadKey,
    #[error("cannot set up HTTP: {0}")]
    Http(String),
    #[error(
        "the server does not accept this key: it is revoked, mistyped or not an agent's; \
         `tripline agents add NAME` makes one"
    )]
    KeyRefused,
    #[error("another process has taken over with this agent's key; give each agent its own")]
    Replaced,
    #[error("another agent is using the folder `{}`; give each its own with --data", .0.display())]
    StateInUse(PathBuf),
    #[error("cannot keep the agent's state in `{}`: {cause}", .folder.display())]
    State { folder: PathBuf, cause: String },
}
