//! The product as its users meet it: through HTTP, on a local server and on the local AWS stack.
//!
//! Each case is written once and becomes `TOPIC::local::CASE` and `TOPIC::aws::CASE`. The AWS half
//! runs when `TRIPLINE_TEST_STACK` holds the last line of `infra/local-stack up`.

/// Makes tests of a module's `async fn case(rig: &Rig)` functions.
///
/// `alone` is for those that change what the whole stack shares. `local` is for those that need a
/// restart, days of clock, a call that hangs, or anything else that the stack cannot give.
macro_rules! cases {
    (
        both: [$($both:ident),* $(,)?],
        $(alone: [$($alone:ident),* $(,)?],)?
        $(local: [$($local:ident),* $(,)?],)?
    ) => {
        mod local {
            $(#[test] fn $both() { crate::rig::locally(super::$both) })*
            $($(#[test] fn $alone() { crate::rig::locally(super::$alone) })*)?
            $($(#[test] fn $local() { crate::rig::locally(super::$local) })*)?
        }
        mod aws {
            $(#[test] fn $both() { crate::rig::on_the_stack(super::$both) })*
            $($(#[test] fn $alone() { crate::rig::alone_on_the_stack(super::$alone) })*)?
        }
    };
}

mod agents;
mod agents_queue;
mod agents_tasks;
mod answers;
mod api;
mod apps;
mod apps_each;
mod apps_faults;
mod apps_oauth;
mod apps_secrets;
mod attempts;
mod aws;
mod bodies;
mod branches;
mod buckets;
mod cancel_on;
mod checkpoints;
mod children;
mod connections;
mod connections_edits;
mod connections_masking;
mod connections_oauth;
mod deletion;
mod explain;
mod filters;
mod formats;
mod github;
mod holds;
mod isolation;
mod jobs;
mod links;
mod mail;
mod manual;
mod new_connector;
mod notifications;
mod outages;
mod overlap;
mod overload;
mod payloads;
mod poll_sources;
mod poll_sql;
mod polls;
mod polls_faults;
mod presets;
mod recovery;
mod rig;
mod roles;
mod schedules;
mod screening;
mod secrets_lag;
mod simulate;
mod steps;
mod team;
mod team_audit;
mod team_limits;
mod team_processes;
mod team_run_as;
mod versions;
mod webhooks;
