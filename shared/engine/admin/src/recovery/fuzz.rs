//! A damaged cursor or id is refused, or else names what it would be written as again.

use jiff::Timestamp;
use tripline_rules::{EventId, RunId, stamp};
use tripline_test_fuzz::fuzz_text;

use super::bulk::BulkCursor;

#[test]
fn cursors() {
    let at = stamp(Timestamp::from_second(1_800_000_000).unwrap());
    let samples = [format!("{at}.{at}."), format!("{at}.{at}.{at}0001abcdefghij")];
    fuzz_text("cursors", &samples, 5000, |text| {
        let Some(written) = BulkCursor::parse(text).map(|cursor| cursor.text()) else {
            return false;
        };
        assert_eq!(BulkCursor::parse(&written).map(|cursor| cursor.text()), Some(written));
        true
    });
}

#[test]
fn ids() {
    let samples = ["run_", "evt_"].map(|kind| format!("{kind}0123456789abcdefghijklmnopqrstuv01"));
    fuzz_text("ids", &samples, 5000, |text| {
        let id = RunId::parse(text).map(|id| id.0).or_else(|| EventId::parse(text).map(|id| id.0));
        let Some(id) = id else { return false };
        let claim = id.claim();
        let (source, rest) = claim.split();
        assert_eq!([source, rest, id.first_receipt()].concat(), text[4..]);
        true
    });
}
