//! A first-in, first-out line that can also be left from the middle in constant time.

use slotmap::SlotMap;

slotmap::new_key_type! {
    /// Where an entry stands, for leaving early.
    pub(super) struct Seat;
}

struct Link<T> {
    value: T,
    ahead: Option<Seat>,
    behind: Option<Seat>,
}

pub(super) struct Rotation<T> {
    links: SlotMap<Seat, Link<T>>,
    first: Option<Seat>,
    last: Option<Seat>,
}

impl<T> Rotation<T> {
    pub fn new() -> Self {
        Self {
            links: SlotMap::with_key(),
            first: None,
            last: None,
        }
    }

    pub fn first(&self) -> Option<Seat> {
        self.first
    }

    pub fn join(&mut self, value: T) -> Seat {
        let seat = self.links.insert(Link {
            value,
            ahead: self.last,
            behind: None,
        });
        match self.last.replace(seat) {
            Some(ahead) => self.links[ahead].behind = Some(seat),
            None => self.first = Some(seat),
        }
        seat
    }

    pub fn leave(&mut self, seat: Seat) -> T {
        let link = self.links.remove(seat).expect("a seat is left only once");
        match link.ahead {
            Some(ahead) => self.links[ahead].behind = link.behind,
            None => self.first = link.behind,
        }
        match link.behind {
            Some(behind) => self.links[behind].ahead = link.ahead,
            None => self.last = link.ahead,
        }
        link.value
    }
}
