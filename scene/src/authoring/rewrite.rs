//! Making edits to a scene's text, and leaving the rest of it as it is.

use std::ops::Range;
use std::path::Path;

use pinna_datasets::bank::AssetId;
use toml_edit::{ArrayOfTables, DocumentMut, InlineTable, Item, Table, Value};

use super::address::{Address, Edit, Step};
use crate::error::AtKey;
use crate::{SceneError, text};

/// The order in which the keys of a new table are written, before any others.
const FIRST_KEYS: [&str; 6] = ["name", "time", "file", "signal", "bus", "position"];

/// The text after the edits. Its lines end in LF.
pub fn apply(text: &str, edits: &[Edit]) -> Result<String, SceneError> {
    let mut document = parse(text)?;
    for edit in edits {
        let (address, done) = match edit {
            Edit::Set(address, value) => (address, set(&mut document, address, value)),
            Edit::Push(address, table) => (address, push(&mut document, address, table)),
            Edit::Remove(address) => {
                document = remove(document, address)?;
                continue;
            }
        };
        done.ok_or_else(|| SceneError::new(address, "is not a place in this file"))?;
    }
    let edited = document.to_string();
    // A first table is set off by an empty line, which an empty file has no use for.
    Ok(if text.is_empty() { edited.trim_start().to_owned() } else { edited })
}

fn parse(text: &str) -> Result<DocumentMut, SceneError> {
    text.parse().map_err(|error| {
        text::parse(text)
            .err()
            .unwrap_or_else(|| SceneError::new("", &error as &toml_edit::TomlError))
    })
}

/// As people write it: `2`, not `2.0`.
fn convert(value: &toml::Value) -> Value {
    match value {
        toml::Value::Float(x) if let Some(n) = crate::text::whole(*x) => n.into(),
        toml::Value::Float(x) => (*x).into(),
        toml::Value::Integer(n) => (*n).into(),
        toml::Value::Boolean(is_true) => (*is_true).into(),
        toml::Value::String(text) => text.into(),
        toml::Value::Datetime(time) => (*time).into(),
        toml::Value::Array(values) => values.iter().map(convert).collect(),
        toml::Value::Table(table) => inline(table).into(),
    }
}

fn inline(table: &toml::Table) -> InlineTable {
    let mut entries = Vec::from_iter(table);
    entries.sort_by_key(|(key, _)| FIRST_KEYS.iter().take_while(|first| first != key).count());
    entries.into_iter().map(|(key, value)| (key, convert(value))).collect()
}

/// The item at some steps from the top. Missing tables are made: with a header at the top of the
/// file, and inline below it.
fn reach<'a>(document: &'a mut DocumentMut, steps: &[Step]) -> Option<&'a mut Item> {
    steps.iter().enumerate().try_fold(document.as_item_mut(), |item, (depth, step)| match step {
        Step::Index(index) => item.get_mut(*index),
        Step::Name(name) => {
            if item.get(name).is_none() {
                let new = if depth == 0 { Table::new().into() } else { InlineTable::new().into() };
                insert(item, name, new)?;
            }
            item.get_mut(name)
        }
    })
}

/// Adds a key at the end of a table.
fn insert(table: &mut Item, name: &str, mut new: Item) -> Option<()> {
    // What stood before an inline table's closing brace still does.
    let last = table.as_inline_table_mut().and_then(|table| table.iter_mut().last());
    if let Some(((_, last), new)) = last.zip(new.as_value_mut()) {
        hand_on_suffix(last, new);
    }
    table.as_table_like_mut()?.insert(name, new);
    Some(())
}

fn hand_on_suffix(last: &mut Value, new: &mut Value) {
    if let Some(suffix) = last.decor().suffix().cloned() {
        new.decor_mut().set_suffix(suffix);
        last.decor_mut().set_suffix("");
    }
}

fn set(document: &mut DocumentMut, address: &Address, value: &toml::Value) -> Option<()> {
    let (last, way) = address.0.split_last()?;
    let (parent, new) = (reach(document, way)?, convert(value));
    let item = match last {
        Step::Name(name) if parent.get(name).is_none() => return insert(parent, name, new.into()),
        Step::Name(name) => parent.get_mut(name)?,
        Step::Index(index) => parent.get_mut(*index)?,
    };
    match item {
        Item::Value(old) => replace(old, new),
        other => *other = new.into(),
    }
    Some(())
}

/// Keeps the comments and spaces around a value, and the spelling of numbers that stay the same.
fn replace(old: &mut Value, mut new: Value) {
    let number = |value: &Value| value.as_float().or(value.as_integer().map(|n| n as f64));
    match (&mut *old, &new) {
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter_mut().zip(new).for_each(|(old, new)| replace(old, new.clone()));
        }
        (Value::Integer(old), Value::Integer(new)) if old.value() == new.value() => {}
        (Value::Float(old), _) if Some(*old.value()) == number(&new) => {}
        _ => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
    }
}

