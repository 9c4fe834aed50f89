//! MySQL: one server for the whole process, with New York's time and the certificates that it
//! generates for itself, which name no host.

use std::fs;
use std::sync::LazyLock;

use crate::daemon::{Daemon, from_conda};
use crate::database::{Database, PASSWORD, Product, USER};
use crate::mariadb::client;

static SERVER: LazyLock<Result<Daemon, String>> = LazyLock::new(|| crate::daemon::attempt(start));

/// A new, empty database. The first call starts the server.
pub fn database() -> Database {
    Database::create(Product::Mysql, SERVER.as_ref().unwrap_or_else(|why| panic!("{why}")), client)
}

fn start() -> Daemon {
    let server = from_conda("mysql", include_str!("../mysql-version"), "mysqld");
    // The cache is in the user's home, which no other user may be able to enter.
    let daemon = Daemon::as_this_user("mysql");
    let folder = daemon.folder.display().to_string();
    let common = format!(
        "--no-defaults --user=root --datadir={folder}/data --innodb-redo-log-capacity=32M \
         --innodb-flush-log-at-trx-commit=0 --innodb-flush-method=nosync --innodb-doublewrite=off \
         --innodb-use-native-aio=off --skip-log-bin"
    );
    daemon.run(&server, &format!("{common} --initialize-insecure"));
    fs::copy(daemon.folder.join("data/ca.pem"), daemon.folder.join("ca.pem")).unwrap();
    let grant = format!(
        "create user if not exists {USER} identified by '{PASSWORD}';\n\
         grant all on *.* to {USER} with grant option;\n"
    );
    daemon.write("init.sql", &grant);
    let words = format!(
        "{common} --bind-address=127.0.0.1 --socket=socket --mysqlx=off --skip-name-resolve \
         --init-file={folder}/init.sql --max-allowed-packet=128M"
    );
    daemon.serve(&server, |port| format!("{words} --port={port}"), "ready for connections")
}
