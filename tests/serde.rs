//! The stored form of `Envelope` and `QueueConfig`.
//!
//! The literals are data that backends have stored. A new version adds its own, and these must
//! still be read.

use std::fmt::Debug;

use membroker::{Envelope, QueueConfig, Uuid};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const ID: &[u8; 16] = b"0123456789abcdef";

fn envelope() -> Envelope {
    let mut envelope = Envelope::new("emails", "hi")
        .with_id(Uuid::from_bytes(*ID))
        .with_priority(5)
        .with_header("k", "v");
    (envelope.attempt, envelope.deferrals) = (300, 2);
    envelope
}

struct Stored<'a> {
    json: &'a str,
    postcard: &'a [u8],
    message_pack: &'a [u8],
}

#[track_caller]
fn assert_stored_as<T: Serialize + DeserializeOwned + PartialEq + Debug>(value: T, stored: Stored) {
    assert_eq!(serde_json::to_string(&value).unwrap(), stored.json);
    assert_eq!(postcard::to_allocvec(&value).unwrap(), stored.postcard);
    assert_eq!(rmp_serde::to_vec(&value).unwrap(), stored.message_pack);
    assert_eq!(serde_json::from_str::<T>(stored.json).unwrap(), value);
    assert_eq!(postcard::from_bytes::<T>(stored.postcard).unwrap(), value);
    assert_eq!(
        rmp_serde::from_slice::<T>(stored.message_pack).unwrap(),
        value
    );
}

#[test]
fn version_1_of_an_envelope_is_fixed() {
    let stored = Stored {
        json: concat!(
            r#"{"v1":{"id":"30313233-3435-3637-3839-616263646566","queue":"emails","payload":"hi","#,
            r#""attempt":300,"deferrals":2,"priority":5,"headers":{"k":"v"}}}"#
        ),
        postcard: b"\x00\x100123456789abcdef\x06emails\x02hi\xac\x02\x02\x05\x01\x01k\x01v",
        message_pack:
            b"\x81\xa2v1\x97\xc4\x100123456789abcdef\xa6emails\xc4\x02hi\xcd\x01\x2c\x02\x05\x81\xa1k\xa1v",
    };
    assert_stored_as(envelope(), stored);
}

#[test]
fn version_1_of_a_queue_config_is_fixed() {
    let stored = Stored {
        json: r#"{"v1":{"name":"pay","prefetch":300,"max_priority":0,"replicated":true}}"#,
        postcard: b"\x00\x03pay\xac\x02\x00\x01",
        message_pack: b"\x81\xa2v1\x94\xa3pay\xcd\x01\x2c\x00\xc3",
    };
    assert_stored_as(
        QueueConfig::new("pay").with_prefetch(300).replicated(),
        stored,
    );
}

#[test]
fn a_payload_that_is_not_utf_8_is_numbers_in_a_text_format() {
    let envelope = envelope().with_payload(vec![0, 255]);
    let json = serde_json::to_string(&envelope).unwrap();
    assert!(json.contains(r#""payload":[0,255]"#), "{json}");
    assert_eq!(serde_json::from_str::<Envelope>(&json).unwrap(), envelope);
}

#[test]
fn a_binary_format_spends_one_byte_on_each_byte_of_payload() {
    let envelope = envelope().with_payload(vec![255; 100_000]);
    assert_eq!(postcard::to_allocvec(&envelope).unwrap().len(), 100_037);
    assert_eq!(rmp_serde::to_vec(&envelope).unwrap().len(), 100_045);
}

#[test]
fn any_envelope_comes_back_as_it_was_even_past_the_limits() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    #[serde(tag = "kind")]
    enum Tagged {
        Job { envelope: Envelope },
    }

    for payload in [Vec::new(), "\0é\"\n".into(), Vec::from_iter(0..=255)] {
        let mut envelope = Envelope::new("", payload).with_header("", "\0");
        (envelope.attempt, envelope.deferrals, envelope.priority) = (u32::MAX, u32::MAX, u8::MAX);
        let bytes = postcard::to_allocvec(&envelope).unwrap();
        assert_eq!(postcard::from_bytes::<Envelope>(&bytes).unwrap(), envelope);

        let tagged = Tagged::Job { envelope };
        let json = serde_json::to_vec(&tagged).unwrap();
        assert_eq!(
            serde_json::from_reader::<_, Tagged>(&*json).unwrap(),
            tagged
        );
        let bytes = rmp_serde::to_vec_named(&tagged).unwrap();
        assert_eq!(rmp_serde::from_read::<_, Tagged>(&*bytes).unwrap(), tagged);
    }
}

#[test]
fn a_later_version_or_a_damaged_value_is_an_error_that_names_the_cause() {
    let json = serde_json::to_string(&envelope()).unwrap();
    for (from, to, cause) in [
        ("v1", "v2", "unknown variant `v2`, expected `v1`"),
        (r#""attempt":300,"#, "", "missing field `attempt`"),
        (r#""hi""#, "7", "expected a payload"),
        (r#""hi""#, "[256]", "integer `256`"),
    ] {
        let error = serde_json::from_str::<Envelope>(&json.replace(from, to)).unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }

    let mut bytes = postcard::to_allocvec(&envelope()).unwrap();
    for length in 0..bytes.len() {
        assert!(postcard::from_bytes::<Envelope>(&bytes[..length]).is_err());
    }
    bytes[0] = 1;
    assert!(postcard::from_bytes::<Envelope>(&bytes).is_err());
}
