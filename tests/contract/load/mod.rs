//! No record is hot, and no cost grows with what else there is. Each case counts what is asked of
//! the store, at one size and at four times that. To see the figures, add `-- --nocapture`.

mod lists;
mod runs;
mod stack;

const HOOK: &str = "webhook: {provider: none, respond: accepted}";

/// `costs` are for one unit of work, at the smaller size and at the larger.
#[track_caller]
fn assert_flat(what: &str, costs: [usize; 2]) {
    println!("{what}: {costs:?}");
    assert!(0 < costs[0] && costs[1] * 4 <= costs[0] * 5, "{what}: {costs:?}");
}
