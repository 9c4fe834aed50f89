//! Links with which a person answers a run.

use reqwest::Method;
use serde_json::{Value, json};

use crate::rig::{HOUR, Rig, text};

cases! {
    both: [a_link_works_once_and_only_by_its_button],
    local: [of_two_clicks_at_once_one_counts, a_link_expires_with_its_wait],
}

const FILE: &str = "
    triggers: {in: {webhook: {}}}
    checkpoints: {decision: {link: {choices: [approve, reject]}}}
    steps:
      - {name: ask, http: {url: $RECEIVER/ask, json: ['{{ links.decision.approve }}', '{{ links.decision.reject }}']}}
      - {name: answer, wait: {for: decision, timeout: 1h, on_timeout: continue}}
      - {name: nap, if: steps.answer.timed_out, sleep: 5h}";

/// The run, and the paths of its two links.
async fn ask(rig: &Rig, count: usize) -> (Value, [String; 2]) {
    let run = rig.run_to("waiting", "in", json!({})).await;
    let sent = rig.receiver.bodies("ask", count).await;
    let path = |at: usize| {
        format!("/hooks/{}", text(&sent[count - 1][at]).split_once("/hooks/").unwrap().1)
    };
    (run, [path(0), path(1)])
}

async fn open(rig: &Rig, method: Method, path: &str) -> (u16, String) {
    let answer = rig.bare(method, path).send().await.unwrap();
    (answer.status().as_u16(), answer.text().await.unwrap())
}

#[track_caller]
fn assert_page((status, page): (u16, String), wanted: u16, words: &str) {
    assert!(status == wanted && page.contains(words), "{status}: {page}");
}

async fn a_link_works_once_and_only_by_its_button(rig: &Rig) {
    rig.publish(FILE).await;
    let ((run, [approve, reject]), (other, [others, _])) = (ask(rig, 1).await, ask(rig, 2).await);
    let (id, (_, signature)) = (text(&run["id"]), approve.rsplit_once('-').unwrap());
    assert_page(open(rig, Method::GET, &approve).await, 200, "<button>approve</button>");
    for forged in [
        approve.replace("/approve/", "/reject/"),
        approve.replace(id, text(&other["id"])),
        approve[..approve.len() - 1].into(),
    ] {
        assert_page(open(rig, Method::POST, &forged).await, 404, "not valid");
    }
    rig.run_is("waiting", id).await;

    let (status, _) = open(rig, Method::POST, &reject).await;
    assert!(matches!(status, 200 | 202), "{status}");
    let run = rig.run_is("succeeded", id).await;
    assert_eq!(run["output"]["items"], json!([{"choice": "reject"}]));
    for method in [Method::GET, Method::POST] {
        assert_page(open(rig, method, &approve).await, 409, "The answer was <b>reject</b>");
    }
    assert_page(open(rig, Method::GET, &format!("{others}.")).await, 200, "<button>");
    let events = rig.list("/events?workflow=$W").await;
    assert!(run.to_string().contains("[secret]") && !format!("{run}{events}").contains(signature));
    assert!(!rig.list("/secrets").await.to_string().contains("-links\""));
}

async fn of_two_clicks_at_once_one_counts(rig: &Rig) {
    rig.publish(FILE).await;
    let (run, [approve, reject]) = ask(rig, 1).await;
    let ((yes, _), (no, _)) =
        tokio::join!(open(rig, Method::POST, &approve), open(rig, Method::POST, &reject));
    let choice = match (yes, no) {
        (200, 409) => "approve",
        (409, 200) => "reject",
        other => panic!("{other:?}"),
    };
    assert_eq!(
        rig.run_is("succeeded", text(&run["id"])).await["output"]["items"],
        json!([{"choice": choice}])
    );
    let (stored, signature) = (rig.local().stored_bytes(), approve.rsplit_once('-').unwrap().1);
    assert!(!String::from_utf8_lossy(&stored).contains(signature));
}

async fn a_link_expires_with_its_wait(rig: &Rig) {
    rig.publish(FILE).await;
    let (run, [approve, _]) = ask(rig, 1).await;
    rig.pass(HOUR).await;
    rig.becomes(
        &format!("/runs/{}", text(&run["id"])),
        json!({"steps": [{}, {}, {"status": "waiting"}]}),
    )
    .await;
    assert_page(open(rig, Method::POST, &approve).await, 410, "expired");
    let (run, [approve, _]) = ask(rig, 2).await;
    rig.act(&format!("/runs/{}/cancel", text(&run["id"]))).await.ok();
    assert_page(open(rig, Method::POST, &approve).await, 410, "expired");
    assert_eq!(rig.list("/events?workflow=$W&trigger=decision").await, json!([]));
}
