//! What `Queue` and `Inbox` promise. Delays are whole seconds, as SQS counts them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use serde_json::{Value, json};
use tripline_ports::{Error, Lane, MAX_DELAY, MAX_MESSAGE_BYTES, Outgoing, Received, Route};

use super::{ODD_TEXT, Queues};

const SECOND: Duration = Duration::from_secs(1);
/// How long a message that is expected may take.
const PATIENCE: Duration = Duration::from_secs(30);
const LANES: [Lane; 5] = Lane::ALL;

fn numbered(route: Route, number: u64) -> Outgoing {
    Outgoing {
        route,
        tenant: format!("tenant-{}", number % 2),
        body: json!({"n": number}).to_string(),
    }
}

pub fn work(number: u64, delay: Duration) -> Outgoing {
    numbered(Route::Unordered { lane: Lane::Work, delay }, number)
}

pub fn ordered(number: u64, group: &str) -> Outgoing {
    numbered(Route::Ordered { group: group.to_owned(), dedupe: format!("id-{number}") }, number)
}

pub fn on(lane: Lane, number: u64) -> Outgoing {
    match lane {
        Lane::Ordered => ordered(number, "g"),
        lane => numbered(Route::at_once(lane), number),
    }
}

pub fn numbers(messages: &[Received]) -> Vec<u64> {
    let number = |it: &Received| it.body.parse::<Value>().unwrap()["n"].as_u64().unwrap();
    messages.iter().map(number).collect()
}

/// The next answer that is not empty.
async fn next(queues: &dyn Queues, lane: Lane, max: usize) -> Vec<Received> {
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        let messages = queues.receive(lane, max, SECOND).await.unwrap();
        assert!(messages.len() <= max, "asked for {max}, got {}", messages.len());
        if !messages.is_empty() {
            return messages;
        }
    }
    panic!("no message came on {lane:?}");
}

/// Receives and deletes `count` messages.
async fn drain(queues: &dyn Queues, lane: Lane, count: usize, max: usize) -> Vec<Received> {
    let mut all = Vec::new();
    while all.len() < count {
        for message in next(queues, lane, max).await {
            queues.delete(lane, &message.handle).await.unwrap();
            all.push(message);
        }
    }
    all
}

async fn expect_nothing(queues: &dyn Queues, lane: Lane) {
    let messages = queues.receive(lane, 10, SECOND).await.unwrap();
    assert_eq!(numbers(&messages), [0; 0], "on {lane:?}");
}

pub async fn a_message_comes_once_and_is_deleted(queues: Arc<dyn Queues>) {
    queues.send(Vec::new()).await.unwrap();
    join_all(LANES.map(async |lane| {
        queues.send(vec![on(lane, 1)]).await.unwrap();
        let messages = next(&*queues, lane, 10).await;
        assert_eq!((numbers(&messages), messages[0].receives), (vec![1], 1));
        assert_eq!(messages[0].group.as_deref(), (lane == Lane::Ordered).then_some("g"));
        expect_nothing(&*queues, lane).await;
        queues.delete(lane, &messages[0].handle).await.unwrap();
        queues.send(vec![on(lane, 2)]).await.unwrap();
        assert_eq!(numbers(&next(&*queues, lane, 10).await), [2]);
    }))
    .await;
}

pub async fn lanes_are_separate(queues: Arc<dyn Queues>) {
    let mixed = (0..15).map(|number| on(LANES[number as usize % 5], number));
    queues.send(mixed.collect()).await.unwrap();
    for (first, lane) in (0..).zip(LANES) {
        let mut got = numbers(&drain(&*queues, lane, 3, 10).await);
        if lane != Lane::Ordered {
            got.sort_unstable();
        }
        assert_eq!(got, [first, first + 5, first + 10]);
    }
    let refused = queues.send(vec![numbered(Route::at_once(Lane::Ordered), 0)]).await;
    assert!(matches!(refused, Err(Error::Refused(_))), "{refused:?}");
}

pub async fn a_tenant_is_any_text_and_its_messages_do_not_wait_for_each_other(
    queues: Arc<dyn Queues>,
) {
    for tenant in ["orders", "", "é and spaces", &"long".repeat(50)] {
        let of_tenant = |number| Outgoing { tenant: tenant.to_owned(), ..on(Lane::Work, number) };
        queues.send(vec![of_tenant(0), of_tenant(1)]).await.unwrap();
        let held =
            [next(&*queues, Lane::Work, 1).await, next(&*queues, Lane::Work, 1).await].concat();
        assert!(held.iter().all(|message| message.group.is_none()));
        assert_eq!(numbers(&held).iter().sum::<u64>(), 1);
    }
}

pub async fn many_messages_all_arrive(queues: Arc<dyn Queues>) {
    queues.send((0..75).map(|number| on(Lane::Work, number)).collect()).await.unwrap();
    let mut got = numbers(&drain(&*queues, Lane::Work, 6, 3).await);
    got.extend(numbers(&drain(&*queues, Lane::Work, 75 - got.len(), 50).await));
    got.sort_unstable();
    assert_eq!(got, Vec::from_iter(0..75));
}

pub async fn a_waiting_receiver_is_woken(queues: Arc<dyn Queues>) {
    for lane in LANES {
        let send = async {
            tokio::time::sleep(Duration::from_millis(100)).await;
            queues.send(vec![on(lane, 1)]).await.unwrap();
        };
        let (messages, ()) = tokio::join!(queues.receive(lane, 1, 20 * SECOND), send);
        assert_eq!(numbers(&messages.unwrap()), [1]);
    }
}

