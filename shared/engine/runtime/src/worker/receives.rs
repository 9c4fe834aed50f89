//! Says when a host gives up on a message that fails.

/// Whether a host gives this receive of a message to [`super::Worker::handle_dead_letter`], which
/// it does while the message keeps its place in its group.
///
/// Waiting, also behind another message, counts as receiving, so a high count does not show that a
/// message fails. Hence only every hundredth receive is a last try, not each past the hundredth.
pub fn is_last_try(receives: u32) -> bool {
    receives > 1 && receives % 100 == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_that_has_waited_long_still_has_its_retries() {
        let last_tries: Vec<_> = (0..=301).filter(|receives| is_last_try(*receives)).collect();
        assert_eq!(last_tries, [101, 201, 301]);
    }
}
