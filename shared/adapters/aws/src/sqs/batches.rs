//! Arranges messages into batches that SQS accepts, and that keep each group's order.

use std::collections::HashMap;

use aws_sdk_sqs::types::SendMessageBatchRequestEntry as Entry;
use tripline_ports::{Error, Lane, Outgoing, Route, delay_in_seconds};

const MAX_ENTRIES: usize = 10;
const MAX_GROUP_ID: usize = 128;
const MAX_BATCH_BYTES: usize = 1024 * 1024;

#[derive(Default)]
pub(super) struct SendPlan {
    /// For each lane, at its place in [`Lane::ALL`].
    pub unordered: [Vec<Entry>; Lane::ALL.len()],
    /// Each round has at most one message of a group, because an entry of a batch can fail alone,
    /// and would then be sent again behind its successors.
    pub ordered_rounds: Vec<Vec<Entry>>,
}

pub(super) fn plan(messages: Vec<Outgoing>) -> Result<SendPlan, Error> {
    let mut plan = SendPlan::default();
    let mut next_rounds = HashMap::<String, usize>::new();
    for (position, message) in messages.into_iter().enumerate() {
        message.check()?;
        let Outgoing { route, tenant, body } = message;
        let entry = Entry::builder().id(position.to_string()).message_body(escape(&body));
        let (entries, entry) = match route {
            // On a standard queue a group id orders nothing: it names a tenant of a fair queue.
            Route::Unordered { lane, delay } => (
                &mut plan.unordered[lane as usize],
                entry
                    .delay_seconds(delay_in_seconds(delay) as i32)
                    .set_message_group_id(group_id(&tenant)),
            ),
            Route::Ordered { group, dedupe } => {
                let round = next_rounds.entry(group.clone()).or_default();
                if *round == plan.ordered_rounds.len() {
                    plan.ordered_rounds.push(Vec::new());
                }
                let entries = &mut plan.ordered_rounds[*round];
                *round += 1;
                (entries, entry.message_group_id(group).message_deduplication_id(dedupe))
            }
        };
        entries.push(entry.build().map_err(|error| Error::Refused(error.to_string()))?);
    }
    Ok(plan)
}

fn group_id(tenant: &str) -> Option<String> {
    let id: String = tenant.chars().filter(char::is_ascii_graphic).take(MAX_GROUP_ID).collect();
    (!id.is_empty()).then_some(id)
}

/// SQS refuses these two characters, which JSON allows raw inside a string.
fn escape(json: &str) -> String {
    json.replace('\u{fffe}', r"\ufffe").replace('\u{ffff}', r"\uffff")
}

pub(super) fn split(entries: Vec<Entry>) -> Vec<Vec<Entry>> {
    let mut batches: Vec<Vec<Entry>> = Vec::new();
    let mut bytes = 0;
    for entry in entries {
        let size = entry.message_body.len();
        bytes += size;
        match batches.last_mut() {
            Some(batch) if batch.len() < MAX_ENTRIES && bytes <= MAX_BATCH_BYTES => {
                batch.push(entry)
            }
            _ => {
                bytes = size;
                batches.push(vec![entry]);
            }
        }
    }
    batches
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn work(delay_ms: u64, body: String) -> Outgoing {
        let route = Route::Unordered { lane: Lane::Work, delay: Duration::from_millis(delay_ms) };
        Outgoing { route, tenant: "orders".into(), body }
    }

    #[test]
    fn a_delay_of_a_second_or_more_is_rounded_up_and_clamped() {
        for (delay_ms, want) in
            [(0, 0), (999, 0), (1000, 1), (1001, 2), (900_000, 900), (901_000, 900)]
        {
            let plan = plan(vec![work(delay_ms, "{}".into())]).unwrap();
            assert_eq!(plan.unordered[0][0].delay_seconds, Some(want), "{delay_ms} ms");
        }
    }

    #[test]
    fn batches_are_cut_by_count_and_by_bytes() {
        let check = |count, size, want: &[usize]| {
            let plan = plan(vec![work(0, "7".repeat(size)); count]).unwrap();
            assert_eq!(
                split(plan.unordered.concat()).iter().map(Vec::len).collect::<Vec<_>>(),
                want
            );
        };
        check(0, 1, &[]);
        check(21, 1, &[10, 10, 1]);
        check(9, MAX_BATCH_BYTES / 8, &[8, 1]);
        check(9, MAX_BATCH_BYTES / 8 + 1, &[7, 2]);
    }

    #[test]
    fn a_round_holds_one_message_of_each_group() {
        let messages = ["a1", "a2", "b1", "a3", "c1", "b2"].map(|name| Outgoing {
            route: Route::Ordered { group: name[..1].into(), dedupe: name.into() },
            tenant: "orders".into(),
            body: name.into(),
        });
        let rounds = plan(messages.into()).unwrap().ordered_rounds;
        let bodies: Vec<Vec<_>> =
            rounds.iter().map(|round| round.iter().map(Entry::message_body).collect()).collect();
        assert_eq!(bodies, [vec!["a1", "b1", "c1"], vec!["a2", "b2"], vec!["a3"]]);
    }

    #[test]
    fn escaping_keeps_the_meaning() {
        let text = "\\\u{fffe} \u{ffff}é";
        let escaped = escape(&serde_json::to_string(text).unwrap());
        assert!(!escaped.contains(['\u{fffe}', '\u{ffff}']));
        assert_eq!(serde_json::from_str::<String>(&escaped).unwrap(), text);
    }
}
