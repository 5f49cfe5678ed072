//! Cutting a list into pages.

use std::ops::Range;

use maud::{Markup, html};

use crate::dashboard::words::number;

const PAGE_SIZE: usize = 50;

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
        let Range { start, end } = self.positions();
        let last = self.total.div_ceil(PAGE_SIZE);
        html! {
            @if last > 1 {
                nav.pager #pager aria-label="Pages" {
                    span { (number(start + 1)) " to " (number(end)) " of " (number(self.total)) }
                    (self.link(address, "First", 1))
                    (self.link(address, "Previous", self.page - 1))
                    (self.link(address, "Next", self.page + 1))
                    (self.link(address, "Last", last))
                }
            }
        }
    }

    fn link(&self, address: &str, label: &str, page: usize) -> Markup {
        let leads_on = page != self.page && Self::new(page, self.total).page == page;
        let href = leads_on.then(|| format!("{address}&page={page}"));
        html! { a.button.small href=[href] { (label) } }
    }
}
