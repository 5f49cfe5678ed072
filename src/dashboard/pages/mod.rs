//! The pages. `html!` escapes all that is put into it, and nothing here bypasses that.

mod dialogs;
mod frame;
mod job;
mod overview;
mod page;
mod paging;
mod parts;
mod payload;
mod plot;
mod queue;
mod results;
mod scene;
mod timeline;
mod troubles;

pub(super) use self::frame::frame;
pub(super) use self::job::job;
pub(super) use self::overview::overview;
pub(super) use self::page::Page;
pub(super) use self::queue::queue;
pub(super) use self::results::search;
pub(super) use self::scene::Scene;
