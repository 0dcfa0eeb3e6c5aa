//! Obstacles, spaces, portals and zones in scenes: the examples against worked calculations.

use pinna_offline::rir;
use pinna_scene::backend::Pace;
use pinna_scene::{SignalKind, Stem};

use super::*;

/// A wall whose top is 3 m over a source and a listener that are 8 m apart. Keys of the source follow.
const WALL: &str = "[[obstacle]]\nsize = [0, 60, 4]\nposition = [4, 0, 0]\n\
    [listener]\nposition = [0, 0, 1]\n[[source]]\nposition = [8, 0, 1]\n";
/// Two spaces, with a door at y = 3 to 4 between the same two. Keys of the portal follow.
const ROOMS: &str = "[[space]]\nsize = [8, 10, 3]\n[[space]]\nsize = [8, 10, 3]\nposition = [8, 0, 0]\n\
    [listener]\nposition = [0, 0, 1]\n[[source]]\nposition = [8, 0, 1]\nsignal = 'tone'\n\
    [[portal]]\nsize = [1, 2]\nposition = [4, 3.5, 0]\n";

/// The dry sound of one source of an example, in first order, with a click each half second.
fn clicks(example: &str, source: usize) -> Buffer {
    let mut scene = Scene::parse(
        &format!("output = {{ kind = 'ambisonics', order = 1 }}\n{example}"),
        "example.toml",
    )
    .unwrap();
    let own = scene.sources.remove(source);
    let (signal, duration) = (Some(SignalKind::Click), Some(0.5));
    let (position, trajectory) = (own.position, own.trajectory);
    scene.sources = vec![pinna_scene::Source {
        signal,
        duration,
        looping: true,
        position,
        trajectory,
        ..Default::default()
    }];
    let mut compiled =
        scene.compile_up_to(&Backend::new(Settings::default()).unwrap(), Stem::Direct).unwrap();
    let mut field = Buffer::new(4, compiled.frames.unwrap() as usize);
    compiled.renderer.process(field.block_mut());
    assert_eq!(compiled.controller.latency(), 0);
    field
}

/// Kurze and Anderson's formula for Maekawa's curve in each band, in dB, for a way that is so many
/// metres longer than the straight one; negative, if that is clear.
fn maekawa(excess: f64) -> [f64; 8] {
    std::array::from_fn(|band| {
        let number = 2.0 * excess * 125.0 * 2f64.powi(band as i32) / C;
        let x = (TAU * number.abs()).sqrt();
        match number {
            0.0.. => -5.0 - 20.0 * (x / x.tanh()).log10(),
            -0.19..0.0 => -5.0 - 20.0 * (x / x.tan()).log10(),
            _ => 0.0,
        }
    })
}

/// Where a click arrives. The filters are of minimum phase, so it sets in there.
fn onset(click: &[f32]) -> usize {
    let most = click.iter().fold(0.0, |most, x| x.abs().max(most));
    click.iter().position(|x| x.abs() > 0.3 * most).unwrap()
}

/// Checks the click that left at `time`: that it went `length` metres, came from `last` as the listener
/// sees it, and is `loss` under the free field at `distance`.
#[track_caller]
fn assert_click(
    field: &Buffer,
    time: f64,
    [distance, length]: [f64; 2],
    last: [f64; 3],
    loss: [f64; 8],
) {
    let arrival = (time + length / C) * RATE;
    let frames = arrival as usize - 100..arrival as usize + 4_000;
    let click = &field.channel(0)[frames.clone()];
    let onset = frames.start + onset(click);
    assert!((onset as f64 - arrival).abs() < 1.5, "at {time} s: frame {onset} for {arrival:.1}");
    assert_from(field, frames, last);
    for (band, (air, loss)) in (0..).zip(AIR.into_iter().zip(loss)) {
        let got = 20.0 * magnitude(click, 125.0 * 2f64.powi(band)).log10();
        let want = loss - 20.0 * distance.log10() - air * length / 1e3;
        assert!((got - want).abs() < 1.0, "at {time} s, band {band}: {got:.2} dB for {want:.2}");
    }
}

