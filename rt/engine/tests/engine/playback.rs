//! What a voice emits: clips, loops, pitch, gain, pan and the transport.

use pinna_dsp::units::gain_to_db;
use pinna_engine::{
    At, BusId, ClipLayout, Curve, Error, Placement, Play, Reason, Rtpc, Sound, State, Target,
};

use super::*;

/// Hard left, so that channel 0 of [`stereo`] is the voice itself.
fn left() -> Play {
    Play { placement: Placement::Flat { pan: -1.0 }, ..Play::default() }
}

/// A clip whose sample is its frame, in ten-thousands, so that the output shows the playhead.
fn ruler() -> Clip {
    clip_of(40_000, |n| n / 1e4)
}

#[test]
fn a_clip_is_validated() {
    let refusal = |channels: &[&[f32]], rate, layout| {
        Clip::prepare(Buffer::from_channels(channels).block(), rate, layout, RATE)
            .unwrap_err()
            .to_string()
    };
    assert!(refusal(&[&[0.0, f32::NAN]], RATE, ClipLayout::Plain).contains("frame 1 of channel 0"));
    assert!(refusal(&[&[]], RATE, ClipLayout::Plain).contains("at least one frame"));
    assert!(refusal(&[&[0.0]], 4_000, ClipLayout::Plain).contains("8000 to 192000"));
    assert!(refusal(&[&[0.0][..]; 3], RATE, ClipLayout::Plain).contains("channels"));
    assert!(refusal(&[&[0.0][..]; 5], RATE, ClipLayout::Ambix).contains("not 5"));
}

#[test]
fn bad_requests_are_refused_and_leave_no_voice() {
    let (controller, _renderer) = engine(stereo());
    for (play, cause) in [
        (Play { gain: f64::NAN, ..left() }, "gain"),
        (Play { pitch: 0.0, ..left() }, "pitch"),
        (Play { start: At::Seconds(-1.0), ..left() }, "time"),
        (Play { bus: BusId::OUTPUT, ..left() }, "bus"),
        (Play::at(DVec3::NAN), "position"),
        (Play::along(path(&[(0.0, [0.0; 3]), (1.0, [400.0, 0.0, 0.0])])), "speed"),
    ] {
        assert!(controller.play(ruler(), play).unwrap_err().to_string().contains(cause), "{cause}");
    }
    let voice = controller.play(ruler(), left()).unwrap();
    assert!(voice.move_to(DVec3::X, At::Now).is_err() && voice.set_gain(-1.0, At::Now).is_err());
    controller.close();
    assert_eq!(controller.poll().len(), 1);
}

#[test]
fn a_start_is_exact_to_the_frame_and_a_late_one_loses_nothing() {
    for (frame, want) in [(1_001, 1_001), (9_999, 9_999), (5, 256)] {
        let (controller, mut renderer) = engine(stereo());
        run(&mut renderer, 256);
        controller.play(clip_of(1, |_| 1.0), Play { start: At::Frame(frame), ..left() }).unwrap();
        let got = run(&mut renderer, 12_000);
        assert!(
            error_db(got.channel(0), 0..12_000, |n| f64::from(n + 256.0 == f64::from(want)))
                < -70.0
        );
    }
}

#[test]
fn any_rate_and_pitch_give_the_right_tone() {
    for (rate, engine_rate, pitch) in [
        (8_000, RATE, 1.0),
        (44_100, RATE, 0.5),
        (192_000, RATE, 1.0),
        (192_000, 192_000, 3.0),
        (22_050, RATE, 7.7),
    ] {
        let samples: Vec<f32> =
            (0..rate).map(|n| sine(2_000.0, f64::from(n) / f64::from(rate)) as f32).collect();
        let clip = Clip::prepare(
            Block::new(&samples, 1, samples.len()),
            rate,
            ClipLayout::Plain,
            engine_rate,
        )
        .unwrap();
        let (controller, mut renderer) = engine(stereo());
        controller.play(clip, Play { pitch, looping: true, ..left() }).unwrap();
        let got = run(&mut renderer, 100_000);
        let error = error_db(got.channel(0), 1_000..100_000, |n| sine(2_000.0 * pitch, n / HZ));
        assert!(
            error < if pitch > 1.0 { -76.0 } else { -90.0 },
            "{rate} Hz at pitch {pitch}: {error:.1} dB"
        );
    }
}

