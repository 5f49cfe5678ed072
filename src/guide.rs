//! The guides. They exist only in the documentation.
//!
//! Start with [`testing`], and go on to [`exploring`].

/// Each guide ends with the targets of its links, as files. Rustdoc takes the first target that it
/// sees for a label, so those in `guide_links.md` replace them.
macro_rules! guides {
    ($($(#[$attribute:meta])* $name:ident: $file:literal,)*) => {$(
        $(#[$attribute])*
        #[doc = include_str!("guide_links.md")]
        #[doc = include_str!($file)]
        pub mod $name {}
    )*};
}

guides! {
    #[cfg(any(not(doctest), all(feature = "json", feature = "tokio")))]
    testing: "../docs/testing.md",
    #[cfg(any(not(doctest), feature = "tokio"))]
    faults: "../docs/faults.md",
    exploring: "../docs/exploring.md",
    // Its code needs sqlx, so `tests/servers` runs it.
    #[cfg(not(doctest))]
    services: "../docs/services.md",
    #[cfg(any(not(doctest), all(feature = "dashboard", feature = "tokio")))]
    local_development: "../docs/local-development.md",
    workers: "../docs/workers.md",
    runtimes: "../docs/runtimes.md",
    rabbitmq: "../docs/rabbitmq.md",
    rabbitmq_format: "../docs/rabbitmq-format.md",
    #[cfg(any(not(doctest), all(feature = "conformance", feature = "tokio")))]
    backends: "../docs/backends.md",
}

#[cfg(all(doctest, feature = "tokio"))]
#[doc = include_str!("../README.md")]
struct Readme;
