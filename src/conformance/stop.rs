/// Why a case did not pass.
pub(super) enum Stop {
    Mismatch {
        expected: String,
        came: String,
    },
    /// What the harness cannot do.
    Unsupported(&'static str),
}

impl Stop {
    pub fn mismatch(expected: impl Into<String>, came: impl Into<String>) -> Self {
        let (expected, came) = (expected.into(), came.into());
        Self::Mismatch { expected, came }
    }
}

pub(super) type Checked<T = ()> = Result<T, Stop>;
