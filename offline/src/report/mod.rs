//! Self-contained HTML reports: text, tables and charts in one file, with no script and no link.
//!
//! Every string that a caller gives is escaped, so a user's text stays text.
//!
//! ```
//! use pinna_offline::report::{Axis, Figure, Page, Series};
//!
//! let decay = Series::line("left", [(0.0, 0.0), (0.5, -60.0)]);
//! let figure = Figure::lines(Axis::linear("time (s)"), Axis::linear("level (dB)"), &[decay]);
//! let mut page = Page::new("Decay");
//! page.heading("Broadband").figure(figure, "Backward-integrated energy.");
//! assert!(page.html().contains("<svg"));
//! ```

mod axis;
mod figure;

use std::fmt::Display;
use std::path::Path;

pub use axis::Axis;
pub use figure::{Figure, Series};
use pinna_datasets::{FileError, write_atomically};

/// A page that grows from top to bottom.
#[derive(Clone, Debug)]
pub struct Page {
    title: String,
    body: String,
}

impl Page {
    /// A page with only its title.
    pub fn new(title: impl Display) -> Self {
        Self { title: escape(title), body: String::new() }
    }

    /// Starts a section.
    pub fn heading(&mut self, text: impl Display) -> &mut Self {
        self.push(format!("<h2>{}</h2>", escape(text)))
    }

    /// Adds a paragraph.
    pub fn paragraph(&mut self, text: impl Display) -> &mut Self {
        self.push(format!("<p>{}</p>", escape(text)))
    }

    /// Adds a paragraph that the reader must not miss.
    pub fn warning(&mut self, text: impl Display) -> &mut Self {
        self.push(format!("<p class=\"warning\">{}</p>", escape(text)))
    }

    /// Adds a list of names and their values.
    pub fn facts(
        &mut self,
        facts: impl IntoIterator<Item = (impl Display, impl Display)>,
    ) -> &mut Self {
        let entry = |(name, value)| format!("<dt>{}</dt><dd>{}</dd>", escape(name), escape(value));
        self.push(format!("<dl>{}</dl>", facts.into_iter().map(entry).collect::<String>()))
    }

    /// Adds a table. A column is set flush right if none of its cells begins with a letter.
    pub fn table(
        &mut self,
        header: impl IntoIterator<Item = impl Display>,
        rows: impl IntoIterator<Item = impl IntoIterator<Item = impl Display>>,
    ) -> &mut Self {
        let header: Vec<_> = header.into_iter().map(escape).collect();
        let rows: Vec<Vec<_>> =
            rows.into_iter().map(|row| row.into_iter().map(escape).collect()).collect();
        let class = |column: usize| {
            let mut cells = rows.iter().filter_map(|row| row.get(column));
            if cells.any(|cell| cell.starts_with(char::is_alphabetic)) { "text" } else { "number" }
        };
        let classes: Vec<_> = (0..header.len()).map(class).collect();
        let line = |tag: &str, cells: &[String]| {
            let cell = |(text, class)| format!("<{tag} class=\"{class}\">{text}</{tag}>");
            format!("<tr>{}</tr>\n", cells.iter().zip(&classes).map(cell).collect::<String>())
        };
        let body: String = rows.iter().map(|row| line("td", row)).collect();
        self.push(format!(
            "<div class=\"table\"><table>{}{body}</table></div>",
            line("th", &header)
        ))
    }

    /// Adds a chart. Charts that follow one another stand side by side where there is room.
    pub fn figure(&mut self, figure: Figure, caption: impl Display) -> &mut Self {
        let caption = escape(caption);
        self.push(format!("<figure><figcaption>{caption}</figcaption>{}</figure>", figure.html))
    }

    /// The whole document.
    pub fn html(&self) -> String {
        let (Self { title, body }, style) = (self, include_str!("style.css"));
        format!(
            "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
             <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
             <title>{title}</title>\n<style>\n{style}</style>\n</head>\n\
             <body>\n<h1>{title}</h1>\n{body}</body>\n</html>\n"
        )
    }

    /// Writes the document, wholly or not at all.
    pub fn write(&self, path: impl AsRef<Path>) -> Result<(), FileError> {
        write_atomically(path, self.html())
    }

    fn push(&mut self, html: String) -> &mut Self {
        self.body.push_str(&html);
        self.body.push('\n');
        self
    }
}

/// A number in about `digits` significant digits, with no exponent unless it is extreme.
pub fn significant(value: f64, digits: u8) -> String {
    if value == 0.0 || !value.is_finite() {
        return (value + 0.0).to_string();
    }
    let decimals = i32::from(digits) - 1 - value.abs().log10().floor() as i32;
    match decimals {
        -9..=9 => format!("{value:.*}", decimals.max(0) as usize),
        _ => format!("{value:.*e}", usize::from(digits.saturating_sub(1))),
    }
}

fn escape(text: impl Display) -> String {
    let text = text.to_string().replace('&', "&amp;");
    text.replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_wherever_it_goes() {
        let text = "<b>R&D</b>";
        let axis = || Axis::linear(text);
        let lines = Figure::lines(axis(), axis(), &[Series::line(text, [(0.0, 1.0), (1.0, 2.0)])]);
        let map =
            Figure::heat_map((axis(), &[0.0, 1.0]), (axis(), &[0.0]), axis(), |x, _| x as f64);
        let mut page = Page::new(text);
        page.heading(text).paragraph(text).warning(text).facts([(text, text)]);
        page.table([text], [[text]]).figure(lines, text).figure(map, text);
        let html = page.html();
        assert!(!html.contains("<b>") && !html.contains("R&D"));
        assert_eq!(html.matches("&lt;b&gt;R&amp;D&lt;/b&gt;").count(), 17);
    }

    #[test]
    fn points_that_cannot_be_drawn_break_the_line() {
        let values = [1.0, 2.0, f64::NAN, 3.0, 4.0, 0.0, 5.0, 6.0];
        let strokes = |values: &[f64]| {
            let series = Series::line("", (0..).map(f64::from).zip(values.iter().copied()));
            let figure = Figure::lines(Axis::linear(""), Axis::log(""), &[series]);
            figure.html.matches("stroke=\"#0072B2\"").count()
        };
        assert_eq!([strokes(&values), strokes(&values[..2]), strokes(&[])], [3, 1, 0]);
    }

    #[test]
    fn numbers_keep_their_digits() {
        let shown = [0.001234, 12.34, -1234.5, 0.0, 1.5e-12].map(|value| significant(value, 3));
        assert_eq!(shown, ["0.00123", "12.3", "-1234", "0", "1.50e-12"]);
    }
}
