use std::fmt;

use membroker::BoxedError;

pub const JOBS: &str = "jobs";
/// It never drains, so it is kept apart from the queue that tests wait for.
pub const NIGHTLY: &str = "nightly";

/// A job, whose payload is a few words.
#[derive(Clone, Copy, Debug)]
pub enum Task {
    Charge { order: i32 },
    RefreshFrontPage,
    Nightly { day: i32 },
    Remind { order: i32 },
}

impl Task {
    pub fn queue(self) -> &'static str {
        match self {
            Self::Nightly { .. } => NIGHTLY,
            _ => JOBS,
        }
    }

    pub fn decode(payload: &[u8]) -> Result<Self, BoxedError> {
        let text = std::str::from_utf8(payload)?;
        Ok(match text.split_once(' ') {
            Some(("charge", order)) => Self::Charge {
                order: order.parse()?,
            },
            Some(("refresh", "front page")) => Self::RefreshFrontPage,
            Some(("nightly", day)) => Self::Nightly { day: day.parse()? },
            Some(("remind", order)) => Self::Remind {
                order: order.parse()?,
            },
            _ => return Err(format!("{text:?} is no known job").into()),
        })
    }
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Charge { order } => write!(f, "charge {order}"),
            Self::RefreshFrontPage => f.write_str("refresh front page"),
            Self::Nightly { day } => write!(f, "nightly {day}"),
            Self::Remind { order } => write!(f, "remind {order}"),
        }
    }
}
