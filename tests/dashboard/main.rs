//! The dashboard, over HTTP. `.ci/dashboard` tests what needs a browser.

mod actions;
mod client;
mod form;
mod guards;
mod jobs;
mod lifetime;
mod queues;
mod search;
mod troubles;
