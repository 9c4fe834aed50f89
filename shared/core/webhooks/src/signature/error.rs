//! Why a delivery is not believed.

/// No message holds a secret, a signature or any text of the sender's.
///
/// A trigger's log takes refusals that start alike for one kind, so each message starts in its own way.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SignatureError {
    #[error("the trigger's secret is empty, so anyone could sign a delivery; give it a value")]
    EmptySecret,
    #[error("the secret is unusable: it must be {0}")]
    UnusableSecret(&'static str),
    #[error("the delivery is not signed: {0} is missing; set the secret on the sender's side too")]
    Missing(String),
    #[error("the signature is malformed: {place} does not hold {wanted}")]
    Malformed { place: String, wanted: String },
    #[error(
        "the signature does not match; check that both sides have the same secret, and that \
         nothing between them rewrites the body"
    )]
    Mismatch,
    #[error(
        "the signature does not match; check that both sides have the same secret, and that the \
         sender was given exactly the address {0}"
    )]
    MismatchAt(String),
    #[error("the shared value does not match: {0} is not the trigger's secret")]
    WrongValue(String),
    #[error("the body is not vouched for: {0}")]
    UnsignedBody(&'static str),
    #[error(
        "the delivery is stale: it was signed {} s {} than this server's clock, and the limit is \
         {limit} s",
        age.unsigned_abs(),
        if *age < 0 { "later" } else { "earlier" }
    )]
    Stale { age: i64, limit: u32 },
    #[error("the verify token is wrong; use the SHA-256, in hex, of `tripline:` and the secret")]
    WrongVerifyToken,
}
