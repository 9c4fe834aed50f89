-- Format 1. Each later format is a file of changes to it.
--
-- Tables with large rows are rowid tables, so that new rows are appended whatever their keys are.
-- The large column comes last, so that the others are read without it.

CREATE TABLE records (
    id INTEGER PRIMARY KEY,
    partition TEXT NOT NULL,
    sort TEXT NOT NULL,
    revision INTEGER NOT NULL,
    expires INTEGER, -- Unix seconds
    places BLOB NOT NULL, -- its rows in `places`, so that a write touches only those that change
    body TEXT NOT NULL
);
CREATE UNIQUE INDEX records_by_key ON records (partition, sort);
CREATE INDEX records_by_expiry ON records (expires) WHERE expires IS NOT NULL;

-- The entries of all four indexes.
CREATE TABLE places (
    place BLOB NOT NULL,
    record INTEGER NOT NULL,
    PRIMARY KEY (place, record)
) WITHOUT ROWID;

-- Unordered messages that are due. An id tells the lane and the tenant, and its place among theirs.
CREATE TABLE work (id INTEGER PRIMARY KEY, receives INTEGER NOT NULL, body TEXT NOT NULL);

-- Groups that are due, likewise. The body is the group's name. A group that has messages has
-- exactly one row here or in `delayed`.
CREATE TABLE turns (id INTEGER PRIMARY KEY, receives INTEGER NOT NULL, body TEXT NOT NULL);

-- Rows that move to `work` or `turns` when they are due. Opening the file adds the column `share`.
CREATE TABLE delayed (
    id INTEGER PRIMARY KEY,
    due INTEGER NOT NULL, -- Unix microseconds
    is_turn INTEGER NOT NULL,
    receives INTEGER NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX delayed_by_due ON delayed (due);

CREATE TABLE ordered (
    id INTEGER PRIMARY KEY,
    group_name TEXT NOT NULL,
    receives INTEGER NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX ordered_by_group ON ordered (group_name);

CREATE TABLE blobs (
    id INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    expires INTEGER, -- Unix seconds
    content BLOB NOT NULL
);
CREATE INDEX blobs_by_expiry ON blobs (expires) WHERE expires IS NOT NULL;

CREATE TABLE secrets (name TEXT PRIMARY KEY, value TEXT NOT NULL);
