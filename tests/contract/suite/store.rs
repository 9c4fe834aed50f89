//! What `Store` promises of records and counters.

use std::sync::Arc;

use futures::future::join_all;
use jiff::Timestamp;
use serde_json::{Value, json};
use tripline_ports::Condition::{Absent, Any, At};
use tripline_ports::Order::{Ascending, Descending};
use tripline_ports::{
    Change, Condition, Error, Index, Key, MAX_CHANGES, MAX_RECORD_BYTES, Range, Record, Revision,
    Store, WriteError,
};

use super::ODD_TEXT;

pub fn key(sort: &str) -> Key {
    Key::new("p", sort)
}

pub fn record(key: Key, revision: u64) -> Record {
    let body = json!({"n": revision}).to_string();
    Record::new(key, Revision(revision), body)
}

/// A record whose body is exactly `bytes` long.
fn sized(key: Key, bytes: usize) -> Record {
    let body = json!({"pad": "x".repeat(bytes - r#"{"pad":""}"#.len())}).to_string();
    Record { body, ..record(key, 1) }
}

/// Whether the write was applied, as opposed to meeting a conflict.
pub async fn applies(store: &dyn Store, changes: Vec<Change>) -> bool {
    match store.write(changes).await {
        Ok(()) => true,
        Err(WriteError::Conflict) => false,
        Err(WriteError::Failed(error)) => panic!("the write failed: {error}"),
    }
}

pub async fn put_all(store: &dyn Store, records: impl IntoIterator<Item = Record>) {
    let changes: Vec<_> = records.into_iter().map(|record| Change::Put(record, Any)).collect();
    for chunk in changes.chunks(MAX_CHANGES) {
        assert!(applies(store, chunk.to_vec()).await);
    }
}

async fn revision(store: &dyn Store, key: &Key) -> Option<u64> {
    store.get(key).await.unwrap().map(|found| found.revision.0)
}

async fn body(store: &dyn Store, key: &Key) -> Option<Value> {
    store.get(key).await.unwrap().map(|found| found.body.parse().unwrap())
}

async fn sorts(store: &dyn Store, range: &Range) -> Vec<String> {
    store.query(range).await.unwrap().into_iter().map(|found| found.key.sort).collect()
}

fn add(sort: &str, amount: u64, cap: Option<u64>) -> Change {
    Change::Add { key: key(sort), amount, cap }
}

/// Makes the writes at once, and says which were applied.
async fn race(store: &Arc<dyn Store>, writes: impl Iterator<Item = Vec<Change>>) -> Vec<bool> {
    let tasks = writes.map(|changes| {
        let store = store.clone();
        tokio::spawn(async move { applies(&*store, changes).await })
    });
    join_all(tasks).await.into_iter().map(Result::unwrap).collect()
}

/// In the order of their UTF-8 bytes, which is not that of UTF-16, numbers or a dictionary.
pub const SORTED: [&str; 9] = ["10", "9", "B", "a", "a#1", "b", "é", "\u{ff5e}", "\u{1F980}"];
/// Partitions whose entries a query of `p` must not stray into.
pub const NEIGHBOURS: [&str; 4] = ["o", "P", "p#", "pa"];

/// Ranges over `SORTED` in the partition `p`, each with its answer.
pub fn bounded_ranges() -> Vec<(Range, Vec<&'static str>)> {
    let rows = [
        (None, None, &SORTED[..]),
        (Some("a"), None, &SORTED[4..]),
        (None, Some("a"), &SORTED[..3]),
        (Some("9"), Some("b"), &SORTED[2..5]),
        (Some("A"), Some("c"), &SORTED[2..6]),
        (Some("é"), None, &SORTED[7..]),
        (Some("a"), Some("a#1"), &[]),
        (Some("a"), Some("a"), &[]),
        (Some("b"), Some("a"), &[]),
        (Some("\u{1F980}"), None, &[]),
        (None, Some("10"), &[]),
    ];
    let mut ranges = vec![(Range::first("unknown", 10), Vec::new())];
    for (above, below, inside) in rows {
        for limit in [0, 1, 2, 3, 100] {
            let (above, below) = (above.map(String::from), below.map(String::from));
            let range = Range::first("p", limit).above(above).below(below);
            let (up, down) = (inside.iter().copied(), inside.iter().copied().rev());
            ranges.push((range.clone().order(Ascending), up.take(limit).collect()));
            ranges.push((range.order(Descending), down.take(limit).collect()));
        }
    }
    ranges
}

/// Reads all of the partition `p` seven entries at a time, both ways.
pub async fn check_paging(all: &[String], read: impl AsyncFn(&Range) -> Vec<String>) {
    for order in [Ascending, Descending] {
        let mut seen: Vec<String> = Vec::new();
        loop {
            let range = Range::first("p", 7).order(order);
            let page = match order {
                Ascending => read(&range.above(seen.last().cloned())).await,
                Descending => read(&range.below(seen.last().cloned())).await,
            };
            seen.extend_from_slice(&page);
            if page.len() < 7 || seen.len() > all.len() {
                break;
            }
        }
        if order == Descending {
            seen.reverse();
        }
        assert_eq!(seen, all, "{order:?}");
    }
}

pub async fn reads_back_what_was_written(store: Arc<dyn Store>) {
    assert!(store.get(&key("a")).await.unwrap().is_none());
    let content = json!({
        "text": "hello", "empty": "", "digits": "007", "null": null, "yes": true,
        "numbers": [0, -1, 1.5, i64::MIN, u64::MAX, 9_007_199_254_740_993_u64],
        "nested": {"list": [[], {}, {"pk": "free down here"}]},
    });
    let expires = Some("2100-01-02T03:04:05Z".parse().unwrap());
    for number in [1, u64::MAX, 1 << 63] {
        let places = vec![(Index::Due, key("place"))];
        let body = content.to_string();
        put_all(&*store, [Record { expires, places, body, ..record(key("a"), number) }]).await;
        let got = store.get(&key("a")).await.unwrap();
        let queried = store.query(&Range::first("p", 9)).await.unwrap().pop();
        let batched = store.get_many(&[key("a")]).await.unwrap().remove(0);
        for found in [got, queried, batched].map(Option::unwrap) {
            assert_eq!((found.key, found.revision.0, found.expires), (key("a"), number, expires));
            assert_eq!(found.body.parse::<Value>().unwrap(), content);
        }
        assert!(applies(&*store, vec![Change::Check(key("a"), At(Revision(number)))]).await);
        assert!(!applies(&*store, vec![Change::Check(key("a"), At(Revision(number - 1)))]).await);
    }
}

pub async fn texts_follow_each_put(store: Arc<dyn Store>) {
    let (odd, long) = (super::ODD_TEXT.concat(), super::ODD_TEXT.concat().repeat(200));
    let versions: [&[(&'static str, &str)]; 6] = [
        &[("a", &odd), ("b", "")],
        &[("a", &odd), ("b", "")],
        &[("a", &long), ("b", &odd)],
        &[("b", &odd)],
        &[],
        &[("a", &long)],
    ];
    for (number, version) in (1..).zip(versions) {
        let texts = Vec::from_iter(version.iter().map(|&(name, text)| (name.into(), text.into())));
        put_all(&*store, [Record { texts: texts.clone(), ..record(key("a"), number) }]).await;
        let got = store.get(&key("a")).await.unwrap();
        let queried = store.query(&Range::first("p", 9)).await.unwrap().pop();
        let batched = store.get_many(&[key("a")]).await.unwrap().remove(0);
        for found in [got, queried, batched].map(Option::unwrap) {
            assert_eq!(found.texts, texts, "{number}");
        }
    }
    let texts = vec![("a".into(), "x".repeat(MAX_RECORD_BYTES).into())];
    let too_large = Change::Put(Record { texts, ..record(key("b"), 1) }, Any);
    assert!(matches!(store.write(vec![too_large]).await, Err(WriteError::Failed(_))));
}

pub async fn a_put_replaces_the_whole_record(store: Arc<dyn Store>) {
    let expires = Some("2100-01-02T03:04:05Z".parse().unwrap());
    put_all(&*store, [Record { expires, ..record(key("a"), 1) }]).await;
    put_all(&*store, [Record { body: "{}".into(), ..record(key("a"), 2) }]).await;
    let found = store.get(&key("a")).await.unwrap().unwrap();
    assert_eq!((found.revision.0, found.expires, found.body.as_str()), (2, None, "{}"));
}

pub async fn an_expired_record_stays_until_it_is_deleted(store: Arc<dyn Store>) {
    let second = Timestamp::now().as_second() - 5;
    let expires = Some(Timestamp::new(second, 250_000_000).unwrap());
    put_all(&*store, [Record { expires, ..record(key("a"), 1) }]).await;
    let found = store.get(&key("a")).await.unwrap().unwrap();
    assert_eq!(found.expires, Timestamp::from_second(second).ok());
    assert!(!applies(&*store, vec![Change::Put(record(key("a"), 2), Absent)]).await);
    assert!(applies(&*store, vec![Change::Put(record(key("a"), 2), At(Revision(1)))]).await);
}

pub async fn conditions_decide_every_kind_of_change(store: Arc<dyn Store>) {
    let rows = [
        (None, Any, true),
        (None, Absent, true),
        (None, At(Revision(1)), false),
        (Some(1), Any, true),
        (Some(1), Absent, false),
        (Some(1), At(Revision(1)), true),
        (Some(1), At(Revision(2)), false),
    ];
    for (row, (before, condition, holds)) in rows.into_iter().enumerate() {
        // An adapter may send a lone change by another road than one of several.
        for alone in [true, false] {
            let at = |kind: &str| key(&format!("{kind} {row} {alone}"));
            let changes = [
                (Change::Put(record(at("put"), 9), condition), Some(9)),
                (Change::Delete(at("delete"), condition), None),
                (Change::Check(at("check"), condition), before),
            ];
            for (change, after) in changes {
                let target = change.key().clone();
                put_all(&*store, before.map(|number| record(target.clone(), number))).await;
                let mut write = vec![change];
                write.extend((!alone).then(|| Change::Put(record(key("other"), 1), Any)));
                assert_eq!(applies(&*store, write).await, holds, "{target:?}");
                let expected = if holds { after } else { before };
                assert_eq!(revision(&*store, &target).await, expected, "{target:?}");
            }
        }
    }
}

pub async fn a_write_is_all_or_nothing(store: Arc<dyn Store>) {
    put_all(&*store, ["changed", "deleted", "guard"].map(|sort| record(key(sort), 1))).await;
    let sound = vec![
        Change::Put(record(key("added"), 2), Absent),
        Change::Put(record(key("changed"), 2), At(Revision(1))),
        Change::Delete(key("deleted"), Any),
        add("counter", 1, None),
    ];
    let failing = [
        Change::Check(key("guard"), Absent),
        Change::Put(record(key("guard"), 2), At(Revision(7))),
        Change::Delete(key("guard"), At(Revision(7))),
        add("capped", 2, Some(1)),
    ];
    for change in failing {
        for position in [0, 2, sound.len()] {
            let mut write = sound.clone();
            write.insert(position, change.clone());
            assert!(!applies(&*store, write).await);
            let left = sorts(&*store, &Range::first("p", 9)).await;
            assert_eq!(left, ["changed", "deleted", "guard"]);
            assert_eq!(revision(&*store, &key("changed")).await, Some(1));
        }
    }
    assert!(applies(&*store, sound).await);
    let left = sorts(&*store, &Range::first("p", 9)).await;
    assert_eq!(left, ["added", "changed", "counter", "guard"]);
    assert_eq!(revision(&*store, &key("changed")).await, Some(2));
}

pub async fn one_of_many_conditional_writers_wins(store: Arc<dyn Store>) {
    let mut condition: Condition = Absent;
    for (round, with_witness) in [(100, false), (200, false), (300, true)] {
        let writes = (round..round + 24).map(|number| {
            let witness = record(Key::new("witness", number.to_string()), number);
            let mut write = vec![Change::Put(record(key("prize"), number), condition)];
            write.extend(with_witness.then_some(Change::Put(witness, Any)));
            write
        });
        let results = (round..).zip(race(&store, writes).await);
        let winners: Vec<_> = results.filter_map(|(number, won)| won.then_some(number)).collect();
        assert_eq!(winners.len(), 1, "{winners:?}");
        assert_eq!(revision(&*store, &key("prize")).await, Some(winners[0]));
        let witnesses = sorts(&*store, &Range::first("witness", 99)).await;
        assert_eq!(witnesses, Vec::from_iter(with_witness.then(|| winners[0].to_string())));
        condition = At(Revision(winners[0]));
    }
}

pub async fn counters_add_up_to_their_cap(store: Arc<dyn Store>) {
    let rows = [
        (1, Some(0), false, None),
        (6, Some(5), false, None),
        (2, Some(5), true, Some(2)),
        (4, Some(5), false, Some(2)),
        (3, Some(5), true, Some(5)),
        (1, Some(5), false, Some(5)),
        (0, Some(5), true, Some(5)),
        (1, Some(3), false, Some(5)),
        (1 << 60, None, true, Some((1_u64 << 60) + 5)),
    ];
    for (amount, cap, applied, count) in rows {
        assert_eq!(
            applies(&*store, vec![add("c", amount, cap)]).await,
            applied,
            "{amount} {cap:?}"
        );
        assert_eq!(body(&*store, &key("c")).await, count.map(|count| json!({"count": count})));
    }
    assert_eq!(revision(&*store, &key("c")).await, Some(0));
    assert!(applies(&*store, vec![Change::Delete(key("c"), Any)]).await);
    assert!(applies(&*store, vec![add("c", 1, Some(1))]).await);
    assert_eq!(body(&*store, &key("c")).await, Some(json!({"count": 1})));
}

pub async fn capped_additions_are_exact_under_a_race(store: Arc<dyn Store>) {
    let writes = (0..60).map(|number| {
        let run = record(Key::new("runs", number.to_string()), 1);
        vec![add("c", 1, Some(25)), Change::Put(run, Absent)]
    });
    assert_eq!(race(&store, writes).await.into_iter().filter(|won| *won).count(), 25);
    assert_eq!(body(&*store, &key("c")).await, Some(json!({"count": 25})));
    assert_eq!(sorts(&*store, &Range::first("runs", 99)).await.len(), 25);

    assert_eq!(race(&store, (0..30).map(|_| vec![add("free", 2, None)])).await, [true; 30]);
    assert_eq!(body(&*store, &key("free")).await, Some(json!({"count": 60})));
}

pub async fn get_many_answers_in_the_order_asked(store: Arc<dyn Store>) {
    assert!(store.get_many(&[]).await.unwrap().is_empty());
    put_all(&*store, (1..=150).map(|number| record(key(&number.to_string()), number))).await;
    let asked: Vec<u64> = [3, 3, 999, 999].into_iter().chain((1..=230).rev()).chain([3]).collect();
    let keys: Vec<_> = asked.iter().map(|number| key(&number.to_string())).collect();
    let answers = store.get_many(&keys).await.unwrap();
    let got: Vec<_> = answers.into_iter().map(|it| it.map(|found| found.revision.0)).collect();
    let expected: Vec<_> = asked.iter().map(|&number| (number <= 150).then_some(number)).collect();
    assert_eq!(got, expected);
}

pub async fn queries_keep_to_their_bounds(store: Arc<dyn Store>) {
    put_all(&*store, SORTED.iter().rev().map(|sort| record(key(sort), 1))).await;
    put_all(&*store, NEIGHBOURS.map(|partition| record(Key::new(partition, "a0"), 1))).await;
    for (range, expected) in bounded_ranges() {
        assert_eq!(sorts(&*store, &range).await, expected, "{range:?}");
    }
}

pub async fn queries_page_without_gaps(store: Arc<dyn Store>) {
    let all: Vec<_> = (0..49).map(|number| format!("{number:03}")).collect();
    put_all(&*store, all.iter().map(|sort| record(key(sort), 1))).await;
    check_paging(&all, async |range| sorts(&*store, range).await).await;
}

/// DynamoDB ends a page at 1 MB, which must not look like the end of the range.
pub async fn large_answers_are_not_cut_short(store: Arc<dyn Store>) {
    let all: Vec<_> = (0..9).map(|number| number.to_string()).collect();
    put_all(&*store, all.iter().map(|sort| sized(key(sort), 300_000))).await;
    assert_eq!(sorts(&*store, &Range::first("p", 8)).await, all[..8]);
    assert_eq!(sorts(&*store, &Range::first("p", 20)).await, all);
    let keys: Vec<_> = all.iter().map(|sort| key(sort)).collect();
    let found = store.get_many(&keys).await.unwrap();
    assert_eq!(found.iter().flatten().map(|it| it.body.len()).sum::<usize>(), 9 * 300_000);
}

pub async fn odd_text_stays_text(store: Arc<dyn Store>) {
    for text in ODD_TEXT {
        let (key, content) = (Key::new(text, text), json!({"text": text, "map": {text: 1}}));
        put_all(&*store, [Record { body: content.to_string(), ..record(key.clone(), 1) }]).await;
        assert_eq!(body(&*store, &key).await, Some(content));
        assert_eq!(sorts(&*store, &Range::first(text, 9)).await, [text]);
    }
    put_all(&*store, [record(Key::new("a#b", "c"), 1), record(Key::new("a", "b#c"), 2)]).await;
    assert_eq!(revision(&*store, &Key::new("a#b", "c")).await, Some(1));
    assert_eq!(revision(&*store, &Key::new("nul", "nul")).await, None);
}

pub async fn takes_what_is_at_the_limits(store: Arc<dyn Store>) {
    let longest = Key::new("p".repeat(2048), "s".repeat(1024));
    let places = Index::ALL.map(|index| (index, longest.clone())).to_vec();
    put_all(&*store, [Record { places, ..sized(longest.clone(), MAX_RECORD_BYTES) }]).await;
    assert_eq!(store.get(&longest).await.unwrap().unwrap().body.len(), MAX_RECORD_BYTES);

    put_all(&*store, (0..MAX_CHANGES).map(|number| record(key(&number.to_string()), 1))).await;
    assert_eq!(sorts(&*store, &Range::first("p", 999)).await.len(), MAX_CHANGES);

    let heaviest = (0..10).map(|n| sized(Key::new("heavy", n.to_string()), MAX_RECORD_BYTES));
    put_all(&*store, heaviest).await;
    assert_eq!(sorts(&*store, &Range::first("heavy", 99)).await.len(), 10);
}

pub async fn refuses_what_is_past_the_limits(store: Arc<dyn Store>) {
    let numbered = |number: usize| key(&number.to_string());
    let placed = |place| Record { places: vec![(Index::Time, place)], ..record(key("a"), 1) };
    let rows = [
        ("no change", vec![]),
        ("too many changes", (0..=MAX_CHANGES).map(|n| record(numbered(n), 1)).collect()),
        ("one key twice", vec![record(key("a"), 1), record(key("a"), 2)]),
        ("a large record", vec![sized(key("a"), MAX_RECORD_BYTES + 1)]),
        ("a large write", (0..11).map(|n| sized(numbered(n), MAX_RECORD_BYTES)).collect()),
        ("an empty partition", vec![record(Key::new("", "a"), 1)]),
        ("an empty sort key", vec![record(key(""), 1)]),
        ("a long partition", vec![record(Key::new("p".repeat(2049), "a"), 1)]),
        ("a long sort key", vec![record(key(&"é".repeat(513)), 1)]),
        ("an empty place", vec![placed(key(""))]),
        ("a long place", vec![placed(key(&"s".repeat(1025)))]),
    ];
    for (what, records) in rows {
        let result =
            store.write(records.into_iter().map(|it| Change::Put(it, Any)).collect()).await;
        assert!(matches!(result, Err(WriteError::Failed(Error::Refused(_)))), "{what}: {result:?}");
    }
    assert_eq!(sorts(&*store, &Range::first("p", 9)).await, [""; 0]);
}
