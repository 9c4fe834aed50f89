//! What a poll or a step needs of a database, with one module for each kind of server.
//!
//! Invariant: a session dials only what the guard has passed, and closes its socket when dropped.

mod mysql;
mod postgres;
mod sqlserver;
pub(crate) mod sqlserver_types;
mod unverified;

use std::ops::ControlFlow;
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use async_trait::async_trait;
use futures::FutureExt;
use jiff::tz::{Offset, TimeZone};
use tripline_outbound::Guard;
use tripline_ports::{Failure, Polled, Severity, hold_bytes, permanent, transient};

use crate::common::mask;
use crate::sql::address::Address;
use crate::sql::cell::Cell;
use crate::sql::dialect::{Dialect, Statement};

const SAID: &str = "the database said: ";
const APPLICATION: &str = "tripline";
/// A column's name, or a value of fixed size, as JSON.
const CELL_BYTES: usize = 48;

/// A database to sign in to. It holds the password, so it has no `Debug`.
pub(crate) struct Target<'a> {
    pub guard: &'a Guard,
    pub address: Address,
    pub password: Option<&'a str>,
    pub ca: Option<&'a str>,
    /// That of times with no zone, if the user named it.
    pub zone: Option<TimeZone>,
    pub timeout: Duration,
    pub writes: bool,
}

impl Target<'_> {
    pub async fn open(&self) -> Result<Box<dyn Session>, Failure> {
        Ok(match self.address.dialect {
            Dialect::Postgres => Box::new(postgres::Postgres::open(self).await?),
            Dialect::Mysql => Box::new(mysql::Mysql::open(self).await?),
            Dialect::SqlServer => Box::new(sqlserver::SqlServer::open(self).await?),
        })
    }

    /// The server's own limit, which ends a statement whose client has gone. It is a little longer
    /// than ours, so that a timeout always reads the same.
    fn statement_limit(&self) -> Duration {
        self.timeout + Duration::from_millis(500)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Kind {
    #[default]
    Other,
    Float,
    Bytes,
    Json,
    Date,
    /// A time with no zone.
    Local,
    Instant,
    /// MySQL's `enum` and `set`, which sort by number but compare as text.
    Label,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Column {
    pub name: String,
    pub kind: Kind,
    /// The type that a parameter must be cast to, to compare with the column as it sorts.
    pub bind_as: Option<String>,
    /// The type that the column must be cast to, for the driver to read it exactly.
    pub read_as: Option<&'static str>,
}

/// Takes a row, and says whether it wants more.
pub(crate) type Sink<'a> = dyn FnMut(Vec<Cell>) -> Result<ControlFlow<()>, Failure> + Send + 'a;

/// Gives `sink` a row, once there is room in memory for the item that it becomes.
async fn hand_on(row: Vec<Cell>, sink: &mut Sink<'_>) -> Result<ControlFlow<()>, Failure> {
    let bytes = row.iter().map(|cell| match cell {
        Cell::Exact(text) | Cell::Text(text) | Cell::Json(text) => 2 * text.len() + CELL_BYTES,
        Cell::Bytes(bytes) => 2 * bytes.len() + CELL_BYTES,
        _ => CELL_BYTES,
    });
    let bytes = 2 * size_of::<Polled>() + bytes.sum::<usize>();
    hold_bytes(bytes).await;
    sink(row)
}

/// What a step's statement gave.
#[derive(Default)]
pub(crate) struct Executed {
    pub names: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
    /// The rows that it changed, if it gives none.
    pub changed: u64,
    bytes: usize,
}

impl Executed {
    /// A step's output is limited, and it is too late to say so once a write is committed.
    pub const MAX_BYTES: usize = 1_000_000;

    fn count(&mut self, bytes: usize) -> Result<(), Failure> {
        self.bytes += bytes;
        if self.bytes > 2 * Self::MAX_BYTES { Err(Self::too_large()) } else { Ok(()) }
    }

    fn push(&mut self, row: Vec<Cell>) -> Result<(), Failure> {
        self.count(row.iter().map(|cell| 4 + cell.text().map_or(0, |text| text.len())).sum())?;
        self.rows.push(row);
        Ok(())
    }

    pub fn too_large() -> Failure {
        permanent("its rows are over the limit of 1 MB; ask for fewer rows or columns")
    }
}

/// A transaction, which is read-only unless its target `writes`.
#[async_trait]
pub(crate) trait Session: Send {
    /// Says which offset the session's times with no zone have.
    async fn set_offset(&mut self, _offset: Offset) -> Result<(), Failure> {
        Ok(())
    }

    /// Names the transactions of others that may yet commit rows. Absent if the server will not
    /// tell, or is a replica, whose rows are written elsewhere.
    async fn open_transactions(&mut self) -> Result<Option<Vec<String>>, Failure> {
        Ok(None)
    }

    /// The columns that a statement would give, without running it.
    async fn describe(&mut self, statement: &Statement) -> Result<Vec<Column>, Failure>;

    /// Streams a statement's rows. Once `sink` has stopped it, the session can only be closed.
    async fn rows(
        &mut self,
        statement: &Statement,
        columns: &[Column],
        sink: &mut Sink<'_>,
    ) -> Result<(), Failure>;

    /// Runs a step's statement, of any kind.
    async fn execute(&mut self, statement: &Statement) -> Result<Executed, Failure>;

    async fn commit(&mut self) -> Result<(), Failure>;

    /// Takes leave of the server, where that spares its log a complaint.
    async fn close(self: Box<Self>) {}
}

/// Runs one of our own small statements, and gives its only column as text.
pub(crate) async fn first_column(
    session: &mut dyn Session,
    statement: &Statement,
) -> Result<Vec<String>, Failure> {
    let mut texts = Vec::new();
    let mut sink = |row: Vec<Cell>| {
        texts.extend(row.first().and_then(Cell::text));
        Ok(ControlFlow::Continue(()))
    };
    session.rows(statement, &[Column::default()], &mut sink).await?;
    Ok(texts)
}

/// Holds `work` to the target's time limit, and keeps the password out of its failure.
pub(crate) async fn within<T>(
    target: &Target<'_>,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let (host, timeout) = (&target.address.host, target.timeout);
    // The drivers panic at some answers that they do not expect.
    let outcome = match tokio::time::timeout(timeout, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(_panic)) => Err(permanent(format!("{host} sent an answer that cannot be read"))),
        Err(_) => Err(transient(format!("{host} did not answer within {timeout:?}"))),
    };
    outcome.map_err(|it| Failure { message: mask::hide(it.message.clone(), target.password), ..it })
}

/// The server's own complaint.
fn refused(is_transient: bool, message: &str) -> Failure {
    let severity = if is_transient { Severity::Transient } else { Severity::Permanent };
    Failure::new(severity, format!("{SAID}{message}"))
}

pub(crate) fn is_refusal(failure: &Failure) -> bool {
    failure.message.starts_with(SAID)
}

/// A failure below SQL: the network, TLS or the protocol.
fn broken(error: &(dyn std::error::Error + 'static)) -> Failure {
    let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    let cause = root.to_string();
    if cause.contains("certificate") {
        let cure = match cause.contains("not valid for name") {
            true => "use a host that it names, or give `ca` and write sslmode=verify-ca in `url`",
            false => "`ca` must hold the authority that signed it, or `url` say sslmode=no-verify",
        };
        return permanent(format!("the database's certificate was not accepted ({cause}); {cure}"));
    }
    transient(format!("the connection to the database failed: {cause}"))
}
