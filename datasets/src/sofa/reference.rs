//! The reader and the writer against the reference HDF5 library.

use ::hdf5::types::{FixedAscii, VarLenUnicode};
use ::hdf5::{File, H5Type, Location};
use pinna_dsp::Buffer;
use pinna_dsp::random::Random;

use super::tests::{assert_same, head};
use super::*;

/// Checks every shape, value and text attribute that we read against what the library reads.
fn compare(path: &Path) -> Contents {
    let (ours, theirs) =
        (hdf5::read(path, |name| name.len() > 1).unwrap(), File::open(path).unwrap());
    let same_texts = |ours: &BTreeMap<String, String>, theirs: &Location| {
        for (name, text) in ours {
            let attribute = theirs.attr(name).unwrap();
            let found = attribute.read_raw::<FixedAscii<4096>>().unwrap();
            let found = found.first().map_or(&[][..], |text| text.as_bytes());
            assert_eq!(String::from_utf8_lossy(found).trim(), text, "{name}");
        }
    };
    same_texts(&ours.attributes, &theirs);
    let mut names = theirs.member_names().unwrap();
    names.sort();
    assert!(ours.variables.keys().eq(&names));
    for (name, variable) in &ours.variables {
        let dataset = theirs.dataset(name).unwrap();
        assert_eq!(dataset.shape(), variable.shape, "{name}");
        if name.len() > 1 {
            assert!(dataset.read_raw::<f64>().unwrap() == variable.values, "{name}");
            same_texts(&variable.attributes, &dataset);
        }
    }
    ours
}

#[test]
fn the_library_reads_what_we_write() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("ours.sofa");
    write_head(&path, &head(100), &[("Title", "Four directions")]).unwrap();
    let (read, written) = (compare(&path), write::of_head(&head(100)));
    assert_eq!(read.attributes["Title"], "Four directions");
    for (name, variable) in written.variables {
        assert_eq!(read.variables[&name], Variable { axes: "", ..variable });
    }
    let bank = Buffer::from_planar(3, Random::new(3).noise(600_000));
    write_filters(&path, bank.block(), 48_000, 1, &[]).unwrap();
    let taps = bank.samples().iter().map(|&tap| f64::from(tap));
    assert!(taps.eq(compare(&path).variables[RESPONSES].values.iter().copied()));
}

#[test]
fn we_read_a_published_file_as_the_library_does() {
    let read = compare(Path::new("/usr/share/libmysofa/MIT_KEMAR_normal_pinna.sofa"));
    assert_eq!(read.variables[RESPONSES].shape, [710, 2, 512]);
}

fn label(place: &Location, attributes: &BTreeMap<String, String>) {
    for (name, text) in attributes {
        let attribute = place.new_attr::<VarLenUnicode>().create(name.as_str()).unwrap();
        attribute.write_scalar(&text.parse::<VarLenUnicode>().unwrap()).unwrap();
    }
}

fn store<T: H5Type>(file: &File, name: &str, variable: &Variable, chunked: bool) {
    let mut builder = file.new_dataset::<T>();
    if chunked {
        // Chunks that do not divide the shape.
        let chunk: Vec<_> = variable.shape.iter().map(|size| size / 2 + 1).collect();
        builder = builder.chunk(chunk).shuffle().deflate(4).fletcher32();
    }
    let dataset = builder.shape(&variable.shape).create(name).unwrap();
    dataset.write_raw(&variable.values).unwrap();
    label(&dataset, &variable.attributes);
}

#[test]
fn we_read_what_the_library_writes() {
    let folder = tempfile::tempdir().unwrap();
    let contents = write::of_head(&head(100));
    for [latest, chunked, narrow] in (0..8).map(|bits| [1, 2, 4].map(|bit| bits & bit != 0)) {
        let path = folder.path().join(format!("{latest}-{chunked}-{narrow}.sofa"));
        let mut options = File::with_options();
        options.with_fapl(
            |access| if latest { access.libver_latest() } else { access.libver_earliest() },
        );
        let file = options.create(&path).unwrap();
        label(&file, &contents.attributes);
        for (name, variable) in &contents.variables {
            match name.as_str() {
                RESPONSES if narrow => store::<f32>(&file, name, variable, chunked),
                RATE if narrow => store::<i32>(&file, name, variable, chunked),
                _ => store::<f64>(&file, name, variable, chunked),
            }
        }
        file.close().unwrap();
        assert_same(&read_head(&path).unwrap(), &head(100));
    }
}

#[test]
fn a_small_file_that_declares_a_vast_array_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("vast.sofa");
    write_head(&path, &head(8), &[]).unwrap();
    let file = File::open_rw(&path).unwrap();
    file.unlink(RESPONSES).unwrap();
    file.new_dataset::<f64>().chunk([1, 1, 64]).shape([4, 2, 1 << 40]).create(RESPONSES).unwrap();
    file.close().unwrap();
    assert!(read_head(&path).unwrap_err().reason.contains("past the limit"));
}