#[test]
fn at_pitch_2_a_15_khz_tone_aliases_under_75_db() {
    let (controller, mut renderer) = engine(stereo());
    controller.play(tone(15_000.0), Play { pitch: 2.0, ..left() }).unwrap();
    assert!(gain_to_db(peak(&run(&mut renderer, 9_000).channel(0)[500..]).into()) < -75.0);
}

#[test]
fn a_loop_is_gapless_and_finishes_its_pass() {
    let (controller, mut renderer) = engine(stereo());
    let voice = controller
        .play(clip_of(37, |n| sine(1.0 / 37.0, n)), Play { looping: true, ..left() })
        .unwrap();
    voice.set_looping(false, At::Frame(3_690)).unwrap();
    let got = run(&mut renderer, 3_584);
    assert_eq!(voice.state(), State::Playing);
    let got = [got.channel(0), run(&mut renderer, 1_000).channel(0)].concat();
    assert!(
        error_db(&got, 0..4_584, |n| if n < 3_700.0 { sine(1.0 / 37.0, n) } else { 0.0 }) < -90.0
    );
    voice.set_looping(true, At::Now).unwrap();
    assert_eq!(
        (voice.state(), peak(run(&mut renderer, 999).samples())),
        (State::Ended(Reason::Completed), 0.0)
    );
}

#[test]
fn a_pause_keeps_its_place_and_fades_both_ways() {
    let (controller, mut renderer) = engine(stereo());
    let voice = controller.play(ruler(), left()).unwrap();
    voice.pause(At::Frame(5_000)).unwrap();
    voice.resume(At::Frame(30_001)).unwrap();
    let got = run(&mut renderer, 36_000);
    let got = got.channel(0);
    assert!(error_db(got, 0..4_900, |n| n / 1e4) < -90.0 && peak(&got[5_400..29_900]) == 0.0);
    // It played on for the 240 frames of its fade.
    assert!(error_db(got, 30_400..36_000, |n| (n - 30_001.0 + 5_240.0) / 1e4) < -90.0);
    assert!(steepest(got) < 0.6 / 200.0);
}

#[test]
fn a_voice_that_starts_paused_keeps_its_attack() {
    let (controller, mut renderer) = engine(stereo());
    let voice =
        controller.play(clip_of(80, |n| pulse(n) + 0.5), Play { paused: true, ..left() }).unwrap();
    assert_eq!((peak(run(&mut renderer, 9_984).samples()), voice.state()), (0.0, State::Paused));
    voice.resume(At::Frame(9_984 + 300)).unwrap();
    let want = |n: f64| if (300.0..380.0).contains(&n) { pulse(n - 300.0) + 0.5 } else { 0.0 };
    assert!(error_db(run(&mut renderer, 1_000).channel(0), 0..1_000, want) < -90.0);
}

#[test]
fn controls_act_at_emission_and_sound_in_flight_arrives() {
    let (controller, mut renderer) = engine(microphone());
    let voice =
        controller.play(ruler(), Play { gain: 200.0, ..Play::at(DVec3::X * 200.0) }).unwrap();
    // Called out of order, they act in order of time.
    voice.set_pitch(2.0, At::Frame(8_000)).unwrap();
    voice.set_gain(100.0, At::Frame(4_000)).unwrap();
    run(&mut renderer, 12_032);
    voice.stop(At::Now).unwrap();
    drop(voice);
    assert_eq!(controller.poll()[0].reason, Reason::Stopped);
    run(&mut renderer, 30_000 - 12_032);
    let got = run(&mut renderer, 30_000);
    let got = got.channel(0);
    assert!(error_db(got, 0..3_800, |n| n / 1e4) < -90.0);
    assert!(error_db(got, 4_700..7_800, |n| 0.5 * n / 1e4) < -90.0);
    assert!(error_db(got, 8_700..11_900, |n| 0.5 * (2.0 * n - 8_240.0) / 1e4) < -90.0);
    assert!(peak(&got[12_500..]) == 0.0 && steepest(got) < 0.004);
}

