//! Cutting a list into pages.

use std::ops::Range;

use maud::{Markup, html};

use super::words::number;

pub const PAGE_SIZE: usize = 50;

pub struct Paging {
    /// From 1.
    page: usize,
    total: usize,
}

impl Paging {
    /// A list that has shrunk below the page that is asked for shows its last one.
    pub fn new(page: usize, total: usize) -> Self {
        let page = page.min(total.div_ceil(PAGE_SIZE)).max(1);
        Self { page, total }
    }

    pub fn positions(&self) -> Range<usize> {
        (self.page - 1) * PAGE_SIZE..self.total.min(self.page * PAGE_SIZE)
    }

    /// `address` ends in a query, to which the page is added.
    pub fn links(&self, address: &str) -> Markup {
        let last = self.total.div_ceil(PAGE_SIZE);
        html! {
            @if last > 1 {
                nav.pager #pager aria-label="Pages" {
                    span { (self.span()) " of " (number(self.total)) }
                    (self.link(address, "First", 1))
                    (self.neighbours(address))
                    (self.link(address, "Last", last))
                }
            }
        }
    }

    /// For a list that has been read only as far as the start of the next page.
    pub fn open_ended_links(&self, address: &str) -> Markup {
        html! {
            @if self.total > PAGE_SIZE {
                nav.pager #pager aria-label="Pages" { span { (self.span()) } (self.neighbours(address)) }
            }
        }
    }

    fn span(&self) -> String {
        let Range { start, end } = self.positions();
        format!("{} to {}", number(start + 1), number(end))
    }

    fn neighbours(&self, address: &str) -> Markup {
        html! {
            (self.link(address, "Previous", self.page - 1))
            (self.link(address, "Next", self.page + 1))
        }
    }

    fn link(&self, address: &str, label: &str, page: usize) -> Markup {
        let leads_on = page != self.page && Self::new(page, self.total).page == page;
        let href = leads_on.then(|| format!("{address}&page={page}"));
        html! { a.button.small href=[href] { (label) } }
    }
}
