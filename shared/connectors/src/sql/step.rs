//! The `sql` step: one statement in a transaction of its own, which gives `{rows, count}`.
//!
//! Invariant: whatever can fail the step comes before the commit, so another attempt finds nothing
//! written. Only a commit whose answer is lost leaves that in doubt, and that is not tried again.

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tripline_outbound::Guard;
use tripline_ports::{Action, ActionCall, Failure, Progress, Severity, permanent};

use crate::sql::app::target;
use crate::sql::cell::Cell;
use crate::sql::clock::offset_at;
use crate::sql::dialect::{Dialect, Statement};
use crate::sql::driver::{Executed, Target, is_refusal, within};
use crate::sql::input::Query;
use crate::sql::plan::{check_names, without_semicolon};
use crate::sql::syntax::words_of_code;

const READ_ONLY: &str = "a step writes only through a connection with `writable: true`";
/// SQL Server has no read-only transaction. It would run these, and the rollback would hide that.
const WRITING_WORDS: [&str; 14] = [
    "insert", "update", "delete", "merge", "into", "exec", "execute", "create", "alter", "drop",
    "truncate", "grant", "revoke", "commit",
];

pub(super) struct SqlStep(pub Guard);

#[derive(Deserialize)]
pub(crate) struct Input {
    query: Query,
}

/// The type that the value would have if it were written out, unless the driver gives it that.
/// With none, two numbers would be compared as text.
fn type_of(dialect: Dialect, value: &Value) -> Option<String> {
    let fraction = |digits: &str| digits.split_once('.').map_or(0, |(_, it)| it.len());
    Some(match (dialect, value) {
        (Dialect::Postgres, Value::Bool(_)) => "boolean".into(),
        (Dialect::Postgres, Value::Number(number)) => match number.as_i64().map(i32::try_from) {
            Some(Ok(_)) => "integer".into(),
            Some(Err(_)) => "bigint".into(),
            None => "numeric".into(),
        },
        (_, Value::Number(number)) if number.is_i64() => return None,
        (Dialect::Mysql, Value::Number(number)) => match number.as_str() {
            digits if digits.contains(['e', 'E']) || digits.len() > 65 => "double".into(),
            digits => format!("decimal(65, {})", fraction(digits).min(30)),
        },
        (Dialect::SqlServer, Value::Number(number)) => match number.as_str() {
            digits if digits.contains(['e', 'E']) || digits.len() > 38 => "float".into(),
            digits => format!("decimal({}, {})", digits.len(), fraction(digits)),
        },
        _ => return None,
    })
}

fn bound(dialect: Dialect, query: &Query) -> Statement {
    let (mut statement, mut params) = (Statement::new(dialect), query.params.iter());
    for part in &query.parts {
        let placeholder = params.next().map(|param| {
            let bare = statement.bind(Cell::from_json(&param.value));
            type_of(dialect, &param.value)
                .map_or(bare.clone(), |it| format!("cast({bare} as {it})"))
        });
        statement.sql.extend([part.as_str(), &placeholder.unwrap_or_default()]);
    }
    Statement { sql: without_semicolon(&statement.sql).into(), ..statement }
}

fn only_reads(sql: &str) -> bool {
    let words = words_of_code(sql);
    words.first().is_some_and(|first| first == "select" || first == "with")
        && !words.iter().any(|word| WRITING_WORDS.contains(&word.as_str()))
}

fn output(Executed { names, rows, changed, .. }: Executed) -> Result<Value, Failure> {
    check_names(&Vec::from_iter(&names)).map_err(permanent)?;
    let value = |cell: &Cell| {
        let mut json = String::new();
        cell.write_json(&mut json);
        serde_json::from_str(&json).unwrap_or(Value::String(json))
    };
    let row =
        |cells: &Vec<Cell>| Map::from_iter(names.iter().cloned().zip(cells.iter().map(value)));
    let count = if names.is_empty() { changed } else { rows.len() as u64 };
    let output = json!({"rows": Vec::from_iter(rows.iter().map(row)), "count": count});
    if output.to_string().len() > Executed::MAX_BYTES {
        Err(Executed::too_large())
    } else {
        Ok(output)
    }
}

#[async_trait]
impl Action for SqlStep {
    fn kind(&self) -> &'static str {
        "sql"
    }

    async fn call(&self, call: ActionCall) -> Result<Progress, Failure> {
        let connection =
            call.connection.as_ref().ok_or_else(|| permanent("`sql` needs a `connection`"))?;
        let writes = connection.settings.get("writable") == Some(&Value::Bool(true));
        let target = Target { writes, ..target(&self.0, connection, call.timeout)? };
        let input = Input::deserialize(&call.input)
            .map_err(|error| permanent(format!("the `sql` settings cannot be read: {error}")))?;
        let statement = bound(target.address.dialect, &input.query);
        if !writes && statement.dialect == Dialect::SqlServer && !only_reads(&statement.sql) {
            return Err(permanent(format!("the statement may write, and {READ_ONLY}")));
        }
        if words_of_code(&statement.sql).first().is_some_and(|word| word == "copy") {
            return Err(permanent("a step cannot `copy`; use `insert` or `select`"));
        }
        let mut is_committing = false;
        let done = within(&target, async {
            let mut session = target.open().await?;
            if statement.dialect == Dialect::Mysql {
                let offset = offset_at(call.now, &target, &mut *session).await?;
                session.set_offset(offset).await?;
            }
            let output = output(session.execute(&statement).await?)?;
            if writes {
                is_committing = true;
                session.commit().await?;
            }
            Ok((session, output))
        });
        match done.await {
            Ok((session, output)) => {
                let _ =
                    tokio::time::timeout(std::time::Duration::from_secs(1), session.close()).await;
                Ok(Progress::Done(output))
            }
            Err(failure) if is_committing && !is_refusal(&failure) => {
                let message = format!("its commit may or may not have been made: {failure}");
                Err(Failure::new(Severity::Execution, message))
            }
            Err(failure)
                if !writes
                    && failure.message.to_lowercase().replace('-', " ").contains("read only") =>
            {
                Err(permanent(format!("{failure}; {READ_ONLY}")))
            }
            Err(failure) => Err(failure),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_statement_that_sql_server_could_write_with_is_known() {
        for sql in [
            "select 'insert' as \"update\" -- delete\n from t",
            "/* exec */ with a as (select 1) select * from a",
        ] {
            assert!(only_reads(sql), "{sql}");
        }
        for sql in [
            "INSERT t values (1)",
            "select 1 into t",
            "with a as (select 1) delete t",
            "do_it 1",
            "select 1;commit",
        ] {
            assert!(!only_reads(sql), "{sql}");
        }
    }
}
