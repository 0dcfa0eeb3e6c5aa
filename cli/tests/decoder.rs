//! `pinna decoder` as a whole process.

use std::fs;
use std::path::Path;
use std::process::Command;

use pinna_datasets::sofa::{Sofa, write_head};
use pinna_datasets::{builtin_head, read_audio, read_head};
use pinna_dsp::executor::Inline;
use pinna_spatial::Head;
use pinna_spatial::decoder::{Method, Request, design};
use serde_json::Value;

/// The exit status, standard output and standard error of a call in a folder with its own cache.
fn decoder(folder: &Path, words: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_pinna"));
    command.arg("decoder").args(words.split_whitespace()).current_dir(folder);
    let output = command.env("PINNA_CACHE", folder.join("cache")).output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    (output.status.code().unwrap(), stdout, stderr)
}

#[test]
fn it_writes_the_default_decoder_as_wav_or_sofa_and_tells_the_lead_in() {
    let folder = tempfile::tempdir().unwrap();
    let request = Request { method: Method::Magls, order: 3, sample_rate: 44_100, taps: None };
    let want = design(&builtin_head(), &request, &Inline).unwrap();
    let (_, _, told) = decoder(folder.path(), "-o filters.wav");
    assert!(told.contains(&format!("lead-in of {} frames", want.lead)), "{told}");
    assert_eq!(read_audio(folder.path().join("filters.wav")).unwrap().buffer, want.filters);

    decoder(folder.path(), "-o filters.SOFA --order 2 --taps 100");
    let sofa = Sofa::open(folder.path().join("filters.SOFA")).unwrap();
    assert_eq!(["M", "R", "N"].map(|name| sofa.dimension(name)), [9, 2, 100].map(Some));
    assert!(sofa.attribute("License").unwrap().contains("Gardner"));
}

#[test]
fn it_scores_every_method_and_saves_the_head_that_it_used() {
    let folder = tempfile::tempdir().unwrap();
    let words =
        "--order 1,2 --sample-rate 16000 --scale 1.1 --json --report a.html --save-head a.sofa";
    let (_, json, errors) = decoder(folder.path(), words);
    let study: Value = serde_json::from_str(&json).expect(&errors);
    let [first, .., last] = &study["decoders"].as_array().unwrap()[..] else { panic!("{json}") };
    assert_eq!([&first["method"], &last["method"]], ["magls", "analytic"]);
    let level = |index: usize| study["decoders"][index]["mag_db"].as_f64().unwrap();
    assert!(level(6) < level(5) && level(5) < level(0) && level(0) < level(2));

    let page = fs::read_to_string(folder.path().join("a.html")).unwrap();
    assert_eq!(page.matches("<svg").count(), 5 + 2 * (4 + Method::ALL.len()));
    assert!(page.contains("scaled by 1.1") && !page.contains("NaN"));
    assert_eq!(fs::read_dir(folder.path().join("cache")).unwrap().count(), 2);
    let saved = read_head(folder.path().join("a.sofa")).unwrap();
    assert!((saved.radius().unwrap() / builtin_head().radius().unwrap() - 1.1).abs() < 0.02);
}

#[test]
fn a_saved_head_keeps_its_credits() {
    let (folder, long) = (tempfile::tempdir().unwrap(), "é".repeat(300));
    let credits = [("Organization", "A lab"), ("References", &long), ("License", &long)];
    write_head(folder.path().join("in.sofa"), &builtin_head(), &credits).unwrap();
    let (_, _, errors) = decoder(folder.path(), "in.sofa --save-head out.sofa");
    let saved = Sofa::open(folder.path().join("out.sofa")).expect(&errors);
    let kept = credits.map(|(name, _)| saved.attribute(name).unwrap());
    assert_eq!(kept, ["A lab", &long[..240], &long]);
}

#[test]
fn what_cannot_be_done_is_named_and_writes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let mut ring = builtin_head().measurements().to_vec();
    ring.retain(|each| each.direction.z.abs() < 0.01);
    write_head(folder.path().join("ring.sofa"), &Head::new(44_100, ring).unwrap(), &[]).unwrap();
    for (words, status, named) in [
        ("ring.sofa -o out.wav", 1, "ring.sofa: the head cannot carry order 3"),
        ("ring.sofa -o ring.sofa", 1, "would replace the input"),
        ("--taps 5 -o out.wav", 1, "64 to 4096"),
        ("--scale 3 -o out.wav", 1, "`scale`"),
        ("--headphones none.wav -o out.wav", 1, "none.wav"),
        ("--report out.html -o missing/out.wav", 1, "out.wav"),
        ("--order 1,3 -o out.wav", 2, "one decoder"),
        ("--method mag -o out.wav", 2, "magls"),
        ("", 2, "--output"),
    ] {
        let (got, _, message) = decoder(folder.path(), words);
        assert!(got == status && message.contains(named), "{words}: {got}, {message}");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1, "{words}");
    }
}

#[test]
fn it_measures_a_layout_and_writes_its_decoder() {
    let folder = tempfile::tempdir().unwrap();
    let words = "--layout -45,45,135,-135 --order 2 --json -o quad.wav --report quad.html";
    let (status, json, told) = decoder(folder.path(), words);
    assert_eq!(status, 0, "{told}");
    let vbap = &serde_json::from_str::<Value>(&json).unwrap()["decoders"][0];
    // Straight ahead, two loudspeakers 45 degrees away play alike.
    let ahead = &vbap["by_azimuth"][90];
    for (key, want) in [("re", 0.5f64.sqrt()), ("rv", 0.5f64.sqrt()), ("level_db", 0.0)] {
        assert!((ahead[key].as_f64().unwrap() - want).abs() < 1e-5, "{ahead}");
    }
    let filters = read_audio(folder.path().join("quad.wav")).unwrap().buffer;
    assert_eq!((filters.channels(), filters.frames()), (4 * 9, 1));
    assert!(filters.channel(1)[0] < 0.0 && filters.channel(9 + 1)[0] > 0.0, "Y goes to the left");
    assert!(fs::read_to_string(folder.path().join("quad.html")).unwrap().contains("AllRAD 2"));
    assert_eq!(decoder(folder.path(), "--layout 5.1 --method magls --json").0, 2);
}
