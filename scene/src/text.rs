//! From TOML to a scene, and from a key back to its line.

use std::ops::Range;

use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

use crate::SceneError;
use crate::error::{Place, suggest};

/// The keys whose values are words from a list, and so may be in any letter case.
const WORDS: &[&str] = &[
    "kind",
    "decoder",
    "signal",
    "falloff",
    "layout",
    "panning",
    "preset",
    "structure",
    "matrix",
    "material",
    "formula",
    "make",
    "format",
    "codec",
];

pub fn parse(text: &str) -> Result<Table, SceneError> {
    let table = text.parse().map_err(|error: toml::de::Error| {
        let place = error.span().map(|span| place(text, span));
        let hint = place.as_deref().map(hint).unwrap_or_default();
        SceneError {
            place,
            ..SceneError::new("", format!("not valid TOML: {}{hint}", error.message()))
        }
    })?;
    let Some(list) = decimal_commas(text) else { return Ok(table) };
    let why = "this list seems to have decimal commas; write 1.5, or a space after every comma";
    Err(SceneError { place: Some(place(text, list)), ..SceneError::new("", why) })
}

/// The likely cause of a fault in the syntax.
fn hint(Place { text, column, width, .. }: &Place) -> String {
    let is_comma = |w: &[u8]| w[0].is_ascii_digit() && w[1] == b',' && w[2].is_ascii_digit();
    // Word processors put in curly quotes, long dashes and spaces that do not break.
    let mut marked = text.chars().skip(column.saturating_sub(1)).take(width + 2);
    match marked.find(|c| !c.is_ascii() && !c.is_alphanumeric()) {
        _ if text.contains('\\') => "; write a Windows path with / or in single quotes".to_owned(),
        Some(c) => format!("; type a plain character in place of `{c}` (U+{:04X})", c as u32),
        _ if text.as_bytes().windows(3).any(is_comma) => "; numbers need a decimal point".into(),
        _ => String::new(),
    }
}

/// The first list such as `[1,8, 1,6]`, which to TOML is four whole numbers.
fn decimal_commas(text: &str) -> Option<Range<usize>> {
    text.match_indices('[').find_map(|(start, _)| {
        let mut is_comment = false;
        let is_past = |c: char| {
            is_comment = c == '#' || (is_comment && c != '\n');
            !(is_comment || c.is_ascii_digit() || c.is_whitespace() || "-,.".contains(c))
        };
        let end = start + 1 + text[start + 1..].find(is_past)?;
        let lines = text[start + 1..end].lines().filter_map(|line| line.split('#').next());
        let words = lines.flat_map(str::split_whitespace).map(|word| word.trim_matches(','));
        let words = words.filter(|word| !word.is_empty());
        let is_pair = |word: &&str| word.matches(',').count() == 1 && !word.contains('.');
        let is_run = |word: &str| word.contains(',') && !is_pair(&word);
        let (count, pairs) = (words.clone().count(), words.clone().filter(is_pair).count());
        if pairs == 0 || count == 1 || words.clone().any(is_run) || !text[end..].starts_with(']') {
            return None;
        }
        let before = text[..start].rsplit('\n').next().unwrap_or_default();
        let is_prose = before.contains('#') || before.matches(['"', '\'']).count() % 2 == 1;
        // These take three numbers, so `[1,2, 3]` can mean nothing else.
        let key = before.trim_end_matches([' ', '=']);
        let is_vector = count + pairs == 3
            && ["position", "size", "pivot"].iter().any(|own| key.ends_with(own));
        (!is_prose && !is_vector).then_some(start..end + 1)
    })
}

