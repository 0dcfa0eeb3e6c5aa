//! The sum in the time domain: the head for very short blocks or filters, and a baseline.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;

use super::crew::Crew;
use super::layout::distinct;
use super::memory::{Aligned, LINE, Ring};
use super::versions::{Bank, Supply, Versions, blend};
use super::{Stage, cost};
use crate::convolve::{Filters, Shape};
use crate::simd::Level;
use crate::{Block, BlockMut, Executor};

/// The most frames in one pass.
pub(super) const PASS: usize = 4096;
/// Taps are summed in runs of this many, which keeps the rounding error of long filters small.
const RUN: usize = 512;
/// The vectors of output that share each load of a tap.
const UNROLL: usize = 4;

/// A route: its row in the ring, and how many of its taps this stage has.
struct Tapped {
    row: usize,
    taps: usize,
}

/// Convolves with the first taps of each filter, within the call.
pub(super) struct Direct {
    level: Level,
    ring: Ring,
    crew: Crew,
    versions: Versions,
    routes: Vec<Tapped>,
    /// Each output channel that has routes, and which they are.
    outputs: Vec<(usize, Range<usize>)>,
    /// Modelled seconds for a frame of one output.
    seconds: f64,
    pass: usize,
}

impl Direct {
    /// A stage for the first `taps` taps, in calls of about `block` frames.
    pub fn new(
        level: Level,
        filters: &Filters,
        taps: usize,
        block: usize,
        executor: &Arc<dyn Executor>,
    ) -> (Self, Supply) {
        let Shape { routes: all, .. } = filters.part(0..taps).shape();
        let lengths: Vec<_> = all.iter().map(|route| route.2).collect();
        let inputs = distinct(all.iter().map(|route| route.0));
        let (mut routes, mut outputs) = (Vec::new(), Vec::new());
        for own in all.chunk_by(|a, b| a.1 == b.1) {
            outputs.push((own[0].1, routes.len()..routes.len() + own.len()));
            routes.extend(own.iter().map(|&(input, _, taps)| Tapped {
                row: inputs.partition_point(|&channel| channel < input),
                taps,
            }));
        }
        let total = lengths.iter().sum::<usize>() as f64;
        let seconds = cost::direct(routes.len() as f64, total, block) / outputs.len() as f64;
        let design = move |filters: &Filters| design(filters, &lengths);
        let (versions, supply) = Versions::new(filters, Box::new(design));
        let pass = block.next_multiple_of(256).min(PASS);
        let ring = Ring::new(&inputs, taps.next_multiple_of(LINE) + pass);
        let crew = Crew::new(executor, 2 * pass + RUN);
        (Self { level, ring, crew, versions, routes, outputs, seconds, pass }, supply)
    }
}

/// Each route's taps from last to first, after as many zeros as make whole vectors.
fn design(filters: &Filters, lengths: &[usize]) -> Bank {
    let routes = filters.routes().iter().zip(lengths);
    let reversed = routes.map(|(route, &length)| {
        let mut taps = Aligned::zeros(length);
        taps.iter_mut().rev().zip(route.taps()).take(length).for_each(|(to, from)| *to = *from);
        taps
    });
    reversed.collect()
}

impl Stage for Direct {
    fn process(&mut self, frame: u64, input: Block<'_>, output: &mut BlockMut<'_>) {
        let Self { level, ring, crew, versions, routes, outputs, seconds, pass } = self;
        let (samples, stride) = output.strided();
        for done in (0..input.frames()).step_by(*pass) {
            let (count, first) = ((input.frames() - done).min(*pass), frame + done as u64);
            ring.push(input.slice(done..done + count), 0);
            let offset = |output: usize| outputs[output].0 * stride + done;
            for version in 0..versions.advance(first..first + count as u64) {
                let (bank, fade) = versions.get(version);
                let job = |run: Range<usize>, samples: &mut [f32], scratch: &mut [f32]| {
                    let (sum, spare) = scratch.split_at_mut(count);
                    for output in run.clone() {
                        let own = outputs[output].1.clone();
                        let (routes, bank) = (&routes[own.clone()], &bank[own]);
                        dispatch!(*level, simd => convolve(simd, ring, routes, bank, sum, spare));
                        let to = &mut samples[offset(output) - offset(run.start)..][..count];
                        match fade {
                            Some(fade) => blend(fade, first, sum, to),
                            None => to.copy_from_slice(sum),
                        }
                    }
                };
                crew.share(0..outputs.len(), *seconds * count as f64, samples, offset, job);
            }
        }
    }

    fn reset(&mut self) {
        self.ring.clear();
        self.versions.settle();
    }
}

/// Writes one output's response to the last frames in the ring.
#[simd]
fn convolve<S: Simd>(
    simd: S,
    ring: &Ring,
    routes: &[Tapped],
    bank: &[Aligned],
    sum: &mut [f32],
    spare: &mut [f32],
) {
    let (lanes, frames) = (S::f32s::LEN, sum.len());
    let wide = frames / (UNROLL * lanes) * (UNROLL * lanes);
    sum.fill(0.0);
    for (route, reversed) in routes.iter().zip(bank) {
        for (index, taps) in reversed.chunks(RUN).enumerate() {
            let start = ring.back(frames + reversed.len() - index * RUN - 1);
            let signal = ring.read(route.row, start, &mut spare[..frames + taps.len() - 1]);
            let padding = if index == 0 { reversed.len() - route.taps } else { 0 };
            for (chunk, sum) in sum[..wide].chunks_exact_mut(UNROLL * lanes).enumerate() {
                let mut parts = [S::f32s::splat(simd, 0.0); UNROLL];
                let windows = signal[chunk * UNROLL * lanes + padding..].windows(UNROLL * lanes);
                for (&tap, window) in taps[padding..].iter().zip(windows) {
                    for (part, samples) in parts.iter_mut().zip(window.chunks_exact(lanes)) {
                        *part = S::f32s::from_slice(simd, samples).mul_add(tap, *part);
                    }
                }
                for (part, sum) in parts.into_iter().zip(sum.chunks_exact_mut(lanes)) {
                    (part + S::f32s::from_slice(simd, sum)).store_slice(sum);
                }
            }
            // Too few frames are left to fill the vectors, so these take taps in lanes instead.
            for (sum, window) in sum[wide..].iter_mut().zip(signal[wide..].windows(taps.len())) {
                let mut part = S::f32s::splat(simd, 0.0);
                for (taps, samples) in taps.chunks_exact(lanes).zip(window.chunks_exact(lanes)) {
                    let taps = S::f32s::from_slice(simd, taps);
                    part = S::f32s::from_slice(simd, samples).mul_add(taps, part);
                }
                *sum += part.reduce_sum();
            }
        }
    }
}
