//! The dashboard, over HTTP. `.ci/dashboard` tests what needs a browser.

mod actions;
mod background;
mod client;
mod failing;
mod form;
mod guards;
mod jobs;
mod lifetime;
mod queues;
mod search;
mod troubles;
