//! Tells a letter that was put back into a quorum queue from one that is read for the first time.

use lapin::BasicProperties;

use crate::rabbitmq::format::wire;

/// Up to 4.2 the first counts every return. From 4.3 on it leaves out nacks, and the second counts
/// them all. A classic queue writes neither.
const COUNTS: [&str; 2] = ["x-delivery-count", "x-acquired-count"];

pub(super) fn was_returned_to_quorum_queue(properties: &BasicProperties) -> bool {
    let count = |name| {
        wire::text(wire::header(properties, name)?)?
            .parse::<u64>()
            .ok()
    };
    COUNTS.into_iter().any(|name| count(name) > Some(0))
}

#[cfg(test)]
mod tests {
    use lapin::types::AMQPValue::LongLongInt;

    use super::*;

    fn is_returned(counts: &[(&str, i64)]) -> bool {
        let headers = counts.iter().map(|&(name, n)| (name, LongLongInt(n)));
        was_returned_to_quorum_queue(&BasicProperties::default().with_headers(wire::table(headers)))
    }

    #[test]
    fn the_headers_recorded_from_3_10_and_4_2_show_a_return_only_after_a_nack() {
        assert!(!is_returned(&[]));
        assert!(!is_returned(&[("x-delivery-count", 0)]));
        assert!(is_returned(&[("x-delivery-count", 1)]));
    }

    /// Not recorded: they follow the source of 4.3.5.
    #[test]
    fn the_headers_of_4_3_show_a_return_though_a_nack_is_no_failed_delivery() {
        assert!(is_returned(&[("x-acquired-count", 1)]));
        assert!(is_returned(&[
            ("x-acquired-count", 2),
            ("x-delivery-count", 0)
        ]));
        assert!(is_returned(&[
            ("x-acquired-count", 2),
            ("x-delivery-count", 1)
        ]));
        assert!(!is_returned(&[("x-acquired-count", 0)]));
    }
}
