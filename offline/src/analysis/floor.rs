//! Where a decay stops being the room's: at the noise floor, a fade, a gate or a cut.
//!
//! Everything here takes a band's energy in equal steps from the onset, and counts time in steps.

use pinna_dsp::units::power_to_db;

/// Lundeby's iteration settles in about three rounds.
const ROUNDS: usize = 6;
/// The most windows in which a fade is looked for, and the fewest in which one can be seen.
const FADE_WINDOWS: usize = 48;
const FEWEST_FADE_WINDOWS: usize = 8;
/// A gate drops by more than this within two windows, in dB; the end of a linear fade, by 13.
const GATE: f64 = 18.0;

/// The end of a decay, after Lundeby, Vigran, Bietz and Vorländer (1995).
#[derive(Clone, Copy, Debug)]
pub(super) struct Floor {
    /// The noise's energy in a step, to be subtracted (Chu, 1978). A cut decay has next to none.
    pub noise: f64,
    /// The step at which the decay meets the noise, or the end.
    pub crossing: usize,
    /// The energy that the decay would have had from there on.
    pub tail: f64,
    /// The steps in which that energy falls by a factor of e.
    pub lifetime: f64,
    /// Energy that is neither this decay nor this noise. It counts against the range.
    pub doubt: f64,
}

impl Floor {
    /// There is none unless a decay stands 10 dB above the last tenth. `window` is a first guess at
    /// the steps that smooth the envelope.
    pub fn find(energy: &[f64], window: usize) -> Option<Self> {
        let smooth = Self::of_decay(energy, window);
        if !smooth.is_some_and(|floor| floor.fits(energy, window))
            && has_lulls(energy, window)
            && let Some(echoes) = Self::of_echoes(energy, window)
        {
            return Some(echoes);
        }
        let floor = smooth?;
        Some(Self {
            doubt: floor.echoes_lost(energy, window) + floor.noise_kept(energy, window),
            ..floor
        })
    }

    /// The energy of bursts that stand out of the noise soon after the crossing. Later ones are knocks.
    fn echoes_lost(&self, energy: &[f64], window: usize) -> f64 {
        let after = &energy[self.crossing..];
        // A quarter of a narrow band's windows are under half of its mean.
        let Some(noise) = quantile(after, window, 0.25).map(|low| 2.0 * low) else { return 0.0 };
        let soon = windows(&after[..after.len().min(4 * self.crossing)], window);
        soon.iter().filter(|&&mean| mean > 8.0 * noise).sum::<f64>() * window as f64
    }

    /// The energy of a level end that was taken for decay, and so is not subtracted.
    fn noise_kept(&self, energy: &[f64], window: usize) -> f64 {
        let medians =
            energy.rchunks((energy.len() / 6).max(1)).map(|sixth| quantile(sixth, window, 0.5));
        match Vec::from_iter(medians.take(2))[..] {
            [Some(last), Some(before)] if last > 0.7 * before && last > 2.0 * self.noise => {
                (last - self.noise) * self.crossing as f64
            }
            _ => 0.0,
        }
    }

    /// Whether its noise is steady, and its decay no louder than the sound before the crossing.
    fn fits(&self, energy: &[f64], window: usize) -> bool {
        let (decay, noise) = energy.split_at(self.crossing);
        let is_steady = quantile(noise, window, 0.5).is_none_or(|median| self.noise < 4.0 * median);
        let late = &decay[decay.len() * 3 / 4..];
        let foretold = self.tail * (late.len() as f64 / self.lifetime).exp_m1();
        let ratio = foretold / late.iter().sum::<f64>();
        is_steady && (0.25..4.0).contains(&ratio) && self.lifetime < decay.len() as f64
    }

    /// For late sound that comes in bursts, as along a corridor. Over a third of the whole, they even out.
    fn of_echoes(energy: &[f64], window: usize) -> Option<Self> {
        let third = energy.len() / 3;
        let (middle, last) = energy[energy.len() - 2 * third..].split_at(third);
        let kept = mean(last) / mean(middle);
        // Any noise shows in the lulls. It is left in, and counts against the range.
        let noise = quantile(last, window, 0.25)? * energy.len() as f64;
        let tail = last.iter().sum::<f64>() * kept / (1.0 - kept) + noise;
        let lifetime = -(third as f64) / kept.ln();
        (kept < 0.5 && tail.is_normal()).then_some(Self {
            noise: 0.0,
            crossing: energy.len(),
            tail,
            lifetime,
            doubt: 0.0,
        })
    }

