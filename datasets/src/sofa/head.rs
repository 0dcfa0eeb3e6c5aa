//! Deciding whether a SOFA file is a head, and making it one.
//!
//! Receiver 0 is the left ear. `ReceiverPosition` is ignored, because many published heads have its
//! signs swapped.

use pinna_dsp::units::{SAMPLE_RATES, power_to_db};
use pinna_spatial::{Head, Measurement};

use super::geometry::{self, Place};
use super::{DELAY, RATE, RESPONSES, Sofa};

/// A head, its torso and the loudspeaker have stopped ringing this long after the peak, in seconds.
const RINGING: f64 = 0.02;
/// More of the energy than this after [`RINGING`] is a room's, whatever the file calls itself.
const MAX_LATE_DB: f64 = -25.0;

/// All of a head but its taps, checked before those are read.
pub(super) struct Plan {
    sample_rate: u32,
    taps: usize,
    places: Vec<Place>,
    /// One pair, or one for each measurement.
    delays: Vec<[f64; 2]>,
}

impl Plan {
    pub fn new(sofa: &Sofa) -> Result<Self, String> {
        let convention = sofa.convention();
        let remedy = "choose free-field head-related impulse responses (SimpleFreeFieldHRIR)";
        if convention.contains("Headphone") {
            return Err(format!("it holds headphone responses ({convention}); {remedy}"));
        } else if ["Room", "BRIR"].iter().any(|word| convention.contains(word)) {
            return Err(format!("it holds room responses ({convention}); {remedy}"));
        }
        let Some(responses) = sofa.contents.variables.get(RESPONSES) else {
            let kind = sofa.attribute("DataType").unwrap_or("unknown");
            return Err(format!("its data are of type {kind}, with no {RESPONSES}; {remedy}"));
        };
        // A lone emitter's axis comes last since SOFA 2.0, and came before the taps until then.
        let (&[count, receivers, taps]
        | &[count, receivers, taps, 1]
        | &[count, receivers, 1, taps]) = responses.shape.as_slice()
        else {
            let shape = &responses.shape;
            return Err(format!("{RESPONSES} is shaped {shape:?}, not [M, 2, N]; {remedy}"));
        };
        if receivers != 2 {
            return Err(format!("it has {receivers} receivers, not two ears; {remedy}"));
        } else if count == 0 || taps == 0 {
            return Err("it holds no responses".to_owned());
        } else if count > 1 && geometry::rows(&sofa.contents) == 1 {
            return Err(format!("all its {count} measurements are from one place; {remedy}"));
        }
        let sample_rate = sample_rate(sofa.sample_rates())?;
        let places = geometry::sources(&sofa.contents, count)?;
        if let Some(index) = places.iter().position(|place| !place.direction.is_normalized()) {
            return Err(format!("the source of measurement {index} is at the listener; {remedy}"));
        }
        Ok(Self { sample_rate, taps, places, delays: delays(sofa, count, sample_rate)? })
    }

    /// Takes the values of `Data.IR`.
    pub fn fill(self, responses: &[f64]) -> Result<Head, String> {
        // netCDF fills values that were never written with 9.97e36.
        if let Some(at) = responses.iter().position(|tap| !tap.is_finite() || tap.abs() > 1e30) {
            let index = at / (2 * self.taps);
            return Err(format!("measurement {index} has taps that are missing or not finite"));
        }
        let late_db = late_db(responses, self.taps, self.sample_rate);
        if late_db > MAX_LATE_DB {
            return Err(format!(
                "it holds room responses, whatever its label: {late_db:.0} dB of the energy comes \
                 over {} ms after the peak, and a head has under {MAX_LATE_DB} dB. Window the room \
                 out, or choose a free-field head",
                RINGING * 1e3
            ));
        }
        let rows = responses.chunks_exact(2 * self.taps).zip(self.delays.iter().cycle());
        let measurements = rows.zip(&self.places).map(|((row, &delay), place)| {
            let ears = <[_; 2]>::from(row.split_at(self.taps));
            let taps = ears.map(|ear| ear.iter().map(|&tap| tap as f32).collect());
            Measurement { direction: place.direction, distance: place.distance, taps, delay }
        });
        Head::new(self.sample_rate, measurements.collect()).map_err(|error| error.0)
    }
}

fn sample_rate(rates: &[f64]) -> Result<u32, String> {
    let &rate = rates.first().ok_or(format!("it has no {RATE}"))?;
    if !SAMPLE_RATES.contains(&(rate.round() as u32)) {
        return Err(format!("{RATE} is {rate} Hz, outside 8 to 192 kHz"));
    } else if rates.iter().any(|&other| other != rate) {
        return Err(format!("{RATE} differs between measurements; resample them to one rate"));
    }
    Ok(rate.round() as u32)
}

fn delays(sofa: &Sofa, count: usize, sample_rate: u32) -> Result<Vec<[f64; 2]>, String> {
    let Some(variable) = sofa.contents.variables.get(DELAY) else {
        return Ok(vec![[0.0; 2]]);
    };
    let (shape, values) = (variable.shape.as_slice(), &variable.values);
    let second = f64::from(sample_rate);
    if let Some(delay) = values.iter().find(|delay| !(-second..second).contains(*delay)) {
        return Err(format!("{DELAY} holds {delay:e} frames; a head's delays are under a second"));
    }
    match shape {
        [2] => Ok(values.as_chunks().0.to_vec()),
        [rows, 2] | [rows, 2, 1] if [1, count].contains(rows) => Ok(values.as_chunks().0.to_vec()),
        [] => Ok(vec![[values[0]; 2]]),
        [rows] | [rows, 1] if [1, count].contains(rows) => {
            Ok(values.iter().map(|&delay| [delay; 2]).collect())
        }
        _ if values.iter().all(|&delay| delay == 0.0) => Ok(vec![[0.0; 2]]),
        _ => Err(format!("{DELAY} is shaped {shape:?}, not [1, 2] or [{count}, 2]")),
    }
}

/// The share of all energy that comes later than [`RINGING`] after each response's peak.
fn late_db(responses: &[f64], taps: usize, sample_rate: u32) -> f64 {
    let ringing = (RINGING * f64::from(sample_rate)) as usize;
    if taps <= ringing {
        return f64::NEG_INFINITY;
    }
    let energy = |taps: &[f64]| taps.iter().map(|tap| tap * tap).sum::<f64>();
    let late = responses.chunks_exact(taps).map(|response| {
        let peak = (0..taps).max_by(|&a, &b| response[a].abs().total_cmp(&response[b].abs()));
        energy(&response[taps.min(peak.unwrap_or(0) + ringing)..])
    });
    power_to_db(late.sum::<f64>() / energy(responses))
}
