//! The site's addresses, and the parameters in them.
//!
//! A queue's name is always a parameter: in a path, browsers would rewrite a name such as `..`.

use std::collections::BTreeMap;
use std::str::FromStr;

use form_urlencoded::Serializer;

use crate::Uuid;
use crate::state::{Section, Serial};

/// A section's name in addresses and in the style sheet.
pub(super) fn slug(section: Section) -> &'static str {
    match section {
        Section::Pending => "pending",
        Section::InFlight => "in-flight",
        Section::Scheduled => "scheduled",
        Section::Dead => "dead",
        Section::Succeeded => "succeeded",
    }
}

pub(super) fn to(path: &str, params: &[(&str, impl AsRef<str>)]) -> String {
    let query = Serializer::new(String::new()).extend_pairs(params).finish();
    format!("{path}?{query}")
}

pub(super) fn queue(name: &str, section: Section) -> String {
    to("/queue", &[("name", name), ("show", slug(section))])
}

pub(super) fn job(id: Uuid) -> String {
    format!("/job?id={id}")
}

pub(super) fn payload(id: Uuid, serial: Serial) -> String {
    format!("/payload?id={id}&message={}", serial.0)
}

/// Those of a request's address and of its form.
pub(super) struct Params(BTreeMap<String, String>);

impl Params {
    pub fn parse(query: &str, form: &[u8]) -> Self {
        let pairs = form_urlencoded::parse(query.as_bytes()).chain(form_urlencoded::parse(form));
        Self(
            pairs
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        )
    }

    /// Empty if it is missing.
    pub fn get(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn parsed<T: FromStr>(&self, name: &str) -> Option<T> {
        self.get(name).parse().ok()
    }

    pub fn section(&self) -> Section {
        let named = Section::ALL
            .into_iter()
            .find(|&each| slug(each) == self.get("show"));
        named.unwrap_or(Section::Pending)
    }

    /// From 1.
    pub fn page(&self) -> usize {
        self.parsed("page").unwrap_or(1).max(1)
    }
}
