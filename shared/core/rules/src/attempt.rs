//! What is kept of a run's failed attempts.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{MAX_REASON_BYTES, clip};

const FIRST_KEPT: u32 = 5;
const LATEST_KEPT: u32 = 15;

const MAX_URL_BYTES: usize = 1024;
const MAX_BODY_BYTES: usize = 4096;
const MAX_HEADERS: usize = 40;
/// For a name, and for a value.
const MAX_HEADER_BYTES: usize = 200;

/// One go at a step that failed. Secrets read `[secret]`, and text that was cut ends in `…`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FailedAttempt {
    /// Counts the run's failed attempts from 1, so a gap shows that some were not kept.
    pub number: u32,
    pub step: String,
    /// The position in the step's `for_each`, from 0.
    pub item: Option<usize>,
    /// When it began.
    pub at: Timestamp,
    pub duration_ms: u64,
    /// Null if the step made none.
    pub request: Option<AttemptRequest>,
    /// Null if none came.
    pub response: Option<AttemptResponse>,
    pub error: String,
}

/// For a step that calls AWS, `method` is the operation and `url` is the target.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AttemptRequest {
    pub method: String,
    pub url: String,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AttemptResponse {
    pub status: u16,
    pub headers: BTreeMap<String, String>,
    pub body: String,
}

impl FailedAttempt {
    /// Where it is kept among its run's. Once all places are taken, it replaces the oldest that is
    /// not among the first.
    pub fn place(&self) -> u32 {
        match self.number.checked_sub(FIRST_KEPT + 1) {
            Some(later) => FIRST_KEPT + 1 + later % LATEST_KEPT,
            None => self.number,
        }
    }

    /// It must have been masked before, since half a secret would not be recognised.
    pub fn clip(&mut self) {
        self.error = clip(&self.error, MAX_REASON_BYTES);
        if let Some(AttemptRequest { method, url, headers, body }) = &mut self.request {
            (*method, *url) = (clip(method, MAX_HEADER_BYTES), clip(url, MAX_URL_BYTES));
            clip_content(headers, body);
        }
        if let Some(AttemptResponse { headers, body, .. }) = &mut self.response {
            clip_content(headers, body);
        }
    }
}

fn clip_content(headers: &mut BTreeMap<String, String>, body: &mut String) {
    let kept = headers.iter().take(MAX_HEADERS);
    *headers = kept.map(|(k, v)| (clip(k, MAX_HEADER_BYTES), clip(v, MAX_HEADER_BYTES))).collect();
    *body = clip(body, MAX_BODY_BYTES);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::at;

    fn attempt(number: u32, text: &str) -> FailedAttempt {
        let headers = BTreeMap::from_iter((0..100).map(|n| (format!("{n}{text}"), text.into())));
        let [method, url, body, error] = [text; 4].map(str::to_owned);
        let response =
            Some(AttemptResponse { status: 500, headers: headers.clone(), body: body.clone() });
        let request = Some(AttemptRequest { method, url, headers, body });
        let step = "s".into();
        FailedAttempt {
            number,
            step,
            item: None,
            at: at(0),
            duration_ms: 0,
            request,
            response,
            error,
        }
    }

    #[test]
    fn the_first_and_the_latest_are_kept() {
        let mut kept = BTreeMap::new();
        for number in 1..=100 {
            kept.insert(attempt(number, "").place(), number);
        }
        let mut kept = Vec::from_iter(kept.into_values());
        kept.sort_unstable();
        assert_eq!(kept, Vec::from_iter((1..=5).chain(86..=100)));
    }

    #[test]
    fn every_part_is_clipped() {
        let mut attempt = attempt(1, &"é".repeat(50_000));
        attempt.clip();
        assert!(serde_json::to_string(&attempt).unwrap().len() < 48 * 1024);
        assert!(attempt.response.unwrap().body.ends_with("é…"));
    }
}
