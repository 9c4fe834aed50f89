//! A record's texts, packed into one row that is written again only if they change.
//!
//! The row holds each name and text, joined by a byte that cannot occur in UTF-8, as an LZ4 block.

use rusqlite::types::FromSqlError;
use rusqlite::{Connection, Result};
use tripline_ports::Texts;

use crate::txn::Sql;

const SEPARATOR: u8 = 0xFF;

/// Absent if there are none.
pub(crate) fn pack(texts: &Texts) -> Option<Vec<u8>> {
    let parts = texts.iter().flat_map(|(name, text)| [name.as_bytes(), text.as_bytes()]);
    let join = || Vec::from_iter(parts).join(&SEPARATOR);
    (!texts.is_empty()).then(|| lz4_flex::compress_prepend_size(&join()))
}

pub(crate) fn unpack(packed: &[u8]) -> Result<Texts, FromSqlError> {
    let joined = lz4_flex::decompress_size_prepended(packed).map_err(damaged)?;
    let parts = joined.split(|byte| *byte == SEPARATOR).map(str::from_utf8);
    let parts = parts.collect::<Result<Vec<_>, _>>().map_err(damaged)?;
    Ok(parts.chunks_exact(2).map(|pair| (pair[0].to_owned().into(), pair[1].into())).collect())
}

fn damaged(cause: impl std::error::Error + Send + Sync + 'static) -> FromSqlError {
    FromSqlError::Other(cause.into())
}

/// Puts `packed` in the place of the row `old`, and gives the row that holds it.
pub(crate) fn replace(
    connection: &Connection,
    old: Option<i64>,
    packed: Option<&[u8]>,
) -> Result<Option<i64>> {
    match (old, packed) {
        (Some(id), Some(packed)) => {
            let sql = "UPDATE texts SET packed = ?1 WHERE id = ?2 AND packed != ?1";
            connection.run(sql, (packed, id)).map(|_| old)
        }
        (None, Some(packed)) => {
            connection.run("INSERT INTO texts (packed) VALUES (?)", [packed])?;
            Ok(Some(connection.last_insert_rowid()))
        }
        (Some(id), None) => connection.run("DELETE FROM texts WHERE id = ?", [id]).map(|_| None),
        (None, None) => Ok(None),
    }
}
