use pinna_accel::testing::gpu_or_skip;
use pinna_dsp::Buffer;
use pinna_dsp::convolve::cpu;

use super::*;
use crate::Unwatched;

fn request(workload: &str, choice: Choice, block: Option<usize>) -> Request {
    let settings = Settings { choice, block, ..Settings::default() };
    let workloads = vec![workload.parse().unwrap()];
    Request {
        workloads,
        scenes: Vec::new(),
        settings,
        baselines: true,
        sweeps: false,
        seconds: 0.02,
    }
}

#[test]
fn workloads_are_names_or_sizes() {
    assert_eq!("4X2x3000".parse(), Ok(Workload::sized(4, 2, 3000, None)));
    let hall: Workload = "Hall".parse().unwrap();
    assert_eq!((hall.inputs, hall.outputs, hall.taps, hall.block), (64, 64, 96_000, Some(256)));
    for (text, named) in [
        ("revreb", "reverb"),
        ("4x2", "INSxOUTSxTAPS"),
        ("4x0x10", "outputs"),
        ("9999x9999x9999999", "taps in all"),
    ] {
        assert!(text.parse::<Workload>().unwrap_err().contains(named), "{text}");
    }
}

#[test]
fn the_check_sees_a_wrong_gain_a_wrong_delay_and_an_unwritten_frame() {
    let signals = Signals::new(Workload::sized(2, 3, 50, None), 400).unwrap();
    let exact = cpu::reference(&signals.filters, signals.input.block(), 401);
    let scaled = |gain: f64| {
        Buffer::from_planar(3, exact.concat().iter().map(|x| (gain * x) as f32).collect())
    };
    assert!(signals.error_db(&scaled(1.0), 0, 400) < -140.0);
    assert!((signals.error_db(&scaled(1.001), 0, 400) + 60.0).abs() < 0.01);
    assert!(signals.error_db(&scaled(1.0), 1, 400) > 0.0);
    assert!(signals.error_db(&scaled(f64::NAN), 0, 400).is_nan());
}

#[test]
fn the_percentile_is_by_nearest_rank() {
    let values: Vec<_> = (1..=2000).rev().map(f64::from).collect();
    assert_eq!(timing::percentile(&values, 0.999), Some(1998.0));
    assert_eq!(timing::percentile(&values[..10], 0.999), Some(2000.0));
    assert_eq!(timing::percentile(&[], 0.999), None);
}

#[test]
fn the_product_comes_first_and_every_path_is_checked() {
    for block in [None, Some(100)] {
        let rows = run(&request("2x1x300", Choice::Cpu, block), &Unwatched).unwrap().rows;
        assert_eq!(
            rows.iter().map(|row| row.method).collect::<Vec<_>>(),
            ["planned", "uniform", "direct"]
        );
        for row in &rows {
            let json = serde_json::to_value(row).unwrap();
            assert_eq!((&json["workload"], &json["backend"]), (&"2x1x300".into(), &"cpu".into()));
            assert!((-160.0..-120.0).contains(&json["error_db"].as_f64().unwrap()));
            assert!(json["wall_s_per_audio_s"].as_f64().unwrap() > 0.0);
            assert_eq!(json["block_load_p999"].is_null(), block.is_none());
        }
    }
}

#[test]
fn an_adapter_is_named_and_its_latency_is_allowed_for() {
    let Some(gpu) = gpu_or_skip() else { return };
    for block in [None, Some(256)] {
        let mut request = Request { baselines: false, ..request("1x2x1500", Choice::Gpu, block) };
        (request.settings.pace, request.settings.lookahead) = (Pace::Live, Some(2));
        let comparison = run(&request, &Unwatched).unwrap();
        let (first, last) = (&comparison.rows[0], comparison.rows.last().unwrap());
        assert_eq!((&first.device, first.software_adapter), (&gpu.label(), gpu.is_software()));
        assert!(first.figures.latency_frames > 0 && first.figures.error_db < -120.0);
        assert_eq!((last.live, last.figures.misses.is_some()), (block.is_some(), block.is_some()));
        assert!(last.figures.misses > Some(0) || last.figures.error_db < -120.0);
        for text in [comparison.to_string(), comparison.page("").html()] {
            assert_eq!(text.contains("gpu (software)"), gpu.is_software());
        }
    }
}

#[test]
fn the_page_has_its_charts_and_needs_no_other_file() {
    let request = Request { sweeps: true, seconds: 0.01, ..request("decode3", Choice::Cpu, None) };
    let html = run(&request, &Unwatched).unwrap().page("pinna compare").html();
    assert_eq!(html.matches("<svg").count(), 5);
    assert!(["src=", "href=", "<script", "NaN"].iter().all(|text| !html.contains(text)));
}

#[test]
fn it_stops_when_asked() {
    struct Stop;
    impl Progress for Stop {
        fn advance(&self, _: f64) -> Result<(), Cancelled> {
            Err(Cancelled)
        }
    }
    let result = run(&request("decode3", Choice::Cpu, None), &Stop);
    assert!(matches!(result, Err(CompareError::Cancelled(_))));
}
