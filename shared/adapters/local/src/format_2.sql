-- A record's texts are in a row of their own, so that a change to its body does not write them again.
CREATE TABLE texts (id INTEGER PRIMARY KEY, packed BLOB NOT NULL);
ALTER TABLE records ADD texts INTEGER;
