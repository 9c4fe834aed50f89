//! How the tenants of a lane share it.

use super::*;

/// On the ordered lane each is a group of its own.
fn many(lane: Lane, tenant: &str, count: usize) -> Vec<Outgoing> {
    let one = |number| {
        let mut message = message(lane, &format!("{tenant}{number}"));
        if let Route::Ordered { group, .. } = &mut message.route {
            group.clone_from(&message.body);
        }
        message
    };
    (0..count).map(one).collect()
}

fn tenants(messages: &[Received]) -> String {
    messages.iter().map(|message| &message.body[..1]).collect()
}

#[tokio::test]
async fn a_tenant_takes_half_of_what_is_free_and_a_lane_only_its_own_slots() {
    let rig = Rig::new();
    for lane in LANES {
        let mut held = Vec::new();
        for (tenant, allowed) in [("a", 32), ("b", 16), ("c", 8)] {
            rig.local.send(many(lane, tenant, 100)).await.unwrap();
            held = rig.ready(lane).await;
            assert_eq!(tenants(&held), tenant.repeat(allowed), "{lane:?}");
        }
        let waiting = rig.local.receive(lane, SLOTS, 9, DAY);
        let (got, _) = tokio::join!(waiting, Inbox::delete(&*rig.local, lane, &held[0].handle));
        assert_eq!(bodies(&got.unwrap()), ["c8"], "{lane:?}");
    }
}

#[tokio::test]
async fn tenants_take_turns_whatever_their_backlogs_also_after_a_restart() {
    let mut rig = Rig::new();
    for lane in LANES {
        for (tenant, count) in [("a", 2000), ("b", 2), ("c", 3)] {
            rig.local.send(many(lane, tenant, count)).await.unwrap();
        }
    }
    rig.restart();
    for lane in LANES {
        let mut got = Vec::new();
        for _ in 0..9 {
            got.extend(rig.local.receive(lane, SLOTS, 1, DAY).await.unwrap());
        }
        let mut got = bodies(&got);
        got.sort_unstable();
        assert_eq!(got, ["a0", "a1", "a2", "a3", "b0", "b1", "c0", "c1", "c2"], "{lane:?}");
    }
}

#[tokio::test]
async fn a_released_message_stays_in_its_lane_and_with_its_tenant() {
    let rig = Rig::new();
    for lane in LANES {
        rig.local.send(many(lane, "a", 33)).await.unwrap();
        let first = rig.ready(lane).await.remove(0);
        rig.local.release(lane, &first.handle, DAY).await.unwrap();
        let last = rig.ready(lane).await;
        rig.advance(DAY);
        assert_eq!((bodies(&last), rig.ready(lane).await.len()), (vec!["a32"], 0));
        Inbox::delete(&*rig.local, lane, &last[0].handle).await.unwrap();
        assert_eq!(bodies(&rig.ready(lane).await), ["a0"]);
    }
}

#[tokio::test]
async fn a_crowd_that_falls_due_at_once_delays_no_other_tenant() {
    let rig = Rig::new();
    let mut messages = vec![delayed(MAX_DELAY, "a"); 20_000];
    messages.insert(10_000, delayed(MAX_DELAY, "b"));
    rig.local.send(messages).await.unwrap();
    rig.advance(MAX_DELAY);
    assert!(bodies(&rig.ready(Lane::Work).await).contains(&"b"));
}

#[tokio::test]
async fn the_messages_that_the_first_release_queued_are_handed_out() {
    let mut rig = Rig::new();
    rig.local.close();
    let file = Connection::open(rig.folder.path().join(FILE_NAME)).unwrap();
    let as_released = "DROP INDEX delayed_by_share; ALTER TABLE delayed DROP share;
        INSERT INTO work VALUES (7, 0, 'first'), (9, 0, 'second');
        INSERT INTO delayed VALUES (1, 5, 0, 0, 'delayed'), (2, 5, 1, 1, 'h');
        INSERT INTO turns VALUES (3, 0, 'g');
        INSERT INTO ordered VALUES (1, 'g', 0, 'g1'), (2, 'h', 1, 'h1');";
    file.execute_batch(as_released).unwrap();
    drop(file);
    rig.restart();
    rig.local.send(vec![message(Lane::Ordered, "g2")]).await.unwrap();
    assert_eq!(bodies(&rig.ready(Lane::Work).await), ["first", "second", "delayed"]);
    assert_eq!(bodies(&rig.ready(Lane::Ordered).await), ["g1", "g2", "h1"]);
}