#[test]
fn the_occlusion_example_has_its_worked_delays_directions_and_band_levels() {
    let [bicycle, fountain, pump] = [0, 1, 2]
        .map(|source| clicks(include_str!("../../../experiments/scenes/occlusion.toml"), source));
    // The bicycle is at (6, y), and the wall at x = 3, 1 m over the line and out to y = 6 and -6.
    for time in [0.5, 1.0, 7.0, 7.5] {
        let y = 30.0 - 7.5 * time;
        let (distance, round) = (6f64.hypot(y), 3f64.hypot(6.0) + 3f64.hypot(y.abs() - 6.0));
        assert_click(&bicycle, time, [distance; 2], [6.0, y, 0.0], maekawa(distance - round));
    }
    for time in [3.5, 4.0, 4.5] {
        let y = 30.0 - 7.5 * time;
        let (distance, over) = (6f64.hypot(y), (2.0 * 3f64.hypot(1.0)).hypot(y));
        assert_click(
            &bicycle,
            time,
            [distance, over],
            [3.0, y / 2.0, 1.0],
            maekawa(over - distance),
        );
    }
    // At 1 s the van is far off. At 4.5 s its roof is 1 m over the line, from 8 to 10 m away.
    assert_click(&fountain, 1.0, [14.0; 2], [0.0, -1.0, 0.0], [0.0; 8]);
    let over = 4f64.hypot(1.0) + 2.0 + 8f64.hypot(1.0);
    assert_click(&fountain, 4.5, [14.0, over], [0.0, -8.0, 1.0], maekawa(over - 14.0));
    // The pump is behind one board.
    let board = [0.1, 0.05, 0.02, 0.01, 0.004, 0.002, 0.002, 0.002].map(power_to_db);
    assert_click(&pump, 2.0, [26f64.sqrt(); 2], [-4.0, 3.0, -1.0], board);
}

#[test]
fn the_portals_example_has_its_worked_delays_directions_and_band_levels() {
    let [radio, clock] = [0, 1]
        .map(|source| clicks(include_str!("../../../experiments/scenes/portals.toml"), source));
    // From (-5, 3.5) round the door's jamb at (-2, 2) and the arch's at (0, -1), to (6, 1).
    let (distance, length) =
        (11f64.hypot(2.5), 3f64.hypot(1.5) + 2f64.hypot(3.0) + 6f64.hypot(2.0));
    let door = [0.04, 0.02, 0.01, 0.004, 0.002, 0.002, 0.002, 0.002];
    for (time, open) in [(1.0, 1.0), (2.0, 0.5 - length / C), (3.0, 0.0), (4.5, 1.0)] {
        let loss = std::array::from_fn(|n| {
            maekawa(length - distance)[n] + power_to_db(open + (1.0 - open) * door[n])
        });
        assert_click(&radio, time, [distance, length], [-6.0, -2.0, 0.0], loss);
    }
    // The clock is in sight through the arch, past that same jamb.
    let (distance, round) = (7.9f64.hypot(3.9), 1.9f64.hypot(1.9) + 6f64.hypot(2.0));
    assert_click(&clock, 1.0, [distance; 2], [-7.9, -3.9, 0.0], maekawa(distance - round));
    // Just after 8.5 s the listener is in the corridor, and only the door's jamb is left.
    let (mut ear, mut length) = ([0.0; 2], 0.0);
    for _ in 0..5 {
        let share = (3.5 + length / C) / 4.0;
        ear = [6.0 - 7.2 * share, 1.0 - 3.6 * share];
        length = 3f64.hypot(1.5) + (ear[0] + 2.0).hypot(ear[1] - 2.0);
    }
    let distance = (ear[0] + 5.0).hypot(ear[1] - 3.5);
    assert_click(
        &radio,
        8.5,
        [distance, length],
        [-2.0 - ear[0], 2.0 - ear[1], 0.0],
        maekawa(length - distance),
    );
}

#[test]
fn the_examples_are_the_same_at_any_block_and_on_any_threads() {
    for example in [
        include_str!("../../../experiments/scenes/occlusion.toml"),
        include_str!("../../../experiments/scenes/portals.toml"),
    ] {
        let (folder, text) =
            (Folder::new(), format!("sample_rate = 16000\noutput.kind = 'microphones'\n{example}"));
        let [want, threaded, odd] =
            [(1, None), (3, None), (1, Some(37))].map(|(threads, block)| {
                folder
                    .try_render(
                        &text,
                        Settings {
                            threads: NonZeroUsize::new(threads),
                            block,
                            ..Settings::default()
                        },
                    )
                    .unwrap()
            });
        let error =
            error_db(odd.samples(), 0..want.frames(), |n| want.samples()[n as usize].into());
        assert!(threaded == want && error < -120.0, "{error:.1} dB");
    }
}

