//! Tests that cover several connectors.

mod apps;
mod web;
