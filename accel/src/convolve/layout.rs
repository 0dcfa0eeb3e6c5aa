//! Lays a sparse matrix out for the kernels, and shards it until every buffer is within the limit.
//!
//! A *term* is one partition of one input's filters to a *group* of up to four outputs. A *run* is
//! the terms that one thread sums, and a *page* the runs whose filters share a buffer.

use std::collections::BTreeMap;
use std::ops::Range;

use pinna_dsp::convolve::{ConvolveError, Shape};

use super::plan::{IN_FLIGHT, Plan, Stage};
use crate::gpu::out_of_memory;

/// The threads that a page is spread over, to keep a large card's memory busy.
const SPREAD: usize = 1 << 18;
/// The most terms in a run. The direct form loops 17 times for each, and lavapipe stops a thread
/// silently after 65,535 iterations. The most taps that there can be then make about
/// 33,000 runs for the reduction. It also bounds the rounding of a sum.
const MAX_RUN: usize = 512;

/// A route within a shard.
#[derive(Clone, Copy, Debug)]
struct Link {
    /// Its place in the filters' routes.
    route: usize,
    input: usize,
    output: usize,
    taps: usize,
}

/// One input's filters to one group.
pub(super) struct Bundle {
    /// The route to each output of the group, if there is one.
    pub routes: [Option<usize>; 4],
    pub partitions: usize,
    group: usize,
    input: usize,
}

pub(super) struct Page {
    pub terms: Range<usize>,
    pub runs: Range<usize>,
}

/// One stage of one shard.
pub(super) struct Layout {
    pub stage: Stage,
    /// Outputs in a group.
    pub width: usize,
    /// Spectra in each input's history.
    pub depth: usize,
    /// In the order of the terms.
    pub bundles: Vec<Bundle>,
    pub pages: Vec<Page>,
    /// (first term, end) of each run.
    pub runs: Vec<[u32; 2]>,
    /// (first run, end) of each group.
    pub groups: Vec<[u32; 2]>,
}

impl Layout {
    fn new(stage: &Stage, links: &[Link], outputs: usize, plan: &Plan, limit: u64) -> Self {
        // Wider groups share more loads of the history, but pad missing routes with zeros.
        let needed: usize = links.iter().map(|link| stage.partitions(link.taps)).sum();
        let (width, bundles, terms) = [4, 3, 2, 1]
            .into_iter()
            .filter(|&width| stage.spectral || width == 1)
            .map(|width| {
                let bundles = bundle(stage, links, width);
                let terms: usize = bundles.iter().map(|bundle| bundle.partitions).sum();
                (width, bundles, terms)
            })
            .find(|(width, _, terms)| width * terms <= needed + needed / 8)
            .expect("groups of one output need no padding");

        let mut lengths = vec![0; outputs.div_ceil(width)];
        bundles.iter().for_each(|bundle| lengths[bundle.group] += bundle.partitions);
        // A dispatch reads one page, which keeps it clear of a watchdog. The direct form reads
        // each tap once for every frame, so its pages are smaller.
        let page_bytes =
            if stage.spectral { limit } else { limit.min((1 << 36) / plan.chunk as u64) };
        let page = (page_bytes as usize / (16 * width * stage.lanes())).max(1);
        let page = terms.div_ceil(terms.div_ceil(page).max(1));
        let passes = if stage.spectral { stage.tile } else { 1 };
        let threads = stage.lanes() * plan.block.min(plan.chunk).div_ceil(stage.size * passes);
        // The square root keeps the reduction no longer than the runs.
        let longest = lengths.iter().max().map_or(0, |length| length.isqrt());
        // Threads that sum several blocks take more registers, so fewer of them fill a card.
        let run = (page * threads * passes.min(2) / SPREAD).max(longest).clamp(8, MAX_RUN);

        let (mut pages, mut runs, mut groups) = (Vec::<Page>::new(), Vec::new(), Vec::new());
        let mut term = 0;
        for length in lengths {
            let (first_run, end) = (runs.len(), term + length);
            let run = length.div_ceil(length.div_ceil(run).max(1));
            while term < end {
                if term % page == 0 {
                    let terms = term..(term + page).min(terms);
                    pages.push(Page { terms, runs: runs.len()..runs.len() });
                }
                let page = pages.last_mut().expect("term 0 opens a page");
                let next = (term + run).min(end).min(page.terms.end);
                runs.push([term as u32, next as u32]);
                (term, page.runs.end) = (next, runs.len());
            }
            groups.push([first_run as u32, runs.len() as u32]);
        }
        let partitions = bundles.iter().map(|bundle| bundle.partitions).max().unwrap_or(0);
        let depth = if stage.spectral { partitions + stage.slots + 1 } else { 0 };
        Self { stage: stage.clone(), width, depth, bundles, pages, runs, groups }
    }

