//! The `direct` decoder: a pair of head-related responses for each path, with no ambisonics between.
//!
//! Each measured response is split into a delay and what is left once it is aligned in time. An
//! ear's aligned responses are weighted sums of a few fixed filters, as long as the responses are
//! (after Kistler and Wightman, 1992). A path is then one delay and a gain to each filter, blended
//! between the three measured directions around it, so that motion never changes a filter.

mod align;
mod basis;
mod mend;
mod thirds;

use std::ops::RangeInclusive;

use glam::{DVec3, Vec3};
use pinna_dsp::executor::for_each;
use pinna_dsp::resample::Resampler;
use pinna_dsp::vector::add_scaled;
use pinna_dsp::{Buffer, Executor};

use self::align::Fourier;
use self::thirds::{Thirds, bins};
use crate::head::peak;
use crate::mesh::{MIRROR, Mesh, distinct};
use crate::{Head, Measurement};

/// The most that a third-octave level from 200 Hz to 16 kHz is off, at any measured direction.
pub const LEVEL_DB: f64 = 0.5;
/// The most that an ear is early or late below 1.5 kHz, at any measured direction, in seconds.
pub const TIMING_S: f64 = 5e-6;
/// The default of [`Request::residual_db`].
pub const RESIDUAL_DB: f64 = -15.0;
/// The values that [`Request::residual_db`] may have.
pub const RESIDUALS_DB: RangeInclusive<f64> = -100.0..=-10.0;
/// The most filters for one ear.
pub const MAX_FILTERS: usize = 512;

/// The most that an ear hears a sound before or after the head's centre does, in seconds.
const MAX_DELAY_S: f64 = 1.33e-3;
/// The longest response, and the most taps of all of one ear's responses together.
const MAX_TAPS: [usize; 2] = [1 << 14, 1 << 26];

/// What to design.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Request {
    /// The rate of the filters and of the delays, in Hz.
    pub sample_rate: u32,
    /// The bound on the waveform's error: its energy over the response's in each third octave,
    /// averaged over the bands and the measured directions. A lower one takes more filters.
    pub residual_db: f64,
}

/// Why a head cannot be rendered directly.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum DirectError {
    /// No number of filters meets the bounds.
    #[error(
        "{MAX_FILTERS} filters an ear leave a residual of {reached_db:.1} dB, and do not meet the \
         bounds; raise `residual_db` above that, or choose another decoder"
    )]
    Residual {
        /// What they reach.
        reached_db: f64,
    },
    /// The head does not suit this decoder.
    #[error("{0}; choose another decoder")]
    Head(String),
}

/// A head, ready to be panned on.
#[derive(Clone, Debug)]
pub struct Direct {
    ears: [Ear; 2],
    /// The measured distances, nearest first.
    distances: Vec<f32>,
    lead: usize,
}

#[derive(Clone, Debug)]
struct Ear {
    /// The right ear sees the mirror image, so that a symmetric head stays exactly symmetric.
    flip: Vec3,
    shells: Vec<Shell>,
    filters: Buffer,
    residual_db: f64,
}

/// The directions at one distance.
#[derive(Clone, Debug)]
struct Shell {
    mesh: Mesh,
    /// For each corner, its delay in frames and then its weights.
    rows: Vec<f32>,
}

/// One ear's measurements, before they are fitted.
struct Survey<'a> {
    meshes: Vec<Mesh>,
    /// Shell after shell: each response, its neighbours, and the frame of it that is time 0.
    responses: Vec<&'a [f32]>,
    neighbours: Vec<Vec<usize>>,
    origins: Vec<f64>,
}

