//! The live meters, drawn on standard error if that is a terminal.

use std::time::{Duration, Instant};

use console::{Term, truncate_str};
use pinna_dsp::units::{db_to_gain, gain_to_db};

use super::session::Reading;
use super::summary::Summary;

const REDRAW: Duration = Duration::from_millis(60);
/// Past this many channels, neighbours share a bar.
const MOST_BARS: usize = 8;
const BAR_CELLS: usize = 36;
const FLOOR_DB: f64 = -60.0;
const FALL_DB_A_SECOND: f64 = 20.0;

pub struct Meters {
    screen: Term,
    /// The lines that are on it.
    shown: usize,
    /// Each channel's peak, which falls slowly.
    levels: Vec<f32>,
    drawn: Instant,
}

impl Meters {
    pub fn new() -> Self {
        Self {
            screen: Term::buffered_stderr(),
            shown: 0,
            levels: Vec::new(),
            drawn: Instant::now(),
        }
    }

    /// Replaces what was drawn last. A line that wrapped or scrolled away could not be erased.
    fn draw(&mut self, lines: &[String]) -> std::io::Result<()> {
        let (rows, columns) = self.screen.size();
        // The terminal's echo of Ctrl-C is on this line.
        self.screen.clear_line()?;
        self.screen.clear_last_lines(std::mem::take(&mut self.shown))?;
        for line in lines.iter().take(usize::from(rows).saturating_sub(1)) {
            self.screen.write_line(&truncate_str(line, columns.into(), ""))?;
            self.shown += 1;
        }
        self.screen.flush()
    }

    pub fn show(&mut self, summary: &Summary, reading: &Reading) {
        self.levels.resize(reading.peaks.len(), 0.0);
        self.levels
            .iter_mut()
            .zip(&reading.peaks)
            .for_each(|(level, &peak)| *level = level.max(peak));
        let elapsed = self.drawn.elapsed();
        if elapsed < REDRAW || !self.screen.is_term() {
            return;
        }
        let (telemetry, seconds) = (&reading.telemetry, summary.seconds);
        let of = summary.scene_seconds.map(|all| format!(" of {all:.1}")).unwrap_or_default();
        let mut lines = vec![format!(
            "{seconds:.1}{of} s, voices {} (+{} virtual), load {:.1} %; Ctrl-C stops",
            telemetry.real_voices,
            telemetry.virtual_voices,
            100.0 * telemetry.load
        )];
        lines.extend(bars(&self.levels).chain(summary.health()));
        // The sound goes on if the terminal has gone.
        self.draw(&lines).ok();

        let fall = db_to_gain(-FALL_DB_A_SECOND * elapsed.as_secs_f64()) as f32;
        self.levels.iter_mut().for_each(|level| *level *= fall);
        self.drawn = Instant::now();
    }
}

impl Drop for Meters {
    fn drop(&mut self) {
        if self.shown > 0 {
            self.draw(&[]).ok();
        }
    }
}

fn bars(levels: &[f32]) -> impl Iterator<Item = String> {
    let share = levels.len().div_ceil(MOST_BARS).max(1);
    levels.chunks(share).zip((1..).step_by(share)).map(|(levels, first): (_, usize)| {
        let last = first + levels.len() - 1;
        let label = if last == first { first.to_string() } else { format!("{first}-{last}") };
        let db = gain_to_db(levels.iter().copied().fold(0.0, f32::max).into());
        let lit = ((1.0 - db / FLOOR_DB).clamp(0.0, 1.0) * BAR_CELLS as f64).round() as usize;
        let db = if db < -120.0 { f64::NEG_INFINITY } else { db };
        let warning = if db > 0.0 { " CLIP" } else { "" };
        format!("{label:>5} {:░<BAR_CELLS$} {db:>+6.1} dBFS{warning}", "█".repeat(lit))
    })
}