    fn of_decay(energy: &[f64], window: usize) -> Option<Self> {
        let last_tenth = energy.len() * 9 / 10;
        // The level of the end bounds the fit. Only what the decay cannot explain of it is noise.
        let (mut level, mut noise) = (mean(&energy[last_tenth..]), 0.0);
        let fit = |window: usize, level, noise, between| {
            let fit = |window| Decay::fit(energy, window, level, noise, between);
            fit(window).or_else(|| fit(window.div_ceil(4)))
        };
        let mut decay = fit(window, level, noise, (1e4, 10.0))?;
        for _ in 0..ROUNDS {
            let start = (decay.reaches(0.1 * level) as usize).min(last_tenth);
            level = mean(&energy[start..]);
            // Five windows to 10 dB, and a fit from 25 to 5 dB above the end.
            let window = (0.46 * decay.lifetime).ceil() as usize;
            decay = fit(window, level, noise, (316.0, 3.16)).unwrap_or(decay);
            let explained = decay.after(start) - decay.after(energy.len());
            noise = (level - explained / (energy.len() - start) as f64).max(0.0);
        }
        let crossing = (decay.reaches(noise) as usize).min(energy.len());
        let floor = Self {
            noise,
            crossing,
            tail: decay.after(crossing),
            lifetime: decay.lifetime,
            doubt: 0.0,
        };
        (crossing > 0 && floor.tail.is_normal()).then_some(floor)
    }

    /// Whether what follows a cut could be this decay, turned down. If it is louder than the decay
    /// and the noise would have been, the cut was only a lull between arrivals.
    pub fn explains(&self, energy: &[f64], cut: usize) -> bool {
        /// Room for a narrow band's scatter, and for that of the fit.
        const SLACK: f64 = 2.0;
        let decay = self.tail * (-((cut - self.crossing) as f64) / self.lifetime).exp();
        let rest = &energy[cut..];
        rest.iter().sum::<f64>() <= SLACK * (decay + self.noise * rest.len() as f64)
    }
}

/// An exponential decay of energy.
#[derive(Clone, Copy)]
struct Decay {
    start: f64,
    lifetime: f64,
}

impl Decay {
    /// Fits the windows between two multiples of `level`, less the noise.
    fn fit(
        energy: &[f64],
        window: usize,
        level: f64,
        noise: f64,
        (upper, lower): (f64, f64),
    ) -> Option<Self> {
        let means = windows(energy, window);
        let (peak, end) = (loudest(&means), falls_below(&means, lower * level));
        let start = falls_below(&means, upper * level).max(peak);
        let part = means.get(start..end).filter(|part| part.len() >= 3)?;
        let part: Vec<_> = part.iter().map(|mean| (mean - noise).max(level)).collect();
        let slope = Line::fit(&part.iter().map(|mean| mean.ln()).collect::<Vec<_>>()).slope;
        let lifetime = -(window as f64) / slope;
        // The height comes from the energies, as the mean of their logarithms would be too low.
        let time = |index: usize| ((start + index) as f64 + 0.5) * window as f64;
        let starts =
            part.iter().enumerate().map(|(index, mean)| mean * (time(index) / lifetime).exp());
        let start = starts.sum::<f64>() / part.len() as f64;
        (slope < 0.0 && start.is_finite()).then_some(Self { start, lifetime })
    }

    fn reaches(self, energy: f64) -> f64 {
        self.lifetime * (self.start / energy).ln()
    }

    fn after(self, step: usize) -> f64 {
        self.start * self.lifetime * (-(step as f64) / self.lifetime).exp()
    }
}

/// A step before the start of a fade or a gate, if there is one. `freedom` is the bandwidth times
/// the duration of a step.
///
/// A sum of decays and noise only ever falls more slowly, so an end that falls much faster than
/// what went before it was made by an editor. Taken for the room's, it would hide the noise floor.
pub(super) fn fade(energy: &[f64], freedom: f64) -> Option<usize> {
    let at_end = knee(energy, freedom);
    // Dither or a quieter noise may follow the fade.
    let energy = &energy[..at_end.unwrap_or(energy.len())];
    let window = (energy.len() / (8 * FADE_WINDOWS)).max((1.0 / freedom).ceil() as usize);
    let level = mean(&energy[energy.len() * 9 / 10..]);
    let above = falls_below(&windows(energy, window), 3.16 * level) * window;
    let with_floor = above + 2 * fade_window(above, freedom);
    energy.get(..with_floor).and_then(|energy| knee(energy, freedom)).or(at_end)
}

fn fade_window(steps: usize, freedom: f64) -> usize {
    (steps / FADE_WINDOWS).max((3.0 / freedom).ceil() as usize)
}