impl Direct {
    /// Designs the fewest filters that meet the request, [`LEVEL_DB`] and [`TIMING_S`]. A distance
    /// with under a tenth as many directions as the fullest is left out.
    pub fn design(
        head: &Head,
        request: Request,
        executor: &dyn Executor,
    ) -> Result<Self, DirectError> {
        let (count, taps) = (head.measurements().len(), head.measurements()[0].taps[0].len());
        if taps > MAX_TAPS[0] || count * taps > MAX_TAPS[1] {
            let [longest, most] = MAX_TAPS;
            return Err(DirectError::Head(format!(
                "it has {count} responses of {taps} taps; `direct` takes up to {longest} taps, and \
                 {most} in all"
            )));
        }
        let mut shells = head.shells();
        let fullest = shells.iter().map(|shell| shell.1.len()).max().unwrap_or(0);
        shells.retain(|shell| 10 * shell.1.len() >= fullest);
        let distances = shells.iter().map(|shell| shell.0 as f32).collect();
        let members = |(_, mut members): (f64, Vec<usize>)| {
            members.sort_unstable();
            members.into_iter().map(|index| &head.measurements()[index]).collect()
        };
        let shells: Vec<Vec<&Measurement>> = shells.into_iter().map(members).collect();

        let thirds = Thirds::new(head.sample_rate(), taps, request.sample_rate);
        let mut ears = [None, None];
        for_each(executor, &mut ears, |ear, slot| {
            *slot = Some(Ear::design(ear, &shells, &thirds, request));
        });
        let [left, right] = ears.map(|ear| ear.expect("every job has run"));
        let (left, right) = (left?, right?);
        let lead = left.1.max(right.1);
        let ears = [left, right].map(|(mut ear, own)| {
            let silence = vec![0.0; lead - own];
            let filters = ear.filters.block().iter().map(|taps| [&silence, taps].concat());
            ear.filters = Buffer::from_channels(&filters.collect::<Vec<_>>());
            ear
        });
        Ok(Self { ears, distances, lead })
    }

    /// The filters of the left ear (0) or the right (1). The ear hears the sum of their outputs.
    pub fn filters(&self, ear: usize) -> &Buffer {
        &self.ears[ear].filters
    }

    /// The tap of the filters that stands for no delay.
    pub fn lead(&self) -> usize {
        self.lead
    }

    /// The residual that was reached, at the worse ear. See [`Request::residual_db`].
    pub fn residual_db(&self) -> f64 {
        self.ears[0].residual_db.max(self.ears[1].residual_db)
    }

    /// The nearest and the farthest measured distance that is used, in metres.
    pub fn distances(&self) -> RangeInclusive<f32> {
        self.distances[0]..=self.distances[self.distances.len() - 1]
    }

    /// Writes the gain to each of an ear's filters, and returns the frames by which the sound is
    /// to be delayed. Both vary continuously, and it does not allocate. Between two measured
    /// distances it blends evenly in 1/r, and beyond them the nearest or the farthest holds.
    #[inline]
    pub fn pan(&self, ear: usize, direction: Vec3, distance: f32, gains: &mut [f32]) -> f32 {
        let Ear { flip, shells, .. } = &self.ears[ear];
        let (direction, known) = (direction * *flip, &self.distances);
        let outer = known[..known.len() - 1].partition_point(|&measured| measured < distance);
        let delay = shells[outer].blend(direction, gains, |_, new| new);
        if outer == 0 || distance >= known[outer] {
            return delay;
        }
        let (near, far) = (known[outer - 1], known[outer]);
        let share = (near * (far - distance) / (distance * (far - near))).clamp(0.0, 1.0);
        let mix = |outer: f32, inner: f32| outer + share * (inner - outer);
        mix(delay, shells[outer - 1].blend(direction, gains, mix))
    }
}

impl Shell {
    /// Sets each gain to `mix` of itself and a direction's weight, and returns the delay.
    #[inline(always)]
    fn blend(&self, direction: Vec3, gains: &mut [f32], mix: impl Fn(f32, f32) -> f32) -> f32 {
        let (width, [(a, x), (b, y), (c, z)]) = (gains.len() + 1, self.mesh.find(direction));
        let row = |corner: usize| &self.rows[corner * width..][..width];
        let (a, b, c) = (row(a), row(b), row(c));
        for (((gain, a), b), c) in gains.iter_mut().zip(&a[1..]).zip(&b[1..]).zip(&c[1..]) {
            *gain = mix(*gain, a * x + b * y + c * z);
        }
        a[0] * x + b[0] * y + c[0] * z
    }
}

