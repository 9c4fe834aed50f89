//! A receiver refuses connections for two days while events come, and nothing is lost by it.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tripline_engine::wire::NotificationWebhook;

use super::sink::{Call, HEALTHY, MENDED};
use super::{Stack, events, scaled, webhook};
use crate::ledger::{Entry, kind};
use crate::scenario::{Capacity, secs};

/// The manual's most for the calls of one second.
const MOST_A_SECOND: usize = 1000;

fn minutes() -> u32 {
    scaled(48 * 60).max(60)
}

fn keys() -> u32 {
    scaled(500).max(20)
}

async fn script(stack: Stack, is_keyed: bool) {
    let (world, steps) = (stack.world(), json!([{"name": "call", "http": MENDED}]));
    let hook = NotificationWebhook { url: HEALTHY.to_owned(), secret: "signing-key".to_owned() };
    let setting = stack.host.ask(|engine| async move {
        engine.admin.configuration.set_notification_webhook(Some(hook)).await
    });
    setting.await.expect("a webhook for notifications");
    let mut file = json!({"name": "orders", "triggers": webhook(), "steps": steps});
    if is_keyed {
        file["overlap"] = json!({"key": "event.key"});
    }
    stack.publish(file).await;

    let outage = secs(60) * minutes();
    *stack.sink.mended_at.lock() = world.now() + outage;
    let event = |number| json!({"number": number, "key": world.draw(|rng| rng.u32(..keys()))});
    stack.send("orders", events(), outage / events(), event).await;
    stack.wait_until(|| stack.sink.answered(MENDED) >= events() as usize).await;
    // Time for a call or a notification too many.
    world.executor.sleep(secs(600)).await;
}

/// For each second from the first call: how many began, and the most that were under way at once.
fn load(calls: &[&Call]) -> Vec<(usize, usize)> {
    let (mut seconds, mut under_way) = (Vec::new(), Vec::<Timestamp>::new());
    for call in calls {
        let second = call.at.duration_since(calls[0].at).as_secs() as usize;
        seconds.resize(second + 1, (0, 0));
        under_way.retain(|until| call.at < *until);
        under_way.push(call.until);
        seconds[second] = (seconds[second].0 + 1, under_way.len().max(seconds[second].1));
    }
    seconds
}

fn check(what: &str, processes: usize, is_keyed: bool) {
    let stack = Stack::new(processes, Capacity { has_usual_quota: true, slots: None });
    stack.play(|stack| script(stack, is_keyed));
    let mut statuses = BTreeMap::<String, u32>::new();
    for record in stack.world().table.records().iter().filter(|it| kind(&it.key) == "event") {
        let entry: Entry = serde_json::from_str(&record.body).expect("an entry");
        *statuses.entry(entry.status).or_default() += 1;
    }
    let calls = stack.sink.calls.lock();
    let (calls, notices): (Vec<_>, Vec<_>) = calls.iter().partition(|it| it.receiver == MENDED);
    let notices = Vec::from_iter(notices.iter().map(|it| it.body.kind.as_str()));
    let (mut taken, refused): (Vec<_>, Vec<_>) = calls.into_iter().partition(|it| it.is_answered);
    let (began, at_once): (Vec<_>, Vec<_>) = load(&taken).into_iter().unzip();
    let noticed = taken[0].at.duration_since(*stack.sink.mended_at.lock()).unsigned_abs();
    println!(
        "{what}: {statuses:?}, {notices:?}, {} calls refused in {} minutes\n  \
         the first was taken after {noticed:.0?}, and the rest in {} s: at most {} a second, and {} at once\n  \
         in the first seconds: {:?} began, {:?} at once",
        refused.len(),
        minutes(),
        began.len(),
        began.iter().max().unwrap_or(&0),
        at_once.iter().max().unwrap_or(&0),
        &began[..began.len().min(24)],
        &at_once[..began.len().min(24)],
    );

    assert_eq!(statuses, BTreeMap::from([("succeeded".to_owned(), events())]));
    assert_eq!(notices, ["receiver_down", "receiver_up"]);
    // The first tests come sooner.
    let expected = minutes() * 9 / 10..minutes() + 20;
    assert!(expected.contains(&(refused.len() as u32)) && noticed <= Duration::from_secs(65));

    // A key's next call waits for the answer to its last, so there the receiver sets the rate.
    let (load, most) =
        if is_keyed { (at_once, keys() as usize) } else { (began, MOST_A_SECOND * 3 / 2) };
    // A round can fall on either side of a second's end, so parts of two may be counted together.
    let mut highest = 2;
    for (second, count) in load.into_iter().enumerate() {
        let is_gradual = count <= highest * 3 && count <= most;
        assert!(is_gradual, "{count} calls in second {second}, after {highest} at most");
        highest = highest.max(count);
    }
    if is_keyed {
        taken.sort_by_key(|call| call.body.key);
        let is_in_order = |one: &&Call, next: &&Call| {
            one.body.key < next.body.key
                || (one.body.number < next.body.number && one.until <= next.at)
        };
        assert!(taken.is_sorted_by(is_in_order), "a key is out of order");
    }
    taken.sort_by_key(|call| call.body.number);
    assert!(taken.iter().map(|call| call.body.number).eq(0..events()), "not each event once");
}

#[test]
fn on_a_local_server() {
    check("local", 1, false);
}

#[test]
fn on_a_local_server_with_keys() {
    check("local, with keys", 1, true);
}

#[test]
fn on_aws() {
    check("AWS", 10, false);
}

#[test]
fn on_aws_with_keys() {
    check("AWS, with keys", 10, true);
}
