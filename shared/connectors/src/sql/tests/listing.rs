use super::*;
use crate::sql::page::Limits;

#[tokio::test]
async fn f6_rows_that_share_a_timestamp_are_each_listed_once() {
    for db in databases() {
        db.run("create table t (id varchar(9) primary key, at timestamp)");
        db.run("insert into t values ('a', '2026-01-05 10:05:00')");
        let mut ask = ask(&db, json!({"table": "t", "updated": "at"}));
        ask.since = Some(time("2026-01-05T15:05:00.5Z"));
        assert_eq!(ids(&ask).await, json!(["a"]));
        for id in ["e", "c", "b", "d"] {
            db.run(&format!("insert into t values ('{id}', '2026-01-05 10:05:00')"));
        }
        assert_eq!(ids(&ask).await, json!(["a", "b", "c", "d", "e"]));
    }
}

#[tokio::test]
async fn f7_a_row_that_commits_late_is_listed_within_the_lookback() {
    for db in databases() {
        let zoned = either(&db, "timestamptz", "timestamp");
        db.run(&format!("create table t (id int primary key, at {zoned})"));
        db.run("insert into t values (40, '2026-01-05 11:58:00')");
        let mut slow = db.session();
        slow.run("begin; insert into t values (41, '2026-01-05 12:00:00')");
        db.run("insert into t values (42, '2026-01-05 12:00:05')");
        let mut ask = ask(&db, json!({"table": "t", "created": "at"}));
        ask.since = Some(time("2026-01-05T11:58:50-05:00"));
        assert_eq!(ids(&ask).await, json!([42]));
        slow.run("commit");
        ask.since = Some(time("2026-01-05T11:59:10-05:00"));
        assert_eq!(ids(&ask).await, json!([41, 42]));
    }
}

#[tokio::test]
async fn changes_between_pages_skip_no_other_row() {
    for db in databases() {
        db.run("create table t (id int primary key, version int)");
        db.run("insert into t values (1, 1), (2, 1), (3, 1), (4, 1), (5, 1)");
        let mut ask = ask(&db, json!({"table": "t", "updated": "version"}));
        ask.since = Some(ask.now);
        assert_eq!(page(&mut ask, 2).await.unwrap().len(), 2);
        db.run("delete from t where id in (1, 3); update t set version = 2 where id = 4");
        let rest = list(&ask, 2).await.unwrap().into_iter();
        let rest: Value = rest.map(|item| json!([item.id, item.modified])).collect();
        assert_eq!(rest, json!([[4, 2], [5, 1]]));
    }
}

#[tokio::test]
async fn every_usual_type_of_key_pages_without_loss() {
    for db in databases() {
        if db.app == "postgres" {
            db.run("create type size as enum ('z', 'a', 'm')");
        }
        let times = "'2026-11-01 00:30:00.000001' | '2026-11-01 00:30:00.000002' | '2026-12-01'";
        let uuids = ["f", "0", "a"].map(|digit| format!("'{}'", digit.repeat(32))).join(" | ");
        let bytes = either(&db, r"'\xff' | '\x00' | '\x80'", "x'ff' | x'00' | x'80'");
        let keys = [
            (["bigint"; 2], "9007199254740992 | 9007199254740993 | -1"),
            (["numeric(30, 2)"; 2], "1e20 | 100000000000000000000.01 | 100000000000000000000.02"),
            (["varchar(9)"; 2], "'B' | 'a''?' | 'é'"),
            (["size", "enum('z', 'a', 'm')"], "'z' | 'a' | 'm'"),
            (["bytea", "varbinary(9)"], bytes),
            (["timestamptz", "timestamp(6)"], times),
            (["timestamp", "datetime(6)"], times),
            (["uuid", if db.product == Product::Mysql { "char(32)" } else { "uuid" }], &uuids),
        ];
        for (at, ([postgres, mysql], values)) in keys.into_iter().enumerate() {
            let kind = either(&db, postgres, mysql);
            let rows = values.split(" | ").map(|key| format!("({key}, 2), ({key}, 1)"));
            db.run(&format!(
                "create table t{at} (k {kind}, n int, primary key (k, n)); insert into t{at} values {}",
                rows.collect::<Vec<_>>().join(", ")
            ));
            let ask = ask(&db, json!({"table": format!("t{at}")}));
            let paged = list(&ask, 1).await.unwrap().into_iter().map(|item| item.json);
            assert_eq!(paged.collect::<Vec<_>>(), events(&ask).await, "{kind}");
            assert_eq!(events(&ask).await.len(), 6, "{kind}");
        }
    }
}

