//! PostgreSQL. Values go out as text and come back as JSON, so every type works, extensions' too.
//!
//! Invariant: no statement has a name, as a pooler would leave it on a connection that others share.
//! The driver names some to look up a custom type, so no result of a poll has a column of one, and
//! a step that meets one removes them again.

use std::error::Error;
use std::pin::pin;

use async_trait::async_trait;
use bytes::BytesMut;
use futures::TryStreamExt;
use tokio::task::JoinSet;
use tokio_postgres::config::SslMode;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::types::{
    Format, FromSql, FromSqlOwned, IsNull, Oid, ToSql, Type, to_sql_checked,
};
use tokio_postgres::{Client, Config, RowStream, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;
use tripline_outbound::{tls_config, tls_config_for_any_host};
use tripline_ports::{Failure, MAX_PAGE_BYTES, permanent};

use super::unverified::skip_verification;
use super::{APPLICATION, Column, Executed, Kind, Session, Sink, Target, broken, hand_on, refused};
use crate::common::unanswered;
use crate::sql::address::Tls;
use crate::sql::cell::Cell;
use crate::sql::dialect::Statement;
use crate::sql::page::row_too_large;

/// More than a row can have columns.
const CONVERTED_AT_ONCE: usize = 2000;

pub(super) struct Postgres {
    client: Client,
    /// Owns the socket, and is aborted when dropped.
    connection: JoinSet<Result<(), tokio_postgres::Error>>,
    has_unread_rows: bool,
    is_committed: bool,
}

impl Postgres {
    pub async fn open(target: &Target<'_>) -> Result<Self, Failure> {
        let address = &target.address;
        let mut config = Config::new();
        config.user(&address.user).application_name(APPLICATION);
        config.dbname(address.database.as_ref().unwrap_or(&address.user));
        config.password(target.password.unwrap_or_default());
        config.ssl_mode(match address.tls {
            Tls::Off => SslMode::Disable,
            Tls::Preferred => SslMode::Prefer,
            Tls::Unverified | Tls::SignedByCa | Tls::Verified => SslMode::Require,
        });
        let tls = match (address.tls, target.ca) {
            (Tls::SignedByCa, Some(ca)) => tls_config_for_any_host(ca),
            (_, ca) => tls_config(ca),
        };
        let mut tls = tls.map_err(|error| permanent(error.to_string()))?;
        if !address.tls.verifies() {
            skip_verification(&mut tls);
        }
        let tls = MakeTlsConnect::<tripline_outbound::Socket>::make_tls_connect(
            &mut MakeRustlsConnect::new(tls),
            address.server_name(),
        );
        let tls = tls.map_err(|error| broken(&error))?;
        let socket = target.guard.connect(&address.host, address.port).await.map_err(unanswered)?;
        let (client, driver) = config.connect_raw(socket, tls).await.map_err(failed)?;
        let mut connection = JoinSet::new();
        connection.spawn(driver);

        // Settings are local, so that a pooler does not pass them on to its other clients. Under a
        // stricter isolation, the rows would be as they were before the open transactions were listed.
        let mut begin = format!(
            "begin isolation level read committed {}; set local statement_timeout = {}; \
             set local bytea_output = hex; set local extra_float_digits = 3",
            if target.writes { "" } else { "read only" },
            target.statement_limit().as_millis()
        );
        if let Some(zone) = target.zone.as_ref().and_then(|zone| zone.iana_name()) {
            begin += &format!("; set local timezone = '{zone}'");
        }
        client.batch_execute(&begin).await.map_err(failed)?;
        Ok(Self { client, connection, has_unread_rows: false, is_committed: false })
    }

    async fn query(&self, sql: &str, params: &[Cell]) -> Result<RowStream, Failure> {
        // A parameter of unknown type is read as a quoted constant would be.
        let typed = |param: &Cell| match param {
            Cell::Instant(_) => (AsText::new(param), Type::TIMESTAMPTZ),
            _ => (AsText::new(param), Type::UNKNOWN),
        };
        let params: Vec<_> = params.iter().map(typed).collect();
        self.client.query_typed_raw(sql, params).await.map_err(failed)
    }

    /// The first column of each row.
    async fn values<T: FromSqlOwned + Send>(
        &self,
        sql: &str,
        params: &[Cell],
    ) -> Result<Vec<T>, Failure> {
        let rows: Vec<_> = self.query(sql, params).await?.try_collect().await.map_err(failed)?;
        rows.iter().map(|row| row.try_get(0).map_err(failed)).collect()
    }
}

#[async_trait]
impl Session for Postgres {
    async fn open_transactions(&mut self) -> Result<Option<Vec<String>>, Failure> {
        // Every transaction holds such a lock from its start. Any user may see these columns.
        // A replica adds a null.
        let sql = "savepoint listing; \
            select l.pid || '/' || l.virtualxid from pg_locks l join pg_stat_activity a using (pid) \
            where l.locktype = 'virtualxid' and l.granted and l.pid <> pg_backend_pid() \
            and a.datname = current_database() and a.usesysid is not null \
            union all select null where pg_is_in_recovery()";
        let messages = match self.client.simple_query(sql).await {
            // Some hosts hide these views.
            Err(error) if error.as_db_error().is_some() => {
                self.client.simple_query("rollback to listing").await.map_err(failed)?;
                return Ok(None);
            }
            messages => messages,
        };
        let id = |message| match message {
            SimpleQueryMessage::Row(row) => Some(row.get(0).map(String::from)),
            _ => None,
        };
        Ok(messages.map_err(failed)?.into_iter().filter_map(id).collect())
    }

    /// Asks about one row of nulls in the statement's shape, which does not run it.
    async fn describe(&mut self, statement: &Statement) -> Result<Vec<Column>, Failure> {
        let Statement { sql, params, .. } = statement;
        let nulls = format!("(select 1) one left join (select * from ({sql}\n) q limit 0) q");
        let names = format!(
            "select json_object_keys(to_json(r.*)) from (select q.* from {nulls} on true) r"
        );
        let names: Vec<String> = self.values(&names, params).await?;
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let aliases = aliases(names.len());
        // `coalesce` turns a domain into the type that it is based on.
        let types = aliases.iter().map(|name| format!("pg_typeof(coalesce({name}, null))::oid"));
        let (types, aliases) = (types.collect::<Vec<_>>().join(", "), aliases.join(", "));
        let types = format!("select unnest(array[{types}]) from {nulls}({aliases}) on true");
        let types: Vec<Oid> = self.values(&types, params).await?;
        let column = |(name, oid)| {
            let kind = Type::from_oid(oid).as_ref().map(kind).unwrap_or_default();
            Column { name, kind, ..Column::default() }
        };
        Ok(names.into_iter().zip(types).map(column).collect())
    }

    async fn rows(
        &mut self,
        statement: &Statement,
        columns: &[Column],
        sink: &mut Sink<'_>,
    ) -> Result<(), Failure> {
        let names = aliases(columns.len());
        // The server cuts a value that is too large, so that it is never held here in full.
        let as_json = |name| format!("left(to_json({name})::text, {MAX_PAGE_BYTES})");
        let list = names.iter().map(as_json).collect::<Vec<_>>().join(", ");
        let sql = format!("select {list} from ({}\n) q({})", statement.sql, names.join(", "));
        self.has_unread_rows = true;
        let mut rows = pin!(self.query(&sql, &statement.params).await?);
        while let Some(row) = rows.try_next().await.map_err(failed)? {
            let cells = columns.iter().enumerate().map(|(index, column)| {
                match row.try_get::<_, Option<&str>>(index).map_err(failed)? {
                    None => Ok(Cell::Null),
                    Some(json) if json.len() >= MAX_PAGE_BYTES => Err(row_too_large()),
                    Some(json) => Ok(cell(json, column.kind)),
                }
            });
            let cells = cells.collect::<Result<_, _>>()?;
            if hand_on(cells, sink).await?.is_break() {
                return Ok(());
            }
        }
        self.has_unread_rows = false;
        Ok(())
    }

    /// A statement that writes cannot be put inside one that makes JSON of its rows. So they come
    /// in the server's binary form, and are sent back to be converted.
    async fn execute(&mut self, statement: &Statement) -> Result<Executed, Failure> {
        let (mut executed, mut rows) = (Executed::default(), Vec::new());
        let mut stream = pin!(self.query(&statement.sql, &statement.params).await?);
        while let Some(row) = stream.try_next().await.map_err(failed)? {
            executed.count(row.raw_size_bytes() / 2)?;
            rows.push(row);
        }
        executed.changed = stream.rows_affected().unwrap_or_default();
        let Some(columns) = rows.first().map(|row| row.columns()).filter(|it| !it.is_empty())
        else {
            return Ok(executed);
        };
        for rows in rows.chunks(CONVERTED_AT_ONCE / columns.len()) {
            let mut params = Vec::new();
            for (row, index) in
                rows.iter().flat_map(|row| (0..row.len()).map(move |index| (row, index)))
            {
                params.push((
                    row.try_get::<_, Binary>(index).map_err(failed)?,
                    columns[index].type_().clone(),
                ));
            }
            let list = Vec::from_iter(
                (1..=params.len()).map(|number| format!("(to_json(${number})::text)")),
            );
            let texts =
                self.client.query_typed_raw(&format!("values {}", list.join(", ")), params).await;
            let texts: Vec<_> = texts.map_err(failed)?.try_collect().await.map_err(failed)?;
            for texts in texts.chunks(columns.len()) {
                let cells = texts.iter().zip(columns).map(|(text, column)| {
                    let json = text.try_get::<_, Option<&str>>(0).map_err(failed)?;
                    Ok(json.map_or(Cell::Null, |json| cell(json, kind(column.type_()))))
                });
                executed.rows.push(cells.collect::<Result<_, Failure>>()?);
            }
        }
        executed.names = columns.iter().map(|column| column.name().to_owned()).collect();
        if columns.iter().any(|column| Type::from_oid(column.type_().oid()).is_none()) {
            self.client.batch_execute("deallocate all").await.map_err(failed)?;
        }
        Ok(executed)
    }

    async fn commit(&mut self) -> Result<(), Failure> {
        self.is_committed = true;
        self.client.batch_execute("commit").await.map_err(failed)
    }

    async fn close(mut self: Box<Self>) {
        if self.is_committed
            || (!self.has_unread_rows && self.client.batch_execute("rollback").await.is_ok())
        {
            drop(self.client);
            self.connection.join_next().await;
        }
    }
}

fn aliases(count: usize) -> Vec<String> {
    (0..count).map(|index| format!("c{index}")).collect()
}

fn kind(of: &Type) -> Kind {
    match *of {
        Type::FLOAT4 | Type::FLOAT8 => Kind::Float,
        Type::BYTEA => Kind::Bytes,
        Type::JSON | Type::JSONB => Kind::Json,
        Type::DATE => Kind::Date,
        Type::TIMESTAMP => Kind::Local,
        Type::TIMESTAMPTZ => Kind::Instant,
        _ => Kind::Other,
    }
}

fn cell(json: &str, kind: Kind) -> Cell {
    match (kind, json.as_bytes().first()) {
        (Kind::Json | Kind::Float, _) | (_, Some(b'[' | b'{')) => Cell::Json(json.into()),
        (_, Some(b't' | b'f')) => Cell::Bool(json == "true"),
        (_, Some(b'"')) => {
            let text: String = serde_json::from_str(json).unwrap_or_else(|_| json.into());
            let typed = match kind {
                Kind::Bytes => hex::decode(text.trim_start_matches("\\x")).ok().map(Cell::Bytes),
                Kind::Date => text.parse().ok().map(Cell::Date),
                Kind::Local => text.parse().ok().map(Cell::Local),
                Kind::Instant => text.parse().ok().map(Cell::Instant),
                _ => None,
            };
            // Such times as `infinity` stay as they are written.
            typed.unwrap_or(Cell::Text(text))
        }
        _ => Cell::Exact(json.into()),
    }
}

#[derive(Debug)]
struct AsText(Option<String>);

impl AsText {
    fn new(cell: &Cell) -> Self {
        match cell {
            Cell::Bytes(bytes) => Self(Some(format!("\\x{}", hex::encode(bytes)))),
            other => Self(other.text()),
        }
    }
}

impl ToSql for AsText {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        self.0.to_sql(&Type::TEXT, out)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}

/// A value of any type, as the server sent it.
#[derive(Debug)]
struct Binary<'a>(Option<&'a [u8]>);

impl<'a> FromSql<'a> for Binary<'a> {
    fn from_sql(_: &Type, raw: &'a [u8]) -> Result<Self, Box<dyn Error + Sync + Send>> {
        Ok(Self(Some(raw)))
    }

    fn from_sql_null(_: &Type) -> Result<Self, Box<dyn Error + Sync + Send>> {
        Ok(Self(None))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

impl ToSql for Binary<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        self.0.to_sql(&Type::BYTEA, out)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

fn failed(error: tokio_postgres::Error) -> Failure {
    let Some(said) = error.as_db_error() else { return broken(&error) };
    // Connection, rollback, resources, locks and the operator's intervention.
    let classes = ["08", "40", "53", "55", "57"];
    let is_transient = classes.iter().any(|class| said.code().code().starts_with(class));
    match said.hint() {
        Some(hint) => refused(is_transient, &format!("{}. {hint}", said.message())),
        None => refused(is_transient, said.message()),
    }
}
