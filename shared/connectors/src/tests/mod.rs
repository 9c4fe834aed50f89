//! Tests that cover several connectors.

mod apps;
mod inputs;
mod manual;
mod matchers;
mod web;
