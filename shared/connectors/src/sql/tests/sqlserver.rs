//! SQL Server cannot be installed, so these check the SQL that a mock of its protocol is sent, and
//! how its values are read. Nothing here shows that a real server accepts that SQL.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ServerConfig, ServerConnection};
use tiberius::ColumnData;
use tiberius::numeric::Numeric;
use tiberius::time::{Date, DateTime, DateTime2, DateTimeOffset, SmallDateTime, Time};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tripline_outbound::{ca_certificates, tls_config};
use tripline_test_servers::certificates::Certificate;

use super::*;
use crate::sql::driver::sqlserver_types::cell;

const DONE: [u8; 13] = [0xFD, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];

const ANSWER: u8 = 4;
const PRELOGIN: u8 = 0x12;

fn packet(kind: u8, contents: &[u8]) -> Vec<u8> {
    let [high, low] = (contents.len() as u16 + 8).to_be_bytes();
    [&[kind, 1, high, low, 0, 0, 1, 0], contents].concat()
}

async fn read_packet(socket: &mut TcpStream) -> std::io::Result<Vec<u8>> {
    let header = socket.read_u64().await?.to_be_bytes();
    let mut contents = vec![0; usize::from(u16::from_be_bytes([header[2], header[3]])) - 8];
    socket.read_exact(&mut contents).await?;
    Ok(contents)
}

fn utf16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// A result of `nvarchar` columns, as MS-TDS lays it out.
fn result<const N: usize>(names: [&str; N], rows: &[[&str; N]]) -> Vec<u8> {
    let mut tokens = vec![0x81, N as u8, 0];
    for name in names {
        tokens.extend([0, 0, 0, 0, 1, 0, 0xE7, 0, 1, 9, 4, 0xD0, 0, 0x34, name.len() as u8]);
        tokens.extend(utf16(name));
    }
    for row in rows {
        tokens.push(0xD1);
        tokens.extend(
            row.iter().flat_map(|text| [vec![text.len() as u8 * 2, 0], utf16(text)].concat()),
        );
    }
    [&tokens[..], &DONE].concat()
}

/// Signs anyone in, and then gives `answers` in turn. It reports the ASCII of each request.
async fn mock(answers: Vec<Vec<u8>>, input: Value) -> (Ask, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("sqlserver://u:hush@{}/d?encrypt=false", listener.local_addr().unwrap());
    let (report, requests) = channel();
    let no_encryption = vec![1, 0, 6, 0, 1, 0xFF, 2];
    tokio::spawn(async move {
        let (mut socket, _) = listener.accept().await.unwrap();
        for answer in [no_encryption, DONE.into(), DONE.into()].into_iter().chain(answers) {
            let mut request = read_packet(&mut socket).await.unwrap();
            request.retain(|byte| (b' '..=b'~').contains(byte));
            report.send(String::from_utf8(request).unwrap()).unwrap();
            socket.write_all(&packet(ANSWER, &answer)).await.unwrap();
        }
        let _ = socket.read_u8().await;
    });
    (ask_at("sqlserver", json!({"url": url, "timezone": "America/New_York"}), input), requests)
}

fn description(columns: &[[&str; 2]]) -> Vec<u8> {
    result(["name", "system_type_name"], columns)
}

