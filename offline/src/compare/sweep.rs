//! The series of small workloads behind the report's charts.

use pinna_dsp::convolve::cpu::Method;
use pinna_scene::backend::Pace;

use super::bench::{Bench, Path};
use super::workload::{RATE, Signals};
use super::{CompareError, Row, Workload};

pub(super) const TAPS: [usize; 7] = [64, 256, 1024, 4096, 16_384, 65_536, 262_144];
pub(super) const CHANNELS: [usize; 6] = [1, 2, 4, 8, 16, 32];
pub(super) const BLOCKS: [usize; 5] = [16, 64, 256, 1024, 4096];
pub(super) const LOOKAHEADS: [usize; 6] = [1, 2, 4, 8, 16, 32];
/// The sides of the crossover map.
pub(super) const MAP_CHANNELS: [usize; 4] = [1, 4, 16, 64];
pub(super) const MAP_TAPS: [usize; 4] = [256, 2048, 16_384, 131_072];

/// What stays fixed while something else is swept.
pub(super) const USUAL_CHANNELS: usize = 2;
pub(super) const USUAL_TAPS: usize = 16_384;
pub(super) const USUAL_BLOCK: usize = 256;

/// The share of a row's time that each point gets.
const BUDGET_SHARE: f64 = 0.08;
/// The most taps that a hardware adapter is given, and a software one.
const HARDWARE_TAPS: usize = 1 << 26;
const SOFTWARE_TAPS: usize = 1 << 22;

/// Every point, by what varies.
#[derive(Clone, Debug)]
pub(super) struct Sweeps {
    pub taps: Vec<Row>,
    pub channels: Vec<Row>,
    pub blocks: Vec<Row>,
    pub lookaheads: Vec<Row>,
    pub map: Vec<Row>,
}

impl Sweeps {
    /// Takes the progress from where it is to the end.
    pub fn measure(bench: &mut Bench<'_>, back_ends: &[bool]) -> Result<Self, CompareError> {
        let live_frames = (bench.budget * f64::from(RATE)) as usize;
        bench.budget *= BUDGET_SHARE;
        let square = |channels, taps, block| Workload::sized(channels, channels, taps, Some(block));
        let planned: Vec<_> = back_ends.iter().map(|&gpu| Path::planned(gpu)).collect();
        let methods = [Method::Planned, Method::Uniform, Method::Direct];
        let all: Vec<_> = planned
            .iter()
            .flat_map(|&path| methods.map(|method| Path { method, ..path }))
            .collect();
        let ahead = [Pace::Offline, Pace::Live].into_iter().flat_map(|pace| {
            LOOKAHEADS.map(|blocks| Path { pace, lookahead: Some(blocks), ..Path::planned(true) })
        });
        let ahead: Vec<_> = ahead.filter(|_| back_ends.contains(&true)).collect();
        let most = if bench.hardware.software_adapter { SOFTWARE_TAPS } else { HARDWARE_TAPS };
        let map = MAP_CHANNELS
            .into_iter()
            .flat_map(|channels| MAP_TAPS.map(|taps| square(channels, taps, USUAL_BLOCK)))
            .filter(|point| back_ends.len() == 2 && point.total_taps() <= most);

        let step = (1.0 - bench.share) / 5.0;
        let mut sweep = |points: Vec<Workload>, paths: &[Path], least: usize| {
            let (mut rows, count, start) = (Vec::new(), points.len(), bench.share);
            for point in points.into_iter().filter(|_| !paths.is_empty()) {
                let frames = super::signal_frames(&point).max(least);
                let signals = Signals::new(point, frames)?;
                for &path in paths {
                    let heavy = path.gpu && signals.workload.total_taps() > most;
                    if !heavy && (path.method == Method::Planned || !bench.too_slow(&signals, path))
                    {
                        rows.push(bench.measure(&signals, path)?);
                    }
                    bench.share += step / (count * paths.len()) as f64;
                }
            }
            bench.share = start + step;
            Ok::<_, CompareError>(rows)
        };
        let taps = TAPS.map(|taps| square(USUAL_CHANNELS, taps, USUAL_BLOCK));
        let channels = CHANNELS.map(|channels| square(channels, USUAL_TAPS, USUAL_BLOCK));
        let blocks = BLOCKS.map(|block| square(USUAL_CHANNELS, USUAL_TAPS, block));
        let usual = square(USUAL_CHANNELS, USUAL_TAPS, USUAL_BLOCK);
        Ok(Self {
            taps: sweep(taps.to_vec(), &all, 0)?,
            channels: sweep(channels.to_vec(), &all, 0)?,
            map: sweep(map.collect(), &planned, 0)?,
            blocks: sweep(blocks.to_vec(), &all, 0)?,
            lookaheads: sweep(vec![usual], &ahead, live_frames)?,
        })
    }
}