#[test]
fn a_restart_goes_back_to_the_first_frame_with_the_latest_settings() {
    let (controller, mut renderer) = engine(microphone());
    let voice = controller.play(ruler(), Play::at(DVec3::X)).unwrap();
    voice.move_to(DVec3::Y * 2.0, At::Now).unwrap();
    voice.set_gain(3.0, At::Now).unwrap();
    voice.restart(At::Frame(7_000)).unwrap();
    let got = run(&mut renderer, 12_000);
    assert!(error_db(got.samples(), 7_700..12_000, |n| 1.5 * (n - 7_300.0) / 1e4) < -90.0);
    assert_eq!((voice.snapshot().generation, voice.snapshot().seconds), (1, Some(40_000.0 / HZ)));
}

#[test]
fn mono_pans_at_equal_power_and_stereo_keeps_its_image() {
    let pair = Clip::new(Buffer::from_channels(&[[0.5; 8], [-0.25; 8]]).block(), RATE).unwrap();
    let (mono, third) = (clip_of(8, |_| 1.0), (TAU / 12.0).sin_cos());
    for (clip, play, pan, want) in [
        (&mono, Play::default(), Some(-1.0 / 3.0), [third.1, third.0]),
        (&mono, Play::default(), Some(1.0), [0.0, 1.0]),
        (&pair, Play::default(), None, [0.5, -0.25]),
        (&pair, Play::default(), Some(-1.0), [0.5, 0.0]),
        (&pair, Play::at(DVec3::Y), None, [0.125, 0.125]),
    ] {
        let (controller, mut renderer) = engine(stereo());
        let voice = controller.play(clip.clone(), Play { looping: true, ..play }).unwrap();
        pan.map(|pan| voice.set_pan(pan)).transpose().unwrap();
        let got = run(&mut renderer, 1_000);
        assert!(
            (0..2).all(|side| (f64::from(got.channel(side)[999]) - want[side]).abs() < 2e-4),
            "{want:?}"
        );
    }
}

#[test]
fn without_ears_a_flat_voice_comes_from_thirty_degrees() {
    let (controller, mut renderer) = engine(Output::ambisonics(1));
    controller.play(clip_of(8, |_| 1.0), Play { looping: true, ..left() }).unwrap();
    let got = run(&mut renderer, 500);
    for (got, want) in got.block().iter().zip([1.0, 0.5, 0.0, 0.866]) {
        assert!((got[499] - want).abs() < 3e-4);
    }
}

#[test]
fn a_generated_sound_equals_its_clip() {
    let sample = |n: f64| sine(3_000.0, n / HZ) * (n / 900.0).sin();
    let render = |sound: Sound| {
        let (controller, mut renderer) = engine(microphone());
        let play = Play {
            pitch: 1.7,
            start: At::Frame(333),
            ..Play::along(path(&[(0.0, [9., 1., 0.]), (1.0, [-40., 1., 0.])]))
        };
        let voice = controller.play(sound, play).unwrap();
        (run(&mut renderer, 24_000), voice.state())
    };
    let (want, got) = (
        render(clip_of(20_000, sample).into()),
        render(Sound::generated(move || Formula::new(sample, Some(20_000)))),
    );
    assert!(error_db(got.0.samples(), 0..24_000, |n| want.0.samples()[n as usize].into()) < -110.0);
    assert_eq!([want.1, got.1], [State::Ended(Reason::Completed); 2]);
}

