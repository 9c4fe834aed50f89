//! Rows whose times would leave them outside of a check's window.

use tripline_test_servers::database::{PASSWORD, USER};

use super::*;

#[tokio::test]
async fn f54_a_row_with_a_zero_or_null_time_is_listed() {
    for db in databases() {
        let zero = either(&db, "'0001-01-01'", "'0000-00-00 00:00:00'");
        let allow_zeros = either(&db, "", "set sql_mode = '';");
        let kinds = either(&db, ["timestamptz", "timestamp"], ["timestamp", "datetime"]);
        let columns = kinds.into_iter().flat_map(|kind| {
            [
                format!("{kind} not null default {zero}"),
                format!("{kind} null default {zero}"),
                format!("{kind} null"),
            ]
        });
        for (at, column) in columns.enumerate() {
            db.run(&format!(
                "{allow_zeros} create table t{at} (id int primary key, made {column}, changed {column});
                 insert into t{at} (id, made) values (1, '2020-01-01'), (2, '2026-06-01');
                 insert into t{at} values (3, '2020-01-01', '2020-01-02'), (4, '2020-01-01', '2026-06-01');
                 insert into t{at} (id) values (5)"
            ));
            for (created, updated, want) in [
                (Some("made"), Some("changed"), json!([2, 4, 5])),
                (None, Some("changed"), json!([1, 2, 4, 5])),
                (Some("made"), None, json!([2, 5])),
            ] {
                let input =
                    json!({"table": format!("t{at}"), "created": created, "updated": updated});
                let ask = Ask { since: Some(time("2026-01-01T00:00:00Z")), ..ask(&db, input) };
                assert_eq!(ids(&ask).await, want, "{:?}, {column}: {}", db.product, ask.input);
            }
        }
    }
}

/// One whole check, from `since` on, that hands its memo to the next.
async fn check(ask: &mut Ask, since: &str) -> Value {
    ask.since = Some(time(since));
    if let Some(param) = ask.input.pointer_mut("/query/params/0/value") {
        *param = since.into();
    }
    let (mut ids, mut memo) = (Vec::new(), None);
    loop {
        let listing = source_with_page_rows(1).read(ask).await.unwrap();
        let Contents::Items(items) = listing.contents else { panic!("it must list items") };
        ids.extend(items.into_iter().map(|item| item.id.unwrap()));
        (ask.resume, memo) = (listing.next, listing.memo.or(memo));
        if ask.resume.is_none() {
            ask.memo = memo;
            return ids.into();
        }
    }
}

