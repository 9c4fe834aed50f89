//! SQL Server. It has no read-only session, so everything runs in a transaction that only a
//! step which may write commits.

use std::io::Write;

use async_trait::async_trait;
use futures::TryStreamExt;
use tiberius::error::Error;
use tiberius::{AuthMethod, Client, Config, EncryptionLevel, QueryItem, ToSql};
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};
use tripline_outbound::Socket;
use tripline_outbound::ca_certificates;
use tripline_ports::{Failure, permanent};

use super::sqlserver_types::{Param, cell, column};
use super::{APPLICATION, Column, Executed, Session, Sink, Target, broken, hand_on, refused};
use crate::common::unanswered;
use crate::sql::address::Tls;
use crate::sql::dialect::Statement;

pub(super) struct SqlServer(Client<Compat<Socket>>);

impl SqlServer {
    /// The driver trusts one root at a time, so each of a bundle's is tried.
    pub async fn open(target: &Target<'_>) -> Result<Self, Failure> {
        let roots = target.ca.map(ca_certificates).transpose();
        let roots = roots.map_err(|error| permanent(error.to_string()))?.unwrap_or_default();
        let mut roots = roots.iter().peekable();
        loop {
            match Self::open_trusting(target, roots.next().map(|root| root.as_ref())).await {
                Err(failure) if is_by_another_root(&failure) && roots.peek().is_some() => {}
                outcome => return outcome,
            }
        }
    }

    async fn open_trusting(target: &Target<'_>, root: Option<&[u8]>) -> Result<Self, Failure> {
        let address = &target.address;
        let mut config = Config::new();
        config.application_name(APPLICATION);
        let password = target.password.unwrap_or_default();
        config.authentication(AuthMethod::sql_server(&address.user, password));
        if let Some(database) = &address.database {
            config.database(database);
        }
        config.encryption(match address.tls {
            Tls::Off => EncryptionLevel::NotSupported,
            Tls::Preferred | Tls::Unverified | Tls::SignedByCa | Tls::Verified => {
                EncryptionLevel::Required
            }
        });
        // The driver takes an authority only from a file.
        let ca_file = root.map(der_file).transpose().map_err(|error| broken(&error))?;
        match &ca_file {
            _ if !address.tls.verifies() => config.trust_cert(),
            Some(file) => config.trust_cert_ca(file.path().display()),
            None => {}
        }
        let dial = |host: String, port: u16| {
            let mut config = config.clone();
            async move {
                let socket = target.guard.connect(&host, port).await.map_err(unanswered)?;
                config.host(host);
                Ok::<_, Failure>(Client::connect(config, socket.compat_write()).await)
            }
        };
        let client = match dial(address.server_name().into(), address.port).await? {
            // Azure's gateway sends its clients on to the database's own node.
            Err(Error::Routing { host, port }) => {
                dial(host.split('\\').next().unwrap_or_default().into(), port).await?
            }
            client => client,
        };
        let mut client = client.map_err(failed)?;
        let begun = client.simple_query("begin transaction").await.map_err(failed)?;
        begun.into_results().await.map_err(failed)?;
        Ok(Self(client))
    }
}

#[async_trait]
impl Session for SqlServer {
    async fn describe(&mut self, statement: &Statement) -> Result<Vec<Column>, Failure> {
        let declared = statement.params.iter().enumerate();
        let declared =
            declared.map(|(at, cell)| format!("@P{} {}", at + 1, Param(cell).sql_type()));
        let declared = Some(declared.collect::<Vec<_>>().join(", ")).filter(|all| !all.is_empty());
        let sql = "exec sp_describe_first_result_set @P1, @P2, 0";
        let answer = self.0.query(sql, &[&statement.sql, &declared]).await.map_err(failed)?;
        let rows = answer.into_first_result().await.map_err(failed)?;
        let columns = rows.iter().map(|row| {
            let text = |name| row.try_get::<&str, _>(name).map(Option::unwrap_or_default);
            Ok(column(text("name")?, text("system_type_name")?))
        });
        columns.collect::<Result<_, _>>().map_err(failed)
    }

    async fn rows(
        &mut self,
        statement: &Statement,
        _: &[Column],
        sink: &mut Sink<'_>,
    ) -> Result<(), Failure> {
        let params: Vec<_> = statement.params.iter().map(Param).collect();
        let params: Vec<_> = params.iter().map(|param| param as &dyn ToSql).collect();
        let mut items = self.0.query(&statement.sql, &params).await.map_err(failed)?;
        while let Some(item) = items.try_next().await.map_err(failed)? {
            let QueryItem::Row(row) = item else { continue };
            if row.result_index() > 0 {
                return Err(permanent("the query must be one `select`"));
            }
            let cells = row.into_iter().map(cell).collect::<Result<_, _>>();
            let cells = cells.map_err(|error| broken(&error))?;
            if hand_on(cells, sink).await?.is_break() {
                break;
            }
        }
        Ok(())
    }

    /// The driver gives rows or a count, never both, so the count is asked for as a last result.
    async fn execute(&mut self, statement: &Statement) -> Result<Executed, Failure> {
        const COUNT: &str = "tripline_count";
        let params: Vec<_> = statement.params.iter().map(Param).collect();
        let params: Vec<_> = params.iter().map(|param| param as &dyn ToSql).collect();
        let sql = format!("{}\n; select rowcount_big() as {COUNT}", statement.sql);
        let (mut items, mut executed) =
            (self.0.query(sql, &params).await.map_err(failed)?, Executed::default());
        while let Some(item) = items.try_next().await.map_err(failed)? {
            let QueryItem::Row(row) = item else { continue };
            if let Ok(Some(count)) = row.try_get::<i64, _>(COUNT) {
                executed.changed = count.unsigned_abs();
                continue;
            }
            if row.result_index() > 0 {
                return Err(permanent("the query must be one statement"));
            }
            executed.names = row.columns().iter().map(|it| it.name().to_owned()).collect();
            let cells = row.into_iter().map(cell).collect::<Result<_, _>>();
            executed.push(cells.map_err(|error| broken(&error))?)?;
        }
        Ok(executed)
    }

    async fn commit(&mut self) -> Result<(), Failure> {
        let done = self.0.simple_query("commit").await.map_err(failed)?;
        done.into_results().await.map(drop).map_err(failed)
    }
}

/// The driver gives TLS errors only as text. A root that has the signer's name but another key makes
/// a bad signature.
fn is_by_another_root(failure: &Failure) -> bool {
    ["UnknownIssuer", "BadSignature"].iter().any(|sign| failure.message.contains(sign))
}

fn der_file(der: &[u8]) -> std::io::Result<tempfile::NamedTempFile> {
    let mut file = tempfile::Builder::new().suffix(".der").tempfile()?;
    file.write_all(der)?;
    Ok(file)
}

fn failed(error: Error) -> Failure {
    let Error::Server(said) = error else { return broken(&error) };
    // Deadlocks, lock waits, and Azure's databases while they are busy or moving.
    let transient = [1205, 1222, 10928, 10929, 40197, 40501, 40613, 49918];
    refused(transient.contains(&said.code()), said.message())
}
