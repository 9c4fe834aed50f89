//! Which lane and tenant each message has, and how often sweeps repeat one.

use tripline_ports::{Condition, Record, Revision};
use tripline_rules::{Entry, stamp};

use super::*;

const CALL: &str = "{name: s, http: {url: 'http://127.0.0.1/'}}";

fn addresses(messages: &[Outgoing]) -> Vec<(Lane, &str)> {
    messages.iter().map(|it| (it.route.lane(), it.tenant.as_str())).collect()
}

impl Stack {
    /// Handles these, and gives all that is queued afterwards.
    async fn pass_on(&self, messages: &[Outgoing]) -> Vec<Outgoing> {
        for message in messages {
            assert_eq!(self.handle(message, 6 * MINUTE).await, Handled::Done);
        }
        self.take(|_| true)
    }

    /// The wake-ups that the sweeps send a minute from now. Whatever is queued is lost.
    async fn sweep(&self) -> Vec<Outgoing> {
        self.take(|_| true);
        self.world.sleep(MINUTE).await;
        self.engine.runtime.sweeper.tick().await.unwrap();
        let sweeps = self.take(|_| true);
        assert_eq!(addresses(&sweeps), [(Lane::Time, "-sweep"); 4]);
        self.pass_on(&sweeps).await
    }
}

#[tokio::test]
async fn a_fire_calls_nobody_from_the_lane_of_time() {
    for (enrich, hops) in [("", 1), (", enrich: {extra: {url: 'http://127.0.0.1/'}}", 2)] {
        let stack = Stack::with_http();
        let schedule = "schedule: {cron: '1 7 * * *', timezone: UTC}";
        stack.publish(&format!("triggers: {{in: {{{schedule}{enrich}}}}}, steps: [{CALL}]")).await;
        let mut messages = stack.take(|it| it.body.contains("#schedule"));
        assert_eq!(addresses(&messages), [(Lane::Time, "w")]);
        stack.take(|_| true);
        stack.world.sleep(MINUTE).await;
        for calls in 0..hops {
            messages = stack.pass_on(&messages).await;
            assert_eq!(addresses(&messages), [(Lane::Work, "w")]);
            assert_eq!(stack.world.calls.lock().len(), calls);
        }
        stack.pass_on(&messages).await;
        assert_eq!(stack.runs().await[0].status, Status::Succeeded);
    }
}

#[tokio::test]
async fn a_run_that_waits_for_a_receiver_goes_on_only_from_the_lane_of_calls() {
    let stack = Stack::with_http();
    let steps = format!("[{{name: nap, sleep: 10s}}, {CALL}]");
    stack.publish(&format!("triggers: {{in: {{{HOOK}}}}}, steps: {steps}")).await;
    stack.take(|_| true);
    stack.send("in", json!({})).await;
    let event = stack.take(|_| true);
    let on_work = stack.pass_on(&event).await;
    assert_eq!([addresses(&event), addresses(&on_work)], [[(Lane::Work, "w")]; 2]);
    stack.world.sleep(MINUTE).await;

    let records = &stack.engine.runtime.records;
    let key = records.all_in_state("waiting").await.unwrap().remove(0).key;
    let park = |entry: &mut Entry| {
        entry.run.as_mut().unwrap().calls_next = Some("erp".to_owned());
        true
    };
    let parked = records.edit(&key, park).await.unwrap().unwrap();
    let on_calls = stack.take(|_| true);
    assert_eq!(addresses(&on_calls), [(Lane::Calls, "erp")]);
    assert_eq!(addresses(&stack.sweep().await), [(Lane::Calls, "erp")]);

    let writes = *stack.world.writes.lock();
    for stale in [on_work, event] {
        assert_eq!(addresses(&stack.pass_on(&stale).await), [(Lane::Calls, "erp")]);
    }
    assert_eq!((*stack.world.writes.lock(), stack.world.calls.lock().len()), (writes, 0));
    stack.pass_on(&on_calls).await;
    assert_eq!(stack.runs().await[0].status, Status::Succeeded);

    let mut cancelled = parked;
    let run = cancelled.run.as_mut().unwrap();
    run.finish(Status::Cancelled, None, records.now());
    run.present = true;
    records.overwrite(&key, &cancelled).await.unwrap();
    assert_eq!(addresses(&stack.take(|_| true)), [(Lane::Work, "w")]);
}

