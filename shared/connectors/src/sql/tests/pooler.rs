use tripline_test_servers::pgbouncer;

use super::*;

#[tokio::test]
async fn checks_through_pgbouncer_leave_nothing_on_its_connection() {
    let db = pgbouncer::database();
    db.run(
        "create type mood as enum ('low', 'high'); create type pair as (a int, b mood);
         create table t (mood mood primary key, pair pair, moods mood[]);
         insert into t values ('low', (1, 'low'), '{high}'), ('high', null, null)",
    );
    // The names that the driver would choose, as another client of the pool may have left them.
    db.run(
        "do $$ begin for n in 0..9999 loop execute 'prepare s' || n || ' as select 1'; end loop; end $$",
    );
    let state = "select pg_backend_pid(), count(*), current_setting('statement_timeout') \
                 from pg_prepared_statements";
    let before = db.run(state);
    let param = json!({"value": "low", "time": false});
    let by_query = json!({"parts": ["select * from t where mood = ", ""], "params": [param]});
    let low = r#"{"mood":"low","pair":{"a":1,"b":"low"},"moods":["high"]}"#;
    assert_eq!(list(&ask(&db, json!({"table": "t"})), 2).await.unwrap()[0].json, low);
    assert_eq!(events(&ask(&db, json!({"query": by_query}))).await, [low]);
    assert_eq!(db.run(state), before);
    assert_has(&before, "\t10000\t0");

    let paged = list(&ask(&db, json!({"table": "t"})), 1).await.unwrap();
    assert_eq!(
        paged.into_iter().map(|item| item.id.unwrap()).collect::<Value>(),
        json!(["low", "high"])
    );
}