#[test]
fn a_source_that_fails_ends_as_failed_and_poisons_nothing() {
    let poisoned = Formula::new(|n| if n < 999.0 { 0.5 } else { f64::NAN }, None);
    for (node, why) in [
        (Formula { fails_at: 999, ..Formula::new(|_| 0.5, None) }, "snapped"),
        (poisoned, "not finite"),
    ] {
        let (controller, mut renderer) = engine(stereo());
        let voice = controller.play(Sound::once(Box::new(node)), left()).unwrap();
        assert!(
            matches!(voice.restart(At::Now), Err(Error::Invalid(_)))
                && voice.state() == State::Playing
        );
        let got = run(&mut renderer, 2_000);
        assert!(got.samples().iter().all(|x| x.is_finite()) && got.channel(0)[1_999] == 0.0);
        assert_eq!(voice.state(), State::Ended(Reason::Failed));
        assert!(voice.snapshot().failure.unwrap().contains(why));
        assert_eq!(controller.first_failure().unwrap().0, voice.id());
    }
}

#[test]
fn a_variable_steers_its_targets_through_their_curves() {
    let (controller, mut renderer) = engine(stereo());
    let voice = controller.play(tone(1_000.0), left()).unwrap();
    let fader = controller.rewire(|mixer| mixer.fader(BusId::MASTER)).unwrap();
    let (mut rpm, curve) = (Rtpc::default(), |points: &[(f64, f64)]| Curve::new(points).unwrap());
    rpm.bind(curve(&[(1e3, 1.0), (5e3, 3.0)]), Target::Pitch(voice.clone())).unwrap();
    rpm.bind(curve(&[(0.0, 0.0), (1e3, 0.8)]), Target::Gain(voice.clone())).unwrap();
    rpm.bind(curve(&[(4e3, 0.5), (5e3, 1.0)]), Target::Parameter(fader)).unwrap();
    assert!(rpm.bind(curve(&[(0.0, 99.0)]), Target::Pitch(voice)).is_err());
    assert!(Curve::new(&[(1.0, 0.0), (1.0, 1.0)]).is_err());
    rpm.set(3e3).unwrap();
    assert!(
        (amplitude(&run(&mut renderer, 6_000).channel(0)[1_200..], 2_000.0) - 0.4).abs() < 2e-4
    );
}

#[test]
fn a_voice_obeys_until_its_scheduled_stop_and_the_first_silence_wins() {
    let (controller, mut renderer) = engine(stereo());
    let voice = controller.play(clip_of(8, |_| 1.0), Play { looping: true, ..left() }).unwrap();
    voice.fade_out(0.5, At::Frame(2_048)).unwrap();
    voice.set_gain(0.5, At::Now).unwrap();
    voice.pause(At::Frame(4_000)).unwrap();
    voice.resume(At::Frame(6_000)).unwrap();
    voice.stop(At::Frame(10_000)).unwrap();
    voice.stop(At::Frame(99_000)).unwrap();
    let got = run(&mut renderer, 12_032);
    let (got, fading) = (got.channel(0), |n: f64| 0.5 * (1.0 - (n - 2_048.0) / 24_000.0));
    assert!(
        error_db(got, 2_048..3_900, fading) < -90.0 && error_db(got, 6_400..9_900, fading) < -90.0
    );
    assert_eq!((peak(&got[4_400..5_800]), peak(&got[10_400..])), (0.0, 0.0));

    // A restart takes the place of a generation that is waiting for its stop.
    voice.restart(At::Now).unwrap();
    voice.stop(At::Seconds(60.0)).unwrap();
    run(&mut renderer, 512);
    voice.restart(At::Now).unwrap();
    assert!(error_db(run(&mut renderer, 1_000).channel(0), 500..1_000, |_| 0.5) < -90.0);
    assert_eq!(controller.poll().len(), 2);
}

