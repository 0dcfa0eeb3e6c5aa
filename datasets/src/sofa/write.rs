//! Writing heads, filters and responses as SOFA.

use std::collections::BTreeMap;
use std::path::Path;

use glam::DVec3;
use pinna_dsp::Block;
use pinna_spatial::Head;

use super::{Contents, DELAY, MAX_VALUES, RATE, RESPONSES, Variable, hdf5};
use crate::{FileError, Levels};

/// libmysofa 1.3 loses its way in attributes that take much more than this, each and together.
const MAX_ATTRIBUTE_BYTES: usize = 800;
const MAX_TOTAL_BYTES: usize = 2000;
/// What HDF5 adds to the name and the text of an attribute.
const OVERHEAD_BYTES: usize = 30;

/// Where responses were taken, in metres: x ahead, y left and z up.
#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    /// The source of each input, in the world's frame.
    pub sources: Vec<DVec3>,
    /// In the world's frame.
    pub listener: DVec3,
    /// The direction that the listener faces.
    pub view: DVec3,
    /// The direction of the top of the listener's head.
    pub up: DVec3,
    /// The receiver of each output, in the listener's frame.
    pub receivers: Vec<DVec3>,
}

/// Writes a head as `SimpleFreeFieldHRIR`.
///
/// `attributes` are global ones such as `Title` and `License`, of up to 800 bytes each and 2000
/// together. The dates stay empty unless they are among them, so the same head gives the same bytes.
pub fn write_head(
    path: impl AsRef<Path>,
    head: &Head,
    attributes: &[(&str, &str)],
) -> Result<(), FileError> {
    save(path.as_ref(), of_head(head), attributes)
}

/// Writes responses as `GeneralFIR`, with a measurement for each source. Channel
/// `receiver * sources + source` of `bank` leads from `source` to `receiver`. `attributes` are as for
/// [`write_head`].
pub fn write_responses(
    path: impl AsRef<Path>,
    bank: Block<'_>,
    sample_rate: u32,
    placement: &Placement,
    attributes: &[(&str, &str)],
) -> Result<(), FileError> {
    let path = path.as_ref();
    let refuse = |why| FileError::new(path, format!("was not written: {why}"));
    let (channels, taps) = (bank.channels(), bank.frames());
    let (inputs, outputs) = (placement.sources.len(), placement.receivers.len());
    if channels != inputs * outputs || channels * taps == 0 {
        let why = format!("{channels} responses of {taps} taps are no {outputs} x {inputs} matrix");
        return Err(refuse(why));
    } else if channels * taps > MAX_VALUES {
        return Err(refuse(format!(
            "its {channels} x {taps} taps are past the limit of {MAX_VALUES}"
        )));
    }
    Levels::default().measure(bank, 0).map_err(refuse)?;
    let rows = (0..channels).map(|row| bank.channel(row % outputs * inputs + row / outputs));
    let mut contents = skeleton("GeneralFIR", sample_rate, placement, taps, rows);
    contents.set(DELAY, Variable::new("IR", &[1, outputs], vec![0.0; outputs]));
    // GeneralFIR does not name ListenerUp, and readers remark on it.
    if placement.up == DVec3::Z {
        contents.variables.remove("ListenerUp");
    }
    save(path, contents, attributes)
}

/// Like [`write_responses`], for a matrix of filters that has no geometry, such as a decoder's.
/// Every position is the origin.
pub fn write_filters(
    path: impl AsRef<Path>,
    bank: Block<'_>,
    sample_rate: u32,
    inputs: usize,
    attributes: &[(&str, &str)],
) -> Result<(), FileError> {
    let inputs = inputs.min(bank.channels() + 1);
    let receivers = vec![DVec3::ZERO; bank.channels().checked_div(inputs).unwrap_or(0)];
    let placement = Placement::around_origin(vec![DVec3::ZERO; inputs], receivers);
    write_responses(path, bank, sample_rate, &placement, attributes)
}

impl Placement {
    /// The conventions' default distance from the centre of the head to an ear, in metres.
    pub const EAR: f64 = 0.09;

    /// A listener at the origin, upright and facing along x.
    fn around_origin(sources: Vec<DVec3>, receivers: Vec<DVec3>) -> Self {
        Self { sources, listener: DVec3::ZERO, view: DVec3::X, up: DVec3::Z, receivers }
    }
}

