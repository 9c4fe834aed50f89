//! The suites, and the macros that turn them into one adapter's tests.

pub mod blobs;
pub mod index;
pub mod queue;
pub mod secrets;
pub mod store;

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tripline_ports::{Error, Inbox, Lane, Queue, Received};

/// Text that a careless adapter would alter, cut short or take for syntax.
const ODD_TEXT: [&str; 8] = [
    "it's \"quoted\"; DROP TABLE records; --",
    "100% _wild_ *card* [x] \\ #name :value",
    " padded ",
    "line\r\nbreak\ttab",
    "nul\0inside",
    "<a>&amp;</a>",
    "é e\u{301} 日本語 \u{1F980}",
    "\u{7f}\u{85}\u{2028}\u{feff}\u{fffe}\u{ffff}",
];

/// An adapter under test.
pub struct Fixture<P: ?Sized> {
    pub port: Arc<P>,
    /// What must outlive the case: a folder, a server.
    pub _keep: Box<dyn Any + Send>,
}

impl<P: ?Sized> Fixture<P> {
    pub fn new(port: Arc<P>, keep: impl Any + Send) -> Self {
        Self { port, _keep: Box::new(keep) }
    }
}

/// Both ends of the queues.
#[async_trait]
pub trait Queues: Queue + Inbox {
    /// Waits up to `wait` for at most `max` messages. One group's messages come in order, and no
    /// more of that group come until these are deleted or released.
    async fn receive(&self, lane: Lane, max: usize, wait: Duration)
    -> Result<Vec<Received>, Error>;
}

macro_rules! cases {
    ($constructor:path, $suite:ident: $($case:ident),+ $(,)?) => {
        mod $suite {
            use super::*;
            $(
                #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
                async fn $case() {
                    let Some(fixture) = $constructor().await else {
                        eprintln!("skipped: {}::{}", module_path!(), stringify!($case));
                        return;
                    };
                    $crate::suite::$suite::$case(fixture.port.clone()).await;
                }
            )+
        }
    };
}

/// Takes a constructor of `Fixture<dyn Store>`.
macro_rules! store_suite {
    ($constructor:path) => {
        cases!($constructor, store:
            reads_back_what_was_written,
            texts_follow_each_put,
            a_put_replaces_the_whole_record,
            an_expired_record_stays_until_it_is_deleted,
            conditions_decide_every_kind_of_change,
            a_write_is_all_or_nothing,
            one_of_many_conditional_writers_wins,
            counters_add_up_to_their_cap,
            capped_additions_are_exact_under_a_race,
            get_many_answers_in_the_order_asked,
            queries_keep_to_their_bounds,
            queries_page_without_gaps,
            large_answers_are_not_cut_short,
            odd_text_stays_text,
            takes_what_is_at_the_limits,
            refuses_what_is_past_the_limits,
        );
        cases!($constructor, index:
            queries_keep_to_their_bounds,
            queries_page_without_gaps,
            indexes_are_sparse_and_separate,
            places_move_and_vanish,
            one_write_can_swap_places,
            a_conflict_leaves_places_alone,
            odd_text_stays_text,
        );
    };
}

/// Takes a constructor of `Fixture<dyn Queues>`.
macro_rules! queue_suite {
    ($constructor:path) => {
        cases!($constructor, queue:
            a_message_comes_once_and_is_deleted,
            lanes_are_separate,
            a_tenant_is_any_text_and_its_messages_do_not_wait_for_each_other,
            many_messages_all_arrive,
            a_waiting_receiver_is_woken,
            racing_receivers_share_the_messages,
            a_delayed_message_waits_and_blocks_nothing,
            an_overlong_delay_is_accepted,
            a_released_message_comes_again,
            a_group_comes_in_order,
            a_busy_group_blocks_only_itself,
            a_released_message_keeps_its_place,
            bodies_keep_their_meaning,
            keeps_to_the_size_limit,
        );
    };
}

/// Takes a constructor of `Fixture<dyn Blobs>`.
macro_rules! blobs_suite {
    ($constructor:path) => {
        cases!($constructor, blobs:
            keeps_and_replaces_any_bytes,
            names_are_exact,
            deletes_exactly_what_is_under_a_prefix,
            deletes_more_than_one_listing_holds,
        );
    };
}

/// Takes a constructor of `Fixture<dyn Secrets>`.
macro_rules! secrets_suite {
    ($constructor:path) => {
        cases!($constructor, secrets:
            keeps_replaces_and_deletes,
            names_and_values_are_exact,
            keeps_to_the_size_limit,
        );
    };
}
