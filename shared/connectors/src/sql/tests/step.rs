use tripline_ports::{Action, ActionCall, Progress, Severity};
use tripline_test_servers::pgbouncer;

use super::*;
use crate::sql::step::SqlStep;

/// Each `?` takes the next value.
async fn execute(
    db: &Database,
    writable: bool,
    sql: &str,
    values: Value,
) -> Result<Value, Failure> {
    let params = Vec::from_iter(
        values.as_array().unwrap().iter().map(|it| json!({"value": it, "time": false})),
    );
    let fields = json!({"url": format!("{}?sslmode=disable", db.url()), "writable": writable, "timezone": "UTC"});
    let call = ActionCall {
        input: json!({"query": {"parts": Vec::from_iter(sql.split('?')), "params": params}}),
        connection: Some(accept(db.app, fields).unwrap()),
        timeout: Duration::from_secs(60),
        ..ActionCall::default()
    };
    let Progress::Done(output) = SqlStep(Guard::development()).call(call).await? else { panic!() };
    Ok(output)
}

#[tokio::test]
async fn values_are_bound_and_come_back_as_a_poll_gives_them() {
    for db in databases() {
        db.run("create table t (id bigint primary key, note text, total decimal(30, 2), day date, ok boolean)");
        let note = "'); drop table t; -- \\ é 😀";
        let values = serde_json::from_str(&format!(
            r#"[9007199254740993, {}, 1234567890123456789.25, "2027-01-04", null]"#,
            json!(note)
        ));
        let inserted =
            execute(&db, true, "insert into t values (?, ?, ?, ?, ?);", values.unwrap()).await;
        assert_eq!(inserted.unwrap(), json!({"rows": [], "count": 1}));
        let selected =
            execute(&db, false, "select * from t where note = ?", json!([note])).await.unwrap();
        let row = json!({"id": 9007199254740993u64, "note": note, "total": "1234567890123456789.25", "day": "2027-01-04", "ok": null});
        assert_eq!(selected, json!({"rows": [row], "count": 1}));
        assert_eq!(events(&ask(&db, json!({"table": "t"}))).await, [row.to_string()]);
        let unchanged = execute(&db, true, "update t set note = note", json!([])).await;
        assert_eq!(unchanged.unwrap()["count"], 1);
        assert_eq!(
            execute(&db, false, "select 1 from t where id = 0", json!([])).await.unwrap(),
            json!({"rows": [], "count": 0})
        );
    }
}

#[tokio::test]
async fn nothing_is_written_without_leave_or_by_a_step_that_fails() {
    for db in databases() {
        db.run("create table t (id int primary key)");
        for sql in ["insert into t values (1)", "drop table t"] {
            let failure = execute(&db, false, sql, json!([])).await.unwrap_err();
            assert_has(&failure.message, "`writable: true`");
        }
        for sql in
            ["insert into t values (1), (1)", "insert into t values (1); insert into t values (2)"]
        {
            assert_eq!(
                execute(&db, true, sql, json!([])).await.unwrap_err().severity,
                Severity::Permanent
            );
        }
        if db.product != Product::Mysql {
            let large = "insert into t values (1) returning repeat('x', 1100000) as wide";
            assert_has(&execute(&db, true, large, json!([])).await.unwrap_err().message, "1 MB");
            let twins = "insert into t values (1) returning id, id";
            assert_has(
                &execute(&db, true, twins, json!([])).await.unwrap_err().message,
                "two columns",
            );
        }
        assert_eq!(db.run("select count(*) from t").trim(), "0");
    }
}

#[tokio::test]
async fn postgres_returns_any_type_and_leaves_nothing_on_a_pooled_connection() {
    let db = pgbouncer::database();
    db.run("create type temper as enum ('low'); create table returned (id serial, mood temper, at timestamptz, doc jsonb, raw bytea)");
    let before = db.run("select count(*) from pg_prepared_statements");
    let sql = "with new as (insert into returned (mood, at, doc, raw) values (?, ?, ?, 'hi') returning *) select * from new";
    let output = execute(&db, true, sql, json!(["low", "2027-01-04T10:00:00+01:00", {"a": [1]}]))
        .await
        .unwrap();
    let row = json!({"id": 1, "mood": "low", "at": "2027-01-04T09:00:00Z", "doc": {"a": [1]}, "raw": "aGk="});
    assert_eq!(output, json!({"rows": [row], "count": 1}));
    assert_eq!(db.run("select count(*) from pg_prepared_statements"), before);
    let many = execute(&db, false, "select n, -n as m from generate_series(1, 5000) n", json!([]))
        .await
        .unwrap();
    assert_eq!(
        (&many["count"], &many["rows"][4999]),
        (&json!(5000), &json!({"n": 5000, "m": -5000}))
    );
}

#[tokio::test]
async fn numbers_are_compared_as_numbers() {
    for db in databases() {
        let sql = "select 1 as one where ? < ? and ? < ? and ? < ? and 10 < ?";
        let values = serde_json::from_str("[9, 10, 9.5, 10.5, 9e0, 1e1, 10.4]").unwrap();
        assert_eq!(execute(&db, false, sql, values).await.unwrap()["count"], 1, "{}", db.app);
    }
}
