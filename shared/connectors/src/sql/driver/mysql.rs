//! MySQL and MariaDB.

use async_trait::async_trait;
use futures::FutureExt;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;
use mysql_async::consts::{ColumnFlags, ColumnType};
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, DriverError, Error, OptsBuilder, SslOpts, Value};
use serde::de::IgnoredAny;
use tripline_outbound::Reservation;
use tripline_ports::{Failure, MAX_PAGE_BYTES, permanent};

use super::{Column, Executed, Kind, Session, Sink, Target, broken, hand_on, refused};
use crate::common::unanswered;
use crate::sql::address::Tls;
use crate::sql::cell::Cell;
use crate::sql::dialect::Statement;
use crate::sql::page::row_too_large;

const BINARY_CHARSET: u16 = 63;
/// mysql_async 0.37.1 knows a wrong host by this word in the error's text, which rustls no longer
/// writes (https://github.com/blackbeam/mysql_async/issues/404). The text does quote the host.
const ANY_HOST: &str = "NotValidForName.invalid";

pub(super) struct Mysql {
    /// Absent only while it is dropped.
    conn: Option<Conn>,
    /// The session's, in which the server writes `timestamp` columns.
    offset: Offset,
    _socket: Reservation,
}

impl Mysql {
    pub async fn open(target: &Target<'_>) -> Result<Self, Failure> {
        let address = &target.address;
        let _socket = target.guard.reserve(&address.host, address.port).await;
        let found = target.guard.resolve(&address.host, address.port).await.map_err(unanswered)?;
        let plain = OptsBuilder::default()
            .ip_or_hostname(address.server_name())
            .tcp_port(address.port)
            .resolved_ips(Some(found.iter().map(|found| found.ip()).collect::<Vec<_>>()))
            // Or else it moves to a local socket that the server names.
            .prefer_socket(false)
            // An update then counts the rows that it finds, as on the other servers.
            .client_found_rows(true)
            .user(Some(&address.user))
            .pass(target.password)
            .db_name(address.database.as_ref())
            .max_allowed_packet(Some(MAX_PAGE_BYTES));
        let tls = SslOpts::default()
            .with_root_certs(target.ca.iter().map(|ca| ca.as_bytes().to_vec().into()).collect())
            .with_danger_accept_invalid_certs(!address.tls.verifies());
        let tls = match address.tls {
            Tls::SignedByCa => tls
                .with_disable_built_in_roots(true)
                .with_danger_skip_domain_validation(true)
                .with_danger_tls_hostname_override(Some(ANY_HOST)),
            _ => tls,
        };
        let tls = Some(tls).filter(|_| address.tls != Tls::Off);
        let conn = match Conn::new(plain.clone().ssl_opts(tls)).await {
            Err(Error::Driver(DriverError::NoClientSslFlagFromServer))
                if address.tls == Tls::Preferred =>
            {
                Conn::new(plain).await
            }
            conn => conn,
        };
        let mut session = Self { conn: Some(conn.map_err(failed)?), offset: Offset::UTC, _socket };

        // Each of the two servers runs only the comment that is meant for it.
        let limit = target.statement_limit();
        let settings = format!(
            "set names utf8mb4 /*!50708 , max_execution_time = {} */ \
             /*M! , max_statement_time = {} */",
            limit.as_millis(),
            limit.as_secs_f64()
        );
        let access = format!(
            "set session transaction read {}",
            if target.writes { "write" } else { "only" }
        );
        for sql in [&settings, &access, "start transaction"] {
            session.conn().query_drop(sql).await.map_err(failed)?;
        }
        Ok(session)
    }

    fn conn(&mut self) -> &mut Conn {
        self.conn.as_mut().expect("it is taken only when dropped")
    }

    fn param(&self, cell: &Cell) -> Value {
        let local = |time: DateTime| {
            let [month, day, hour, minute, second] =
                [time.month(), time.day(), time.hour(), time.minute(), time.second()]
                    .map(i8::unsigned_abs);
            let micros = time.subsec_nanosecond().unsigned_abs() / 1000;
            Value::Date(time.year().unsigned_abs(), month, day, hour, minute, second, micros)
        };
        match cell {
            Cell::Bool(flag) => (*flag).into(),
            Cell::Exact(digits) => (digits.parse().map(Value::Int))
                .or_else(|_| digits.parse().map(Value::UInt))
                .unwrap_or_else(|_| digits.into()),
            Cell::Bytes(bytes) => bytes.clone().into(),
            Cell::Local(time) => local(*time),
            Cell::Instant(time) => local(self.offset.to_datetime(*time)),
            other => other.text().into(),
        }
    }
}