pub async fn racing_receivers_share_the_messages(queues: Arc<dyn Queues>) {
    queues.send((0..40).map(|number| on(Lane::Work, number)).collect()).await.unwrap();
    queues.send((0..40).map(|n| ordered(n, &format!("g{}", n % 5))).collect()).await.unwrap();
    for lane in [Lane::Work, Lane::Ordered] {
        let receivers = (0..4).map(|_| {
            let queues = queues.clone();
            tokio::spawn(async move { numbers(&drain(&*queues, lane, 10, 1).await) })
        });
        let mut got: Vec<_> =
            join_all(receivers).await.into_iter().flat_map(Result::unwrap).collect();
        got.sort_unstable();
        assert_eq!(got, Vec::from_iter(0..40));
    }
}

pub async fn a_delayed_message_waits_and_blocks_nothing(queues: Arc<dyn Queues>) {
    let sent = Instant::now();
    queues.send(vec![work(1, 600 * SECOND), work(2, 2 * SECOND)]).await.unwrap();
    queues.send(vec![work(3, Duration::ZERO)]).await.unwrap();
    let mut got = numbers(&drain(&*queues, Lane::Work, 2, 10).await);
    assert!(sent.elapsed() >= 2 * SECOND, "a message came early");
    got.sort_unstable();
    assert_eq!(got, [2, 3]);
}

pub async fn an_overlong_delay_is_accepted(queues: Arc<dyn Queues>) {
    queues.send(vec![work(1, MAX_DELAY + SECOND), work(2, Duration::MAX)]).await.unwrap();
    expect_nothing(&*queues, Lane::Work).await;
}

pub async fn a_released_message_comes_again(queues: Arc<dyn Queues>) {
    join_all(LANES.map(async |lane| {
        queues.send(vec![on(lane, 1)]).await.unwrap();
        let mut messages = next(&*queues, lane, 10).await;
        for (after, receives) in [(0, 2), (1500, 3)] {
            let (released, after) = (Instant::now(), Duration::from_millis(after));
            queues.release(lane, &messages[0].handle, after).await.unwrap();
            messages = next(&*queues, lane, 10).await;
            assert!(released.elapsed() >= after, "a message came back early");
            assert_eq!((numbers(&messages), messages[0].receives), (vec![1], receives));
        }
    }))
    .await;
}

pub async fn a_group_comes_in_order(queues: Arc<dyn Queues>) {
    let longest: String = ('!'..='~').cycle().take(128).collect();
    let groups = ["a", "b", &longest];
    for range in [0..1, 1..45, 45..60] {
        let messages = range.map(|number| ordered(number, groups[number as usize % 3]));
        queues.send(messages.collect()).await.unwrap();
    }
    let all = drain(&*queues, Lane::Ordered, 60, 7).await;
    for (first, group) in (0..).zip(groups) {
        let mut own = all.clone();
        own.retain(|message| message.group.as_deref() == Some(group));
        assert_eq!(numbers(&own), Vec::from_iter((first..60).step_by(3)));
    }
}

pub async fn a_busy_group_blocks_only_itself(queues: Arc<dyn Queues>) {
    let lane = Lane::Ordered;
    queues.send((0..3).map(|number| ordered(number, "busy")).collect()).await.unwrap();
    let held = next(&*queues, lane, 2).await;
    queues.send(vec![ordered(3, "busy"), ordered(9, "free")]).await.unwrap();
    assert_eq!(numbers(&drain(&*queues, lane, 1, 10).await), [9]);
    for message in &held {
        expect_nothing(&*queues, lane).await;
        queues.delete(lane, &message.handle).await.unwrap();
    }
    let rest = drain(&*queues, lane, 4 - held.len(), 10).await;
    assert_eq!([numbers(&held), numbers(&rest)].concat(), [0, 1, 2, 3]);
}

pub async fn a_released_message_keeps_its_place(queues: Arc<dyn Queues>) {
    let lane = Lane::Ordered;
    queues.send((0..4).map(|number| on(lane, number)).collect()).await.unwrap();
    drain(&*queues, lane, 1, 1).await;
    for (position, message) in next(&*queues, lane, 2).await.iter().enumerate() {
        let after = if position == 0 { SECOND } else { Duration::ZERO };
        queues.release(lane, &message.handle, after).await.unwrap();
    }
    queues.send(vec![on(lane, 4)]).await.unwrap();
    assert_eq!(numbers(&drain(&*queues, lane, 4, 10).await), [1, 2, 3, 4]);
}

pub async fn bodies_keep_their_meaning(queues: Arc<dyn Queues>) {
    let content = json!({"texts": ODD_TEXT, "big": u64::MAX, "escape": "\\u0000 \\"});
    for lane in LANES {
        queues.send(vec![Outgoing { body: content.to_string(), ..on(lane, 1) }]).await.unwrap();
        let messages = next(&*queues, lane, 1).await;
        assert_eq!(messages[0].body.parse::<Value>().unwrap(), content);
    }
}

pub async fn keeps_to_the_size_limit(queues: Arc<dyn Queues>) {
    for lane in LANES {
        let sized = |number: u64, bytes: usize| {
            let pad = "x".repeat(bytes - r#"{"n":0,"pad":""}"#.len());
            Outgoing { body: json!({"n": number, "pad": pad}).to_string(), ..on(lane, number) }
        };
        let refused = queues.send(vec![sized(9, MAX_MESSAGE_BYTES + 1)]).await;
        assert!(matches!(refused, Err(Error::Refused(_))), "{refused:?}");
        // Together they are more than one SQS request carries.
        queues.send((0..6).map(|number| sized(number, MAX_MESSAGE_BYTES)).collect()).await.unwrap();
        let mut got = numbers(&drain(&*queues, lane, 6, 10).await);
        got.sort_unstable();
        assert_eq!(got, Vec::from_iter(0..6));
    }
}
