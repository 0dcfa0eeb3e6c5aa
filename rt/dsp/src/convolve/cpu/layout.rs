//! Which products a spectral stage sums, and the order in which their filter spectra are stored.

use std::ops::Range;

use super::memory::Aligned;
use super::multiply::{VECTORS, lanes};
use super::plan::Partitions;
use super::transform::Transform;
use super::versions::Bank;
use crate::convolve::{Filters, Shape};
use crate::executor::{Executor, for_each};
use crate::simd::Level;

/// The most terms in a panel. Each is a stream for the prefetcher to follow, and summing panel by
/// panel keeps the rounding error of long sums small.
pub(super) const PANEL_TERMS: usize = 32;

/// One partition of one input's filter.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Term {
    /// The index in [`Layout::inputs`].
    pub row: usize,
    /// Counted from the stage's first tap.
    pub partition: usize,
}

/// One, two or four neighbouring outputs with the same terms: one load of input serves them all.
pub(super) struct Group {
    /// Indices in [`Layout::outputs`].
    pub outputs: Range<usize>,
    /// Indices in [`Layout::panels`].
    pub panels: Range<usize>,
}

/// Some terms of a group, whose filter spectra are stored together in the order they are read.
pub(super) struct Panel {
    outputs: Range<usize>,
    pub terms: Vec<Term>,
}

/// All that a spectral stage and its updater share.
pub(super) struct Layout {
    pub level: Level,
    pub partitions: Partitions,
    pub transform: Transform,
    /// The input channels whose filters reach this stage.
    pub inputs: Vec<usize>,
    /// The output channels whose filters reach this stage.
    pub outputs: Vec<usize>,
    pub groups: Vec<Group>,
    pub panels: Vec<Panel>,
}

impl Layout {
    /// Lays out only the partitions in which a route has taps.
    pub fn new(level: Level, shape: &Shape, partitions: Partitions) -> Self {
        let Partitions { ref taps, length, bins, .. } = partitions;
        let routes: Vec<_> = shape.routes.iter().filter(|route| route.2 > taps.start).collect();
        let inputs = distinct(routes.iter().map(|route| route.0));
        let outputs = distinct(routes.iter().map(|route| route.1));
        let terms_of = |&&(input, _, end): &&(usize, usize, usize)| {
            let row = inputs.partition_point(|&channel| channel < input);
            let count = (end.min(taps.end) - taps.start).div_ceil(length);
            (0..count).map(move |partition| Term { row, partition })
        };
        let terms: Vec<Vec<_>> = routes
            .chunk_by(|a, b| a.1 == b.1)
            .map(|routes| routes.iter().flat_map(terms_of).collect())
            .collect();

        let (mut groups, mut panels, mut first) = (Vec::new(), Vec::new(), 0);
        while let Some(own) = terms.get(first) {
            let alike = terms[first..].iter().take(VECTORS).take_while(|other| *other == own);
            let outputs = first..first + (1 << alike.count().ilog2());
            let before = panels.len();
            for terms in own.chunks(own.len().div_ceil(own.len().div_ceil(PANEL_TERMS))) {
                panels.push(Panel { outputs: outputs.clone(), terms: terms.to_vec() });
            }
            first = outputs.end;
            groups.push(Group { outputs, panels: before..panels.len() });
        }
        let transform = Transform::new(level, bins);
        Self { level, partitions, transform, inputs, outputs, groups, panels }
    }

    /// The size of all filter spectra.
    pub fn stored_floats(&self) -> usize {
        let spectra = self.panels.iter().map(|panel| panel.terms.len() * panel.outputs.len());
        spectra.sum::<usize>() * 2 * self.partitions.bins
    }

    /// The spectra of each panel.
    pub fn design(&self, filters: &Filters, executor: &dyn Executor) -> Bank {
        let mut bank: Bank = self.panels.iter().map(|_| Aligned::zeros(0)).collect();
        for_each(executor, &mut bank, |index, spectra| {
            *spectra = self.design_panel(&self.panels[index], filters);
        });
        bank
    }

    fn design_panel(&self, panel: &Panel, filters: &Filters) -> Aligned {
        let Partitions { ref taps, length, bins, .. } = self.partitions;
        let (width, stride) = (panel.outputs.len(), self.transform.stride());
        let tile = VECTORS * lanes(self.level);
        let mut stored = Aligned::zeros(panel.terms.len() * width * 2 * bins);
        let mut spectra = Aligned::zeros(width * stride);
        let mut scratch = Aligned::zeros(self.transform.scratch_len());
        for (index, term) in panel.terms.iter().enumerate() {
            let (input, start) = (self.inputs[term.row], taps.start + term.partition * length);
            for (spectrum, &output) in
                spectra.chunks_exact_mut(stride).zip(&self.outputs[panel.outputs.clone()])
            {
                let routes = filters.routes();
                let route = routes.partition_point(|at| (at.output, at.input) < (output, input));
                let all = routes[route].taps();
                let end = (start + length).min(taps.end).min(all.len());
                self.transform.filter(&all[start.min(end)..end], spectrum, &mut scratch);
            }
            let (tiles, run) = (stored.chunks_exact_mut(tile), tile / width);
            for (step, tile) in tiles.skip(index).step_by(panel.terms.len()).enumerate() {
                for (to, from) in tile.chunks_exact_mut(run).zip(spectra.chunks_exact(stride)) {
                    to.copy_from_slice(&from[step * run..][..run]);
                }
            }
        }
        stored
    }
}

/// The channels in rising order, each once.
pub(super) fn distinct(channels: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut channels: Vec<_> = channels.collect();
    channels.sort_unstable();
    channels.dedup();
    channels
}