/// Waits until MySQL's list of transactions is up to date about `db`. It is renewed only when
/// nobody has read it for a tenth of a second, and other tests read it too.
async fn is_writing(db: &Database, thread: &str, want: &str) {
    let sql = format!(
        "select count(*) from information_schema.innodb_trx where trx_mysql_thread_id = {thread}"
    );
    while db.app == "mysql" && db.run(&sql) != want {
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

#[tokio::test]
async fn a_row_that_commits_after_the_lookback_is_listed() {
    for db in databases() {
        db.run("create table t (id int primary key, at timestamp)");
        db.run("insert into t values (1, '2026-11-29 12:00:00')");
        let reader = format!("{}_reader", db.name);
        db.run(&either(
            &db,
            format!("create user {reader} password '{PASSWORD}'; grant select on t to {reader}"),
            format!(
                "create user {reader} identified by '{PASSWORD}'; grant select on t to {reader};
                 grant process on *.* to {reader}"
            ),
        ));
        let param = json!({"value": null, "time": true});
        let query = json!({"parts": ["select id from t where at >= ", ""], "params": [param]});
        let mut asks =
            [json!({"table": "t", "created": "at"}), json!({"query": query, "key": ["id"]})].map(
                |input| ask_at(db.app, json!({"url": db.url().replace(USER, &reader)}), input),
            );

        let mut slow = db.session();
        slow.run(
            "begin; insert into t values (2, '2026-11-30 12:00:00'), (3, '2026-11-30 12:00:00')",
        );
        let thread = slow.run(either(&db, "select 0", "select connection_id()"));
        is_writing(&db, &thread, "1").await;
        for ask in &mut asks {
            assert_eq!(check(ask, "2026-11-30T11:00:00Z").await, json!([]));
            assert_eq!(check(ask, "2026-12-01T10:00:00Z").await, json!([]));
        }
        slow.run("commit");
        is_writing(&db, &thread, "0").await;
        for ask in &mut asks {
            let mut baseline = Ask { is_baseline: true, ..ask.clone() };
            assert_eq!(check(&mut baseline, "2026-12-01T11:00:00Z").await, json!([]));
            assert_eq!(check(ask, "2026-12-01T11:00:00Z").await, json!([2, 3]), "{:?}", db.product);
        }
    }
}

#[tokio::test]
async fn a_user_who_may_not_list_transactions_still_reads() {
    for db in databases() {
        let reader = format!("{}_reader", db.name);
        db.run("create table t (id int primary key); insert into t values (1)");
        db.run(&either(
            &db,
            format!(
                "create user {reader} password '{PASSWORD}'; revoke all on pg_locks from public"
            ),
            format!("create user {reader} identified by '{PASSWORD}'"),
        ));
        db.run(&format!("grant select on t to {reader}"));
        let url = db.url().replace(USER, &reader);
        assert_eq!(
            ids(&ask_at(db.app, json!({"url": url}), json!({"table": "t"}))).await,
            json!([1])
        );
    }
}

#[tokio::test]
async fn a_late_row_is_listed_also_where_transactions_are_hidden() {
    for db in databases() {
        let reader = format!("{}_reader", db.name);
        let time = either(&db, "timestamp", "datetime");
        db.run(&format!("create table t (id int primary key, at {time})"));
        db.run("insert into t values (1, '2026-11-29 12:00:00')");
        db.run(&either(
            &db,
            format!(
                "create user {reader} password '{PASSWORD}'; revoke all on pg_locks from public"
            ),
            format!("create user {reader} identified by '{PASSWORD}'"),
        ));
        db.run(&format!("grant select on t to {reader}"));
        let settings = json!({"url": db.url().replace(USER, &reader), "timezone": "UTC"});
        let mut ask = ask_at(db.app, settings, json!({"table": "t", "created": "at"}));
        assert_eq!(check(&mut ask, "2026-11-30T12:00:00Z").await, json!([]));
        assert_eq!(check(&mut ask, "2026-11-30T12:30:00Z").await, json!([]));
        db.run("insert into t values (2, '2026-11-30 12:10:00')");
        assert_eq!(check(&mut ask, "2026-11-30T12:40:00Z").await, json!([]));
        assert_eq!(check(&mut ask, "2026-11-30T13:00:00Z").await, json!([2]), "{:?}", db.product);
        db.run("insert into t values (3, '2026-11-30 12:20:00')");
        assert_eq!(check(&mut ask, "2026-11-30T23:00:00Z").await, json!([2, 3]));
        db.run("insert into t values (4, '2026-11-30 12:30:00')");
        assert_eq!(check(&mut ask, "2026-11-30T23:30:00Z").await, json!([]));
        assert_eq!(check(&mut ask, "2026-12-01T00:00:00Z").await, json!([2, 3, 4]));
    }
}

#[tokio::test]
async fn the_zone_of_a_pasted_jdbc_url_is_covered_too() {
    for db in databases() {
        db.run(&format!(
            "create table t (id int primary key, at {})",
            either(&db, "timestamp", "datetime")
        ));
        db.run("insert into t values (1, '2026-07-01 04:59:00'), (2, '2026-07-01 05:00:00')");
        let url = format!("jdbc:{}?serverTimezone=America/Los_Angeles", db.url());
        let mut ask = ask_at(db.app, json!({"url": url}), json!({"table": "t", "created": "at"}));
        assert_eq!(check(&mut ask, "2026-07-01T12:00:00Z").await, json!([2]));
    }
}
