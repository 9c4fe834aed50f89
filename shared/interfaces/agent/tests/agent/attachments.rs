use std::os::unix::fs::symlink;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;
use tripline_agent::Allowed;
use tripline_protocol::{File, TaskVerdict, Work};

use crate::rig::{Rig, names_in};

async fn save(rig: &Rig, id: &str, folder: &str, files: &[(&str, &str)]) -> TaskVerdict {
    let file = |&(name, text): &(&str, &str)| File {
        name: name.into(),
        base64: BASE64_STANDARD.encode(text),
    };
    let files = files.iter().map(file).collect();
    rig.order(id, &Work::SaveAttachments { folder: rig.text(folder), files }, 60_000);
    rig.verdict(id).await
}

#[tokio::test]
async fn saving_overwrites_nothing_and_a_second_attempt_makes_no_copy() {
    let rig = Rig::new().await;
    let long = format!("{}.pdf", "é".repeat(125));
    rig.write(&format!("out/{long}"), "theirs");
    symlink(rig.path("target"), rig.path("out/link")).unwrap();
    let _agent = rig.start();
    let files = [("a \"報告\".txt", "free"), (&long, "ours"), ("link", "not through")];
    let first = save(&rig, "k-1", "out", &files).await;
    let TaskVerdict::Done(output) = &first else { panic!("{first:?}") };
    let path = rig.text("out/a \"報告\".txt");
    assert_eq!(output["files"][0], json!({"name": files[0].0, "path": path, "size": 4}));
    for (index, (_, text)) in files.iter().enumerate() {
        assert_eq!(rig.read(output["files"][index]["path"].as_str().unwrap()), *text);
    }
    assert!(output["files"][1]["name"].as_str().unwrap().ends_with(".pdf"));
    assert_eq!(rig.read(&format!("out/{long}")), "theirs");
    assert!(!rig.path("target").exists());

    assert_eq!(save(&rig, "k-2", "out", &files).await, first);
    assert_eq!(names_in(&rig.path("out")).len(), 5);
}

#[tokio::test]
async fn files_stay_inside_allowed_folders() {
    let mut rig = Rig::new().await;
    rig.write("ok/kept", "");
    rig.write("private/kept", "");
    symlink(rig.path("private"), rig.path("ok/link")).unwrap();
    rig.settings.folders = Allowed::Only(vec![rig.path("ok")]);
    let _agent = rig.start();
    let cases = [
        ("private", "a", "is not allowed on this agent"),
        ("ok/link/new", "a", "is not allowed on this agent"),
        ("ok", "../private/a", "is not a plain file name"),
        ("ok", &rig.text("private/a"), "is not a plain file name"),
        ("ok", "..", "is not a plain file name"),
    ];
    for (index, (folder, name, words)) in cases.into_iter().enumerate() {
        let verdict = save(&rig, &format!("t{index}"), folder, &[("fine", ""), (name, "")]).await;
        assert!(
            matches!(&verdict, TaskVerdict::Refused(why) if why.contains(words)),
            "{verdict:?}"
        );
    }
    assert_eq!(names_in(&rig.path("private")), ["kept"]);
    assert_eq!(names_in(&rig.path("ok")), ["kept", "link"]);
    save(&rig, "new", "ok/new/folder", &[("a", "saved")]).await;
    assert_eq!(rig.read("ok/new/folder/a"), "saved");
}
