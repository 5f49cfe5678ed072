//! Points, schedules, and the text that replays one.
//!
//! The text is `none`, or mishaps joined by commas, each as `process:action:subject:count:mishap`.
//! A lasting mishap is followed by its length, as in `slow-45m`.
//! Then may come `,back-off` and `,long-quiet`, for the settings under which the run failed.
//! In a name, each byte of a character that a shell or this format could misread is written `%xx`.
//! In the name of a request, which has many, a space is written `+`.

use std::fmt::Write;
use std::time::Duration;

use super::action::Action;
use super::description::Effect;
use super::mishap::Mishap;
use super::scene::Scene;
use super::site::{SiteId, Sites};
use super::world::World;
use crate::queue::MAX_BROKER_DELAY;
use crate::support::text::excerpt;

const EMPTY: &str = "none";
const BACK_OFF: &str = ",back-off";
const LONG_QUIET: &str = ",long-quiet";
/// Longest first.
const UNITS: [(&str, Duration); 5] = [
    ("h", Duration::from_secs(3_600)),
    ("m", Duration::from_secs(60)),
    ("s", Duration::from_secs(1)),
    ("ms", Duration::from_millis(1)),
    ("ns", Duration::from_nanos(1)),
];

/// The `count`th time that a site is reached in a run, from 1 and across restarts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Point {
    pub site: SiteId,
    pub count: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Planned {
    pub point: Point,
    pub mishap: Mishap,
    /// How long it lasts, if it takes any time.
    pub length: Duration,
}

impl Planned {
    pub fn effect(&self, sites: &Sites) -> Effect {
        let effect = self.mishap.effect_at(sites.get(self.point.site).action);
        effect.expect("a mishap is planned only where it can strike")
    }

    pub fn scene<'a>(&self, sites: &'a Sites, world: World) -> Scene<'a> {
        Scene {
            sites,
            site: sites.get(self.point.site),
            count: self.point.count,
            length: self.length,
            world,
        }
    }
}

/// What the text of a schedule says beside its mishaps.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Marks {
    /// A supervisor waited longer than a second.
    pub backs_off: bool,
    /// The run fails only if `finish` waits for a long quiet.
    pub has_long_quiet: bool,
}

impl Marks {
    /// Takes them off the end of `text`.
    pub fn strip(text: &mut &str) -> Self {
        *text = text.trim();
        let mut strip = |mark| text.strip_suffix(mark).map(|rest| *text = rest).is_some();
        Self {
            has_long_quiet: strip(LONG_QUIET),
            backs_off: strip(BACK_OFF),
        }
    }

    pub fn text(self) -> String {
        let back_off = if self.backs_off { BACK_OFF } else { "" };
        let long_quiet = if self.has_long_quiet { LONG_QUIET } else { "" };
        format!("{back_off}{long_quiet}")
    }
}

pub(super) fn format(schedule: &[Planned], sites: &Sites) -> String {
    if schedule.is_empty() {
        return EMPTY.to_owned();
    }
    let entry = |planned: &Planned| {
        let site = sites.get(planned.point.site);
        let (process, mut subject) = (escape(&site.process), escape(&site.subject));
        if site.action == Action::Request {
            subject = subject.replace("%20", "+");
        }
        let (action, count, mishap) = (
            site.action.name(),
            planned.point.count,
            planned.mishap.name(),
        );
        let length = (planned.mishap.any_length()).map(|_| format_length(planned.length));
        format!(
            "{process}:{action}:{subject}:{count}:{mishap}{}",
            length.unwrap_or_default()
        )
    };
    Vec::from_iter(schedule.iter().map(entry)).join(",")
}

fn format_length(length: Duration) -> String {
    let divides = |(_, unit): &(&str, Duration)| length.as_nanos() % unit.as_nanos() == 0;
    let (name, unit) = UNITS.into_iter().find(divides).expect("a nanosecond does");
    format!("-{}{name}", length.as_nanos() / unit.as_nanos())
}

