//! Support shared by the contract suite and the end-to-end tests.

pub mod stack;