impl Drop for Mysql {
    fn drop(&mut self) {
        // Left to itself, the driver would first read the rest of the rows, in a task of its own.
        let _ = self.conn.take().map(|conn| conn.disconnect().now_or_never());
    }
}

#[async_trait]
impl Session for Mysql {
    async fn set_offset(&mut self, offset: Offset) -> Result<(), Failure> {
        self.offset = offset;
        let sign = if offset.is_negative() { '-' } else { '+' };
        let minutes = offset.seconds().abs() / 60;
        let sql = format!("set time_zone = '{sign}{:02}:{:02}'", minutes / 60, minutes % 60);
        self.conn().query_drop(sql).await.map_err(failed)
    }

    async fn open_transactions(&mut self) -> Result<Option<Vec<String>>, Failure> {
        // A replica adds a null.
        let sql = "select concat(trx_id) from information_schema.innodb_trx \
                   where trx_rows_modified > 0 union all select null from dual \
                   where concat(@@read_only) not in ('0', 'OFF') or @@innodb_read_only";
        match self.conn().query::<Option<String>, _>(sql).await {
            // It takes the PROCESS privilege.
            Err(Error::Server(_)) => Ok(None),
            ids => Ok(ids.map_err(failed)?.into_iter().collect()),
        }
    }

    async fn describe(&mut self, statement: &Statement) -> Result<Vec<Column>, Failure> {
        let prepared = self.conn().prep(&statement.sql).await.map_err(failed)?;
        Ok(prepared.columns().iter().map(column).collect())
    }

    async fn rows(
        &mut self,
        statement: &Statement,
        _: &[Column],
        sink: &mut Sink<'_>,
    ) -> Result<(), Failure> {
        let params: Vec<_> = statement.params.iter().map(|cell| self.param(cell)).collect();
        let offset = self.offset;
        let mut rows = self.conn().exec_iter(&statement.sql, params).await.map_err(failed)?;
        while let Some(row) = rows.next().await.map_err(failed)? {
            // The types are the row's own, as those of expressions can depend on the parameters.
            let columns = row.columns();
            let values = row.unwrap().into_iter().zip(columns.iter());
            let cells = values.map(|(value, of)| cell(value, of, offset)).collect();
            if hand_on(cells, sink).await?.is_break() {
                break;
            }
        }
        Ok(())
    }

    async fn execute(&mut self, statement: &Statement) -> Result<Executed, Failure> {
        let params: Vec<_> = statement.params.iter().map(|cell| self.param(cell)).collect();
        let (offset, mut executed) = (self.offset, Executed::default());
        let mut rows = self.conn().exec_iter(&statement.sql, params).await.map_err(failed)?;
        executed.changed = rows.affected_rows();
        executed.names = rows.columns_ref().iter().map(|it| it.name_str().into()).collect();
        while let Some(row) = rows.next().await.map_err(failed)? {
            let columns = row.columns();
            let values = row.unwrap().into_iter().zip(columns.iter());
            executed.push(values.map(|(value, of)| cell(value, of, offset)).collect())?;
        }
        // A procedure's later results may yet hold an error.
        rows.drop_result().await.map_err(failed).map(|()| executed)
    }

    async fn commit(&mut self) -> Result<(), Failure> {
        self.conn().query_drop("commit").await.map_err(failed)
    }
}

fn column(of: &mysql_async::Column) -> Column {
    let is_label = of.flags().intersects(ColumnFlags::ENUM_FLAG | ColumnFlags::SET_FLAG);
    let kind = match of.column_type() {
        ColumnType::MYSQL_TYPE_FLOAT | ColumnType::MYSQL_TYPE_DOUBLE => Kind::Float,
        ColumnType::MYSQL_TYPE_JSON => Kind::Json,
        ColumnType::MYSQL_TYPE_DATE => Kind::Date,
        ColumnType::MYSQL_TYPE_DATETIME => Kind::Local,
        ColumnType::MYSQL_TYPE_TIMESTAMP => Kind::Instant,
        _ if is_label => Kind::Label,
        _ => Kind::Other,
    };
    // A decimal and a string would be compared as doubles.
    let bind_as = (of.column_type() == ColumnType::MYSQL_TYPE_NEWDECIMAL)
        .then(|| format!("decimal(65, {})", of.decimals()));
    Column { name: of.name_str().into(), kind, bind_as, read_as: None }
}

