//! Partitioned overlap-save in its three phases, for one hop or for several at a time.

use std::ops::Range;
use std::sync::Arc;

use super::crew::{Crew, rows};
use super::layout::{Layout, PANEL_TERMS};
use super::memory::{Aligned, Ring};
use super::multiply::Product;
use super::versions::Bank;
use crate::Executor;
use crate::convolve::Fade;

/// The multiply-accumulate finishes this many floats of every spectrum before it goes on, so that
/// what several hops or groups share is still in cache when it is needed again.
const SLAB: usize = 512;
/// The floats that a core's own cache is taken to hold: 1 MiB.
const CACHED: usize = 1 << 18;

/// Where the inverse phase puts its samples.
pub(super) struct Sink<'a, F> {
    /// Planar samples.
    pub samples: &'a mut [f32],
    /// Where in them an output (an index in [`Layout::outputs`]) starts.
    pub start: F,
    /// The frames wanted, counted from the start of the first hop.
    pub frames: Range<usize>,
    /// The fade that blends them with what is there, and the number of the first.
    pub fade: Option<(Fade, u64)>,
}

/// The spectra of a stage's recent input, and the sums for its outputs.
pub(super) struct Spectral {
    pub layout: Arc<Layout>,
    crew: Crew,
    /// Ordered by input and slot.
    history: Aligned,
    slots: usize,
    /// The slot of the first hop in hand.
    slot: usize,
    /// Ordered by group, hop and output, from the first group of the last multiplication.
    sums: Aligned,
    first_summed: usize,
    /// Whether the filter spectra are too many to stay in the core's cache.
    large: bool,
}

impl Spectral {
    /// Makes room for `hops` hops at a time, and for the sums of `outputs` outputs.
    pub fn new(
        layout: Arc<Layout>,
        hops: usize,
        outputs: usize,
        executor: &Arc<dyn Executor>,
    ) -> Self {
        let (stride, slots) = (layout.transform.stride(), layout.partitions.reach() + hops);
        Self {
            crew: Crew::new(executor, layout.transform.scratch_len()),
            history: Aligned::zeros(layout.inputs.len() * slots * stride),
            sums: Aligned::zeros(outputs * hops * stride),
            slots,
            slot: 0,
            first_summed: 0,
            large: layout.stored_floats() > CACHED,
            layout,
        }
    }

    /// Transforms `hops` windows of some inputs, the first of which begins at `start` in the ring.
    #[inline]
    pub fn forward(&mut self, ring: &Ring, start: usize, inputs: Range<usize>, hops: usize) {
        let Layout { transform, partitions, .. } = &*self.layout;
        let (slots, first, stride) = (self.slots, self.slot, transform.stride());
        // Items go in the order of their slots, so hops that wrap round the history come first.
        let wrapped = (first + hops).saturating_sub(slots);
        let place = |row: usize, item: usize| {
            let slot = if item < wrapped { item } else { first + item - wrapped };
            (row * slots + slot) * stride
        };
        let offset = |item: usize| place(item / hops, item % hops);
        let job = |items: Range<usize>, history: &mut [f32], scratch: &mut [f32]| {
            let base = offset(items.start);
            for (row, items) in rows(items, hops) {
                for item in items {
                    let hop = if item < wrapped { hops - wrapped + item } else { item - wrapped };
                    let window = (ring, row, start + hop * partitions.hop);
                    transform.signal(window, &mut history[place(row, item) - base..], scratch);
                }
            }
        };
        let items = inputs.start * hops..inputs.end * hops;
        self.crew.share(items, partitions.seconds.transform, &mut self.history, offset, job);
    }