fn push(document: &mut DocumentMut, address: &Address, table: &toml::Table) -> Option<()> {
    let (Step::Name(name), way) = address.0.split_last()? else { return None };
    let parent = reach(document, way)?;
    if parent.get(name).is_none() {
        // Within an entry of a list, such as a bus, a list is short.
        let has_headers = parent.is_table() && way.iter().all(|step| matches!(step, Step::Name(_)));
        let list =
            if has_headers { ArrayOfTables::new().into() } else { toml_edit::Array::new().into() };
        insert(parent, name, list)?;
    }
    match parent.get_mut(name)? {
        Item::ArrayOfTables(tables) => tables.push(inline(table).into_table()),
        Item::Value(Value::Array(values)) => {
            let mut new = Value::from(inline(table));
            if let Some(last) = values.iter_mut().last() {
                let before = last.decor().prefix().and_then(|prefix| prefix.as_str());
                let indent = before.and_then(|text| text.rfind('\n').map(|at| &text[at..]));
                new.decor_mut().set_prefix(indent.unwrap_or(" "));
                hand_on_suffix(last, &mut new);
            }
            values.push_formatted(new);
        }
        _ => return None,
    }
    Some(())
}

/// What has lines of its own goes with those lines, so that comments on other lines all stay.
fn remove(mut document: DocumentMut, address: &Address) -> Result<DocumentMut, SceneError> {
    fn find<'a>(top: &'a Item, steps: &[Step]) -> Option<&'a Item> {
        steps.iter().try_fold(top, |item, step| match step {
            Step::Name(name) => item.get(name),
            Step::Index(index) => item.get(*index),
        })
    }
    let top = document.as_item();
    let Some((last, way)) = address.0.split_last().filter(|_| find(top, &address.0).is_some())
    else {
        return Ok(document);
    };
    if find(top, way).is_some_and(Item::is_value) {
        match (reach(&mut document, way).and_then(Item::as_value_mut), last) {
            (Some(Value::InlineTable(table)), Step::Name(name)) => {
                let is_last = table.iter().last().is_some_and(|(key, _)| key == name);
                let removed = table.remove(name).filter(|_| is_last);
                if let Some((mut removed, (_, last))) = removed.zip(table.iter_mut().last()) {
                    hand_on_suffix(&mut removed, last);
                }
            }
            (Some(Value::Array(values)), &Step::Index(index)) => {
                // The text before a value holds the comment on the line above it.
                let removed = values.remove(index);
                if let Some((next, prefix)) = values.get_mut(index).zip(removed.decor().prefix()) {
                    next.decor_mut().set_prefix(prefix.clone());
                }
            }
            _ => {}
        }
        return Ok(document);
    }
    let mut text = document.to_string();
    let spanned = toml_edit::Document::parse(text.clone()).at(address)?;
    let mut spans = Vec::new();
    find(spanned.as_item(), &address.0).into_iter().for_each(|item| gather(item, &mut spans));
    spans.sort_by_key(|span| std::cmp::Reverse(span.start));
    for span in spans {
        let mut start = text[..span.start].rfind('\n').map_or(0, |at| at + 1);
        let end = text[span.end..].find('\n').map_or(text.len(), |at| span.end + at + 1);
        let is_gap = |text: &str| text.is_empty() || text.starts_with('\n');
        start -= usize::from(text[..start].ends_with("\n\n") && is_gap(&text[end..]));
        text.replace_range(start..end, "");
    }
    parse(&text)
}

/// The spans of an item's values, and the starts of its headers.
fn gather(item: &Item, spans: &mut Vec<Range<usize>>) {
    let mut of_table = |table: &Table| {
        let header = table.span().filter(|_| !table.is_implicit() && !table.is_dotted());
        spans.extend(header.map(|span| span.start..span.start));
        table.iter().for_each(|(_, item)| gather(item, spans));
    };
    match item {
        Item::Table(table) => of_table(table),
        Item::ArrayOfTables(tables) => tables.iter().for_each(of_table),
        _ => spans.extend(item.span()),
    }
}

/// A file's name as a scene in `folder` gives it: relative where it can be, and with `/`.
pub fn name_from(folder: &Path, file: &Path) -> String {
    // Through a symbolic link, `..` leads elsewhere than it seems to.
    let real = |path: &Path| Path::new(".").join(path).canonicalize().ok();
    let own = file.parent().and_then(real).zip(file.file_name()).map(|(own, name)| own.join(name));
    let file = own.or_else(|| real(file)).unwrap_or_else(|| file.to_owned());
    let name = real(folder).and_then(|folder| pathdiff::diff_paths(&file, folder)).unwrap_or(file);
    name.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

/// The edits by which a scene names the same files from another folder.
pub fn rehome(text: &str, from: &Path, to: &Path) -> Result<Vec<Edit>, SceneError> {
    let (mut edits, keys) = (Vec::new(), text::parse(text)?);
    // Without this key, asset ids are looked for in the scene's own folder.
    let mut project = (!keys.contains_key("project")).then(|| Address::from("project"));
    let mut waiting = vec![(Address::default(), false, keys.into())];
    while let Some((address, is_file, value)) = waiting.pop() {
        match value {
            toml::Value::Table(table) => {
                waiting.extend(table.into_iter().map(|(key, own)| {
                    (address.join(&key), crate::files::KEYS.contains(&&*key), own)
                }))
            }
            toml::Value::Array(values) => waiting.extend(
                values
                    .into_iter()
                    .enumerate()
                    .map(|(index, own)| (address.at(index), is_file, own)),
            ),
            toml::Value::String(name) if is_file && Path::new(&name).is_relative() => {
                edits.push(address.set(name_from(to, &from.join(name))));
            }
            toml::Value::String(name) if name.parse::<AssetId>().is_ok() => {
                edits.extend(project.take().map(|key| key.set(name_from(to, from))));
            }
            _ => {}
        }
    }
    Ok(edits)
}
