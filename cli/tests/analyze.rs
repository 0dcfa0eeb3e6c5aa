//! `pinna analyze` as a whole process.

mod common;

use std::fs;

use common::Folder;
use pinna_dsp::Buffer;
use pinna_dsp::random::Random;
use serde_json::Value;

/// With `room.wav`, whose two channels fall by 60 dB in 0.5 s and are cut after 40 dB.
fn folder() -> Folder {
    let channel = |seed| -> Vec<f32> {
        let noise = Random::new(seed).noise(16_000).into_iter().enumerate();
        noise.map(|(n, x)| 0.01 * x * 0.001f32.powf(n as f32 / 24e3)).collect()
    };
    let folder = Folder::new();
    folder.wav("room.wav", &Buffer::from_channels(&[channel(1), channel(2)]));
    folder
}

#[test]
fn the_table_and_the_json_give_values_and_reasons() {
    let folder = folder();
    let json = folder.json("analyze room.wav --binaural");
    let channel = &json["channels"][1];
    let time = channel["t20_s"][7].as_f64().unwrap();
    assert!(json["bands_hz"][7] == 8_000 && (time - 0.5).abs() < 0.02, "{json}");
    assert!(channel["t30_s"][7].is_null() && channel["reasons"]["t20_s"][7].is_null());
    assert!(channel["reasons"]["t30_s"][7].as_str().unwrap().contains("needs 45 dB"));
    assert!(json["iacc_early"][7].as_f64().unwrap() < 0.2 && channel.get("g_db").is_none());

    let (table, _) = folder.run("analyze room.wav");
    let row = table.lines().rfind(|line| line.trim_start().starts_with("8000  ")).unwrap();
    assert_eq!(row.split_whitespace().collect::<Vec<_>>()[2..4], [&format!("{time:.2}"), "-"]);
    assert!(table.contains("T30: needs 45 dB") && !table.contains("IACC"));
}

#[test]
fn a_bad_file_hides_no_other_and_names_stay_text() {
    let folder = folder();
    fs::copy(folder.path("room.wav"), folder.path("=1,\"<b>.wav")).unwrap();
    let run = |flags: &str| {
        let words = format!("analyze out.wav =1,\"<b>.wav {flags}");
        let output = folder.command(&words).output().unwrap();
        assert!(output.status.code() == Some(1) && output.stderr.starts_with(b"error: out.wav: "));
        String::from_utf8(output.stdout).unwrap()
    };
    let csv = run("--csv --thirds --report page.html");
    assert!(csv.starts_with("file,channel,band_hz,onset_s,edt_s,t20_s,t30_s,c50_db,"));
    assert!(csv.contains("\n\"./=1,\"\"<b>.wav\",1,20000,") && csv.lines().count() == 1 + 2 * 27);
    let page = fs::read_to_string(folder.path("page.html")).unwrap();
    assert!(page.contains("<svg") && page.contains("&lt;b&gt;.wav") && !page.contains("<b>"));
    let json: Value = serde_json::from_str(&run("--json")).unwrap();
    assert!(json[0]["error"].is_string() && json[1]["channels"][1]["edt_s"][7].is_f64());
}

#[test]
fn a_rendered_sweep_measures_as_its_response_does() {
    let folder = folder();
    let scene = "[output]\nkind = 'microphones'\npositions = [[0, 0, 0]]\n\
                 [[source]]\nsignal = 'sweep'\nduration = 1.5\nposition = [1, 0, 0]\n";
    fs::write(folder.path("sweep.toml"), scene).unwrap();
    folder.run("render sweep.toml -o played.wav");
    folder.run("convolve played.wav room.wav -o heard.wav");
    let truth = folder.json("analyze room.wav --strength");
    for sweep in ["--sweep played.wav", "--sweep-seconds 1.5"] {
        let json =
            folder.json(&format!("analyze heard.wav {sweep} --strength --save-response out.wav"));
        let saved = folder.json("analyze out.wav --strength");
        for (key, bound) in [("t20_s", 0.005), ("c50_db", 0.1), ("g_db", 0.1)] {
            let [truth, got, saved] =
                [&truth, &json, &saved].map(|json| json["channels"][0][key][5].as_f64().unwrap());
            assert!(
                (got - truth).abs() < bound && got == saved,
                "{sweep}, {key}: {got}, not {truth}"
            );
        }
        assert!(json["channels"][0]["reasons"]["c80_db"][8].as_str().unwrap().contains("sweep"));
    }
}

#[test]
fn the_usual_sweep_is_the_scenes_at_any_rate() {
    let folder = folder();
    let scene = "sample_rate = 40000\nduration = 1\noutput.kind = 'microphones'\n\
                 source = [{ signal = 'sweep', duration = 0.5, position = [3.432, 0, 0] }]";
    fs::write(folder.path("sweep.toml"), scene).unwrap();
    folder.run("render sweep.toml -o heard.wav");
    let json = folder.json("analyze heard.wav --sweep-seconds 0.5");
    let onset = json["channels"][0]["onset_s"].as_f64().unwrap();
    assert!((onset - 0.01).abs() < 2e-4, "{onset}");
}

#[test]
fn a_refusal_names_its_cause_and_changes_nothing() {
    let folder = folder();
    for (words, cause) in [
        ("room.wav --ambix --report out.wav", "room.wav: has 2 channel(s), but AmbiX"),
        ("room.wav --report room.wav", "would replace the input"),
        ("room.wav --sweep-seconds 5 --save-response out.wav", "record until"),
        ("room.wav --sweep-seconds 0.1 --sweep-to 30000", "at most 24000 Hz"),
        ("room.wav in.wav --sweep echo.wav --save-response out.wav", "one recording at a time"),
        ("room.wav --sweep in.wav", "in.wav: has channels that differ"),
    ] {
        folder.refuses(cause, || folder.command(&format!("analyze {words}")).output().unwrap());
    }
}