    /// Sums some bins of the products for some groups.
    #[inline]
    pub fn multiply(&mut self, bank: &Bank, groups: Range<usize>, bins: Range<usize>, hops: usize) {
        let Layout { transform, partitions, panels, groups: all, level, .. } = &*self.layout;
        let (slots, first, stride) = (self.slots, self.slot, transform.stride());
        let (history, spacing, large) = (&*self.history, partitions.spacing(), self.large);
        let first_summed = all[groups.start].outputs.start;
        self.first_summed = first_summed;
        let place = |group: usize, hop: usize| {
            let outputs = &all[group].outputs;
            ((outputs.start - first_summed) * hops + hop * outputs.len()) * stride
        };
        let offset = |item: usize| place(item / hops, item % hops);
        let job = |items: Range<usize>, sums: &mut [f32], _: &mut [f32]| {
            let (base, rows) = (offset(items.start), rows(items, hops));
            let mut starts = [0; PANEL_TERMS];
            for slab in (2 * bins.start..2 * bins.end).step_by(SLAB) {
                for (group, hops) in rows.clone() {
                    for panel in all[group].panels.clone() {
                        let terms = &panels[panel].terms;
                        for hop in hops.clone() {
                            for (start, term) in starts.iter_mut().zip(terms) {
                                let slot = first + hop + slots - term.partition * spacing;
                                let slot = if slot < slots { slot } else { slot - slots };
                                let slot = if slot < slots { slot } else { slot - slots };
                                *start = (term.row * slots + slot) * stride;
                            }
                            let product = Product {
                                width: all[group].outputs.len(),
                                panel: &bank[panel],
                                history,
                                terms: &starts[..terms.len()],
                                floats: slab..(slab + SLAB).min(2 * bins.end),
                                cold: large && hop == hops.start,
                                accumulate: panel > all[group].panels.start,
                            };
                            product.write(*level, &mut sums[place(group, hop) - base..], stride);
                        }
                    }
                }
            }
        };
        let seconds = partitions.seconds.bin * bins.len() as f64 / all.len() as f64;
        self.crew.share(
            groups.start * hops..groups.end * hops,
            seconds,
            &mut self.sums,
            offset,
            job,
        );
    }

    /// Turns the sums of some outputs into samples.
    #[inline]
    pub fn inverse(
        &mut self,
        outputs: Range<usize>,
        hops: usize,
        sink: Sink<'_, impl Fn(usize) -> usize + Sync>,
    ) {
        let Layout { transform, partitions, groups, .. } = &*self.layout;
        let Sink { samples, start, frames, fade } = sink;
        let (sums, first_summed, hop) = (&*self.sums, self.first_summed, partitions.hop);
        let skipped = |index: usize| (index * hop).saturating_sub(frames.start);
        let offset = |item: usize| start(item / hops) + skipped(item % hops);
        let job = |items: Range<usize>, samples: &mut [f32], scratch: &mut [f32]| {
            let base = offset(items.start);
            for (output, indices) in rows(items, hops) {
                let group = &groups[groups.partition_point(|at| at.outputs.end <= output)].outputs;
                for index in indices {
                    let sum = (group.start - first_summed) * hops + index * group.len();
                    let sum = &sums[(sum + output - group.start) * transform.stride()..];
                    let end = skipped(index + 1).min(frames.len());
                    let to = &mut samples[start(output) + skipped(index) - base..];
                    let first =
                        2 * partitions.bins - hop + frames.start.saturating_sub(index * hop);
                    let fade = fade.map(|(fade, frame)| (fade, frame + skipped(index) as u64));
                    transform.inverse(sum, first, &mut to[..end - skipped(index)], fade, scratch);
                }
            }
        };
        let items = outputs.start * hops..outputs.end * hops;
        self.crew.share(items, partitions.seconds.transform, samples, offset, job);
    }

    /// Lets `hops` hops pass into history.
    #[inline]
    pub fn advance(&mut self, hops: usize) {
        self.slot = (self.slot + hops) % self.slots;
    }

    /// Forgets all input.
    pub fn clear(&mut self) {
        self.history.fill(0.0);
    }
}
