//! Looks a setting up in the environment, then in `.env`, and says where a bad one stands.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use anyhow::Result;
use regex::Regex;

use super::dotenv::{self, Assignment};
use super::misplaced;
use crate::domain::Failure;

/// A value, or what was expected. It never repeats the text, which may be a misplaced key.
pub type SettingValue<T> = Result<T, String>;

/// What other tools call our settings.
const ELSEWHERE: [(&str, &[&str]); 5] = [
    ("LLM_PROVIDER", &["PROVIDER", "MODEL_PROVIDER", "AGORA_PROVIDER"]),
    (
        "LLM_MODEL",
        &[
            "MODEL",
            "OPENROUTER_MODEL",
            "OPENAI_MODEL",
            "ANTHROPIC_MODEL",
            "GEMINI_MODEL",
            "AGORA_MODEL",
        ],
    ),
    ("OPENROUTER_API_KEY", &["OPENROUTER_KEY", "OPENROUTER_TOKEN"]),
    ("GEMINI_API_KEY", &["GOOGLE_API_KEY"]),
    (
        "LLM_BASE_URL",
        &["OPENROUTER_URL", "OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL"],
    ),
];

pub struct Variables {
    environment: BTreeMap<String, String>,
    file: PathBuf,
    assignments: BTreeMap<String, Assignment>,
    /// Every name asked for, so that no second list of the settings has to be kept.
    known: RefCell<BTreeSet<String>>,
}

impl Variables {
    pub fn load(file: &Path, environment: BTreeMap<String, String>) -> Result<Self> {
        // A folder called `.env` is a Python virtual environment.
        let present = file.symlink_metadata().is_ok() && !file.is_dir();
        let text =
            if present { super::read_text(file, super::MAX_FILE_BYTES)? } else { String::new() };
        let assignments = dotenv::parse(&text, &environment).map_err(|line| {
            let file = file.display();
            Failure::usage(format!("{file}:{line}: expected NAME=value, or a comment after #"))
        })?;
        Ok(Self { environment, file: file.to_owned(), assignments, known: RefCell::default() })
    }

    /// The setting, or `None` where it is unset or empty.
    pub fn get<T>(&self, name: &str, parse: impl Fn(&str) -> SettingValue<T>) -> Result<Option<T>> {
        self.known.borrow_mut().insert(name.to_owned());
        let (place, value) = match (self.inherited(name), self.assignments.get(name)) {
            (Some(value), _) => ("in the environment".to_owned(), Ok(value.to_owned())),
            (None, Some(Assignment { line, value, .. })) => {
                (format!("{}:{line}", self.file.display()), value.clone())
            }
            (None, None) => return Ok(None),
        };
        let parsed = value.and_then(|value| match value.trim() {
            "" => Ok(None),
            value if value.contains(is_invisible) => {
                Err("holds a control character or an invisible one; type it again".to_owned())
            }
            value => parse(value).map(Some).map_err(|expected| format!("must be {expected}")),
        });
        parsed.map_err(|why| Failure::usage(format!("{place}: {name} {why}")))
    }

    /// Whether the setting has a value, valid or not.
    pub fn is_set(&self, name: &str) -> bool {
        !matches!(self.get(name, |_| Ok(())), Ok(None))
    }

