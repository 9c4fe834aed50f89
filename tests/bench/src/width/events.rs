//! Seeded events with a shop's mix of ids, numbers and words.

use serde_json::{Value, json};

/// About 1 KB.
pub fn order(n: usize) -> Value {
    with_lines(n, 5)
}

/// About 24 KB.
pub fn large_order(n: usize) -> Value {
    with_lines(n, 170)
}

fn with_lines(n: usize, lines: usize) -> Value {
    let mut rng = fastrand::Rng::with_seed(n as u64);
    let mut words = |count| {
        let mut word = |_| String::from_iter((0..rng.usize(3..10)).map(|_| rng.lowercase()));
        Vec::from_iter((0..count).map(&mut word)).join(" ")
    };
    let mut line = |at: usize| {
        let price = format!("{}.{:02}", (n + at) % 300, n % 100);
        json!({"sku": words(1), "title": words(9), "quantity": at + 1, "price": price, "taxable": true})
    };
    let lines = Vec::from_iter((0..lines).map(&mut line));
    json!({
        "n": n,
        "status": "paid",
        "customer": {"id": n % 977, "name": words(2), "address": words(8)},
        "note": words(25),
        "lines": lines,
    })
}

#[test]
fn events_have_their_sizes() {
    assert!((900..1200).contains(&order(7).to_string().len()));
    assert!((22_000..26_000).contains(&large_order(7).to_string().len()));
}
