use crate::rig::Rig;

#[tokio::test]
async fn bad_settings_end_it_with_the_cause() {
    for (url, key, words) in [
        (None, "revoked", "does not accept this key"),
        (None, " ", "the key is empty"),
        (None, "two\nlines", "copy it again"),
        (Some("localhost:7070"), "key", "must be a URL"),
    ] {
        let mut rig = Rig::new().await;
        let url = url.unwrap_or(&rig.settings.url);
        rig.settings = tripline_agent::Settings::new(url, key, rig.path("state"));
        let error = rig.start().error().await;
        assert!(error.contains(words), "{error}");
    }
}

#[tokio::test]
async fn a_second_agent_needs_its_own_state_folder_and_takes_over_the_key() {
    let mut rig = Rig::new().await;
    let first = rig.start();
    rig.settled().await;
    assert_eq!(rig.world.lock().presence.system, "linux");
    assert!(rig.start().error().await.contains("another agent is using the folder"));

    rig.settings.state = rig.path("other-state");
    let second = rig.start();
    assert!(first.error().await.contains("has taken over"));
    second.stop().await;
}