#[tokio::test]
async fn a_table_is_paged_by_its_primary_key_inside_a_transaction() {
    let columns = [["a]", "varchar(9)"], ["n", "int"], ["cost", "money"], ["at", "datetime"]];
    let rows = [["x", "1", "2.5", "t"], ["x", "2", "3.5", "t"]];
    let answers = vec![
        result(["name"], &[["a]"], ["n"]]),
        description(&columns),
        result(["a]", "n", "", "at"], &rows),
    ];
    let (mut ask, requests) = mock(answers, json!({"table": "dbo.[my t]", "updated": "at"})).await;
    ask.since = Some(time("2026-07-01T12:00:00.9Z"));
    ask.resume = Some(json!({"key": [{"text": "x"}, {"exact": "1"}], "offset": -14400}));
    let items = page(&mut ask, 1).await.unwrap();
    assert_eq!(items[0].json, r#"{"a]":"x","n":"1","cost":"2.5","at":"t"}"#);
    assert_eq!(ask.resume.unwrap()["key"], json!([{"text": "x"}, {"text": "2"}]));

    let requests: Vec<_> = requests.try_iter().skip(2).collect();
    assert_has(&requests[0], "begin transaction");
    assert_has(&requests[1], "[dbo].[my t]");
    assert_has(&requests[2], "select * from [dbo].[my t]");
    let want = "select top (2) [a]]], [n], cast([cost] as decimal(19, 4)), [at] from [dbo].[my t] \
                where ([at] >= cast(@P1 as datetime) or ([at] is null or [at] < cast(@P2 as datetime))) \
                and ([a]]] > cast(@P3 as varchar(9)) \
                or [a]]] = cast(@P4 as varchar(9)) and ([n] >= cast(@P5 as int))) order by [a]]], [n]";
    assert_has(&requests[3], want);
    assert_has(&requests[3], "2026-07-01T08:00:00");
}

#[tokio::test]
async fn a_query_has_its_parameters_declared_and_bound() {
    let [since, now] = ["2026-11-30T12:00:00Z", "2026-12-01T11:59:00Z"];
    let at = |time| json!({"value": time, "time": true});
    let params = json!([at(since), {"value": 7, "time": false}, at(now)]);
    let parts = ["select v from t where at > ", " and n = ", " and at < ", ";"];
    let answers = vec![description(&[["v", "nvarchar(9)"]]), result(["v"], &[["x"]])];
    let (mut ask, requests) =
        mock(answers, json!({"query": {"parts": parts, "params": params}})).await;
    ask.since = Some(time(since));
    assert_eq!(events(&ask).await, [r#"{"v":"x"}"#]);
    let requests: Vec<_> = requests.try_iter().skip(3).collect();
    assert_has(&requests[0], "@P1 nvarchar(4000), @P2 bigint");
    assert_has(&requests[1], "select v from t where at > cast(@P1 as datetime2) and n = @P2");
    assert_has(&requests[1], "2026-11-30T07:00:00.000000");
    assert_has(&requests[1], "2026-12-01T11:59:00.000000");
}

#[tokio::test]
async fn what_the_driver_cannot_read_is_an_error() {
    let (ask, _requests) = mock(vec![description(&[["cost", "money"]])], query("select …")).await;
    assert_has(&refusal(&ask).await, "cast(… as decimal(19, 4))");
    let variant = vec![0x81, 1, 0, 0, 0, 0, 0, 1, 0, 0x62, 0, 0, 0, 0, 0];
    let (ask, _requests) = mock(vec![variant], query("select …")).await;
    assert_has(&refusal(&ask).await, "sent an answer that cannot be read");
}

/// Shakes hands in TLS 1.2 within pre-login packets, as MS-TDS has it. Says whether that worked.
async fn shake_hands(mut socket: TcpStream, config: Arc<ServerConfig>) -> std::io::Result<()> {
    read_packet(&mut socket).await?;
    let encryption_required = [1, 0, 6, 0, 1, 0xFF, 3];
    socket.write_all(&packet(ANSWER, &encryption_required)).await?;
    let mut tls = ServerConnection::new(config).unwrap();
    while tls.is_handshaking() {
        tls.read_tls(&mut &read_packet(&mut socket).await?[..])?;
        tls.process_new_packets().map_err(std::io::Error::other)?;
        let mut reply = Vec::new();
        if tls.write_tls(&mut reply)? > 0 {
            socket.write_all(&packet(PRELOGIN, &reply)).await?;
        }
    }
    Ok(())
}

#[tokio::test]
async fn each_root_of_a_bundle_is_tried() {
    let [other, namesake, signer] =
        ["a", "b", "b"].map(|name| Certificate::self_signed(name, None));
    let server = signer.sign_for_localhost();
    let key = PrivateKeyDer::from_pem_slice(server.key.as_bytes()).unwrap();
    let config =
        ServerConfig::builder_with_provider(tls_config(None).unwrap().crypto_provider().clone())
            .with_protocol_versions(&[&rustls::version::TLS12])
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(ca_certificates(&server.pem).unwrap(), key);
    let (config, listener) =
        (Arc::new(config.unwrap()), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let url = format!("sqlserver://u@localhost:{}", listener.local_addr().unwrap().port());
    let (report, handshakes) = channel();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            if shake_hands(socket, config.clone()).await.is_ok() {
                report.send(()).unwrap();
            }
        }
    });
    let strangers = other.pem + &namesake.pem;
    for (ca, trusted, want) in [
        (strangers.clone(), 0, "certificate was not accepted"),
        // The mock hangs up once it is trusted.
        (strangers + &signer.pem, 1, "the connection to the database failed"),
    ] {
        let ask = ask_at("sqlserver", json!({"url": url, "ca": ca}), query("select 1"));
        assert_has(&refusal(&ask).await, want);
        assert_eq!(handshakes.try_iter().count(), trusted);
    }
}

#[test]
fn values_are_exact() {
    let decimal = |units, scale| ColumnData::Numeric(Some(Numeric::new_with_scale(units, scale)));
    let at = |days| DateTime2::new(Date::new(days), Time::new(36_000_000_001, 7));
    let zoned = |days| ColumnData::DateTimeOffset(Some(DateTimeOffset::new(at(days), -300)));
    for (data, want) in [
        (ColumnData::I64(Some(9007199254740993)), "9007199254740993"),
        (ColumnData::I64(None), "null"),
        (ColumnData::Bit(Some(false)), "false"),
        (ColumnData::F32(Some(0.1)), "0.1"),
        (decimal(-50, 3), "-0.050"),
        (decimal(12, 0), "12"),
        (decimal(9223372036854775807, 4), r#""922337203685477.5807""#),
        (ColumnData::Binary(Some(vec![255, 0].into())), r#""/wA=""#),
        (ColumnData::DateTime(Some(DateTime::new(25567, 299))), r#""1970-01-01T00:00:00.997""#),
        (ColumnData::SmallDateTime(Some(SmallDateTime::new(1, 61))), r#""1900-01-02T01:01:00""#),
        (ColumnData::Date(Some(Date::new(719162))), r#""1970-01-01""#),
        (ColumnData::Time(Some(Time::new(3661005, 3))), r#""01:01:01.005""#),
        (ColumnData::DateTime2(Some(at(0))), r#""0001-01-01T01:00:00.0000001""#),
        (zoned(719162), r#""1970-01-01T01:00:00.0000001Z""#),
        (zoned(3652058), r#""9999-12-31T01:00:00.0000001Z""#),
    ] {
        let mut json = String::new();
        cell(data).unwrap().write_json(&mut json);
        assert_eq!(json, want);
    }
}
