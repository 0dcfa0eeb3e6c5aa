//! A comparison as a page of tables and charts.

use super::sweep::{self, Sweeps, USUAL_BLOCK, USUAL_CHANNELS, USUAL_TAPS};
use super::{Comparison, Row, row, scene};
use crate::report::{Axis, Figure, Page, Series};

const COST: &str = "seconds for a second of audio";
const LOAD: &str = "a block's time over its period";
const METHODS: [&str; 3] = ["planned", "uniform", "direct"];

impl Comparison {
    /// The report. `command` is what would make it again.
    pub fn page(&self, command: &str) -> Page {
        let mut page = Page::new("Convolution paths compared");
        page.facts(self.hardware.facts().into_iter().chain([("Command", command.to_owned())]));
        if let Some(caveat) = self.hardware.caveat() {
            page.warning(caveat);
        }
        if !self.scenes.is_empty() {
            let (header, cells) = scene::table(&self.scenes);
            page.heading("Scenes").table(header, cells).paragraph(scene::LEGEND);
        }
        if !self.rows.is_empty() {
            let (header, cells) = row::table(&self.rows);
            page.heading("Workloads").table(header, cells).paragraph(
            "s/s is seconds for a second of audio at 48 kHz, in the best of several passes, with \
             the GPU's transfers included. A workload with no block is a batch, and includes \
             preparing its filters. Load is a block's time over its period. The error is against \
             float64. Latency is in frames.",
        );
        }
        for note in &self.notes {
            page.paragraph(note);
        }
        self.block_times(&mut page);
        if let Some(sweeps) = &self.sweeps {
            costs(&mut page, sweeps);
            self.gpu(&mut page, sweeps);
            errors(&mut page, sweeps);
        }
        let planned = self.rows.iter().filter(|row| row.method == METHODS[0] && !row.live);
        let plans = planned.filter(|row| !row.plan.is_empty()).map(|row| {
            let super::Workload { name, inputs, outputs, taps, .. } = &row.workload;
            [name.clone(), format!("{inputs} x {outputs} x {taps}"), row.plan.join("; ")]
        });
        let plans: Vec<_> = plans.collect();
        if !plans.is_empty() {
            page.heading("The CPU's plans").table(["workload", "in x out x taps", "stages"], plans);
        }
        page
    }

    fn block_times(&self, page: &mut Page) {
        let timed = |row: &&Row| row.method == METHODS[0] && !row.figures.block_loads.is_empty();
        let timed: Vec<_> = self.rows.iter().filter(timed).collect();
        if !timed.is_empty() {
            page.heading("Block times");
        }
        for (backend, live, caption) in [
            ("cpu", false, "The CPU, called back to back. A load above 1 would be a drop-out."),
            ("cpu", true, "The CPU, called once a period, so with colder caches."),
            ("gpu", false, "The GPU, called back to back: most calls only copy, and some wait."),
            ("gpu", true, "The GPU's lookahead, called once a period: the CPU head, and no wait."),
        ] {
            let rows = timed.iter().filter(|row| (row.backend, row.live) == (backend, live));
            let name = |row: &Row| format!("{}: {}", row.workload.name, row.path());
            let sets: Vec<_> = rows.map(|row| (name(row), &row.figures.block_loads[..])).collect();
            if !sets.is_empty() {
                let figure = Figure::histogram(Axis::log(LOAD), Axis::log("% of blocks"), &sets);
                page.figure(figure, caption);
            }
        }
    }

