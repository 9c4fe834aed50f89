use tripline_test_mocks::Salesforce;

use super::*;

async fn start(event: &str) -> (Salesforce, Subscription) {
    let mock = Salesforce::start().await;
    mock.set_now(at(0));
    mock.add_object("Lead", &["Name", "Owner.Email"]);
    let filter = json!({"object": "Lead", "fields": ["id", "Name", "Owner.Email"]});
    let wanted = subscription("salesforce", mock.token_fields(), event, filter);
    (mock, wanted)
}

#[tokio::test]
async fn lists_records_created_since_once_each() {
    let (mock, wanted) = start("record.created").await;
    mock.create("Lead", json!({"Name": "old"}));
    mock.set_now(at(10));
    let id = mock.create("Lead", json!({"Name": "new", "Owner": {"Email": "sam@example.com"}}));
    let mut poll = Poll::new(wanted);
    poll.ask.since = Some(at(10) + SignedDuration::from_nanos(999_999_999));
    let [lead] = &poll.list(None).await.unwrap()[..] else { panic!() };
    let stamp = "2026-01-01T09:10:00.000+0000";
    let want = json!({
        "Id": id, "CreatedDate": stamp, "SystemModstamp": stamp,
        "Name": "new", "Owner": {"Email": "sam@example.com"},
    });
    assert_eq!((event(lead), lead.date), (want, Some(at(10))));

    assert_eq!(poll.news("/Name").await, ["new"]);
    mock.set_now(at(11));
    mock.update(&id, "Name", "edited");
    assert_eq!(poll.news("/Name").await, NOTHING);
}

#[tokio::test]
async fn each_update_is_new_and_a_creation_is_not_one() {
    let (mock, wanted) = start("record.updated").await;
    let id = mock.create("Lead", json!({"Name": "new"}));
    let mut poll = Poll::new(wanted);
    assert_eq!(poll.news("/Name").await, NOTHING);
    for (minute, name) in [(5, "first"), (6, "second")] {
        mock.set_now(at(minute));
        mock.update(&id, "Name", name);
        poll.ask.since = Some(at(1));
        assert_eq!(poll.news("/Name").await, [name]);
        assert_eq!(poll.news("/Name").await, NOTHING);
    }
}

#[tokio::test]
async fn follows_pages_and_starts_again_if_the_locator_has_expired() {
    let (mock, wanted) = start("record.created").await;
    mock.set_page_limit(2);
    for name in ["a", "b", "c", "d", "e"] {
        mock.create("Lead", json!({"Name": name}));
    }
    let mut poll = Poll::new(wanted);
    assert_eq!(poll.news("/Name").await, ["a", "b", "c", "d", "e"]);
    let (_, next) = poll.page(None).await.unwrap();
    assert_eq!(poll.list(next.clone()).await.unwrap().len(), 3);
    mock.expire_locators();
    assert_eq!(poll.list(next).await.unwrap().len(), 5);
}

#[tokio::test]
async fn only_names_reach_a_query() {
    let (mock, mut wanted) = start("record.created").await;
    let filters = [
        json!({"object": "Lead WHERE Name = 'x'"}),
        json!({"object": "Lead", "fields": ["Name FROM User"]}),
        json!({"object": "Lead", "fields": ["Name, Email"]}),
        json!({"object": "Lead", "fields": ["Owner."]}),
        json!({"object": "Lead", "fields": [7]}),
    ];
    for filter in filters {
        wanted.filter = object(filter);
        assert_refused(subscribe(&mut wanted).await, "API name");
        assert_refused(Poll::new(wanted.clone()).list(None).await, "API name");
    }
    assert_eq!(mock.calls(), NOTHING);
}