fn knee(energy: &[f64], freedom: f64) -> Option<usize> {
    let window = fade_window(energy.len(), freedom);
    // The windows are aligned with the end, where a short fade lies.
    let skipped = energy.len() % window;
    let means = windows(&energy[skipped..], window);
    let peak = loudest(&means);
    let levels: Vec<_> = means[peak..].iter().map(|&mean| power_to_db(mean)).collect();
    let count = levels.len();
    if count < FEWEST_FADE_WINDOWS {
        return None;
    }
    // The standard deviation of the level of noise in a window, in dB.
    let scatter = 4.34 / (freedom * window as f64).sqrt();
    // Where the levels leave the line through those before a split, if they do so as a fade does.
    let departure = |split: usize, span: usize, doubts: f64| {
        let (before, after) =
            (Line::fit(&levels[split - span..split]), Line::fit(&levels[split - 1..]));
        let (slope, scatter) = (before.slope.min(0.0), scatter.max(before.scatter));
        let reach = |at: usize| (at + span - split) as f64 - (span as f64 - 1.0) / 2.0;
        let drop = |at: usize| before.mean + slope * reach(at) - levels[at];
        // The standard deviation of the line there.
        let doubt = |at: usize| scatter * reach(at) * (12.0 / (span as f64).powi(3)).sqrt();
        let last = count - 1;
        let is_fade =
            after.slope < 2.0 * slope && drop(last) > 6.0 + 3.0 * scatter.hypot(doubt(last));
        is_fade.then(|| {
            (split..count).rfind(|&at| drop(at) < 0.5 + doubts * doubt(at)).unwrap_or(split)
        })
    };
    let splits = (count / 4).max(4)..count;
    let long = |split: usize| (count - split).max(count / 4).clamp(4, split);
    let mut places: Vec<_> = splits.clone().filter_map(|at| departure(at, long(at), 2.0)).collect();
    places.sort_unstable();
    let mut knee = *places.get(places.len() / 2)?;
    // A gate shows just where it closes. A fade starts gently and gets no benefit of the doubt, and
    // a short line finds a brief floor between it and the decay.
    if levels[knee] - levels[(knee + 2).min(count - 1)] < GATE {
        let lines = splits.flat_map(|at| [(at, long(at)), (at, (count / 8).max(4))]);
        knee = lines.filter_map(|(at, span)| departure(at, span, 0.0)).fold(knee, usize::min);
    }
    Some(skipped + (peak + knee) * window)
}

/// The least-squares line through evenly spaced values.
struct Line {
    mean: f64,
    slope: f64,
    /// The RMS distance of the values from it.
    scatter: f64,
}

impl Line {
    fn fit(values: &[f64]) -> Self {
        let (mean, slope, count) = (mean(values), crate::decay::slope(values), values.len() as f64);
        let miss =
            |(n, value): (usize, &f64)| value - mean - slope * (n as f64 - (count - 1.0) / 2.0);
        let squares: f64 = values.iter().enumerate().map(miss).map(|miss| miss * miss).sum();
        Self { mean, slope, scatter: (squares / count).sqrt() }
    }
}

pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn windows(energy: &[f64], window: usize) -> Vec<f64> {
    energy.chunks_exact(window.max(1)).map(mean).collect()
}

/// The mean of the window that a share of the windows are quieter than.
fn quantile(energy: &[f64], window: usize, share: f64) -> Option<f64> {
    let mut means = windows(energy, window);
    means.sort_by(f64::total_cmp);
    means.get((share * means.len() as f64) as usize).copied()
}

/// Whether the level climbs back by 15 dB more than once, which no decay or noise does.
fn has_lulls(energy: &[f64], window: usize) -> bool {
    let means = windows(energy, window.max(energy.len() / (2 * FADE_WINDOWS)));
    let (mut least, mut rises) = (f64::INFINITY, 0);
    for &mean in means.iter().skip(loudest(&means)) {
        let has_risen = mean > 32.0 * least;
        (least, rises) = if has_risen { (mean, rises + 1) } else { (least.min(mean), rises) };
    }
    rises > 1
}

fn loudest(means: &[f64]) -> usize {
    (0..means.len()).max_by(|&a, &b| means[a].total_cmp(&means[b])).unwrap_or(0)
}

/// The place, past the loudest, that best parts the values above a threshold from those below. A
/// gap after the direct sound or a knock in the noise does not move it.
fn falls_below(means: &[f64], threshold: f64) -> usize {
    let peak = loudest(means);
    let (mut lead, mut best) = (0, (0, peak));
    for (index, &mean) in means.iter().enumerate().skip(peak) {
        lead += if mean > threshold { 1 } else { -1 };
        if lead > best.0 {
            best = (lead, index + 1);
        }
    }
    best.1
}
