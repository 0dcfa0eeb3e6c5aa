//! A survey as tables and as CSV.

use std::fmt::{self, Display};

use super::{Analysis, Channel, Parameter, Readings, Survey};

impl Readings {
    /// A header, and a row for each band, with a dash for a missing value.
    pub(super) fn table(&self, bands_hz: &[u32]) -> (Vec<String>, Vec<Vec<String>>) {
        let headings = self.0.iter().map(|(parameter, _)| parameter.heading());
        let row = |(band, hz): (usize, &u32)| {
            let cells = self.0.iter().map(|(parameter, readings)| match readings[band] {
                Ok(value) => format!("{value:.*}", parameter.decimals()),
                Err(_) => "-".to_owned(),
            });
            [hz.to_string()].into_iter().chain(cells).collect()
        };
        let header = ["band (Hz)".to_owned()].into_iter().chain(headings).collect();
        (header, bands_hz.iter().enumerate().map(row).collect())
    }

    /// A line for each reason that values are missing, naming their bands and parameters.
    pub(super) fn explanations(&self, bands_hz: &[u32]) -> Vec<String> {
        let by_band = bands_hz.iter().enumerate().flat_map(|(band, hz)| {
            self.reasons(band, Parameter::label).into_iter().map(move |why| (why, hz.to_string()))
        });
        group(by_band).into_iter().map(|(why, bands)| format!("{bands} Hz: {why}")).collect()
    }

    fn reasons(&self, band: usize, name: fn(Parameter) -> &'static str) -> Vec<String> {
        let missing = self.0.iter().filter_map(|(parameter, readings)| {
            Some((readings[band].err()?.to_string(), name(*parameter).to_owned()))
        });
        group(missing).into_iter().map(|(why, names)| format!("{names}: {why}")).collect()
    }
}

/// Each key once, in the order of first appearance, with its values joined.
fn group(pairs: impl Iterator<Item = (String, String)>) -> Vec<(String, String)> {
    let mut groups: Vec<(String, String)> = Vec::new();
    for (key, value) in pairs {
        match groups.iter_mut().find(|group| group.0 == key) {
            Some(group) => group.1 += &format!(", {value}"),
            None => groups.push((key, value)),
        }
    }
    groups
}

impl Analysis {
    /// The title and readings of each channel, and then those that take two channels.
    pub(super) fn sections(&self) -> impl Iterator<Item = (String, &Readings, Option<&Channel>)> {
        let channels = self.channels.iter().enumerate().map(|(index, channel)| {
            let onset = channel.onset_s.map(|onset| format!(", onset at {onset:.4} s"));
            (
                format!("channel {index}{}", onset.unwrap_or_default()),
                &channel.readings,
                Some(channel),
            )
        });
        let spatial = ("channels 0 and 1".to_owned(), &self.spatial, None);
        channels.chain((!self.spatial.0.is_empty()).then_some(spatial))
    }
}

impl Survey {
    fn analyses(&self) -> impl Iterator<Item = (&String, &Analysis)> {
        self.files.iter().filter_map(|(name, outcome)| Some((name, outcome.as_ref().ok()?)))
    }

    /// A row for each file, channel and band, without a final line break. The parameters that take
    /// two channels stand in the rows of channel 0.
    pub fn csv(&self) -> String {
        let mut lines = Vec::new();
        for (name, analysis) in self.analyses() {
            // A spreadsheet would run such a name as a formula. This way it names the same file.
            let guard = if name.trim_start().starts_with(['=', '+', '-', '@']) { "./" } else { "" };
            let name = quote(&format!("{guard}{name}"));
            for (index, channel) in analysis.channels.iter().enumerate() {
                let shared = if index == 0 { &analysis.spatial.0[..] } else { &[] };
                let readings = Readings([&channel.readings.0, shared].concat());
                let columns =
                    || channel.readings.0.iter().chain(&analysis.spatial.0).map(|row| row.0);
                if lines.is_empty() {
                    let keys: Vec<_> = columns().map(Parameter::key).collect();
                    lines.push(format!("file,channel,band_hz,onset_s,{},notes", keys.join(",")));
                }
                for (band, hz) in analysis.bands_hz.iter().enumerate() {
                    let values = columns().map(|column| readings.get(column).get(band)?.ok());
                    let cell =
                        |value: Option<f64>| value.map_or(String::new(), |x| format!("{x:.6}"));
                    let cells: Vec<_> =
                        [channel.onset_s].into_iter().chain(values).map(cell).collect();
                    let notes =
                        [readings.reasons(band, Parameter::key), channel.notes.clone()].concat();
                    let (cells, notes) = (cells.join(","), quote(&notes.join("; ")));
                    lines.push(format!("{name},{index},{hz},{cells},{notes}"));
                }
            }
        }
        lines.join("\n")
    }
}

fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('"', "\"\""))
}

impl Display for Survey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut gap = "";
        for (name, analysis) in self.analyses() {
            for (title, readings, channel) in analysis.sections() {
                write!(f, "{}{name}: {title}", std::mem::replace(&mut gap, "\n\n"))?;
                let (header, rows) = readings.table(&analysis.bands_hz);
                for row in [&header].into_iter().chain(&rows) {
                    writeln!(f)?;
                    for (cell, heading) in row.iter().zip(&header) {
                        write!(f, "  {cell:>0$}", heading.len().max(5))?;
                    }
                }
                let notes = channel.into_iter().flat_map(|channel| channel.notes.clone());
                for line in notes.chain(readings.explanations(&analysis.bands_hz)) {
                    write!(f, "\n  {line}")?;
                }
            }
        }
        Ok(())
    }
}
