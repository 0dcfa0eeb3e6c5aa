//! Heads in the many forms that files take, each written here and read back.

use std::f64::consts::FRAC_PI_2;

use glam::DVec3;
use pinna_dsp::Buffer;
use pinna_dsp::random::Random;
use pinna_spatial::Measurement;

use super::*;

const AXES: [DVec3; 4] = [DVec3::X, DVec3::Y, DVec3::Z, DVec3::NEG_X];

/// Noise from ahead, the left, above and behind, at 2 m.
pub(super) fn head(taps: usize) -> Head {
    let mut random = Random::new(1);
    let measurements = AXES.map(|direction| {
        let delay = [random.uniform(0.0, 300.0), random.uniform(0.0, 300.0)];
        Measurement { direction, distance: 2.0, taps: [(); 2].map(|()| random.noise(taps)), delay }
    });
    Head::new(48_000, measurements.into()).unwrap()
}

/// Writes a head after a change, and reads it back.
fn changed(head: &Head, change: impl FnOnce(&mut Contents)) -> Result<Head, FileError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("tête 1.bin");
    let mut contents = write::of_head(head);
    change(&mut contents);
    hdf5::write(&path, &contents).unwrap();
    read_head(&path).inspect_err(|error| assert!(error.to_string().contains("tête 1.bin")))
}

