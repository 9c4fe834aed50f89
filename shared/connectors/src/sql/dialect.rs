//! How the three kinds of server differ in their SQL.
//!
//! Invariant: a user's names are always quoted, and values are always bound.

use jiff::Timestamp;

use crate::sql::cell::Cell;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Postgres,
    Mysql,
    SqlServer,
}

impl Dialect {
    pub const ALL: [Self; 3] = [Self::Postgres, Self::Mysql, Self::SqlServer];

    /// The name of its connection.
    pub fn app(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
            Self::SqlServer => "sqlserver",
        }
    }

    pub fn quote(self, name: &str) -> String {
        let (open, close) = match self {
            Self::Postgres => ("\"", "\""),
            Self::Mysql => ("`", "`"),
            Self::SqlServer => ("[", "]"),
        };
        format!("{open}{}{close}", name.replace(close, &close.repeat(2)))
    }

    pub fn quote_path(self, path: &[String]) -> String {
        path.iter().map(|name| self.quote(name)).collect::<Vec<_>>().join(".")
    }

    /// Lists the names of a table's primary key, in the order of its index.
    pub fn primary_key(self, table: &[String]) -> Statement {
        let mut statement = Statement::new(self);
        let quoted = Cell::Text(self.quote_path(table));
        statement.sql = match self {
            Self::Postgres => format!(
                "select a.attname from pg_constraint c, unnest(c.conkey) with ordinality k(n, at), \
                 pg_attribute a where c.conrelid = to_regclass({}) and c.contype = 'p' \
                 and a.attrelid = c.conrelid and a.attnum = k.n order by k.at",
                statement.bind(quoted)
            ),
            Self::Mysql => {
                let mut names = table.iter().rev().cloned().map(Cell::Text);
                format!(
                    "select column_name from information_schema.statistics where table_name = {} \
                     and table_schema = {} and index_name = 'PRIMARY' order by seq_in_index",
                    statement.bind(names.next().unwrap_or(Cell::Null)),
                    names.next().map_or("database()".into(), |schema| statement.bind(schema))
                )
            }
            Self::SqlServer => format!(
                "select col_name(c.object_id, c.column_id) as name from sys.indexes i \
                 join sys.index_columns c on c.object_id = i.object_id and c.index_id = i.index_id \
                 where i.object_id = object_id({}) and i.is_primary_key = 1 and c.key_ordinal > 0 \
                 order by c.key_ordinal",
                statement.bind(quoted)
            ),
        };
        statement
    }

    /// Gives how many seconds the session's clock is ahead of UTC at `time`. SQL Server knows
    /// only the present offset.
    pub fn offset_at(self, time: Timestamp) -> String {
        let second = time.as_second();
        match self {
            Self::Postgres => format!("extract(timezone from to_timestamp({second}))::int"),
            Self::Mysql => {
                // `from_unixtime` is null outside of this range.
                let second = second.clamp(1, i32::MAX.into());
                format!("timestampdiff(second, '1970-01-01', from_unixtime({second})) - {second}")
            }
            Self::SqlServer => "datepart(tzoffset, sysdatetimeoffset()) * 60".into(),
        }
    }

    /// Gives the server's product and version.
    pub fn version(self) -> &'static str {
        match self {
            Self::Postgres => "'PostgreSQL ' || current_setting('server_version')",
            Self::Mysql => "concat(if(version() like '%MariaDB%', '', 'MySQL '), version())",
            Self::SqlServer => {
                "'SQL Server ' + cast(serverproperty('ProductVersion') as nvarchar(128))"
            }
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Statement {
    pub dialect: Dialect,
    pub sql: String,
    pub params: Vec<Cell>,
}

impl Statement {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, sql: String::new(), params: Vec::new() }
    }

    /// Selects one expression.
    pub fn scalar(dialect: Dialect, expression: &str) -> Self {
        Self { sql: format!("select {expression} as v"), ..Self::new(dialect) }
    }

    /// Gives the value's placeholder. MySQL's have no number, so bind in the order of the text.
    pub fn bind(&mut self, value: Cell) -> String {
        self.params.push(value);
        match self.dialect {
            Dialect::Postgres => format!("${}", self.params.len()),
            Dialect::Mysql => "?".into(),
            Dialect::SqlServer => format!("@P{}", self.params.len()),
        }
    }
}
