//! What the local server has stored, read from its database.

use std::collections::BTreeSet;
use std::path::Path;

use rusqlite::{Connection, OpenFlags};

use super::Local;

impl Local {
    fn select(&self, sql: &str) -> BTreeSet<String> {
        let database =
            Connection::open_with_flags(self.database(), OpenFlags::SQLITE_OPEN_READ_ONLY).unwrap();
        let mut statement = database.prepare(sql).unwrap();
        let text = |row: &rusqlite::Row<'_>| {
            Ok(String::from_utf8_lossy(row.get_ref(0)?.as_bytes()?).into_owned())
        };
        statement.query_map([], text).unwrap().map(Result::unwrap).collect()
    }

    /// Each record's key and revision, so a write shows as a new line. Sweeps are left out.
    pub fn revisions(&self) -> BTreeSet<String> {
        self.select(
            "SELECT partition || ' ' || sort || ' ' || revision FROM records \
             WHERE partition NOT LIKE 'sweep%'",
        )
    }

    /// Whether a record, blob or message holds this text. The secret store is not searched.
    pub fn has_recorded(&self, text: &str) -> bool {
        let bodies = self.select(
            "SELECT partition || sort || body FROM records UNION ALL SELECT content FROM blobs \
             UNION ALL SELECT body FROM work UNION ALL SELECT body FROM delayed \
             UNION ALL SELECT body FROM ordered",
        );
        bodies.iter().any(|body| body.contains(text))
            || String::from_utf8_lossy(&self.unpacked_texts()).contains(text)
    }

    /// Every record's payload and request, which are stored compressed.
    pub(super) fn unpacked_texts(&self) -> Vec<u8> {
        let database = Connection::open(self.database()).unwrap();
        let mut statement = database.prepare("SELECT packed FROM texts").unwrap();
        let rows = statement.query_map([], |row| row.get::<_, Vec<u8>>(0)).unwrap();
        rows.flat_map(|row| lz4_flex::decompress_size_prepended(&row.unwrap()).unwrap()).collect()
    }

    /// What the partition of each record begins with, in order.
    pub fn record_kinds(&self) -> Vec<String> {
        let kind = "substr(partition, 1, instr(partition || '#', '#') - 1)";
        self.select(&format!("SELECT {kind} FROM records")).into_iter().collect()
    }

    /// Copies the data while the server runs, as the manual says to.
    pub fn back_up(&self, to: &Path) {
        let database = Connection::open(self.database()).unwrap();
        database.execute("VACUUM INTO ?", [to.to_str().unwrap()]).unwrap();
    }

    /// Starts the server again, on a backup.
    pub async fn restore(&self, from: &Path) {
        self.stop().await;
        let folder = self.database().with_file_name("");
        std::fs::remove_dir_all(&folder).and_then(|()| std::fs::create_dir(&folder)).unwrap();
        std::fs::copy(from, self.database()).unwrap();
        self.start().await;
    }

    /// Changes what is stored, behind the server's back.
    pub fn execute(&self, sql: &str) {
        Connection::open(self.database()).unwrap().execute_batch(sql).unwrap();
    }

    /// From now on the secret store takes writes, but its reads show none of them, as SSM's may not.
    pub fn lag_secrets(&self) {
        self.execute(
            "CREATE TABLE late AS SELECT * FROM secrets;
             CREATE TRIGGER late_put BEFORE INSERT ON secrets BEGIN
               DELETE FROM late WHERE name = NEW.name;
               INSERT INTO late VALUES (NEW.name, NEW.value);
               SELECT RAISE(IGNORE);
             END;
             CREATE TRIGGER late_delete BEFORE DELETE ON secrets BEGIN
               DELETE FROM late WHERE name = OLD.name;
               SELECT RAISE(IGNORE);
             END;",
        );
    }

    /// Ends [`Self::lag_secrets`].
    pub fn catch_up_secrets(&self) {
        self.execute(
            "BEGIN IMMEDIATE; DROP TRIGGER late_put; DROP TRIGGER late_delete; DELETE FROM secrets;
             INSERT INTO secrets SELECT * FROM late; DROP TABLE late; COMMIT",
        );
    }

    /// Whether the secret store holds this text.
    pub fn has_secret(&self, text: &str) -> bool {
        self.select("SELECT value FROM secrets").iter().any(|value| value.contains(text))
    }
}
