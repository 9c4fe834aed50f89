//! Keeps a view within what a Lambda function may answer, and serves the values that it leaves out.
//!
//! Invariant: both hosts leave out the same values, so a client that works on one works on the other.

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tripline_records::{Error, Result};
use tripline_rules::Json;

use super::History;
use super::views::{listed_event, listed_run};
use crate::wire::{Piece, Reading, Stored};

/// Lambda's 6 MB, less room for the headers.
pub const MAX_ANSWER_BYTES: usize = 6 * 1024 * 1024 - 8 * 1024;
/// An event is also shown with its explanation, which takes the rest.
pub(crate) const MAX_EVENT_BYTES: usize = MAX_ANSWER_BYTES - 256 * 1024;
/// Room for the `omitted` markers of every step.
const MARKER_BYTES: usize = 8 * 1024;
/// A piece is escaped twice on its way, which can make it four times as long.
const PIECE_BYTES: usize = 1024 * 1024;

/// The size of a body once it is escaped inside a Lambda function's answer.
pub fn answer_bytes(body: &[u8]) -> usize {
    let escaped = |byte: &u8| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
        ..b' ' => 6,
        _ => 1,
    };
    body.iter().map(escaped).sum()
}

pub(crate) fn bytes_of(view: &impl Serialize) -> Result<usize> {
    Ok(answer_bytes(&serde_json::to_vec(view)?))
}

/// A stored value that a view shows.
pub(crate) struct Field<'a> {
    pub json: Option<&'a Json>,
    /// Zero if it is not known.
    pub bytes: usize,
}

impl History {
    /// Reads the lightest values first, for as long as they fit in `limit` with the `bare` view.
    /// Each of the rest is `None`.
    pub(super) async fn read_fitting(
        &self,
        fields: &[Field<'_>],
        bare: usize,
        limit: usize,
    ) -> Result<Vec<Option<Value>>> {
        let mut room = limit.saturating_sub(bare + MARKER_BYTES);
        let mut values: Vec<_> =
            fields.iter().map(|field| field.json.is_none().then_some(Value::Null)).collect();
        let stored =
            fields.iter().enumerate().filter_map(|(at, it)| Some((at, it.json?, it.bytes)));
        let mut stored: Vec<_> = stored.collect();
        stored.sort_by_cached_key(|(_, json, _)| json.weight());
        for (at, json, bytes) in stored {
            if bytes > room {
                continue;
            }
            let text = self.records.load(json).await?;
            let Some(left) = room.checked_sub(answer_bytes(text.as_bytes())) else { break };
            (room, values[at]) = (left, Some(serde_json::from_str(&text)?));
        }
        Ok(values)
    }

    pub async fn step_output(&self, id: &str, step: &str, reading: Reading) -> Result<Stored> {
        let keyed = listed_run(&mut self.records.txn(), id).await?;
        let missing = || Error::NotFound(format!("the run has not come to a step `{step}`"));
        self.read_stored(keyed.run()?.any_step(step).ok_or_else(missing)?.output.as_ref(), reading)
            .await
    }

    pub async fn run_inputs(&self, id: &str, reading: Reading) -> Result<Stored> {
        let keyed = listed_run(&mut self.records.txn(), id).await?;
        let none = Json::Inline("{}".into());
        self.read_stored(Some(keyed.run()?.inputs.as_ref().unwrap_or(&none)), reading).await
    }

    pub async fn event_payload(&self, id: &str, reading: Reading) -> Result<Stored> {
        let keyed = listed_event(&mut self.records.txn(), id).await?;
        self.read_stored(Some(&keyed.event()?.payload), reading).await
    }

    pub async fn event_request(&self, id: &str, reading: Reading) -> Result<Stored> {
        let keyed = listed_event(&mut self.records.txn(), id).await?;
        self.read_stored(keyed.event()?.request.as_ref(), reading).await
    }

    async fn read_stored(&self, json: Option<&Json>, reading: Reading) -> Result<Stored> {
        let text = self.records.load_optional(json).await?;
        let text = text.as_deref().unwrap_or("null");
        let Some(offset) = reading.offset else {
            return Ok(Stored::Whole(RawValue::from_string(text.to_owned())?));
        };
        let misplaced = || Error::invalid("`offset` must be 0, or the `next` of the piece before");
        let rest = text.get(offset..).ok_or_else(misplaced)?;
        let piece = &rest[..rest.floor_char_boundary(PIECE_BYTES)];
        let next = (piece.len() < rest.len()).then_some(offset + piece.len());
        Ok(Stored::Piece(Piece { text: piece.to_owned(), next }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_is_counted_as_it_will_be_escaped() {
        let body = "{\"a\": \"\\\\é\u{1}\"}\r\n";
        assert_eq!(answer_bytes(body.as_bytes()) + 2, serde_json::to_string(body).unwrap().len());
    }
}