fn cell(value: Value, of: &mysql_async::Column, offset: Offset) -> Cell {
    match value {
        Value::NULL => Cell::Null,
        Value::Int(number) => Cell::Exact(number.to_string()),
        Value::UInt(number) => Cell::Exact(number.to_string()),
        Value::Float(number) => Cell::float(number),
        Value::Double(number) => Cell::float(number),
        Value::Bytes(bytes) => from_bytes(bytes, of),
        Value::Time(is_negative, days, hours, minutes, seconds, micros) => {
            let (sign, hours) = (if is_negative { "-" } else { "" }, days * 24 + u32::from(hours));
            let fraction = format!(".{micros:06}");
            let fraction = fraction.trim_end_matches(['0', '.']);
            Cell::Text(format!("{sign}{hours:02}:{minutes:02}:{seconds:02}{fraction}"))
        }
        Value::Date(year, month, day, hour, minute, second, micros) => {
            let date = Date::new(year as i16, month as i8, day as i8);
            let time = Time::new(hour as i8, minute as i8, second as i8, micros as i32 * 1000);
            let local = date.and_then(|date| Ok(date.to_datetime(time?)));
            let (typed, clock) = match of.column_type() {
                ColumnType::MYSQL_TYPE_DATE => (local.map(|at| Cell::Date(at.date())), false),
                ColumnType::MYSQL_TYPE_TIMESTAMP => {
                    (local.and_then(|at| offset.to_timestamp(at)).map(Cell::Instant), true)
                }
                _ => (local.map(Cell::Local), true),
            };
            // Such dates as 0000-00-00 stay as they are written.
            typed.unwrap_or_else(|_| {
                let clock = clock.then(|| format!("T{hour:02}:{minute:02}:{second:02}"));
                Cell::Text(format!("{year:04}-{month:02}-{day:02}{}", clock.unwrap_or_default()))
            })
        }
    }
}

fn from_bytes(bytes: Vec<u8>, of: &mysql_async::Column) -> Cell {
    let text = |bytes: Vec<u8>| {
        String::from_utf8(bytes)
            .unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into())
    };
    match of.column_type() {
        ColumnType::MYSQL_TYPE_NEWDECIMAL => {
            // `zerofill` pads with zeros, which JSON does not allow.
            let digits = text(bytes);
            let zeros = digits.len() - digits.trim_start_matches('0').len();
            let keeps_one = !digits[zeros..].starts_with(|c: char| c.is_ascii_digit());
            Cell::Exact(digits[zeros.saturating_sub(keeps_one.into())..].into())
        }
        ColumnType::MYSQL_TYPE_BIT => {
            let number = bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte));
            Cell::Exact(number.to_string())
        }
        ColumnType::MYSQL_TYPE_JSON if serde_json::from_slice::<IgnoredAny>(&bytes).is_ok() => {
            Cell::Json(text(bytes))
        }
        _ if of.character_set() == BINARY_CHARSET => Cell::Bytes(bytes),
        _ => Cell::Text(text(bytes)),
    }
}

fn failed(error: Error) -> Failure {
    match error {
        Error::Server(said) => {
            // Too many connections, shutdown, lock waits, deadlocks and interruptions.
            let transient = [1040, 1053, 1203, 1205, 1213, 1317, 1927, 1969, 3024];
            refused(transient.contains(&said.code), &said.message)
        }
        Error::Driver(DriverError::PacketTooLarge) => row_too_large(),
        Error::Driver(DriverError::NoClientSslFlagFromServer) => {
            permanent("the server does not support TLS, which `url` asks for")
        }
        Error::Driver(error) => permanent(format!("the database cannot be read: {error}")),
        error if error.to_string().contains("larger than max_allowed_packet") => row_too_large(),
        error => broken(&error),
    }
}