#[test]
fn a_response_and_its_stems_have_the_obstacles_doors_and_zones_of_time_0() {
    let zone = "[[zone]]\nsize = [4, 4, 4]\nreverb = { preset = 'room' }\n";
    let moves = WALL.replace(
        "position = [4, 0, 0]",
        "trajectory = [{ time = 0, position = [4, 0, 0] }, { time = 1, position = [4, 200, 0] }]",
    );
    let closes = format!("{ROOMS}changes = [{{ time = 0, open = 0, fade = 0.01 }}]");
    for text in [moves.as_str(), &closes] {
        let scene = Scene::parse(&format!("{PLAIN}{zone}{text}"), "scene.toml").unwrap();
        let (request, backend) = (
            rir::Request { stems: true, source: None },
            Backend::new(Settings::default()).unwrap(),
        );
        let response = rir::in_memory(&scene, request, &backend, &Unwatched).unwrap();
        let [direct, early, late] = Stem::ALL.map(|stem| response.stem(stem).unwrap().channel(0));
        // The way is 10 m, for 8 in a straight line.
        let level = magnitude(direct, 1e3) * 8.0 * (3.0 + 80.0 * 1e3 / 320.0f64).sqrt();
        assert!(
            (level - 1.0).abs() < 0.02 && energy(&direct[..1_498]) < 1e-4 * energy(direct),
            "{level}"
        );
        assert!(energy(early) > 1e-6 && energy(late) > 1e-6);
        let sum =
            |n: f64| [direct, early, late].map(|stem| f64::from(stem[n as usize])).iter().sum();
        assert!(error_db(response.whole().channel(0), 0..direct.len(), sum) < -120.0);
    }
    let shut = Scene::parse(&format!("{PLAIN}{ROOMS}open = 0"), "scene.toml").unwrap();
    let refusal = rir::in_memory(
        &shut,
        Default::default(),
        &Backend::new(Settings::default()).unwrap(),
        &Unwatched,
    );
    assert!(refusal.unwrap_err().to_string().contains("no sound from it reaches"));
}

#[test]
fn each_microphone_of_a_wide_array_has_its_own_way_and_the_ground_can_be_taken_away() {
    let onsets = |top: &str| {
        let text = format!(
            "{top}\n{PLAIN}positions = [[0, 0, 0], [6, 0, 0]]\n{WALL}signal = 'click'\nduration = 0.001"
        );
        let got = Folder::new().render(&text);
        [0, 1].map(|channel| {
            let (heard, end) = (got.channel(channel), got.frames() - 20);
            assert!(energy(&heard[end..]) < 1e-6 * energy(heard), "its end is cut");
            onset(heard) as f64 / 150.0
        })
    };
    let ([over, _], [under, _]) = (onsets(""), onsets("ground = -inf"));
    assert!(
        (over - 10.0).abs() < 0.02 && (under - 2.0 * 17f64.sqrt()).abs() < 0.02,
        "{over} {under}"
    );
    assert!((onsets("")[1] - 2.0).abs() < 0.02);
}

#[test]
fn a_zone_fades_into_the_scene_s_own_reverb_at_equal_power() {
    let render = |tables: &str| {
        let walk = "[listener]\ntrajectory = [{ time = 0, position = [0, 0, 1] }, { time = 1, position = [4, 0, 1] }]";
        Folder::new().render(&format!("duration = 1\n{PLAIN}{walk}\n[[source]]\nsignal = 'pink'\nposition = [0, 3, 0]\n{tables}"))
    };
    let with = |size: f64, x: f64| {
        render(&format!(
            "[reverb]\nrt60 = 0.3\n[[zone]]\nsize = [{size}, 9, 9]\nposition = [{x}, 0, 0]\nblend = 2\nreverb.rt60 = 1"
        ))
    };
    let [dry, inside, outside, got] =
        [render(""), with(99.0, 0.0), with(2.0, 99.0), with(2.0, 0.0)];
    let wet =
        |all: &Buffer, n: f64| f64::from(all.samples()[n as usize] - dry.samples()[n as usize]);
    let want = |n: f64| {
        let near = (1.5 - 2.0 * n / RATE).clamp(0.0, 1.0);
        let share = near * near * (3.0 - 2.0 * near);
        share.sqrt() * wet(&inside, n) + (1.0 - share).sqrt() * wet(&outside, n)
    };
    let got: Vec<_> = (0..48_000).map(|n| wet(&got, n.into()) as f32).collect();
    let error = error_db(&got, 0..48_000, want);
    assert!(error < -50.0, "{error:.1} dB");
}

#[test]
fn live_a_worker_closes_the_door_and_the_renderer_never_allocates() {
    let zone = "[[zone]]\nsize = [4, 4, 4]\nreverb.rt60 = 0.05\n";
    let text = format!(
        "duration = 900\n{PLAIN}{zone}{ROOMS}changes = [{{ time = 0.2, open = 0, fade = 0.1 }}]"
    );
    let backend = Backend::new(Settings { pace: Pace::Live, ..Settings::default() }).unwrap();
    let mut live = Scene::parse(&text, "scene.toml").unwrap().compile(&backend).unwrap();
    let mut block = Buffer::new(1, 480);
    // A slow machine only takes longer.
    for count in 0..5_000 {
        let used = allocation_counter::measure(|| live.renderer.process(block.block_mut()));
        assert_eq!((used.count_total, used.count_current), (0, 0));
        live.controller.poll();
        if count > 10 && energy(block.samples()) < 1e-12 {
            return assert!(count >= 30);
        }
        std::thread::sleep(std::time::Duration::from_millis(3));
    }
    panic!("the door never closed");
}