pub fn deserialize<T: DeserializeOwned>(table: Table) -> Result<T, SceneError> {
    serde_path_to_error::deserialize(Value::Table(tidied(table))).map_err(|error| {
        let (key, message) = (error.path().to_string(), error.inner().message());
        let key = key.trim_start_matches('.');
        // serde quotes the wrong name, and then each that it knows.
        let names: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
        match &names[..] {
            [wrong, known @ ..] if message.starts_with("unknown field") => {
                let error = SceneError::new(
                    wrong,
                    match *wrong {
                        "sample_rate" | "seed" | "duration" | "voice_cap" | "stream_cap"
                        | "hdr_window_db" | "banks" | "project"
                            if key.contains('.') =>
                        {
                            "is a key of the scene; move it above the first table".to_owned()
                        }
                        "azimuth" | "elevation" | "x" | "y" | "z"
                            if known.contains(&"position") =>
                        {
                            "unknown key; give `position = [x, y, z]`, in metres ahead, left and up"
                                .to_owned()
                        }
                        _ => format!("unknown key; {}", suggest(wrong, known)),
                    },
                );
                match key.strip_suffix(wrong).unwrap_or(key).trim_end_matches('.') {
                    "" => error,
                    table => error.inside(table),
                }
            }
            [wrong, known @ ..] if message.starts_with("unknown variant") => {
                SceneError::new(key, format!("unknown value `{wrong}`; {}", suggest(wrong, known)))
            }
            _ if message.contains("map, expected a sequence") => {
                SceneError::new(key, format!("must be a list of tables; head each with [[{key}]]"))
            }
            _ => SceneError::new(key, plain(message)),
        }
    })
}

/// serde's message in a scene's words.
fn plain(message: &str) -> String {
    let whole = "a whole number that is not negative";
    [
        ("f64", "a number"),
        ("usize", whole),
        ("u64", whole),
        ("u32", whole),
        ("i32", "a whole number"),
        ("i64", "a whole number"),
        ("a sequence", "a list"),
        ("an array of length 3", "a list of 3 numbers: x, y and z"),
        ("fewer elements in array", "fewer values"),
        ("path string", "a file name in quotes"),
        ("a boolean", "true or false"),
    ]
    .into_iter()
    .fold(message.replace("missing field", "needs the key"), |message, (from, to)| {
        message.replace(&format!("expected {from}"), &format!("expected {to}"))
    })
}

/// Makes `1.0` as good as `1`, and `"Binaural"` as good as `"binaural"`.
pub fn tidied(mut table: Table) -> Table {
    table.iter_mut().for_each(|(key, value)| tidy(key, value));
    table
}

fn tidy(key: &str, value: &mut Value) {
    match value {
        // The keys in these are the user's own words.
        Value::Table(table) if matches!(key, "set" | "switch") => {
            table.iter_mut().for_each(|(_, value)| tidy("", value))
        }
        Value::Table(table) => table.iter_mut().for_each(|(key, value)| tidy(key, value)),
        Value::Array(values) => values.iter_mut().for_each(|value| tidy(key, value)),
        Value::Float(x) if let Some(n) = whole(*x) => *value = Value::Integer(n),
        Value::String(word) if WORDS.contains(&key) => {
            *word = word.trim().to_lowercase().replace(['_', ' '], "-")
        }
        _ => {}
    }
}

/// The integer that a number is, if it is exactly one.
pub(crate) fn whole(x: f64) -> Option<i64> {
    (x.fract() == 0.0 && x.abs() < 1e15).then_some(x as i64)
}

/// Where a key is written or, if it is not, the nearest table around it that is.
pub fn locate(text: &str, key: &str) -> Option<Box<Place>> {
    let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
    let (mut value, mut span) = (&root, None);
    for part in key.split(['.', '[']) {
        let next =
            match (value, part.strip_suffix(']').and_then(|index| index.parse::<usize>().ok())) {
                (DeValue::Array(items), Some(index)) => {
                    items.get(index).map(|item| (item.span(), item))
                }
                (DeValue::Table(table), _) => {
                    table.get_key_value(part).map(|(key, item)| (key.span(), item))
                }
                _ => None,
            };
        let Some((found, item)) = next else { break };
        (value, span) = (item.get_ref(), Some(found));
    }
    span.map(|span| place(text, span))
}

fn place(text: &str, span: Range<usize>) -> Box<Place> {
    let (before, after) = text.split_at(text.floor_char_boundary(span.start));
    let start = before.rsplit('\n').next().unwrap_or_default();
    let rest = after.lines().next().unwrap_or_default();
    Box::new(Place {
        line: before.matches('\n').count() + 1,
        column: start.chars().count(),
        width: rest.char_indices().take_while(|(at, _)| *at < span.len()).count(),
        text: format!("{start}{rest}"),
    })
}
