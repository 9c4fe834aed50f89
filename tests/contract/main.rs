//! The promises of the ports, written once and held against every adapter.
//!
//! An adapter's module names a constructor for each suite: `store_suite!(new_store);`. A
//! constructor is an `async fn() -> Option<Fixture<dyn Port>>`. It is called once a case, gives an
//! empty adapter that shares nothing with other cases, and gives `None` to skip the case.

#[macro_use]
mod suite;

mod aws;
mod cost;
mod deployed;
mod load;
mod local;
mod memory;
mod template;