    /// A variable of the process itself, such as `HOME`.
    pub fn inherited(&self, name: &str) -> Option<&str> {
        self.environment.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    /// A warning for each line of the file that does not do what its author will have meant.
    pub fn near_misses(&self) -> Vec<String> {
        let known = self.known.borrow();
        let warnings = self.assignments.iter().filter_map(|(name, assignment)| {
            let slip = if known.contains(name) {
                format!("{name} is empty, which takes back line {}", assignment.cancels?)
            } else {
                format!("{name} is not a setting; did you mean {}?", self.meant_by(name, &known)?)
            };
            Some(format!("{}:{}: {slip}", self.file.display(), assignment.line))
        });
        warnings.chain(self.unread_files(&known)).take(20).collect()
    }

    /// Names each file that is like `.env` and has a setting that is set nowhere else. A checkout's
    /// own `.env.local` has none, and so is passed over.
    fn unread_files(&self, known: &BTreeSet<String>) -> Vec<String> {
        let is_set = |assignments: &BTreeMap<String, Assignment>, name: &str| {
            assignments.get(name).is_some_and(|it| it.value.as_deref() != Ok(""))
        };
        let warning = |(file, text): (PathBuf, String)| {
            let theirs = dotenv::parse(&text, &self.environment).ok()?;
            let name = known.iter().find(|name| {
                is_set(&theirs, name)
                    && !is_set(&self.assignments, name)
                    && self.inherited(name).is_none()
            })?;
            Some(format!("{}, so its {name} has no effect", misplaced::not_read(&file, &self.file)))
        };
        misplaced::like_settings(&self.file).into_iter().filter_map(warning).collect()
    }

    fn meant_by<'a>(&self, name: &str, known: &'a BTreeSet<String>) -> Option<&'a str> {
        if let Some((ours, _)) = ELSEWHERE.iter().find(|(_, theirs)| theirs.contains(&name)) {
            // With ours set too, that line is for another tool.
            let is_set = self.inherited(ours).is_some()
                || self.assignments.get(*ours).is_some_and(|it| it.value.as_deref() != Ok(""));
            return (!is_set).then_some(ours);
        }
        let distance = |other: &str| {
            let cut_short = name.len() > 8 && other.starts_with(name);
            // Far cheaper than the distance, which matters in a file of thousands of names.
            let is_far = || name.chars().filter(|letter| !other.contains(*letter)).nth(2).is_some();
            match name.len().abs_diff(other.len()) {
                _ if cut_short => 2,
                0..=2 if !is_far() => strsim::osa_distance(name, other),
                _ => usize::MAX,
            }
        };
        let near = known.iter().filter(|other| name.len() < 50 && distance(other) <= 2);
        near.min_by_key(|other| distance(other)).map(String::as_str)
    }
}

/// Text copied from a web page can bring zero-width characters along.
fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2060}' | '\u{feff}')
}

pub fn word(text: &str) -> SettingValue<String> {
    let single = !text.contains(char::is_whitespace);
    single.then(|| text.to_owned()).ok_or_else(|| "one word, with no spaces".to_owned())
}

pub fn switch(text: &str) -> SettingValue<bool> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("true or false".to_owned()),
    }
}

/// A whole number, whose thousands may be grouped.
pub fn whole<T>(range: RangeInclusive<T>) -> impl Fn(&str) -> SettingValue<T>
where
    T: std::str::FromStr + PartialOrd + Display,
{
    static WHOLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^\+?([0-9]+|[1-9][0-9]{0,2}(?:[,_\s][0-9]{3})+)(?:\.00?)?$")
            .expect("a valid pattern")
    });
    move |text| {
        let digits = WHOLE.captures(text).map(|c| c[1].replace(|c: char| !c.is_ascii_digit(), ""));
        let number = digits.and_then(|digits| digits.parse::<T>().ok());
        number
            .filter(|number| range.contains(number))
            .ok_or_else(|| format!("a whole number from {} to {}", range.start(), range.end()))
    }
}

/// A number from zero to `max`. A comma is refused: `1,500` has two readings.
pub fn decimal(max: f64) -> impl Fn(&str) -> SettingValue<f64> {
    move |text| {
        let number = text.parse::<f64>().ok().filter(|number| (0.0..=max).contains(number));
        number.map(f64::abs).ok_or_else(|| format!("a number from 0 to {max}, written like 1.5"))
    }
}

pub fn dollars(text: &str) -> SettingValue<f64> {
    decimal(1e9)(text.strip_prefix('$').unwrap_or(text))
}

/// Seconds, or a time with its unit. Bounded, so that adding it to a clock cannot overflow.
pub fn duration(text: &str) -> SettingValue<Duration> {
    const LONGEST: Duration = Duration::from_secs(30 * 24 * 3600);
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .or_else(|| humantime::parse_duration(&text.to_lowercase()).ok())
        .filter(|time| !time.is_zero() && *time <= LONGEST)
        .ok_or_else(|| {
            "a number of seconds, or a time such as 5m, above 0 and within 30 days".into()
        })
}
