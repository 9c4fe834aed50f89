//! SQL Server's types, to and from cells.

use jiff::civil::{Date, DateTime, Time, date};
use jiff::tz::Offset;
use jiff::{SignedDuration, Span};
use tiberius::{ColumnData, ToSql};

use super::{Column, Kind};
use crate::sql::cell::Cell;

const DAY_ZERO: Date = date(1, 1, 1);
/// Where `datetime` and `smalldatetime` count from.
const OLD_DAY_ZERO: Date = date(1900, 1, 1);

/// `type_name` is as `sp_describe_first_result_set` gives it: `varchar(50)`, or none for a CLR type.
pub(crate) fn column(name: &str, type_name: &str) -> Column {
    let (kind, read_as) = match type_name.split('(').next().unwrap_or_default() {
        "float" | "real" => (Kind::Float, None),
        "date" => (Kind::Date, None),
        "datetime" | "datetime2" | "smalldatetime" => (Kind::Local, None),
        "datetimeoffset" => (Kind::Instant, None),
        // The driver would read money as a float, and cannot read the others at all.
        "money" => (Kind::Other, Some("decimal(19, 4)")),
        "" | "sql_variant" | "geography" | "geometry" | "hierarchyid" => {
            (Kind::Other, Some("nvarchar(max)"))
        }
        _ => (Kind::Other, None),
    };
    // Parameters are Unicode, which sorts otherwise than `varchar` does.
    let bind_as = Some(type_name.into()).filter(|_| !matches!(type_name, "" | "timestamp"));
    Column { name: name.into(), kind, bind_as, read_as }
}

pub(crate) fn cell(data: ColumnData<'_>) -> Result<Cell, jiff::Error> {
    let exact = |number: i64| Cell::Exact(number.to_string());
    Ok(match data {
        ColumnData::U8(Some(number)) => exact(number.into()),
        ColumnData::I16(Some(number)) => exact(number.into()),
        ColumnData::I32(Some(number)) => exact(number.into()),
        ColumnData::I64(Some(number)) => exact(number),
        ColumnData::F32(Some(number)) => Cell::float(number),
        ColumnData::F64(Some(number)) => Cell::float(number),
        ColumnData::Bit(Some(flag)) => Cell::Bool(flag),
        ColumnData::String(Some(text)) => Cell::Text(text.into()),
        ColumnData::Guid(Some(id)) => Cell::Text(id.to_string()),
        ColumnData::Binary(Some(bytes)) => Cell::Bytes(bytes.into()),
        ColumnData::Xml(Some(xml)) => Cell::Text(xml.to_string()),
        ColumnData::Numeric(Some(number)) => decimal(number.value(), number.scale().into()),
        ColumnData::DateTime(Some(time)) => {
            // It counts in 300ths of a second, which the server shows as milliseconds.
            let millis = (i64::from(time.seconds_fragments()) * 10 + 1) / 3;
            let millis = SignedDuration::from_millis(millis);
            Cell::Local(after(OLD_DAY_ZERO, time.days().into(), millis)?)
        }
        ColumnData::SmallDateTime(Some(time)) => {
            let minutes = SignedDuration::from_mins(time.seconds_fragments().into());
            Cell::Local(after(OLD_DAY_ZERO, time.days().into(), minutes)?)
        }
        ColumnData::Date(Some(day)) => {
            Cell::Date(after(DAY_ZERO, day.days().into(), SignedDuration::ZERO)?.date())
        }
        ColumnData::Time(Some(time)) => {
            Cell::Text(Time::midnight().checked_add(since_midnight(time))?.to_string())
        }
        ColumnData::DateTime2(Some(time)) => Cell::Local(local(time)?),
        ColumnData::DateTimeOffset(Some(time)) => {
            // It is sent in UTC. The last day of 9999, a usual "never", is past what a timestamp holds.
            let utc = local(time.datetime2())?;
            Offset::UTC.to_timestamp(utc).map_or(Cell::Text(format!("{utc}Z")), Cell::Instant)
        }
        _ => Cell::Null,
    })
}

fn decimal(units: i128, scale: usize) -> Cell {
    let digits = format!("{:0width$}", units.unsigned_abs(), width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let (sign, point) = (if units < 0 { "-" } else { "" }, if scale > 0 { "." } else { "" });
    Cell::Exact(format!("{sign}{whole}{point}{fraction}"))
}

fn after(start: Date, days: i64, time: SignedDuration) -> Result<DateTime, jiff::Error> {
    DateTime::from(start.checked_add(Span::new().try_days(days)?)?).checked_add(time)
}

fn local(time: tiberius::time::DateTime2) -> Result<DateTime, jiff::Error> {
    after(DAY_ZERO, time.date().days().into(), since_midnight(time.time()))
}

fn since_midnight(time: tiberius::time::Time) -> SignedDuration {
    let nanos_each = 10_i64.pow(9_u32.saturating_sub(time.scale().into()));
    SignedDuration::from_nanos(time.increments() as i64 * nanos_each)
}

/// Times and decimals go as text, which the statement casts.
pub(crate) struct Param<'a>(pub &'a Cell);

impl Param<'_> {
    pub fn sql_type(&self) -> &'static str {
        match self.to_sql() {
            ColumnData::Bit(_) => "bit",
            ColumnData::I64(_) => "bigint",
            ColumnData::Binary(_) => "varbinary(8000)",
            _ => "nvarchar(4000)",
        }
    }
}

impl ToSql for Param<'_> {
    fn to_sql(&self) -> ColumnData<'_> {
        match self.0 {
            Cell::Bool(flag) => ColumnData::Bit(Some(*flag)),
            Cell::Exact(digits) if let Ok(number) = digits.parse() => ColumnData::I64(Some(number)),
            Cell::Bytes(bytes) => ColumnData::Binary(Some(bytes.into())),
            other => ColumnData::String(other.text().map(Into::into)),
        }
    }
}