#[tokio::test]
async fn a_refusal_has_salesforces_own_words_and_a_spent_quota_lapses_nothing() {
    let (mock, mut wanted) = start("record.updated").await;
    working(&wanted).await;
    mock.rate_limit_next(1);
    assert_eq!(failure(check(&wanted).await).severity, Severity::Transient);
    wanted.filter = object(json!({"object": "Lead", "fields": ["Nome"]}));
    assert_refused(subscribe(&mut wanted).await, "INVALID_FIELD: No such column 'Nome'");
    wanted.filter = object(json!({"object": "Led"}));
    assert!(unchecked(&wanted).await.contains("INVALID_TYPE"));
}

#[test]
fn after_a_shared_login_page_calls_go_to_the_org() {
    use crate::common::app::service::Service;
    use crate::salesforce::Salesforce;

    let root = |base_url: &str, instance_url: &str| {
        let fields = object(json!({"client_id": "id", "base_url": base_url}));
        let mut connection = app("salesforce").accept(fields).unwrap();
        connection.settings.insert("instance_url".into(), instance_url.into());
        Salesforce::api_root(&connection, Salesforce::sites(&connection).unwrap()).ok()
    };
    let (sandbox, org) = ("https://test.salesforce.com", "https://org.example");
    assert_eq!(root(sandbox, org).unwrap(), org);
    assert_eq!(root(sandbox, "http://org.example"), None);
    assert_eq!(root("https://proxy.example", org).unwrap(), "https://proxy.example");
}

#[tokio::test]
async fn an_object_need_not_have_every_system_field() {
    for event in ["record.created", "record.updated"] {
        let (mock, wanted) = start(event).await;
        mock.remove_fields("Lead", &["SystemModstamp", "LastModifiedById"]);
        working(&wanted).await;
        let id = mock.create("Lead", json!({"Name": "new"}));
        mock.set_now(at(1));
        mock.update(&id, "Name", "edited");
        let mut poll = Poll::new(wanted);
        poll.ask.since = Some(at(0));
        assert_eq!(poll.news("/Name").await, ["edited"]);
        let before = mock.calls().len();
        assert_eq!(poll.news("/Name").await, NOTHING);
        assert_eq!(mock.calls().len(), before + 1);
    }
}

#[tokio::test]
async fn a_change_as_a_record_is_saved_is_an_update_only_if_another_user_makes_it() {
    let (mock, wanted) = start("record.updated").await;
    let other = "005000000000002AAA";
    mock.set_now(at(-1));
    mock.update(&mock.create("Lead", json!({"Name": "before"})), "LastModifiedById", other);
    mock.set_now(at(0));
    let [saved, taken, edited] =
        ["saved", "taken", "edited"].map(|it| mock.create("Lead", json!({"Name": it})));
    mock.update(&taken, "LastModifiedById", other);
    for (seconds, id) in [(3, &saved), (4, &edited)] {
        mock.set_now(at(0) + SignedDuration::from_secs(seconds));
        mock.update(id, "Status", "open");
    }
    let mut poll = Poll::new(wanted);
    assert_eq!(poll.news("/Name").await, ["taken", "edited"]);
    assert_eq!(event(&poll.list(None).await.unwrap()[0]).get("LastModifiedById"), None);
}

#[tokio::test]
async fn an_imported_record_is_new_and_an_edited_old_one_is_not() {
    let (mock, wanted) = start("record.created").await;
    let import = |name| {
        mock.create("Lead", json!({"Name": name, "CreatedDate": "2019-01-01T00:00:00.000+0000"}))
    };
    let old = import("before the first check");
    let mut poll = Poll::new(wanted);
    let mut check = async |minute| {
        (poll.ask.now, poll.ask.since) = (at(minute), Some(at(minute - 65)));
        let names = poll.news("/Name").await;
        mock.set_now(at(minute + 1));
        (names, poll.list(None).await.unwrap().len())
    };
    assert_eq!(check(0).await.0, NOTHING);
    mock.update(&old, "Name", "edited");
    let imported = import("imported");
    assert_eq!(check(5).await.0, ["imported"]);
    check(70).await;
    check(140).await;
    mock.update(&imported, "Name", "edited when its id may be forgotten");
    assert_eq!(check(145).await, (vec![], 0));
}
