/// What a scenario's processes talk to, beside the broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum World {
    /// Test doubles.
    InMemory,
    /// Real servers, with each call wrapped as an effect.
    RealIo,
    /// Real servers, behind proxies.
    Proxied,
}

impl World {
    /// Whether real timing can make one run differ from the next.
    pub fn is_real(self) -> bool {
        self != Self::InMemory
    }
}
