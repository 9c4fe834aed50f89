use jiff::Timestamp;
use tripline_protocol::Subject;
use tripline_test_servers::desktop::Xvfb;

use crate::rig::{Rig, become_agent};

async fn on_desktop(xvfb: &Xvfb, triggers: &[(&str, &str)]) -> Rig {
    let mut rig = Rig::new().await;
    rig.settings.display = Some(xvfb.display());
    for (trigger, keys) in triggers {
        rig.watch(trigger, Subject::Hotkey { keys: (*keys).into() });
    }
    rig
}

/// One test, since a second might take the display's number while it is down.
#[tokio::test(flavor = "multi_thread")]
async fn real_presses_are_events_and_each_problem_clears() {
    become_agent().await;
    let xvfb = Xvfb::start(None);
    presses_are_events(&xvfb).await;
    a_held_combination_is_a_problem(&xvfb).await;
    a_wayland_session_is_a_problem(&xvfb).await;
    a_missing_desktop_is_a_problem(xvfb).await;
}

async fn presses_are_events(xvfb: &Xvfb) {
    let keys = [("a", "Ctrl+Shift+F9"), ("b", "Alt+KeyA"), ("c", "Win+Digit1"), ("d", "Pause")];
    let rig = on_desktop(xvfb, &keys).await;
    let agent = rig.start();
    rig.settled().await;
    xvfb.xdotool("key ctrl+F9 ctrl+shift+F9 ctrl+shift+F9 a alt+a");
    xvfb.xdotool("key Num_Lock super+1 Num_Lock");
    // Held for long enough to repeat.
    xvfb.xdotool("keydown ctrl+shift+F9 sleep 1 keyup ctrl+shift+F9 key Pause");
    let [a, b, c, d] = keys.map(|(_, keys)| keys);
    assert_eq!(rig.events(6, "keys").await, [a, a, b, c, a, d]);
    assert!(rig.events(6, "pressed_at").await[0].parse::<Timestamp>().is_ok());
    agent.stop().await;
}

async fn a_held_combination_is_a_problem(xvfb: &Xvfb) {
    let other = on_desktop(xvfb, &[("theirs", "Ctrl+KeyK"), ("kept", "F2")]).await;
    let other_agent = other.start();
    other.settled().await;
    let rig = on_desktop(xvfb, &[("first", "Ctrl+KeyK"), ("second", "Ctrl+KeyK")]).await;
    let agent = rig.start();
    rig.problem("first", "Ctrl+KeyK is held by another program").await;
    rig.problem("second", "is held by the trigger `first` of `w`").await;

    other.world.lock().watches.remove(0);
    rig.world.lock().watches.remove(0);
    rig.no_problem().await;
    xvfb.xdotool("key ctrl+k");
    rig.events(1, "keys").await;
    assert_eq!(rig.world.lock().events[0].trigger, "second");
    tokio::join!(agent.stop(), other_agent.stop());
}

async fn a_wayland_session_is_a_problem(xvfb: &Xvfb) {
    let rig = on_desktop(xvfb, &[("t", "F6")]).await;
    let mut agent =
        rig.start_process_with(&[("DISPLAY", &xvfb.display()), ("WAYLAND_DISPLAY", "wayland-0")]);
    rig.problem("t", "Wayland hides F6").await;
    xvfb.xdotool("key F6");
    assert_eq!(rig.events(1, "keys").await, ["F6"]);
    agent.kill().await.unwrap();
}

async fn a_missing_desktop_is_a_problem(xvfb: Xvfb) {
    let (rig, number) = (on_desktop(&xvfb, &[("t", "F5")]).await, xvfb.number);
    let _agent = rig.start();
    rig.settled().await;
    drop(xvfb);
    rig.problem("t", "no desktop; is anyone signed in?").await;
    let xvfb = Xvfb::start(Some(number));
    rig.no_problem().await;
    xvfb.xdotool("key F5");
    assert_eq!(rig.events(1, "keys").await, ["F5"]);
}