    /// (input, partition) of each term.
    pub fn terms(&self) -> Vec<[u32; 2]> {
        let terms = |bundle: &Bundle| {
            let input = bundle.input as u32;
            (0..bundle.partitions as u32).map(move |partition| [input, partition])
        };
        self.bundles.iter().flat_map(terms).collect()
    }

    fn term_count(&self) -> usize {
        self.pages.last().map_or(0, |page| page.terms.end)
    }

    /// The bytes in this many partitions or blocks.
    pub fn bytes(&self, rows: usize) -> u64 {
        16 * self.stage.lanes() as u64 * rows as u64
    }

    pub fn filter_bytes(&self) -> u64 {
        self.bytes(self.term_count() * self.width)
    }

    pub fn partial_bytes(&self) -> u64 {
        self.bytes(self.runs.len() * self.width * self.stage.slots)
    }
}

fn bundle(stage: &Stage, links: &[Link], width: usize) -> Vec<Bundle> {
    let mut bundles = BTreeMap::new();
    for link in links.iter().filter(|link| stage.partitions(link.taps) > 0) {
        let (group, input) = (link.output / width, link.input);
        let empty = Bundle { routes: [None; 4], partitions: 0, group, input };
        let bundle = bundles.entry((group, input)).or_insert(empty);
        bundle.routes[link.output % width] = Some(link.route);
        bundle.partitions = bundle.partitions.max(stage.partitions(link.taps));
    }
    bundles.into_values().collect()
}

/// A convolution of its own, over some of the channels and taps. The host adds the shards' outputs.
pub(super) struct Shard {
    /// The channels that it reads and writes; its links count within these.
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    /// The taps that it covers. The host delays its input by the first.
    pub taps: Range<usize>,
    /// Frames in each input's ring.
    pub ring: usize,
    /// The most frames in one submission.
    pub chunk: usize,
    pub layouts: Vec<Layout>,
}

impl Shard {
    fn new(links: &[Link], taps: Range<usize>, plan: &Plan, limit: u64) -> Self {
        let used = |channel: fn(&Link) -> usize| {
            let mut channels: Vec<_> = links.iter().map(channel).collect();
            channels.sort_unstable();
            channels.dedup();
            channels
        };
        let (inputs, outputs) = (used(|link| link.input), used(|link| link.output));
        let local = links.iter().map(|link| Link {
            route: link.route,
            input: inputs.partition_point(|&input| input < link.input),
            output: outputs.partition_point(|&output| output < link.output),
            taps: link.taps.min(taps.end) - taps.start,
        });
        let local: Vec<_> = local.collect();
        let layouts =
            plan.stages.iter().map(|s| Layout::new(s, &local, outputs.len(), plan, limit));
        let layouts: Vec<_> = layouts.filter(|layout| !layout.pages.is_empty()).collect();
        let reach = |stage: &Stage| {
            if stage.spectral { 2 * stage.size } else { taps.len() + 3 * stage.size }
        };
        let reach = plan.stages.iter().map(reach).max().unwrap_or(0);
        let ring = (plan.chunk + reach).next_power_of_two();
        Self { inputs, outputs, taps, ring, chunk: plan.chunk, layouts }
    }

    /// The bytes in a submission's worth of this many channels.
    pub fn audio_bytes(&self, channels: &[usize]) -> u64 {
        4 * channels.len() as u64 * self.chunk as u64
    }

    pub fn ring_bytes(&self) -> u64 {
        4 * self.inputs.len() as u64 * self.ring as u64
    }

    pub fn history_bytes(&self, layout: &Layout) -> u64 {
        layout.bytes(self.inputs.len() * layout.depth)
    }

    pub fn sum_bytes(&self, layout: &Layout) -> u64 {
        layout.bytes(self.outputs.len() * layout.stage.slots)
    }