#[test]
fn mistakes_are_refused_at_their_key() {
    let (wall, zone) =
        (format!("{WALL}signal = 'click'\n"), "[[zone]]\nsize = [4, 4, 4]\nreverb.rt60 = 1\n");
    for (text, words) in [
        (format!("{wall}[room]\nsize = [9, 9, 9]\nrt60 = 1"), "obstacle[0]: cannot go with [room]"),
        (wall.replace("[0, 60", "[0, 0"), "obstacle[0].size"),
        (wall.replace("size", "transmission = 2\nsize"), "obstacle[0].transmission"),
        (format!("ground = nan\n{wall}"), "ground: must be"),
        (format!("ground = 0\n{ROOMS}"), "ground: has no effect"),
        (format!("{ROOMS}yaw = 90"), "portal[0]: is in no wall"),
        (format!("{ROOMS}open = 50"), "portal[0].open"),
        (
            format!("{ROOMS}changes = [{{ time = 1, open = 0 }}, {{ time = 1.2, open = 1 }}]"),
            "portal[0].changes[1].time",
        ),
        (format!("{ROOMS}{zone}reverb.dry_db = -3"), "zone[0].reverb.dry_db"),
        (format!("{ROOMS}{}", zone.repeat(65)), "zone"),
    ] {
        let error = Folder::new().try_render(&text, Settings::default()).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}

#[test]
fn the_reverb_comes_by_the_way_that_the_sound_does() {
    let onset = |text: &str| {
        let scene =
            Scene::parse(&format!("reverb.rt60 = 0.3\n{PLAIN}{text}"), "scene.toml").unwrap();
        let (request, backend) = (
            rir::Request { stems: true, source: None },
            Backend::new(Settings::default()).unwrap(),
        );
        let response = rir::in_memory(&scene, request, &backend, &Unwatched).unwrap();
        let late = response.stem(Stem::Late).unwrap().channel(0);
        let peak = late.iter().fold(0.0, |peak, sample| sample.abs().max(peak));
        late.iter().position(|sample| sample.abs() > 0.1 * peak).unwrap()
    };
    let free = onset(&WALL[WALL.find("[listener]").unwrap()..]);
    // The way is 2 m longer, at 150 frames a metre.
    for text in [WALL, ROOMS] {
        let later = onset(text) - free;
        assert!(later.abs_diff(300) <= 3, "{later} frames");
    }
}

#[test]
fn microphones_on_both_sides_of_a_door_cannot_share_a_reverb() {
    let compile = |positions: &str| {
        let text = format!(
            "reverb.rt60 = 0.3\noutput = {{ kind = 'microphones', positions = {positions} }}\n{ROOMS}"
        );
        let backend = Backend::new(Default::default()).unwrap();
        Scene::parse(&text, "rooms.toml").unwrap().compile(&backend).map(drop)
    };
    assert!(compile("[[0, 0, 0], [-0.5, 0.3, 0]]").is_ok());
    for (positions, behind) in [("[[0, 0, 0], [6, 0, 0]]", 0), ("[[6, 0, 0], [0, 0, 0]]", 1)] {
        let error = compile(positions).unwrap_err().to_string();
        assert!(
            error.contains(&format!("output.positions[{behind}]")) && error.contains("one reverb"),
            "{error}"
        );
    }
}

#[test]
fn a_microphone_away_from_the_listener_hears_its_own_zone() {
    let late = |positions: &str| {
        let text = format!(
            "output = {{ kind = 'microphones', positions = {positions} }}
            source = [{{ signal = 'click', position = [5, 3, 1] }}]
            zone = [{{ size = [4, 4, 3], reverb = {{ rt60 = 0.2, level_db = -20 }} }},
                {{ size = [4, 4, 3], position = [10, 0, 0], reverb = {{ rt60 = 0.2, level_db = 0 }} }}]"
        );
        let sound =
            Folder::new().try_render(&text, Settings::default()).map_err(|why| why.to_string())?;
        Ok::<_, String>(power_to_db(
            sound.channel(0)[1_500..].iter().map(|&x| f64::from(x * x)).sum(),
        ))
    };
    let [here, there] = ["[[0, 0, 1]]", "[[10, 0, 1]]"].map(|positions| late(positions).unwrap());
    assert!((there - here - 20.0).abs() < 1.0, "{here} and {there} dB");
    assert!(late("[[0, 0, 1], [10, 0, 1]]").unwrap_err().contains("one reverb"));
}