fn parse_length(text: &str) -> Option<Duration> {
    let (number, name) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let (_, unit) = UNITS.into_iter().find(|(each, _)| *each == name)?;
    let nanos = number
        .parse::<u64>()
        .ok()?
        .checked_mul(unit.as_nanos() as u64)?;
    Some(Duration::from_nanos(nanos)).filter(|&length| length <= MAX_BROKER_DELAY)
}

/// `lasting` serves where the text gives no length. The error says what is wrong with the text.
pub(super) fn parse(
    text: &str,
    lasting: Duration,
    sites: &mut Sites,
) -> Result<Vec<Planned>, String> {
    let mut schedule: Vec<Planned> = Vec::new();
    if text.trim() == EMPTY {
        return Ok(schedule);
    }
    for entry in text.trim().split(',') {
        let about = |problem| format!("in `{}`, {problem}", excerpt(entry, 200));
        let planned = parse_entry(entry, lasting, sites).map_err(about)?;
        if schedule
            .iter()
            .any(|earlier| earlier.point == planned.point)
        {
            return Err(about("the point has a mishap already".to_owned()));
        }
        if sites.get(planned.point.site).action == Action::Start && !schedule.is_empty() {
            return Err(about("a mishap at a start must be the first".to_owned()));
        }
        schedule.push(planned);
    }
    Ok(schedule)
}

fn parse_entry(entry: &str, lasting: Duration, sites: &mut Sites) -> Result<Planned, String> {
    let [process, action, subject, count, mishap] = Vec::from_iter(entry.split(':'))[..] else {
        return Err("there should be five parts: process:action:subject:count:mishap".to_owned());
    };
    let action = choose("action", action, Action::ALL, Action::name)?;
    let (mishap, length) = match mishap.rsplit_once('-') {
        Some((name, rest)) if rest.starts_with(|c: char| c.is_ascii_digit()) => (name, Some(rest)),
        _ => (mishap, None),
    };
    let possible = Vec::from_iter(Mishap::at(action).map(|(mishap, _)| mishap));
    let mishap = choose("mishap", mishap, &possible, Mishap::name)?;
    let length = match length {
        None => mishap.usual_length(lasting),
        Some(_) if mishap.any_length().is_none() => {
            return Err("this mishap takes no length".into());
        }
        Some(text) => parse_length(text)
            .ok_or("the length should be like 90s, 45m or 2h, and at most 365 days")?,
    };
    let count = count.parse().ok().filter(|&count| count > 0);
    let count = count.ok_or("the count should be a number from 1")?;
    let subject = match action {
        Action::Request => unescape(&subject.replace('+', " "))?,
        _ => unescape(subject)?,
    };
    let site = sites.id(&unescape(process)?, action, &subject);
    Ok(Planned {
        point: Point { site, count },
        mishap,
        length,
    })
}

fn choose<T: Copy>(
    what: &str,
    text: &str,
    all: &[T],
    name: fn(T) -> &'static str,
) -> Result<T, String> {
    all.iter()
        .copied()
        .find(|&each| name(each) == text)
        .ok_or_else(|| {
            let names = Vec::from_iter(all.iter().copied().map(name));
            format!("the {what} should be one of: {}", names.join(", "))
        })
}

fn escape(name: &str) -> String {
    let mut text = String::new();
    for character in name.chars() {
        if character.is_alphanumeric() || "-_./".contains(character) {
            text.push(character);
        } else {
            for byte in character.to_string().bytes() {
                let _ = write!(text, "%{byte:02x}");
            }
        }
    }
    text
}

fn unescape(text: &str) -> Result<String, String> {
    const PROBLEM: &str = "each `%` should start a byte of UTF-8, in two hex digits";
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let (hex, rest) = piece.split_at_checked(2).ok_or(PROBLEM)?;
        bytes.push(u8::from_str_radix(hex, 16).map_err(|_| PROBLEM)?);
        bytes.extend(rest.bytes());
    }
    Ok(String::from_utf8(bytes).map_err(|_| PROBLEM)?)
}