impl<'a> Survey<'a> {
    fn of(ear: usize, flip: DVec3, shells: &[Vec<&'a Measurement>]) -> Result<Self, DirectError> {
        let (mut meshes, mut responses) = (Vec::new(), Vec::new());
        let (mut neighbours, mut origins) = (Vec::new(), Vec::new());
        for shell in shells {
            let directions: Vec<DVec3> = shell.iter().map(|each| each.direction * flip).collect();
            let mut kept = distinct(&directions);
            // In an order that the file's has no part in.
            kept.sort_by_key(|&index| (directions[index] * 1e4).round().as_ivec3().to_array());
            let corners: Vec<DVec3> = kept.iter().map(|&index| directions[index]).collect();
            let mesh = Mesh::new(&corners, |radius, median| radius > (2.5 * median).max(8.0));
            let mesh = mesh.ok_or_else(|| {
                DirectError::Head("its directions cannot be joined into triangles".to_owned())
            })?;
            let peaks =
                |each: &&Measurement| [0, 1].map(|n| peak(&each.taps[n]) as f64 + each.delay[n]);
            let (lead_in, first) = (median(shell.iter().flat_map(peaks)), responses.len());
            responses.extend(kept.iter().map(|&index| &shell[index].taps[ear][..]));
            origins.extend(kept.iter().map(|&index| lead_in - shell[index].delay[ear]));
            let shifted = |others: &Vec<usize>| others.iter().map(|other| first + other).collect();
            neighbours.extend(mesh.neighbours.iter().map(shifted));
            meshes.push(mesh);
        }
        Ok(Self { meshes, responses, neighbours, origins })
    }
}

impl Ear {
    /// The ear, and the tap of its filters that stands for no delay.
    fn design(
        ear: usize,
        shells: &[Vec<&Measurement>],
        thirds: &Thirds,
        request: Request,
    ) -> Result<(Self, usize), DirectError> {
        let (flip, fourier) = ([DVec3::ONE, MIRROR][ear], Fourier::new(thirds));
        let Survey { meshes, responses, neighbours, origins } = Survey::of(ear, flip, shells)?;
        let mut arrivals = fourier.arrivals(&responses, &neighbours);
        // What a delay cannot carry stays in the response, as far as the transform has room.
        let (usual, reach) = (median(arrivals.iter().copied()), MAX_DELAY_S * thirds.rate);
        for (arrival, origin) in arrivals.iter_mut().zip(&origins) {
            let low = (origin - reach).max(usual - thirds.leeway);
            let high = (origin + reach).min(usual + thirds.leeway);
            if low > high {
                return Err(DirectError::Head(format!(
                    "one of its responses is delayed by {:.1} ms against the others, which no \
                     head explains",
                    1e3 * (usual - origin) / thirds.rate
                )));
            }
            *arrival = arrival.clamp(low, high);
        }

        let aligned = responses.iter().zip(&arrivals).map(|(taps, &arrival)| {
            let mut spectrum = fourier.spectrum(taps);
            thirds.advance(&mut spectrum, arrival);
            spectrum
        });
        let mut fit = basis::fit(thirds, aligned.collect(), request.residual_db)
            .map_err(|reached_db| DirectError::Residual { reached_db })?;
        if fit.filters.is_empty() {
            // A silent ear still needs a channel.
            fit.filters.push(Vec::new());
            fit.weights.fill(vec![0.0]);
        }

        // Every tap of every response lies between these two frames.
        let (earliest, latest) =
            arrivals.iter().fold((usual, usual), |(low, high), &at| (low.min(at), high.max(at)));
        let before = latest.ceil().max(0.0) as usize + thirds.ringing;
        let after =
            (responses[0].len() as f64 - earliest).ceil().max(0.0) as usize + thirds.ringing;
        let ratio = f64::from(request.sample_rate) / thirds.rate;
        let resampler = Resampler::new(thirds.rate as u32, request.sample_rate);
        let lead = resampler.frames(before);
        let start = lead as f64 / ratio;
        let filter = |spectrum: &Vec<f32>| {
            // Time 0 moves to where tap `lead` of the new rate will lie.
            let mut spectrum = spectrum.clone();
            thirds.advance(&mut spectrum, -start);
            let taps = fourier.inverse(1, bins(&spectrum).map(|bin| bin / ratio as f32));
            resampler.signal(&taps[..(start as usize + after).min(taps.len())])
        };
        let filters = Buffer::from_channels(&fit.filters.iter().map(filter).collect::<Vec<_>>());

        let delays =
            arrivals.iter().zip(&origins).map(|(at, origin)| ((at - origin) * ratio) as f32);
        let mut rows =
            delays.zip(fit.weights).map(|(delay, weights)| [vec![delay], weights].concat());
        let shell = |mesh: Mesh| {
            let mut rows: Vec<Vec<f32>> = rows.by_ref().take(mesh.neighbours.len()).collect();
            // A mean of measured responses is never louder than the loudest of them.
            for shares in &mesh.imaginary {
                let mut mean = vec![0.0; filters.channels() + 1];
                shares.iter().for_each(|&(at, share)| add_scaled(&mut mean, share, &rows[at]));
                rows.push(mean);
            }
            Shell { mesh, rows: rows.concat() }
        };
        let shells = meshes.into_iter().map(shell).collect();
        Ok((Self { flip: flip.as_vec3(), shells, filters, residual_db: fit.residual_db }, lead))
    }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
