//! Decay times and levels.

use pinna_dsp::Bands;
use pinna_dsp::bands::CENTRES_HZ;
use pinna_dsp::convolve::cpu;
use pinna_dsp::reverb::{ConvolutionReverb, Fdn, FdnSettings, Matrix, Response, Reverb, Tail};

use crate::{energy_db, measure, response};

pub fn convolution(response: Response) -> Box<dyn Reverb> {
    let options = cpu::Options { block: Some(4_096), ..Default::default() };
    Box::new(ConvolutionReverb::new(response, |filters| cpu::build(filters, &options)).unwrap())
}

pub fn both(tail: &Tail, rate: u32) -> [Box<dyn Reverb>; 2] {
    let fdn = Fdn::new(tail, FdnSettings::default(), rate).unwrap();
    [Box::new(fdn), convolution(Response::synthesise(tail, rate).unwrap())]
}

/// T30 within 5 % and the level within 1 dB in every band, and nothing left past the declared tail.
fn check(reverb: &mut dyn Reverb, tail: &Tail, octaves: f64, rate: u32) {
    let output = response(reverb, 4_096);
    for (band, hz) in CENTRES_HZ.into_iter().enumerate() {
        let Some((t30, level)) = measure(output.block(), hz, octaves, rate) else { continue };
        assert!((t30 / tail.rt60.0[band] - 1.0).abs() < 0.05, "{t30} s, {hz} Hz, {rate}: {tail:?}");
        assert!(
            (level - tail.level_db.0[band]).abs() < 1.0,
            "{level} dB, {hz} Hz, {rate}: {tail:?}"
        );
    }
    let first = output.channel(0);
    assert!(energy_db(&first[first.len() * 49 / 50..]) < energy_db(first) - 75.0);
}

#[test]
fn every_octave_decays_as_asked_at_any_rate() {
    let shape = Bands([1.1, 1.05, 1.0, 0.95, 0.85, 0.75, 0.65, 0.55]);
    let cases = [(20.0, 8_000), (5.0, 16_000), (1.5, 44_100), (0.6, 48_000), (0.2, 192_000)];
    for (seed, (time, rate)) in (0..).zip(cases) {
        let tail = Tail { seed, ..Tail::new(shape.map(|share| share * time)) };
        both(&tail, rate).iter_mut().for_each(|reverb| check(&mut **reverb, &tail, 1.0, rate));
    }
}

#[test]
fn uneven_bands_are_met_at_their_centres() {
    let rt60 = Bands([2.0, 2.0, 1.5, 2.0, 2.0, 0.8, 0.8, 0.4]);
    let level_db = Bands([0.0, -3.0, -6.0, -6.0, -2.0, -6.0, -12.0, -18.0]);
    let tail = Tail { level_db, ..Tail::new(rt60) };
    both(&tail, 48_000)
        .iter_mut()
        .for_each(|reverb| check(&mut **reverb, &tail, 1.0 / 3.0, 48_000));
}

#[test]
fn the_texture_of_the_network_changes_neither_decay_nor_level() {
    let (tail, usual) = (Tail::new(Bands::splat(1.0)), FdnSettings::default());
    let plain = response(&mut Fdn::new(&tail, usual, 24_000).unwrap(), 500);
    for settings in [
        FdnSettings { matrix: Matrix::Householder, ..usual },
        FdnSettings { modulation: 1.0, ..usual },
        FdnSettings { diffusion: 0.0, ..usual },
        FdnSettings { density: 0.3, ..usual },
    ] {
        let make = || Fdn::new(&tail, settings, 24_000).unwrap();
        check(&mut make(), &tail, 1.0, 24_000);
        assert!(crate::error_db(response(&mut make(), 500).channel(3), plain.channel(3)) > -10.0);
    }
}

#[test]
fn the_tail_starts_at_the_predelay_and_follows_the_seed() {
    let tail = Tail { predelay: 0.05, ..Tail::new(Bands::splat(0.3)) };
    let outputs = |seed| both(&Tail { seed, ..tail }, 16_000).map(|mut r| response(&mut *r, 256));
    let [first, again, other] = [1, 1, 2].map(outputs);
    assert!(first == again && first[0] != other[0] && first[1] != other[1]);
    for output in first {
        let is_heard =
            |frame: usize| output.block().iter().any(|channel: &[f32]| channel[frame].abs() > 1e-5);
        assert_eq!((0..1_000).position(is_heard), Some(800));
    }
}