#[tokio::test]
async fn since_is_read_in_the_zone_of_the_column() {
    for db in databases() {
        let local = either(&db, "timestamp", "datetime");
        db.run(&format!(
            "create table t (id int primary key, at {local}, day date);
             insert into t values (1, '2026-07-01 07:59:59', '2026-06-30'),
                (2, '2026-07-01 08:00:00', '2026-07-01'), (3, '2026-07-01 12:00:00', null),
                (4, '2026-07-01 21:00:00', null)"
        ));
        let param = json!({"value": "2026-07-01T12:00:00Z", "time": true});
        let parts = ["select id from t where at >= ", " order by id"];
        let by_query = json!({"query": {"parts": parts, "params": [param]}, "key": ["id"]});
        for (zone, want) in [
            (None, json!([2, 3, 4])),
            (Some("UTC"), json!([3, 4])),
            (Some("asia/tokyo"), json!([4])),
        ] {
            for input in [json!({"table": "t", "created": "at"}), by_query.clone()] {
                let mut ask = ask_at(db.app, json!({"url": db.url(), "timezone": zone}), input);
                ask.since = Some(time("2026-07-01T12:00:00Z"));
                assert_eq!(ids(&ask).await, want, "{} in {zone:?}: {}", db.app, ask.input);
            }
        }
        let mut ask = ask(&db, json!({"table": "t", "created": "day"}));
        ask.since = Some(time("2026-07-02T03:00:00Z"));
        assert_eq!(ids(&ask).await, json!([2, 3, 4]));

        // Half an hour after 01:50, the clocks have gone back to 01:20.
        db.run("insert into t values (5, '2026-11-01 01:20:00', null)");
        ask.input = json!({"table": "t", "created": "at"});
        ask.since = Some(time("2026-11-01T01:50:00-04:00"));
        assert_eq!(ids(&ask).await, json!([5]));
    }
}

#[tokio::test]
async fn a_query_compares_since_with_a_zoned_column_from_the_epoch_on() {
    for db in databases() {
        db.run(&format!("create table t (id int, at {})", either(&db, "timestamptz", "timestamp")));
        db.run("insert into t values (1, '2026-07-01 07:59:59'), (2, '2026-07-01 08:00:00')");
        for (since, want) in
            [(None, json!([1, 2])), (Some(time("2026-07-01T12:00:00Z")), json!([2]))]
        {
            let param = json!({"value": since.unwrap_or(Timestamp::UNIX_EPOCH), "time": true});
            let query = json!({"parts": ["select id from t where at >= ", ""], "params": [param]});
            let ask = Ask { since, ..ask(&db, json!({"query": query, "key": ["id"]})) };
            assert_eq!(ids(&ask).await, want);
        }
    }
}

#[tokio::test]
async fn utc_in_a_server_east_of_it_is_not_missed() {
    let db = postgres::database();
    db.run(&format!("alter database {} set timezone = 'Asia/Tokyo'", db.name));
    db.run("create table t (id int primary key, at timestamp)");
    db.run("insert into t values (1, '2026-07-01 11:59:00'), (2, '2026-07-01 12:00:00')");
    let param = json!({"value": "2026-07-01T12:00:00Z", "time": true});
    let query = json!({"parts": ["select id from t where at >= ", ""], "params": [param]});
    for input in [json!({"table": "t", "created": "at"}), json!({"query": query, "key": ["id"]})] {
        let ask = Ask { since: Some(time("2026-07-01T12:00:00Z")), ..ask(&db, input) };
        assert_eq!(ids(&ask).await, json!([2]), "{}", ask.input);
    }
}