#[test]
fn a_voice_that_is_stopped_before_it_begins_is_never_heard() {
    let (controller, mut renderer) = engine(stereo());
    for play in [left(), Play { start: At::Frame(200), ..left() }, Play { paused: true, ..left() }]
    {
        let voice = controller.play(clip_of(8, |_| 1.0), Play { looping: true, ..play }).unwrap();
        voice.stop(At::Now).unwrap();
        voice.resume(At::Now).unwrap();
    }
    let monitor = controller.monitor();
    assert_eq!(peak(run(&mut renderer, 20_000).samples()), 0.0);
    assert_eq!(monitor.read().real_voices + monitor.read().virtual_voices, 0);
}

#[test]
fn a_generated_sound_has_room_for_a_higher_pitch_and_fails_if_it_runs_out() {
    let sound = Sound::generated(|| Formula::new(|n| sine(100.0, n / HZ), None));
    let (controller, mut renderer) = engine(microphone());
    let voice = controller.play(sound, Play { gain: 320.0, ..Play::at(DVec3::X * 320.0) }).unwrap();
    voice.set_pitch(16.0, At::Frame(1_000)).unwrap();
    let want = |n: f64| sine(100.0, (1_240.0 + 16.0 * (n - 49_240.0)) / HZ);
    assert!(error_db(run(&mut renderer, 150_000).samples(), 50_000..150_000, want) < -76.0);
    // With nobody to hear its requests for room, it runs out.
    voice.move_to(DVec3::X * 1e4, At::Now).unwrap();
    run(&mut renderer, 300_000);
    assert_eq!(voice.state(), State::Ended(Reason::Failed));
}

#[test]
fn a_generated_sound_that_is_far_ahead_gets_its_room_in_time() {
    let (controller, mut renderer) = engine(microphone());
    let sound = Sound::generated(|| Formula::new(|n| sine(100.0, n / HZ), None));
    controller
        .play(sound, Play { start: At::Seconds(5.0), gain: 100.0, ..Play::at(DVec3::X * 100.0) })
        .unwrap();
    for _ in 0..5 {
        assert_eq!((peak(run(&mut renderer, 48_000).samples()), controller.poll().len()), (0.0, 0));
    }
    let want = |n: f64| sine(100.0, (n - 15_000.0) / HZ);
    assert!(error_db(run(&mut renderer, 40_000).samples(), 15_100..40_000, want) < -90.0);
}

#[test]
fn a_generation_obeys_its_handle_until_it_is_replaced() {
    let (controller, mut renderer) = engine(stereo());
    let voice = controller.play(clip_of(40_000, |_| 1.0), left()).unwrap();
    voice.restart(At::Frame(8_000)).unwrap();
    voice.restart(At::Frame(16_000)).unwrap();
    voice.set_gain(0.5, At::Now).unwrap();
    let got = run(&mut renderer, 12_000);
    for frames in [1_000..7_000, 9_000..12_000] {
        assert!(error_db(got.channel(0), frames, |_| 0.5) < -90.0);
    }
    voice.stop(At::Now).unwrap();
    assert_eq!(peak(&run(&mut renderer, 12_000).channel(0)[600..]), 0.0);
}

#[test]
fn a_pause_that_is_repeated_for_an_earlier_time_comes_then() {
    let (controller, mut renderer) = engine(stereo());
    let voice = controller.play(ruler(), left()).unwrap();
    voice.pause(At::Frame(6_000)).unwrap();
    voice.pause(At::Frame(2_000)).unwrap();
    voice.resume(At::Frame(12_000)).unwrap();
    voice.resume(At::Frame(9_000)).unwrap();
    let got = run(&mut renderer, 14_000);
    assert_eq!(peak(&got.channel(0)[2_400..8_800]), 0.0);
    // The playhead halts after the 240 frames of the fade.
    assert!(error_db(got.channel(0), 9_500..14_000, |n| (n - 9_000.0 + 2_240.0) / 1e4) < -90.0);
}
