use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tripline_ports::Severity;
use tripline_test_servers::certificates::Certificate;
use tripline_test_servers::database::PASSWORD;

use super::*;

async fn sign_in(name: &str, fields: Value) -> Result<String, Failure> {
    app(name).test(&accept(name, fields).unwrap()).await
}

#[tokio::test]
async fn a_test_says_what_it_reached_or_why_not() {
    for db in databases() {
        let reached = sign_in(db.app, json!({"url": db.url()})).await.unwrap();
        assert_has(&reached, "signed in to 127.0.0.1 as tester; ");
        let name = match db.product {
            Product::Postgres => "PostgreSQL 1",
            Product::Mariadb => "MariaDB",
            Product::Mysql => "MySQL 9",
        };
        assert_has(&reached, name);

        let wrong = json!({"url": db.url().replace(PASSWORD, "hush-wrong")});
        let failure = sign_in(db.app, wrong).await.unwrap_err();
        assert_eq!(failure.severity, Severity::Permanent);
        assert_has(&failure.message, either(&db, "authentication failed", "Access denied"));

        let echo = ask(&db, json!({"table": PASSWORD}));
        assert_has(&refusal(&echo).await, "[secret]");
    }
}

#[tokio::test]
async fn the_guard_is_asked_first() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    for app in SqlApp::all(&Guard::default()) {
        let url = format!("{}://u@{}", app.name(), listener.local_addr().unwrap());
        let failure = app.test(&accept(app.name(), json!({"url": url})).unwrap()).await;
        assert_has(&failure.unwrap_err().message, "refused to connect to 127.0.0.1");
    }
    assert!(listener.into_std().unwrap().accept().is_err());
}

#[tokio::test]
async fn tls_is_used_and_verified_as_the_url_says() {
    for db in databases() {
        let status = "select variable_value <> '' as v from SCHEMA.session_status \
                      where variable_name = 'SSL_CIPHER'";
        let encrypted = &match db.product {
            Product::Postgres => {
                "select ssl::int as v from pg_stat_ssl where pid = pg_backend_pid()".to_owned()
            }
            Product::Mariadb => status.replace("SCHEMA", "information_schema"),
            Product::Mysql => status.replace("SCHEMA", "performance_schema"),
        };
        let (yes, wrong_host) = (r#"{"v":1}"#, "write sslmode=verify-ca");
        // The certificate that MySQL generates names no host.
        let as_localhost = if db.product == Product::Mysql { wrong_host } else { yes };
        let another = Certificate::self_signed("another", None).pem;
        for (host, options, ca, want) in [
            ("127.0.0.1", "?sslmode=disable", None, r#"{"v":0}"#),
            ("127.0.0.1", "", None, yes),
            ("127.0.0.1", "?sslmode=no-verify", None, yes),
            ("localhost", "?sslmode=require", Some(db.ca()), as_localhost),
            ("localhost", "?sslmode=require", None, "certificate was not accepted"),
            ("127.0.0.1", "", Some(db.ca()), wrong_host),
            ("127.0.0.1", "?ssl-mode=VERIFY_CA", Some(db.ca()), yes),
            ("127.0.0.1", "?sslmode=verify-ca", Some(another.clone() + &db.ca()), yes),
            (
                "localhost",
                "?sslmode=verify-ca",
                Some(another.clone()),
                "`ca` must hold the authority",
            ),
            ("localhost", "?sslmode=verify-ca", None, "certificate was not accepted"),
        ] {
            let url = db.url().replace("127.0.0.1", host) + options;
            let ask = ask_at(db.app, json!({"url": url, "ca": ca}), query(encrypted));
            let said = list(&ask, 2).await.map_or_else(|no| no.message, |it| it[0].json.clone());
            assert_has(&said, want);
        }
    }
}

/// Stands in front of `db`, and says that it has no TLS.
async fn without_tls(db: &Database) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = db
        .url()
        .replace(&format!("127.0.0.1:{}", db.port), &listener.local_addr().unwrap().to_string());
    let (port, is_postgres) = (db.port, db.app == "postgres");
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut server = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
            if is_postgres {
                client.read_u64().await.unwrap();
                client.write_all(b"N").await.unwrap();
            } else {
                let length = server.read_u32_le().await.unwrap();
                let mut greeting = vec![0; length as usize];
                server.read_exact(&mut greeting).await.unwrap();
                let version_end = greeting.iter().position(|byte| *byte == 0).unwrap();
                greeting[version_end + 15] &= !0x08;
                client.write_all(&[&length.to_le_bytes()[..], &greeting].concat()).await.unwrap();
            }
            let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
        }
    });
    url
}

#[tokio::test]
async fn a_server_without_tls_is_used_only_if_tls_was_not_asked_for() {
    for db in databases() {
        let url = without_tls(&db).await;
        assert_has(&sign_in(db.app, json!({"url": url})).await.unwrap(), "signed in");
        let failure = sign_in(db.app, json!({"url": url + "?sslmode=no-verify"})).await;
        assert_has(&failure.unwrap_err().message, "server does not support TLS");
    }
}

#[tokio::test]
async fn nothing_can_be_written() {
    for db in databases() {
        db.run("create table t (id int); insert into t values (1)");
        db.run(either(
            &db,
            "create function bump() returns int as 'insert into t values (2) returning id' language sql",
            "delimiter //\ncreate function bump() returns int \
             begin insert into t values (2); return 2; end//\ndelimiter ;\ndo 0",
        ));
        let next = "select bump() as v";
        assert_has(
            &refusal(&ask(&db, query(next))).await.to_lowercase().replace('-', " "),
            "read only",
        );
        for sql in [
            "delete from t",
            "delete from t returning id",
            "with d as (delete from t returning id) select * from d",
            "select 1 as v; commit; delete from t",
            "drop table t",
        ] {
            refusal(&ask(&db, query(sql))).await;
            assert_eq!(db.run("select count(*) from t"), "1", "{sql}");
        }
    }
}

#[tokio::test]
async fn a_silent_server_times_out_and_is_hung_up_on() {
    for name in ["postgres", "mysql", "sqlserver"] {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("{name}://u@{}", listener.local_addr().unwrap());
        let mut ask = ask_at(name, json!({"url": url}), query("select 1"));
        ask.timeout = Duration::from_millis(500);
        let failure = list(&ask, 2).await.unwrap_err();
        assert_eq!(
            failure,
            Failure::new(Severity::Transient, "127.0.0.1 did not answer within 500ms")
        );
        let hung_up = async { listener.accept().await?.0.read_to_end(&mut Vec::new()).await };
        tokio::time::timeout(Duration::from_secs(30), hung_up).await.unwrap().unwrap();
    }
}

#[tokio::test]
async fn a_slow_query_times_out_and_leaves_no_session() {
    for db in databases() {
        let mut ask = ask(&db, query(either(&db, "select pg_sleep(600)", "select sleep(600)")));
        ask.timeout = Duration::from_secs(1);
        assert_has(&refusal(&ask).await, "did not answer within 1s");
        let sessions = either(
            &db,
            "select count(*) from pg_stat_activity where datname = current_database()",
            "select count(*) from information_schema.processlist where db = database()",
        );
        let mut watcher = db.session();
        let alone = async {
            while watcher.run(sessions) != "1" {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(30), alone).await.unwrap();
    }
}