#[tokio::test]
async fn chosen_columns_make_the_event_and_the_others_describe_it() {
    for db in databases() {
        let zoned = either(&db, "timestamptz", "timestamp null");
        db.run(&format!(
            "create table t (id int, name text, secret text, made {zoned}, changed {zoned});
             insert into t values (1, 'old', 'x', '2020-01-01', null),
                (2, 'new', 'x', '2026-01-05', null), (3, 'changed', 'x', '2020-01-01', '2026-01-06')"
        ));
        let input = json!({
            "table": "t", "columns": ["name"], "key": ["id"], "created": "made", "updated": "changed",
            "query": null,
        });
        let mut ask = ask(&db, input);
        assert_eq!(ids(&ask).await, json!([1, 2, 3]));
        ask.since = Some(time("2026-01-01T00:00:00Z"));
        let items = list(&ask, 1).await.unwrap().into_iter();
        let items: Value = items.map(|it| json!([it.json, it.id, it.modified, it.date])).collect();
        let want = json!([
            [r#"{"name":"new"}"#, 2, null, "2026-01-05T05:00:00Z"],
            [r#"{"name":"changed"}"#, 3, "2026-01-06T05:00:00Z", "2020-01-01T05:00:00Z"],
        ]);
        assert_eq!(items, want);
    }
}

#[tokio::test]
async fn names_and_parameters_stay_text() {
    for db in databases() {
        let (table, column) = either(
            &db,
            (r#"public."a.b""`; --""#.to_owned(), r#""order ""` ? :x""#),
            (format!("{}.`a.b\"``; --`", db.name), "`order \"`` ? :x`"),
        );
        db.run(&format!("create table {table} ({column} varchar(40) primary key)"));
        db.run(&format!("insert into {table} values ('a'), ('b'), ('c'), (''' or ''''=''')"));
        let chosen = json!({"table": table, "columns": ["order \"` ? :x"]});
        assert_eq!(ids(&ask(&db, chosen)).await, json!(["' or ''='", "a", "b", "c"]));

        let parts =
            [&format!("select {column} as v from {table} where {column} = "), " and 2 > ", ""];
        let params = [json!("' or ''='"), json!(1)].map(|it| json!({"value": it, "time": false}));
        let ask = ask(&db, json!({"query": {"parts": parts, "params": params}}));
        assert_eq!(events(&ask).await, [r#"{"v":"' or ''='"}"#]);
    }
}

#[tokio::test]
async fn a_query_keeps_its_order_until_it_needs_pages() {
    for db in databases() {
        db.run("create table t (id int); insert into t values (1), (2), (3), (4), (5)");
        let mut ask = ask(
            &db,
            query("with u as (select * from t) select * from u order by id desc; -- all\n"),
        );
        assert_eq!(list(&ask, 2).await.unwrap()[0].json, r#"{"id":5}"#);
        ask.input["key"] = json!(["ID"]);
        assert_eq!(events(&ask).await[0], r#"{"id":5}"#);
        assert_eq!(ids(&ask).await, json!([1, 2, 3, 4, 5]));
    }
}

#[tokio::test]
async fn a_key_that_repeats_or_is_null_loses_no_row_silently() {
    for db in databases() {
        db.run("create table t (id int); insert into t values (1), (2), (2), (3)");
        let ask = ask(&db, json!({"table": "t", "key": ["id"]}));
        assert_eq!(ids(&ask).await, json!([1, 2, 2, 3]));
        db.run("insert into t values (2)");
        assert_has(&refusal(&ask).await, "too many rows share one `key`");
        db.run("insert into t values (null)");
        assert_has(&refusal(&ask).await, "a row has a null in its `key`");
    }
}

#[tokio::test]
async fn mistakes_are_named() {
    for db in databases() {
        db.run("create table t (id int, ratio float)");
        for (input, want) in [
            (json!({"table": "absent"}), "absent"),
            (json!({"table": "a..b"}), "`table` must look like"),
            (json!({"table": "t", "columns": ["absent"]}), "absent"),
            (json!({"table": "t", "updated": "x"}), "not among the columns: id, ratio"),
            (json!({"table": "t", "key": ["ratio"]}), "cannot be the `key`"),
            (query("select id, id from t"), "two columns are named \"id\""),
            (query("selec 1"), "syntax"),
            (json!({}), "needs a `table` or a `query`"),
        ] {
            assert_has(&refusal(&ask(&db, input)).await, want);
        }
    }
}

#[tokio::test]
async fn a_large_table_comes_in_pages_and_needs_a_key() {
    for db in databases() {
        db.run(
            "create table t (id int primary key, note text); insert into t values (100001, 'last');
             create table d (n int); insert into d values (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
             insert into t select 1 + a.n + 10 * b.n + 100 * c.n + 1000 * d.n + 10000 * e.n,
                repeat('x', 32) from d a, d b, d c, d, d e",
        );
        let items = list(&ask(&db, json!({"table": "t"})), Limits::PAGE.rows).await.unwrap();
        assert!(items.into_iter().map(|item| item.id).eq((1..=100_001).map(|id| Some(json!(id)))));
        assert_has(&refusal(&ask(&db, query("select id from t"))).await, "name a `key`");
    }
}

#[tokio::test]
async fn wide_rows_end_a_page_early_and_a_huge_one_is_refused() {
    for db in databases() {
        db.run(&format!(
            "create table t (id int primary key, v {})",
            either(&db, "text", "longtext")
        ));
        db.run("insert into t values (1, repeat('x', 4500000)), (2, repeat('x', 4500000))");
        let mut wide = ask(&db, json!({"table": "t"}));
        assert_eq!(page(&mut wide, 100).await.unwrap().len(), 1);
        assert_eq!(page(&mut wide, 100).await.unwrap()[0].id, Some(json!(2)));
        let huge = ask(&db, query("select repeat('x', 34000000) as v"));
        assert_has(&refusal(&huge).await, "a row is larger than 32 MiB");
    }
}
