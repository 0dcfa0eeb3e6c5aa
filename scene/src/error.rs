//! What is wrong with a scene, and where.

use std::fmt::{self, Display};
use std::ops::RangeInclusive;
use std::path::PathBuf;

/// Why a scene was refused. It displays with the line of the file that is at fault.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SceneError {
    /// The key at fault, such as `source[0].position`; empty if it is the scene as a whole.
    pub key: String,
    /// The cause and the remedy.
    pub message: String,
    /// The scene's file.
    pub file: Option<PathBuf>,
    pub(crate) place: Option<Box<Place>>,
}

/// A run of characters in one line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub line: usize,
    pub column: usize,
    pub width: usize,
    pub text: String,
}

impl SceneError {
    pub(crate) fn new(key: impl Display, message: impl Display) -> Self {
        Self { key: key.to_string(), message: message.to_string(), ..Self::default() }
    }

    /// The line of the file, counted from 1.
    pub fn line(&self) -> Option<usize> {
        self.place.as_ref().map(|place| place.line)
    }

    /// The same error, as seen from the table that holds the one it was found in.
    pub(crate) fn inside(self, table: impl Display) -> Self {
        let dot = if self.key.is_empty() || self.key.starts_with('[') { "" } else { "." };
        Self { key: format!("{table}{dot}{}", self.key), ..self }
    }
}

impl Display for SceneError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// The characters of a long line that are shown to either side of the place.
        const CONTEXT: usize = 50;
        match (&self.file, &self.place) {
            (Some(file), Some(place)) => {
                write!(f, "{}:{}:{}: ", file.display(), place.line, place.column + 1)?
            }
            (Some(file), None) => write!(f, "{}: ", file.display())?,
            (None, _) => {}
        }
        if !self.key.is_empty() {
            write!(f, "{}: ", self.key)?;
        }
        f.write_str(&self.message)?;
        let Some(Place { line, column, width, text }) = self.place.as_deref() else {
            return Ok(());
        };
        let skipped = column.saturating_sub(CONTEXT);
        let blank = |c: char| if c.is_control() { ' ' } else { c };
        let text: String = text.chars().skip(skipped).take(2 * CONTEXT).map(blank).collect();
        let marks = "^".repeat((*width).clamp(1, CONTEXT));
        write!(f, "\n{line:>5} | {text}\n      | {:indent$}{marks}", "", indent = column - skipped)
    }
}

impl std::error::Error for SceneError {}

impl From<pinna_engine::Error> for SceneError {
    fn from(error: pinna_engine::Error) -> Self {
        Self::new("", error)
    }
}

/// Names the key that a result belongs to.
pub(crate) trait AtKey<T> {
    fn at(self, key: impl Display) -> Result<T, SceneError>;
}

impl<T, E: Display> AtKey<T> for Result<T, E> {
    fn at(self, key: impl Display) -> Result<T, SceneError> {
        self.map_err(|error| SceneError::new(key, error))
    }
}

/// Refuses a value outside its range, and so one that is not a number.
pub(crate) fn within<T>(key: &str, value: T, range: RangeInclusive<T>) -> Result<T, SceneError>
where
    T: PartialOrd + Display,
{
    let message = || format!("must be from {} to {}, not {value}", range.start(), range.end());
    if range.contains(&value) { Ok(value) } else { Err(SceneError::new(key, message())) }
}

/// Refuses the first of the keys that is given, since it would have no effect.
pub(crate) fn unused(keys: &[(&str, bool)], why: &str) -> Result<(), SceneError> {
    let given = keys.iter().find(|(_, is_given)| *is_given);
    given.map_or(Ok(()), |(key, _)| {
        Err(SceneError::new(key, format!("has no effect {why}; remove it")))
    })
}

/// "did you mean ...?" for the known name nearest to a wrong one, or else the list of them all.
pub(crate) fn suggest(wrong: &str, known: &[&str]) -> String {
    let wrong = wrong.to_lowercase();
    let likeness = |name: &str| strsim::jaro_winkler(&wrong, name);
    let nearest = known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let all = format!("choose from {}", known.join(", "));
    match nearest {
        Some(name) if likeness(name) > 0.85 => format!("did you mean `{name}`?"),
        Some(name) if likeness(name) > 0.6 => format!("did you mean `{name}`? Otherwise {all}"),
        Some(_) => all,
        None => "there are none".to_owned(),
    }
}
