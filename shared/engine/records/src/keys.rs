//! Every record's key. The part of the partition before `#` says what kind of record it is.
//!
//! Users' text never appears in a key: names are checked, and everything else is hashed.

use tripline_ports::Key;
use tripline_rules::{ClaimId, EntryId, RunId};

pub const WORKFLOW: &str = "workflow";
pub const DELETED: &str = "deleted";
pub const ENTRY: &str = "event";
pub const LOCK: &str = "lock";
pub const BUCKET: &str = "bucket";
pub const MAILBOX: &str = "mailbox";
pub const WAITER: &str = "waiter";
pub const NUDGE: &str = "nudge";
pub const GATE: &str = "gate";
pub const TIMER: &str = "timer";
pub const NOTICE: &str = "notice";
pub const STORM: &str = "storm";
pub const CONNECTION: &str = "connection";
pub const SUBSCRIPTION: &str = "subscription";
pub const AGENT: &str = "agent";
pub const READER: &str = "reader";
pub const TEAM: &str = "team";

/// In place of a trigger, names the log of a workflow's pauses. No trigger can have this name.
pub const WHOLE_WORKFLOW: &str = "*";

/// The kind, and the id that follows it.
pub fn parts(key: &Key) -> (&str, &str) {
    key.partition.split_once('#').unwrap_or((&key.partition, ""))
}

fn only(kind: &str, id: &str) -> Key {
    Key::new(format!("{kind}#{id}"), "-")
}

pub fn settings() -> Key {
    Key::new("settings", "-")
}

pub fn team() -> Key {
    Key::new(TEAM, "-")
}

pub fn session(token_hash: &str) -> Key {
    only("session", token_hash)
}

pub fn audit(shard: u64) -> String {
    format!("audit#{shard}")
}

pub fn workflow(name: &str) -> Key {
    Key::new(WORKFLOW, name)
}

pub fn workflow_revision(name: &str) -> Key {
    only("revision", name)
}

pub fn deleted(name: &str) -> Key {
    Key::new(DELETED, name)
}

pub fn backfills(workflow_id: &str) -> String {
    format!("backfill#{workflow_id}")
}

pub fn file(hash: &str) -> Key {
    only("file", hash)
}

pub fn versions(workflow_id: &str) -> String {
    format!("version#{workflow_id}")
}

pub fn version(workflow_id: &str, number: u32) -> Key {
    Key::new(versions(workflow_id), format!("{number:010}"))
}

pub fn timers(workflow_id: &str) -> String {
    format!("{TIMER}#{workflow_id}")
}

pub fn connection(name: &str) -> Key {
    Key::new(CONNECTION, name)
}

/// `name` is its connection's, a dot, and its id.
pub fn subscription(name: &str) -> Key {
    Key::new(SUBSCRIPTION, name)
}

pub fn subscriptions_in_use() -> Key {
    only("usage", "subscriptions")
}

pub fn agent(name: &str) -> Key {
    Key::new(AGENT, name)
}

pub fn agent_group(group: &str) -> String {
    format!("agent-group#{group}")
}

pub fn agent_queue(pool: &str) -> String {
    format!("agent-queue#{pool}")
}

/// `hash` is of the workflow, the trigger, the agent and the file's path.
pub fn sent_file(hash: &str) -> Key {
    only("sent-file", hash)
}

pub fn backlog(workflow_id: &str, trigger: &str) -> Key {
    Key::new(format!("backlog#{workflow_id}"), trigger)
}

pub fn polls(workflow_id: &str) -> String {
    format!("poll#{workflow_id}")
}

pub fn poll(workflow_id: &str, trigger: &str) -> Key {
    Key::new(polls(workflow_id), trigger)
}

/// A first check writes many at once, so they are spread over 32 partitions.
pub fn seen(workflow_id: &str, trigger: &str, basis: &str, hash: &str) -> Key {
    let (shard, rest) = hash.split_at(1);
    Key::new(format!("seen#{workflow_id}#{trigger}#{basis}#{shard}"), rest)
}

pub fn trigger_log(workflow_id: &str, trigger: &str) -> String {
    format!("log#{workflow_id}#{trigger}")
}

pub fn stats(workflow_id: &str, trigger: &str, shard: usize) -> Key {
    Key::new(format!("stats#{workflow_id}#{shard}"), trigger)
}

/// All events with one source id share a partition, but for the fires of schedules.
pub fn entries(source_part: &str) -> String {
    format!("{ENTRY}#{source_part}")
}

/// Where the first event with this claim id goes, and the claim itself.
pub fn claim(claim: &ClaimId) -> Key {
    let (source_part, rest) = claim.split();
    Key::new(entries(source_part), rest)
}

/// Where an event goes if an earlier one is at its [`claim`] key.
pub fn later_entry(id: &EntryId) -> Key {
    let first = claim(&id.claim());
    Key::new(first.partition, format!("{}#{}", first.sort, id.first_receipt()))
}

pub fn duplicates(id: &EntryId, shard: char) -> Key {
    only("duplicates", &format!("{}#{shard}", id.as_str()))
}

/// `hash` is of a workflow and a mail's id.
pub fn namesakes(hash: &str) -> Key {
    only("namesakes", hash)
}

pub fn batch(name: &str) -> Key {
    only("parcel", name)
}

pub fn lock(id: &str) -> Key {
    only(LOCK, id)
}

pub fn queue(lock_id: &str) -> String {
    format!("queue#{lock_id}")
}

pub fn present(workflow_id: &str) -> String {
    format!("present#{workflow_id}")
}

pub fn present_marks(workflow_id: &str) -> String {
    present(workflow_id) + "#marks"
}

pub fn present_counts(workflow_id: &str) -> Key {
    Key::new(present(workflow_id) + "#counts", "-")
}

pub fn bucket(id: &str) -> Key {
    only(BUCKET, id)
}

pub fn collected(run: &RunId) -> String {
    format!("item#{run}")
}

pub fn mailbox(id: &str) -> Key {
    only(MAILBOX, id)
}

pub fn signals(mailbox_id: &str) -> String {
    format!("letter#{mailbox_id}")
}

pub fn waiters(mailbox_id: &str) -> String {
    format!("{WAITER}#{mailbox_id}")
}

/// Says that the run, which another waits for, has finished.
pub fn nudge(child: &RunId) -> Key {
    only(NUDGE, child.0.as_str())
}

pub fn gate(id: &str) -> Key {
    only(GATE, id)
}

pub fn waitlist(gate_id: &str, shard: u8) -> String {
    format!("waitlist#{gate_id}#{shard}")
}

pub fn usage(month: &str, shard: usize) -> Key {
    only("usage", &format!("{month}#{shard}"))
}

pub fn notice(id: &str) -> Key {
    only(NOTICE, id)
}

pub fn storm(workflow_id: &str) -> Key {
    only(STORM, workflow_id)
}

/// The failed runs that a workflow's storm has yet to count.
pub fn untold(workflow_id: &str, shard: u64) -> String {
    format!("untold#{workflow_id}#{shard}")
}

pub fn attempts(run: &RunId) -> String {
    format!("attempt#{run}")
}

pub fn sweep(shard: usize) -> Key {
    only("sweep", &shard.to_string())
}
