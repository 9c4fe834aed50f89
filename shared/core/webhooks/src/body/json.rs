//! Takes a JSON body as it was sent.

use tripline_text::json::{Error, check, check_within};

use super::{Body, BodyError};

/// Repeated XML elements add a list at each level. This stays well under `serde_json`'s 128.
const MAX_CONVERTED_DEPTH: usize = 100;

pub(crate) fn decode(text: &str) -> Result<Body, BodyError> {
    check(text).map(|json| Body::plain(&json)).map_err(refusal)
}

/// For text that may or may not be meant as JSON.
pub(super) fn decode_if_json(text: &str) -> Option<Result<Body, BodyError>> {
    Some(decode(text)).filter(|result| !matches!(result, Err(BodyError::Malformed { .. })))
}

pub(super) fn check_converted(text: &str) -> Result<(), BodyError> {
    check_within(text, MAX_CONVERTED_DEPTH).map(drop).map_err(refusal)
}

fn refusal(error: Error) -> BodyError {
    match error {
        Error::TooDeep => BodyError::TooDeep,
        other => BodyError::malformed("JSON", other),
    }
}