fn with(variables: impl IntoIterator<Item = (&'static str, Variable)>) -> Result<Head, FileError> {
    changed(&head(8), |file| variables.into_iter().for_each(|(name, value)| file.set(name, value)))
}

fn places(kind: &str, units: &str, rows: &[[f64; 3]]) -> Variable {
    let axes = if rows.len() == 1 { "IC" } else { "MC" };
    Variable::new(axes, &[rows.len(), 3], rows.concat()).in_units(kind, units)
}

fn points(rows: &[[f64; 3]]) -> Variable {
    places("cartesian", "metre", rows)
}

#[track_caller]
pub(super) fn assert_same(found: &Head, wanted: &Head) {
    assert_eq!(found.sample_rate(), wanted.sample_rate());
    assert_eq!(found.measurements().len(), wanted.measurements().len());
    for (found, wanted) in found.measurements().iter().zip(wanted.measurements()) {
        assert!(found.direction.distance(wanted.direction) < 1e-12, "{found:?} for {wanted:?}");
        assert!((found.distance - wanted.distance).abs() < 1e-12, "{found:?} for {wanted:?}");
        assert_eq!((&found.taps, found.delay), (&wanted.taps, wanted.delay));
    }
}

#[test]
fn a_written_head_reads_back_and_has_no_time_stamp() {
    let folder = tempfile::tempdir().unwrap();
    let (path, kemar) = (folder.path().join("kemar.sofa"), crate::builtin_head());
    let write = || write_head(&path, &kemar, &[("License", "Cite Gardner & Martin ©")]).unwrap();
    write();
    assert_same(&read_head(&path).unwrap(), &kemar);
    let sofa = Sofa::open(&path).unwrap();
    assert_eq!(sofa.convention(), "SimpleFreeFieldHRIR");
    assert_eq!(sofa.attribute("License"), Some("Cite Gardner & Martin ©"));
    assert_eq!(sofa.attribute("DateCreated"), None);
    assert_eq!(["M", "R", "N"].map(|name| sofa.dimension(name).unwrap()), [710, 2, 512]);
    let error = write_head(&path, &kemar, &[("Comment", &"x".repeat(900))]).unwrap_err();
    assert!(error.reason.contains("`Comment` is too long"), "{error}");
}

#[test]
fn every_way_to_place_the_sources_gives_the_same_head() {
    let degrees = [[360., 0., 2.], [-270., 0., 2.], [33., 90., 2.], [0., 180., 2.]];
    let radians =
        [[0., 0., 2.], [FRAC_PI_2, 0., 2.], [0., FRAC_PI_2, 2.], [2. * FRAC_PI_2, 0., 2.]];
    let scaled = |scale: f64| AXES.map(|axis| (axis * scale).to_array());
    let turned = [[0., 2., 0.], [-2., 0., 0.], [0., 0., 2.], [0., -2., 0.]];
    let source = "SourcePosition";
    for variables in [
        vec![(source, places("spherical", "degree, degree, meter", &degrees))],
        vec![(source, places("", "degree, degree, metre", &degrees))],
        vec![(source, places("Spherical", "radian, radian, metre", &radians))],
        vec![(source, points(&scaled(2.0)))],
        vec![(source, places("cartesian", "millimetre", &scaled(2000.0)))],
        vec![
            (source, points(&AXES.map(|axis| (axis * 2.0 + DVec3::new(3., 4., 1.5)).to_array()))),
            ("ListenerPosition", points(&[[3., 4., 1.5]])),
        ],
        vec![(source, points(&turned)), ("ListenerView", points(&[[0., 5., 0.]]))],
        vec![
            (source, points(&turned)),
            ("ListenerView", places("spherical", "", &[[90., 0., 1.]])),
        ],
        // One loudspeaker, and a head on a turntable that also tilts.
        vec![
            (source, points(&[[2., 0., 0.]])),
            ("ListenerView", points(&[[1., 0., 0.], [0., -1., 0.], [0., 0., -1.], [-1., 0., 0.]])),
            ("ListenerUp", points(&[[0., 0., 1.], [0., 0., 1.], [1., 0., 0.], [0., 0., 1.]])),
        ],
        vec![("ReceiverPosition", Variable::new("RC", &[2, 3], vec![0., -0.09, 0., 0., 0.09, 0.]))],
    ] {
        assert_same(&with(variables).unwrap(), &head(8));
    }
}

#[test]
fn several_distances_and_an_unknown_one_are_kept() {
    let rows = [[0., 0., 0.25], [0., 0., 1.], [0., -90.000_007_6, 1.], [90., 0., 0.]];
    let head = with([("SourcePosition", places("spherical", "degree", &rows))]).unwrap();
    let wanted = [(DVec3::X, 0.25), (DVec3::X, 1.0), (DVec3::NEG_Z, 1.0), (DVec3::Y, 0.0)];
    for (found, (direction, distance)) in head.measurements().iter().zip(wanted) {
        assert!(found.direction.distance(direction) < 1e-6 && found.distance == distance);
    }
}

#[test]
fn delays_of_every_shape_reach_the_right_ear() {
    let each = [[1., 2.], [3., 4.], [5., 6.], [7., 8.]];
    for (axes, shape, wanted) in [
        ("I", &[1][..], [[1., 1.]; 4]),
        ("R", &[2], [[1., 2.]; 4]),
        ("IR", &[1, 2], [[1., 2.]; 4]),
        ("MI", &[4, 1], [[1., 1.], [2., 2.], [3., 3.], [4., 4.]]),
        ("MR", &[4, 2], each),
        ("MRE", &[4, 2, 1], each),
    ] {
        let values = (1..=shape.iter().product()).map(|n: usize| n as f64).collect();
        let head = with([(DELAY, Variable::new(axes, shape, values))]).unwrap();
        assert!(head.measurements().iter().map(|each| each.delay).eq(wanted), "{axes}");
    }
    let head = changed(&head(8), |file| drop(file.variables.remove(DELAY))).unwrap();
    assert!(head.measurements().iter().all(|each| each.delay == [0.0; 2]));
}

#[test]
fn what_is_not_a_head_is_refused_with_the_cause() {
    let label = |name: &str, text: &str| {
        changed(&head(8), |file| drop(file.attributes.insert(name.into(), text.into())))
    };
    let taps = |value| with([(RESPONSES, Variable::new("MRN", &[4, 2, 8], vec![value; 64]))]);
    for (result, cause) in [
        (label("SOFAConventions", "SimpleHeadphoneIR"), "headphone"),
        (label("SOFAConventions", "MultiSpeakerBRIR"), "room"),
        (label("SOFAConventions", ""), "not SOFA"),
        (changed(&head(4800), |_| ()), "whatever its label"),
        (changed(&head(8), |file| drop(file.variables.remove(RESPONSES))), "no Data.IR"),
        (with([(RESPONSES, Variable::new("MMN", &[4, 4, 8], vec![1.0; 128]))]), "4 receivers"),
        (taps(f64::NAN), "not finite"),
        (taps(9.97e36), "missing"),
        (taps(0.0), "silent"),
        (with([("SourcePosition", points(&[[1., 0., 0.]]))]), "one place"),
        (with([("SourcePosition", points(&[[0.; 3]; 4]))]), "at the listener"),
        (with([("SourcePosition", points(&[[f64::NAN; 3]; 4]))]), "not a place"),
        (with([("SourcePosition", places("harmonics", "", &[[1.; 3]; 4]))]), "`harmonics`"),
        (with([("ListenerView", points(&[[0., 0., 1.]]))]), "no orientation"),
        (with([(RATE, Variable::new("I", &[1], vec![44.1]))]), "44.1 Hz"),
        (with([(RATE, Variable::new("M", &[4], vec![48e3, 48e3, 48e3, 96e3]))]), "differs"),
        (with([(DELAY, Variable::new("IR", &[1, 2], vec![0.0, 1e12]))]), "under a second"),
        (with([(DELAY, Variable::new("IC", &[1, 3], vec![1.0; 3]))]), "[1, 3]"),
    ] {
        let error = result.expect_err(cause);
        assert!(error.reason.contains(cause), "{error}");
    }
}

#[test]
fn a_long_response_that_has_died_away_is_a_head() {
    let mut measurements = head(4800).measurements().to_vec();
    for ear in measurements.iter_mut().flat_map(|each| &mut each.taps) {
        // Silence, as for 14 m of flight, then the response, then a floor 60 dB down.
        ear[..2000].fill(0.0);
        ear[2200..].iter_mut().for_each(|tap| *tap *= 1e-3);
    }
    let head = Head::new(48_000, measurements).unwrap();
    assert_same(&changed(&head, |_| ()).unwrap(), &head);
}

#[test]
fn a_cut_file_is_an_error_and_a_damaged_one_no_panic() {
    let folder = tempfile::tempdir().unwrap();
    let (path, head) = (folder.path().join("cut.sofa"), head(64));
    write_head(&path, &head, &[]).unwrap();
    let (whole, mut random) = (std::fs::read(&path).unwrap(), Random::new(2));
    let mut refused = 0;
    for _ in 0..200 {
        std::fs::write(&path, &whole[..random.index(0..whole.len())]).unwrap();
        assert!(read_head(&path).unwrap_err().to_string().contains("cut.sofa"));
        let mut bytes = whole.clone();
        bytes[random.index(0..whole.len())] ^= 0xff;
        std::fs::write(&path, bytes).unwrap();
        refused += usize::from(read_head(&path).is_err());
    }
    assert!(refused > 20, "only {refused} damaged files were noticed");
}

#[test]
fn filters_are_stored_by_input_and_then_output() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("filters.sofa");
    let bank = Buffer::from_planar(6, vec![0., 1., 2., 10., 11., 12.]);
    write_filters(&path, bank.block(), 44_100, 3, &[]).unwrap();
    let stored = &hdf5::read(&path, |_| true).unwrap().variables[RESPONSES];
    assert_eq!(stored.shape, [3, 2, 1]);
    assert_eq!(stored.values, [0., 10., 1., 11., 2., 12.]);
    assert!(read_head(&path).unwrap_err().reason.contains("at the listener"));
    for inputs in [0, 4, usize::MAX] {
        assert!(write_filters(&path, bank.block(), 44_100, inputs, &[]).is_err());
    }
}

#[test]
fn the_built_in_head_is_kemar() {
    let kemar = crate::builtin_head();
    let energy = |taps: &[f32]| taps.iter().map(|tap| tap * tap).sum::<f32>();
    let left = kemar.measurements().iter().find(|each| each.direction.y > 0.9999).unwrap();
    assert!(energy(&left.taps[0]) > 10.0 * energy(&left.taps[1]));
    assert!(kemar.measurements().iter().all(|each| each.distance == 1.4));
    // Debian's libmysofa1 installs the original.
    let original = Path::new("/usr/share/libmysofa/MIT_KEMAR_normal_pinna.sofa");
    match original.exists() {
        true => assert_same(&kemar, &read_head(original).unwrap()),
        false => eprintln!("SKIPPED the comparison with {}", original.display()),
    }
}
