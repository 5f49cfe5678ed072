//! The contract, written once and run on six executors.

/// Makes a module of six tests from each `async fn`.
macro_rules! on_every_executor {
    ($(async fn $name:ident() $body:block)*) => {$(
        async fn $name() $body

        mod $name {
            use crate::support::in_time;

            #[cfg(feature = "tokio")]
            #[test]
            fn on_paused_tokio() {
                crate::support::paused_runtime().block_on(in_time(super::$name()));
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn on_multi_thread_tokio() {
                tokio::spawn(in_time(super::$name())).await.unwrap();
            }

            #[test]
            fn on_async_std() {
                async_std::task::block_on(in_time(super::$name()));
            }

            #[test]
            fn on_smol() {
                smol::block_on(in_time(super::$name()));
            }

            #[test]
            fn in_a_paused_runtime() {
                crate::support::block_on(membroker::runtime::paused(super::$name()));
            }

            #[test]
            fn on_block_on() {
                futures::executor::block_on(in_time(super::$name()));
            }
        }
    )*};
}

mod closing;
mod delays;
mod dispatch;
mod queues;
mod settling;
mod yielding;