#[tokio::test]
async fn a_lost_wake_up_is_made_up_for_by_each_sweep_while_there_is_no_backlog() {
    let stack = Stack::with_http();
    let poll = "poll: {http: {url: 'http://127.0.0.1/'}, every: 1m}";
    stack.publish(&format!("triggers: {{in: {{{poll}}}}}, steps: [{CALL}]")).await;
    for _ in 0..20 {
        let mut wake_ups = stack.sweep().await;
        wake_ups.retain(is_check);
        assert_eq!(addresses(&wake_ups), [(Lane::Checks, "w")]);
    }
}

#[tokio::test]
async fn sweeps_neither_multiply_a_backlog_nor_read_it_each_minute() {
    let stack = Stack::with_http();
    stack.sweep().await;
    // As the first release listed them, with no tenant.
    let list = async |name: String, due: Timestamp| {
        let places = vec![(Index::Due, Key::new("due#0", stamp(due) + &name))];
        let (key, body) = (Key::new(format!("event#{name}"), "-"), "{}".to_owned());
        let record = Record { places, ..Record::new(key, Revision(1), body) };
        stack.world.write(vec![Change::Put(record, Condition::Any)]).await.unwrap();
    };
    for number in 0..2000 {
        list(number.to_string(), stack.world.now() + Duration::from_millis(number + 1)).await;
    }
    let mut repeated_at = Vec::new();
    for minute in 1..=125 {
        if minute == 50 {
            list("lost".to_owned(), stack.world.now() + MINUTE / 2).await;
        }
        *stack.world.index_entries_read.lock() = 0;
        let wake_ups = stack.sweep().await;
        let has = |name: &str| wake_ups.iter().any(|it| it.body.contains(name));
        assert!(minute != 50 || has("event#lost"));
        if has("event#1999") {
            assert!(wake_ups.len() >= 2000);
            repeated_at.push(minute);
        } else {
            assert!(wake_ups.len() <= 11 && *stack.world.index_entries_read.lock() <= 101);
        }
    }
    assert_eq!(repeated_at, [1, 2, 3, 5, 9, 17, 33, 61, 121]);
}

#[tokio::test]
async fn senders_stop_waiting_for_a_workflow_while_the_executor_is_behind_with_it() {
    for (respond, longest) in [("decision", 3), ("result", 10)] {
        let stack = Stack::with_http();
        let hook = format!("webhook: {{provider: none, respond: {respond}}}");
        stack.publish(&format!("triggers: {{in: {{{hook}}}}}, steps: [{CALL}]")).await;
        let wait = async || {
            let began = *stack.world.elapsed.lock();
            stack.send("in", json!({})).await;
            (*stack.world.elapsed.lock() - began).as_secs()
        };
        assert!((3..=longest).contains(&wait().await));
        assert_eq!([wait().await, wait().await], [0, 0]);

        stack.pass_on(&stack.take(|it| it.body.contains("parcel"))).await;
        assert!(wait().await >= 3, "the executor had caught up");
        stack.world.sleep(MINUTE / 2).await;
        assert!(wait().await >= 3, "one stuck event stops the waiting for long");
    }
}

#[tokio::test]
async fn a_run_is_not_taken_up_by_an_invocation_that_has_no_time_for_its_call() {
    let stack = Stack::with_http();
    let steps = "[{name: s, http: {url: 'http://127.0.0.1/', timeout: 5m}}]";
    stack.publish(&format!("triggers: {{in: {{{HOOK}}}}}, steps: {steps}")).await;
    stack.send("in", json!({})).await;
    stack.handle(&stack.take(|it| it.body.contains("parcel"))[0], MINUTE).await;
    let (wake_up, writes) =
        (stack.take(|it| it.body.contains("event#")), *stack.world.writes.lock());
    assert!(matches!(stack.handle(&wake_up[0], MINUTE).await, Handled::Later(_)));
    assert_eq!(*stack.world.writes.lock(), writes);
    stack.pass_on(&wake_up).await;
    assert_eq!(stack.runs().await[0].status, Status::Succeeded);
}
