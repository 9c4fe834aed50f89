//! The connectors, one folder each: a `connector.yaml` that describes it, and the code that does its I/O.
//!
//! Invariant: a user's address is only ever dialled through `tripline_outbound`. And [`catalogue`]
//! reaches none of that code, so a program that only reads workflow files links no client.

/// Defines a connector's `DESCRIPTION` from the `connector.yaml` beside it, and any `Hooks`.
macro_rules! describe {
    ($($hook:ident: $value:expr),*) => {
        pub(crate) static DESCRIPTION: $crate::Described = $crate::Described::new(|| {
            let hooks = $crate::Hooks { $($hook: $value,)* ..Default::default() };
            let read = $crate::Description::read(include_str!("connector.yaml"), hooks);
            read.unwrap_or_else(|error| panic!("{}: {error}", module_path!()))
        });
    };
}

mod attachments;
mod aws;
mod command;
mod common;
mod email;
mod feed;
mod github;
mod gmail;
mod http;
mod mail;
mod salesforce;
mod script;
mod sheets;
mod slack;
mod sql;
#[cfg(test)]
mod tests;
mod zendesk;

use std::sync::{Arc, LazyLock};

use tripline_outbound::{Client, Guard};
use tripline_ports::Connectors;
use tripline_workflow::catalogue::{Catalogue, Description, Hooks};

use common::Network;
pub use http::mock::mocked_answer;
pub use script::{InPlace as ScriptsInPlace, check as check_script};

type Described = LazyLock<Arc<Description>>;

/// Makes two functions of one list. A table of both halves would link each with the other.
macro_rules! register {
    ($($folder:ident $(+ $connect:ident)?,)*) => {
        pub fn descriptions() -> Vec<Arc<Description>> {
            vec![$(Arc::clone(&$folder::DESCRIPTION)),*]
        }

        /// All that need no AWS SDK. Call it once for each process, since they keep their sockets.
        pub fn connectors(guard: Guard) -> Connectors {
            let network = Network { client: Client::new(guard.clone()), guard };
            let scripts = Some(Arc::new(script::Threads::default()) as _);
            Connectors { scripts, ..Connectors::default() }$($(.and($folder::$connect(&network)))?)*
        }
    };
}

// In the order in which they are listed to people. Without `connect`, the host or an agent does the I/O.
register! {
    http + connect,
    feed + connect,
    aws,
    github + connect,
    slack + connect,
    zendesk + connect,
    gmail + connect,
    sheets + connect,
    salesforce + connect,
    command,
    attachments,
    sql + connect,
    mail + connect,
    email + connect,
}

/// What a workflow file may use.
pub fn catalogue() -> Arc<Catalogue> {
    static CATALOGUE: LazyLock<Arc<Catalogue>> =
        LazyLock::new(|| Arc::new(Catalogue::new(descriptions()).expect("a test reads them all")));
    CATALOGUE.clone()
}

/// The same for a program that is given new files, whose scripts it has to check.
pub fn checking_catalogue() -> Arc<Catalogue> {
    static CATALOGUE: LazyLock<Arc<Catalogue>> = LazyLock::new(|| {
        Arc::new(
            Catalogue::new(descriptions())
                .expect("a test reads them all")
                .checking_scripts(check_script),
        )
    });
    CATALOGUE.clone()
}