pub(super) fn of_head(head: &Head) -> Contents {
    let measurements = head.measurements();
    let (count, taps) = (measurements.len(), measurements[0].taps[0].len());
    let ears = vec![DVec3::Y * Placement::EAR, DVec3::Y * -Placement::EAR];
    let placement = Placement::around_origin(vec![DVec3::ZERO; count], ears);
    let rows = measurements.iter().flat_map(|each| &each.taps).map(Vec::as_slice);
    let mut contents = skeleton("SimpleFreeFieldHRIR", head.sample_rate(), &placement, taps, rows);
    // Spherical, which many readers assume, and which keeps a direction at a distance of 0.
    let places = measurements.iter().flat_map(|each| {
        let DVec3 { x, y, z } = each.direction;
        [y.atan2(x).to_degrees().rem_euclid(360.0), z.atan2(x.hypot(y)).to_degrees(), each.distance]
    });
    let sources = Variable::new("MC", &[count, 3], places.collect());
    contents.set("SourcePosition", sources.in_units("spherical", "degree, degree, metre"));
    let delays: Vec<_> = measurements.iter().flat_map(|each| each.delay).collect();
    let delay = match delays.iter().all(|&delay| delay == 0.0) {
        true => Variable::new("IR", &[1, 2], vec![0.0; 2]),
        false => Variable::new("MR", &[count, 2], delays),
    };
    contents.set(DELAY, delay);
    contents.attributes.extend(texts(&[("DatabaseName", ""), ("ListenerShortName", "")]));
    contents
}

/// All that the conventions share but `Data.Delay`. `rows` go by source, then by receiver.
fn skeleton<'a>(
    convention: &str,
    sample_rate: u32,
    placement: &Placement,
    taps: usize,
    rows: impl Iterator<Item = &'a [f32]>,
) -> Contents {
    let attributes = texts(&[
        ("Conventions", "SOFA"),
        ("Version", "2.1"),
        ("SOFAConventions", convention),
        ("SOFAConventionsVersion", "1.0"),
        ("APIName", "pinna"),
        ("APIVersion", env!("CARGO_PKG_VERSION")),
        ("DataType", "FIR"),
        ("RoomType", "free field"),
        ("License", "No license provided, ask the author for permission"),
    ]);
    let mut contents = Contents { attributes, ..Contents::default() };
    let empty =
        ["AuthorContact", "Comment", "DateCreated", "DateModified", "Organization", "Title"];
    contents.attributes.extend(texts(&empty.map(|name| (name, ""))));
    let Placement { sources, listener, view, up, receivers } = placement;
    for (name, axes, points) in [
        ("SourcePosition", "MC", sources.as_slice()),
        ("ListenerPosition", "IC", &[*listener]),
        ("ListenerView", "IC", &[*view]),
        ("ReceiverPosition", "RCI", receivers),
        ("EmitterPosition", "ECI", &[DVec3::ZERO]),
    ] {
        let values = points.iter().flat_map(DVec3::to_array).collect();
        let variable = Variable::new(axes, &[points.len(), 3, 1][..axes.len()], values);
        contents.set(name, variable.in_units("cartesian", "metre"));
    }
    contents.set("ListenerUp", Variable::new("IC", &[1, 3], up.to_array().to_vec()));
    let values = rows.flatten().map(|&tap| f64::from(tap)).collect();
    contents.set(RESPONSES, Variable::new("MRN", &[sources.len(), receivers.len(), taps], values));
    let rate = Variable::new("I", &[1], vec![f64::from(sample_rate)]);
    contents.set(RATE, Variable { attributes: texts(&[("Units", "hertz")]), ..rate });
    contents
}

fn save(path: &Path, mut contents: Contents, attributes: &[(&str, &str)]) -> Result<(), FileError> {
    let mut total = 0;
    for (name, text) in attributes {
        let bytes = name.len() + text.len() + OVERHEAD_BYTES;
        total += bytes;
        let fault = if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            "needs a name of letters and digits".to_owned()
        } else if bytes > MAX_ATTRIBUTE_BYTES || total > MAX_TOTAL_BYTES {
            format!(
                "is too long: libmysofa reads {MAX_ATTRIBUTE_BYTES} bytes in one attribute and \
                 {MAX_TOTAL_BYTES} in all"
            )
        } else {
            continue;
        };
        return Err(FileError::new(
            path,
            format!("was not written: the attribute `{name}` {fault}"),
        ));
    }
    contents.attributes.extend(texts(attributes));
    hdf5::write(path, &contents)
}

fn texts(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|&(name, text)| (name.to_owned(), text.to_owned())).collect()
}

impl Contents {
    pub(super) fn set(&mut self, name: &str, variable: Variable) {
        self.variables.insert(name.to_owned(), variable);
    }
}

impl Variable {
    pub(super) fn new(axes: &'static str, shape: &[usize], values: Vec<f64>) -> Self {
        Self { axes, shape: shape.to_vec(), values, attributes: BTreeMap::new() }
    }

    pub(super) fn in_units(self, kind: &str, units: &str) -> Self {
        Self { attributes: texts(&[("Type", kind), ("Units", units)]), ..self }
    }
}
