//! The spatial-accuracy report, as a page and as a table of text.

use pinna_spatial::decoder::Method;
use pinna_spatial::score::Score;

use super::{Study, charts};
use crate::report::{Page, significant};

/// An error's name with its unit, what it means, and where a score holds it.
pub(super) type Measure = (&'static str, &'static str, fn(&Score) -> Option<f64>);

/// The first five are also charted against the order.
const MEASURES: [Measure; 9] = [
    ("level (dB)", "Mean error of the band level, over directions, ears and bands.", |s| {
        Some(s.mag_db)
    }),
    (
        "ILD (dB)",
        "Mean error of the interaural level difference, in the bands above 1.5 kHz.",
        |s| Some(s.ild_db),
    ),
    (
        "ITD (µs)",
        "Mean error of the interaural correlation's peak below 1.5 kHz, round the horizon.",
        |s| Some(s.itd_us),
    ),
    (
        "diffuse (dB)",
        "Mean error of the band level in a diffuse field from the measured directions.",
        |s| Some(s.diffuse_db),
    ),
    ("coherence", "Mean error of the complex interaural coherence in that field.", |s| {
        Some(s.coherence)
    }),
    ("p95 (dB)", "The band level error that 95 % of directions, ears and bands stay under.", |s| {
        Some(s.mag_p95_db)
    }),
    ("fine (dB)", "Mean error of the level before it is smoothed into bands.", |s| Some(s.fine_db)),
    ("smear (ms)", "Mean time that holds a response's energy from 5 % to 95 %.", |s| {
        Some(s.smear_ms)
    }),
    (
        "gap (dB)",
        "The highest band level in an unmeasured direction, over that band's measured maximum.",
        |s| s.gap_gain_db,
    ),
];

impl Study {
    /// The header, and a row for each scored decoder.
    fn cells(&self) -> (Vec<String>, Vec<Vec<String>>) {
        let header = ["method", "order"].into_iter().chain(MEASURES.map(|measure| measure.0));
        let rows = self.scored().map(|(entry, score)| {
            let cell =
                |measure: Measure| measure.2(score).map_or("-".into(), |x| significant(x, 3));
            [entry.method.to_string(), entry.order.to_string()]
                .into_iter()
                .chain(MEASURES.map(cell))
        });
        (header.map(String::from).collect(), rows.map(Iterator::collect).collect())
    }

    /// The errors as aligned lines of text.
    pub fn table(&self) -> String {
        let (header, rows) = self.cells();
        aligned(&header, &rows)
    }

    /// The report on the scored decoders; `command` is what reruns it.
    pub fn page(&self, command: &str) -> Page {
        let mut page = Page::new(format!("Spatial accuracy: {}", self.facts.name));
        self.introduce(&mut page, command);

        let mut orders: Vec<usize> = self.scored().map(|(entry, _)| entry.order).collect();
        orders.dedup();
        let (header, rows) = self.cells();
        page.heading("Binaural decoders");
        if orders.len() > 1 {
            for measure in &MEASURES[..5] {
                page.figure(charts::against_order(self, &orders, measure), measure.1);
            }
        }
        page.table(header, rows).facts(MEASURES.map(|(name, meaning, _)| (name, meaning)));
        for order in orders {
            page.heading(format!("Order {order}"));
            charts::of_order(self, order, &mut page);
        }
        page
    }

    fn introduce(&self, page: &mut Page, command: &str) {
        let head = &self.facts;
        let [low, high] = head.elevation_deg;
        let mut facts = vec![
            ("Command", format!("{command} (pinna {})", env!("CARGO_PKG_VERSION"))),
            (
                "Head",
                format!(
                    "{} directions at {:.2} m, {} Hz",
                    head.directions, head.distance_m, head.sample_rate
                ),
            ),
            (
                "Coverage",
                format!(
                    "{:.0} % of the sphere; elevations from {low:.0}° to {high:.0}°; no direction is more \
                 than {:.0}° from a measurement; carries order {}",
                    100.0 * head.coverage,
                    head.largest_gap_deg,
                    head.highest_order
                ),
            ),
            ("Processing", head.processing()),
        ];
        facts.extend(
            head.radius_m
                .map(|radius| ("Radius", format!("{:.1} mm, from its delays", 1e3 * radius))),
        );
        if let Some((entry, score)) = self.scored().next() {
            let (taps, rate, lead) = (entry.taps, entry.sample_rate, entry.lead_ms);
            facts.push(("Smear", format!("{:.2} ms for the head itself", score.smear_ref_ms)));
            facts.push((
                "Filters",
                format!("{taps} taps at {rate} Hz, with a lead-in of {lead:.2} ms"),
            ));
        }
        facts.extend(head.terms.clone().map(|terms| ("Terms", terms)));
        page.facts(facts).paragraph(
            "Each decoder's response to a plane wave is compared with the head's own, in 37 auditory \
             bands, with each direction weighted by its area. Lower is better. These are the directions \
             that the decoders were fitted to, so a sparse head flatters a high order. The figures are \
             physical errors, not the result of a listening test.",
        );
        if self.scored().any(|(entry, _)| entry.method == Method::Analytic) {
            page.paragraph(
                "The analytic decoder knows nothing of this head. Its level errors and its gap figure \
                 include the head's gain and the resonances of its ears.",
            );
        }
    }
}

/// A table as lines of text, with a name in its first column.
pub(super) fn aligned(header: &[String], rows: &[Vec<String>]) -> String {
    let line = |row: &[String]| {
        let cell = |(cell, name): (&String, &String)| {
            format!("{cell:>0$}", name.chars().count().max(4) + 2)
        };
        format!("{:16}{}", row[0], row.iter().zip(header).skip(1).map(cell).collect::<String>())
    };
    [header]
        .into_iter()
        .chain(rows.iter().map(Vec::as_slice))
        .map(line)
        .collect::<Vec<_>>()
        .join("\n")
}