    fn gpu(&self, page: &mut Page, sweeps: &Sweeps) {
        let Some(adapter) = &self.hardware.adapter else { return };
        page.heading(format!("The GPU: {adapter}"));
        let gpu = if self.hardware.software_adapter { "gpu (software)" } else { "gpu" };
        let by_k = |name: &str, live: bool, value: fn(&Row) -> f64| {
            let rows = sweeps.lookaheads.iter().filter(|row| row.live == live);
            let points = rows.map(|row| (row.lookahead.unwrap_or(0) as f64, value(row)));
            Series::line(format!("{gpu}, {name}"), points)
        };
        let k = || swept("k, the blocks of lookahead", &sweep::LOOKAHEADS);
        let shape = format!(
            "{USUAL_CHANNELS} x {USUAL_CHANNELS} filters of {USUAL_TAPS} taps, block {USUAL_BLOCK}"
        );
        let costs = [
            by_k("wall time offline", false, wall),
            by_k("CPU head when live", true, |row| row.figures.head_load.unwrap_or(f64::NAN)),
        ];
        page.figure(
            Figure::lines(k(), Axis::log(COST), &costs),
            format!("Cost against k: {shape}."),
        );
        let missed = by_k("live", true, |row| {
            100.0 * row.figures.misses.unwrap_or(0) as f64 / row.figures.block_loads.len() as f64
        });
        let share = Axis::linear("% of blocks missed").range(-2.0..100.0);
        let caption = format!("Blocks whose tail came too late: {shape}.");
        page.figure(Figure::lines(k(), share, &[missed]), caption);
        if sweeps.map.is_empty() {
            return;
        }

        let gain = |column: usize, line: usize| {
            let size = (sweep::MAP_TAPS[column], sweep::MAP_CHANNELS[line]);
            let rows =
                || sweeps.map.iter().filter(|row| (row.workload.taps, row.workload.inputs) == size);
            let on = |backend| rows().find(|row| row.backend == backend).map_or(f64::NAN, wall);
            on("cpu") / on("gpu")
        };
        let [taps, channels] =
            [sweep::MAP_TAPS, sweep::MAP_CHANNELS].map(|all| all.map(|n| n as f64));
        let figure = Figure::heat_map(
            (swept("taps", &sweep::MAP_TAPS), &taps),
            (swept("inputs, and as many outputs", &sweep::MAP_CHANNELS), &channels),
            Axis::log(format!("cpu time / {gpu} time")).range(0.01..100.0),
            gain,
        );
        let caption = format!(
            "The crossover at block {USUAL_BLOCK}, offline: above 1, in orange, the {gpu} is \
             faster. Blank cells were not run."
        );
        page.figure(figure, caption);
    }
}

fn wall(row: &Row) -> f64 {
    row.figures.wall_s_per_audio_s
}

fn swept(label: &str, values: &[usize]) -> Axis {
    Axis::log(label).ticks(values.iter().map(|&value| value as f64))
}

/// A line for each path. A method keeps its colour, and the GPU's lines are dashed.
fn by_path(rows: &[Row], x: fn(&Row) -> usize, y: fn(&Row) -> f64) -> Vec<Series> {
    let paths = ["cpu", "gpu"]
        .into_iter()
        .flat_map(|backend| (0..METHODS.len()).map(move |n| (backend, n)));
    let line = |(backend, colour): (&str, usize)| {
        let own =
            || rows.iter().filter(|row| (row.backend, row.method) == (backend, METHODS[colour]));
        let points = own().map(|row| (x(row) as f64, y(row)));
        let series = Series::line(own().next()?.path(), points).colour(colour);
        Some(if backend == "gpu" { series.dashed() } else { series })
    };
    paths.filter_map(line).collect()
}

fn costs(page: &mut Page, sweeps: &Sweeps) {
    page.heading("Cost").paragraph(
        "Wall time, in blocks, with late work waited for. Below 1 is faster than real time. \
         Baselines end where they became too slow to time.",
    );
    let matrix = format!("{USUAL_CHANNELS} x {USUAL_CHANNELS} filters");
    let mut chart = |x: Axis, series: Vec<Series>, caption: String| {
        page.figure(Figure::lines(x, Axis::log(COST), &series), caption);
    };
    chart(
        swept("taps", &sweep::TAPS),
        by_path(&sweeps.taps, |row| row.workload.taps, wall),
        format!("Against taps: {matrix}, block {USUAL_BLOCK}."),
    );
    chart(
        swept("inputs, and as many outputs", &sweep::CHANNELS),
        by_path(&sweeps.channels, |row| row.workload.inputs, wall),
        format!("Against channels: a full matrix of {USUAL_TAPS} taps, block {USUAL_BLOCK}."),
    );
    chart(
        swept("block (frames)", &sweep::BLOCKS),
        by_path(&sweeps.blocks, |row| row.workload.block.unwrap_or(0), wall),
        format!("Against block size: {matrix} of {USUAL_TAPS} taps."),
    );
}

fn errors(page: &mut Page, sweeps: &Sweeps) {
    // A slow path's check may end before its last taps are heard, which would flatter it.
    let error = |row: &Row| {
        if row.figures.checked_frames < row.workload.taps { f64::NAN } else { row.figures.error_db }
    };
    let series = by_path(&sweeps.taps, |row| row.workload.taps, error);
    let figure = Figure::lines(swept("taps", &sweep::TAPS), Axis::linear("error (dB)"), &series);
    let caption = format!(
        "RMS error against float64, relative to the output: {USUAL_CHANNELS} x {USUAL_CHANNELS} \
         filters, block {USUAL_BLOCK}."
    );
    page.heading("Error").figure(figure, caption);
}
