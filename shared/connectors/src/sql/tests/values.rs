use super::*;

/// A column's type, a constant, and its JSON.
type Case = (&'static str, &'static str, &'static str);

/// Every type is also read as null.
async fn check(db: &Database, cases: &[Case]) {
    let join = |part: &dyn Fn(usize, Case) -> String| {
        cases.iter().enumerate().map(|(at, case)| part(at, *case)).collect::<Vec<_>>().join(",")
    };
    db.run(&format!("create table t ({})", join(&|at, (kind, ..)| format!("c{at} {kind} null"))));
    let (values, nulls) = (join(&|_, (_, value, _)| value.into()), join(&|_, _| "null".into()));
    let allow_zeros = either(db, "", "set sql_mode = '';");
    db.run(&format!("{allow_zeros} insert into t values ({values}), ({nulls})"));
    let want = [
        format!("{{{}}}", join(&|at, (.., json)| format!("\"c{at}\":{json}"))),
        format!("{{{}}}", join(&|at, _| format!("\"c{at}\":null"))),
    ];
    assert_eq!(events(&ask(db, json!({"table": "t"}))).await, want);
    assert_eq!(events(&ask(db, query("select * from t"))).await, want);
}

const COMMON: [Case; 10] = [
    ("bigint", "-9223372036854775808", "-9223372036854775808"),
    ("numeric(10, 2)", "19.9", "19.90"),
    ("numeric(30, 20)", "-0.5", "-0.50000000000000000000"),
    ("numeric(30, 2)", "12345678901234567.89", r#""12345678901234567.89""#),
    ("numeric(30)", "18446744073709551616", r#""18446744073709551616""#),
    ("double precision", "0.30000000000000004", "0.30000000000000004"),
    ("float4", "0.1", "0.1"),
    ("text", "'blå \"😀\"\n'", r#""blå \"😀\"\n""#),
    ("date", "'2026-02-03'", r#""2026-02-03""#),
    ("time(6)", "'04:05:06.5'", r#""04:05:06.5""#),
];

#[tokio::test]
async fn postgres_values_are_exact() {
    let own = [
        ("boolean", "true", "true"),
        ("numeric", "'NaN'", r#""NaN""#),
        ("timestamp", "'2026-02-03 04:05:06.000007'", r#""2026-02-03T04:05:06.000007""#),
        ("timestamptz", "'2026-02-03 04:05:06.7+02'", r#""2026-02-03T02:05:06.7Z""#),
        ("timestamptz", "'infinity'", r#""infinity""#),
        ("bytea", r"'\xff00'", r#""/wA=""#),
        ("jsonb", r#"'{"n": 9007199254740993}'"#, r#"{"n": 9007199254740993}"#),
        ("int[]", "'{1,null}'", "[1,null]"),
        ("information_schema.time_stamp", "'2026-02-03 04:05:06+02'", r#""2026-02-03T02:05:06Z""#),
        ("interval", "'1 day'", r#""1 day""#),
    ];
    check(&postgres::database(), &[&COMMON[..], &own].concat()).await;
}

#[tokio::test]
async fn mysql_values_are_exact() {
    let own = [
        ("boolean", "true", "1"),
        ("bit(10)", "513", "513"),
        ("year", "2026", "2026"),
        ("decimal(6, 2) zerofill", "0.5", "0.50"),
        ("datetime(6)", "'2026-02-03 04:05:06.000007'", r#""2026-02-03T04:05:06.000007""#),
        ("timestamp(1)", "'2026-07-03 04:05:06.7'", r#""2026-07-03T08:05:06.7Z""#),
        ("datetime", "'0000-00-00'", r#""0000-00-00T00:00:00""#),
        ("time", "'-838:59:59'", r#""-838:59:59""#),
        ("blob", "x'ff00'", r#""/wA=""#),
        ("text character set latin1", "'å'", r#""å""#),
        ("text collate utf8mb4_bin", "'å'", r#""å""#),
        ("set('a', 'b')", "'a,b'", r#""a,b""#),
    ];
    check(&mariadb::database(), &[&COMMON[..], &own].concat()).await;
    let json = [("json", r#"'{"n": 9007199254740993}'"#, r#"{"n": 9007199254740993}"#)];
    check(&mysql::database(), &[&COMMON[..], &own, &json].concat()).await;
}

#[tokio::test]
async fn f13_large_ids_keep_their_digits_in_items_and_positions() {
    for db in databases() {
        let want = [9007199254740992, 9007199254740993, u64::MAX - 2, u64::MAX - 1, u64::MAX];
        let kind = either(&db, "numeric(20)", "bigint unsigned");
        let rows = want.map(|id| format!("({id})")).join(", ");
        db.run(&format!("create table t (id {kind} primary key); insert into t values {rows}"));
        let ask = ask(&db, json!({"table": "t"}));
        assert_eq!(ids(&ask).await, json!(want));
        assert_eq!(events(&ask).await, want.map(|id| format!("{{\"id\":{id}}}")));
    }
}

/// The seen set holds ids as text, so these spellings must never change.
#[tokio::test]
async fn f52_long_numbers_stay_apart_and_ids_keep_their_spelling() {
    for db in databases() {
        db.run(
            "create table t (id numeric(30, 2) primary key, version numeric(40, 15));
             insert into t values (5, 1), (19.9, 1.5), (89490200001234567890, 1432.053157142143151),
                (89490200001234567891, 1432.053157142143152)",
        );
        let items = list(&ask(&db, json!({"table": "t", "updated": "version"})), 1).await.unwrap();
        let names = items.iter().map(|item| json!([item.id, item.modified]).to_string());
        let want = [
            "[5.0,1.0]",
            "[19.9,1.5]",
            r#"["89490200001234567890.00","1432.053157142143151"]"#,
            r#"["89490200001234567891.00","1432.053157142143152"]"#,
        ];
        assert_eq!(names.collect::<Vec<_>>(), want);
    }
}
