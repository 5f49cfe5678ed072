//! Rules most texts out before they are folded, which takes several times as long.

use std::cmp::Reverse;

use memchr::memchr;
use memchr::memmem::Finder;

use super::fold::letter;

/// Each costs a pass over the text, if the earlier ones are there.
const WORDS_TRIED: usize = 8;

#[derive(Clone)]
pub struct Sieve {
    /// Runs of the query that a match can differ from in ASCII case alone. Longest first.
    words: Vec<Finder<'static>>,
    goes_beyond_ascii: bool,
    lowercase: Vec<u8>,
}

impl Sieve {
    pub fn new(query: &str) -> Self {
        let letters = String::from_iter(query.chars().map(|each| letter(each).unwrap_or(' ')));
        // These three are also what `İ`, `ſ` and the sign for kelvins fold to.
        let is_sure = |each: char| each.is_ascii_alphanumeric() && !matches!(each, 'i' | 's' | 'k');
        let words = letters.split(|each| !is_sure(each));
        let mut words = Vec::from_iter(words.filter(|word| !word.is_empty()));
        words.sort_by_key(|word| Reverse(word.len()));
        words.truncate(WORDS_TRIED);
        Self {
            words: Vec::from_iter(words.iter().map(|word| Finder::new(word).into_owned())),
            goes_beyond_ascii: !letters.is_ascii(),
            lowercase: Vec::new(),
        }
    }

    pub fn lets_through(&mut self, text: &[u8]) -> bool {
        if self.goes_beyond_ascii && text.is_ascii() && memchr(b'\\', text).is_none() {
            return false;
        }
        self.lowercase.clear();
        (self.lowercase).extend(text.iter().map(u8::to_ascii_lowercase));
        (self.words.iter()).all(|word| word.find(&self.lowercase).is_some())
    }
}