    /// The largest buffer that grows with the inputs, and the largest of the others but the pages.
    fn largest(&self) -> (u64, u64) {
        let most = |bytes: &dyn Fn(&Layout) -> u64| self.layouts.iter().map(bytes).max();
        let past = most(&|layout| self.history_bytes(layout)).unwrap_or(0).max(self.ring_bytes());
        let others = most(&|layout| {
            self.sum_bytes(layout).max(layout.partial_bytes()).max(8 * layout.term_count() as u64)
        });
        (past, others.unwrap_or(0))
    }

    /// About all the memory that it takes, with one set of filters.
    pub fn bytes(&self) -> u64 {
        let stages = self.layouts.iter().map(|layout| {
            let sums = layout.partial_bytes() + 2 * self.sum_bytes(layout);
            layout.filter_bytes() + self.history_bytes(layout) + sums
        });
        let audio = self.audio_bytes(&self.inputs) + self.audio_bytes(&self.outputs);
        stages.sum::<u64>() + self.ring_bytes() + (IN_FLIGHT as u64 + 1) * audio
    }
}

/// Halves the matrix until each part's buffers hold at most `limit` bytes.
pub(super) fn shards(shape: &Shape, plan: &Plan, limit: u64) -> Result<Vec<Shard>, ConvolveError> {
    let routes = shape.routes.iter().enumerate();
    let links = routes.map(|(route, &(input, output, taps))| Link { route, input, output, taps });
    let mut waiting = vec![(links.collect::<Vec<_>>(), 0..usize::MAX)];
    let mut shards = Vec::new();
    while let Some((mut links, taps)) = waiting.pop() {
        links.retain(|link| link.taps > taps.start);
        let Some(longest) = links.iter().map(|link| link.taps).max() else { continue };
        let taps = taps.start..taps.end.min(longest);
        let shard = Shard::new(&links, taps.clone(), plan, limit);
        let (past, others) = shard.largest();
        if past.max(others) <= limit {
            shards.push(shard);
            continue;
        }
        let Shard { inputs, outputs, .. } = shard;
        let by_input = inputs.len() > 1 && (past > limit || inputs.len() > outputs.len());
        if by_input || (outputs.len() > 1 && past <= limit) {
            let (low, high) = links.into_iter().partition(|link| match by_input {
                true => link.input < inputs[inputs.len() / 2],
                false => link.output < outputs[outputs.len() / 2],
            });
            waiting.extend([(high, taps.clone()), (low, taps)]);
        } else if taps.len() > plan.stages[0].size {
            let middle = taps.start + taps.len().next_power_of_two() / 2;
            waiting.extend([(links.clone(), middle..taps.end), (links, taps.start..middle)]);
        } else {
            return Err(out_of_memory(&format!(": no block fits in its buffers of {limit} bytes")));
        }
    }
    Ok(shards)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Options;

    fn lay_out(shape: &Shape, block: Option<usize>) -> Vec<Shard> {
        let plan = Plan::new(shape, Options { block, ..Options::default() }, 4096, 1 << 30);
        shards(shape, &plan, 1 << 30).unwrap()
    }

    #[test]
    fn sparse_routes_take_only_their_own_spectra() {
        let routes = (0..500).map(|n| (n, n, if n == 7 { 40 * 4096 } else { 4096 })).collect();
        let shards = lay_out(&Shape { inputs: 500, outputs: 500, routes }, Some(4096));
        let bytes: u64 = shards.iter().flat_map(|s| &s.layouts).map(Layout::filter_bytes).sum();
        assert_eq!(bytes, 8 * (499 + 40) * 4096);
    }

    #[test]
    fn a_large_hall_fills_a_large_card() {
        let routes = (0..64 * 64).map(|n| (n % 64, n / 64, 96_000)).collect();
        let shape = Shape { inputs: 64, outputs: 64, routes };
        for (block, tile) in [(Some(1024), 1), (None, 8)] {
            let [shard] = &lay_out(&shape, block)[..] else {
                panic!("the input is uploaded twice")
            };
            let late = shard.layouts.last().unwrap();
            assert_eq!((late.stage.size, late.width, late.stage.tile), (4096, 4, tile));
            assert!(
                late.pages
                    .iter()
                    .all(|page| page.runs.len() * late.stage.lanes() * tile.min(2) > 100_000)
            );
        }
    }
}
