//! Buses, the graph under them, and telemetry.

use pinna_dsp::Parameter;
use pinna_engine::{BusId, Edge, Error, Placement, Play, Point, SCOPE_FRAMES};

use super::*;

/// The channels of a bus with the [`stereo`] output.
const WIDTH: usize = 5;

fn on(bus: BusId, looping: bool) -> Play {
    Play { bus, looping, placement: Placement::Flat { pan: -1.0 }, ..Play::default() }
}

#[test]
fn inserts_faders_routes_and_sends_multiply_out() {
    let (controller, mut renderer) = engine(stereo());
    let child = controller.rewire(|mixer| {
        // Made in the reverse of the order in which they must run.
        let (aux, parent) = (mixer.add_bus(BusId::MASTER)?, mixer.add_bus(BusId::MASTER)?);
        let child = mixer.add_bus(parent)?;
        mixer.insert(child, Echo::new(WIDTH, 0, 2.0, false))?;
        mixer.insert(BusId::OUTPUT, Echo::new(2, 0, 0.1, false))?;
        mixer.send(child, aux, Parameter::new(0.25)?)?;
        for (bus, gain) in [(child, 3.0), (parent, 5.0), (aux, 7.0), (BusId::MASTER, 0.5)] {
            mixer.fader(bus)?.set(gain)?;
        }
        Ok::<_, Error>(child)
    });
    controller.play(clip_of(80, pulse), on(child.unwrap(), false)).unwrap();
    let gain = 2.0 * 3.0 * (5.0 + 0.25 * 7.0) * 0.5 * 0.1;
    assert!(error_db(run(&mut renderer, 200).channel(0), 0..200, |n| gain * pulse(n)) < -90.0);
}

#[test]
fn every_route_is_aligned_to_one_latency() {
    let output = Output { decoder: Some(Echo::new(2, 31, 1.0, true)), ..stereo() };
    let (controller, mut renderer) = engine(output);
    let buses = controller.rewire(|mixer| {
        let (slow, slower) = (mixer.add_bus(BusId::MASTER)?, mixer.add_bus(BusId::MASTER)?);
        mixer.insert(slow, Echo::new(WIDTH, 100, 1.0, true))?;
        mixer.insert(slower, Echo::new(WIDTH, 333, 1.0, true))?;
        mixer.send(slow, slower, Parameter::unity())?;
        let unused = mixer.add_bus(BusId::MASTER)?;
        mixer.insert(unused, Echo::new(WIDTH, 777, 1.0, false))?;
        Ok::<_, Error>([BusId::MASTER, slow, slower])
    });
    for bus in buses.unwrap() {
        controller.play(clip_of(80, pulse), on(bus, false)).unwrap();
    }
    controller.play(clip_of(80, pulse), Play::at(DVec3::X)).unwrap();
    assert_eq!((controller.latency(), controller.tail()), (464, 777));
    let want = |n: f64| 4.0 * pulse(n - 464.0) + pulse(n - 464.0 - 150.0);
    assert!(error_db(run(&mut renderer, 1_000).channel(0), 0..1_000, want) < -90.0);
}

#[test]
fn a_refused_edit_changes_nothing() {
    let (controller, mut renderer) = engine(stereo());
    let [first, second] =
        [(); 2].map(|()| controller.rewire(|mixer| mixer.add_bus(BusId::MASTER)).unwrap());
    controller.rewire(|mixer| mixer.route(first, second)).unwrap();
    let looped = controller.rewire(|mixer| {
        mixer.insert(first, Echo::new(WIDTH, 9, 0.0, true))?;
        mixer.send(second, first, Parameter::unity())
    });
    assert_eq!(looped, Err(Error::Cycle));
    assert_eq!(controller.rewire(|mixer| mixer.route(second, second)), Err(Error::Cycle));
    assert!(controller.rewire(|mixer| mixer.insert(first, Echo::new(2, 0, 1.0, false))).is_err());
    assert!(
        controller
            .rewire(|mixer| mixer.output(first).and_then(|node| mixer.graph().remove(node)))
            .is_err()
    );
    controller.rewire(|_| Ok::<_, Error>(())).unwrap();
    controller.play(clip_of(80, pulse), on(first, false)).unwrap();
    assert!(error_db(run(&mut renderer, 200).channel(0), 0..200, pulse) < -90.0);
}

#[test]
fn a_feedback_edge_costs_exactly_one_quantum() {
    for quantum in [100, 256] {
        let (controller, mut renderer) =
            pinna_engine::build(Config { quantum, ..config() }, stereo()).unwrap();
        let edit = controller.rewire(|mixer| {
            let edge = Edge::new(mixer.output(BusId::MASTER)?, mixer.input(BusId::MASTER)?);
            mixer.graph().connect(Edge {
                feedback: true,
                gain: Some(Parameter::new(-0.5)?),
                ..edge
            })
        });
        edit.unwrap();
        controller.play(clip_of(80, pulse), on(BusId::MASTER, false)).unwrap();
        let comb = |n: f64| {
            (0..30).map(|k| (-0.5f64).powi(k) * pulse(n - f64::from(k) * quantum as f64)).sum()
        };
        assert!(error_db(run(&mut renderer, 2_000).channel(0), 0..2_000, comb) < -90.0);
    }
}

#[test]
fn a_graph_that_is_replaced_keeps_the_state_of_what_remains() {
    let (controller, mut renderer) = engine(stereo());
    let bus = controller.rewire(|mixer| mixer.add_bus(BusId::MASTER)).unwrap();
    controller.rewire(|mixer| mixer.insert(bus, Echo::new(WIDTH, 500, 1.0, true))).unwrap();
    controller.play(tone(440.0), on(bus, false)).unwrap();
    controller.play(tone(700.0), on(BusId::MASTER, false)).unwrap();
    let mut got = Vec::new();
    for _ in 0..10 {
        let node =
            controller.rewire(|mixer| mixer.insert(bus, Echo::new(WIDTH, 0, 1.0, false))).unwrap();
        got.extend(run(&mut renderer, 300).channel(0));
        controller.rewire(|mixer| mixer.remove_insert(bus, node)).unwrap();
        got.extend(run(&mut renderer, 300).channel(0));
    }
    let want = |n: f64| sine(440.0, (n - 500.0) / HZ) + sine(700.0, (n - 500.0) / HZ);
    assert!(error_db(&got, 600..6_000, want) < -90.0);
}

#[test]
fn faders_and_new_sends_ramp_over_10_ms() {
    let (controller, mut renderer) = engine(stereo());
    let bus = controller.rewire(|mixer| mixer.add_bus(BusId::MASTER)).unwrap();
    controller.play(clip_of(8, |_| 1.0), on(bus, true)).unwrap();
    run(&mut renderer, 256);
    controller.rewire(|mixer| mixer.send(bus, BusId::MASTER, Parameter::unity())).unwrap();
    let ramp = |n: f64| ((n + 1.0) / 480.0).min(1.0);
    assert!(error_db(run(&mut renderer, 640).channel(0), 0..640, |n| 1.0 + ramp(n)) < -90.0);
    controller.rewire(|mixer| mixer.fader(bus)).unwrap().set(0.0).unwrap();
    assert!(error_db(run(&mut renderer, 640).channel(0), 0..640, |n| 2.0 - 2.0 * ramp(n)) < -90.0);
}

/// Channel 1 has the reverb send, added to its microphone.
fn listening_to_the_send() -> (Controller, Renderer) {
    let (controller, renderer) = engine(stereo());
    let edit = controller.rewire(|mixer| {
        let edge = Edge::new(mixer.output(BusId::MASTER)?, mixer.input(BusId::OUTPUT)?);
        mixer.graph().connect(Edge { channels: Some(WIDTH - 1..WIDTH), first_input: 1, ..edge })
    });
    edit.unwrap();
    (controller, renderer)
}

#[test]
fn the_reverb_send_is_the_level_at_1_m_whatever_the_distance() {
    let (controller, mut renderer) = listening_to_the_send();
    controller
        .play(clip_of(80, pulse), Play { reverb_send: Some(0.5), ..Play::at(DVec3::Y * 4.0) })
        .unwrap();
    assert!(
        error_db(run(&mut renderer, 900).channel(1), 0..900, |n| (0.25 + 0.5) * pulse(n - 600.0))
            < -90.0
    );
}

#[test]
fn with_a_rolloff_the_reverb_send_follows_a_moving_source() {
    let (controller, mut renderer) = listening_to_the_send();
    let point = Point {
        reverb_rolloff: 0.5,
        ..Point::new(path(&[(0.0, [9.0, 0.0, 0.0]), (1.0, [41.0, 0.0, 0.0])]))
    };
    controller
        .play(
            clip_of(8, |_| 1.0),
            Play { looping: true, placement: Placement::Point(point), ..Play::default() },
        )
        .unwrap();
    let want = |n: f64| {
        let metres = (9.0 + 32.0 * n / HZ) / 1.1;
        1.0 / metres + 1.0 / (1.0 + 0.5 * (metres - 1.0))
    };
    assert!(error_db(run(&mut renderer, 40_000).channel(1), 2_000..40_000, want) < -90.0);
}

#[test]
fn a_node_that_fails_falls_silent_and_is_reported() {
    let (controller, mut renderer) = engine(stereo());
    let edit = controller.rewire(|mixer| {
        let node = mixer
            .graph()
            .add(Box::new(Formula { fails_at: 300, ..Formula::new(|_| 0.5, None) }))?;
        let output = mixer.input(BusId::OUTPUT)?;
        mixer.graph().connect(Edge::new(node, output))
    });
    let (_, monitor) = (edit.unwrap(), controller.monitor());
    let got = run(&mut renderer, 1_024);
    assert_eq!((got.channel(0)[255], peak(&got.channel(0)[256..])), (0.5, 0.0));
    assert!(monitor.read().has_fault && renderer.fault().unwrap().to_string().contains("snapped"));
}

#[test]
fn telemetry_is_read_from_another_thread() {
    let (controller, mut renderer) = engine(stereo());
    let bus = controller.rewire(|mixer| mixer.add_bus(BusId::MASTER)).unwrap();
    controller.rewire(|mixer| mixer.fader(BusId::MASTER)).unwrap().set(0.5).unwrap();
    controller.play(tone(375.0), on(bus, false)).unwrap();
    let monitor = controller.monitor();
    run(&mut renderer, 1_024);
    let got = run(&mut renderer, 4_096);
    let seen = std::thread::spawn(move || monitor.read()).join().unwrap();
    for (bus, gain) in [(bus, 1.0), (BusId::MASTER, 0.5), (BusId::OUTPUT, 0.5)] {
        let level = seen.buses[bus.index()];
        assert!(
            (level.peak / gain - 1.0).abs() < 1e-3
                && (level.rms / gain - 0.5f32.sqrt()).abs() < 1e-3
        );
    }
    assert!(
        seen.scope
            .iter()
            .map(|frame| frame[0])
            .eq(got.channel(0)[4_096 - SCOPE_FRAMES..].iter().copied())
    );
    assert!(seen.frames == 5_120 && seen.real_voices == 1 && seen.load > 0.0);
}

#[test]
fn a_callback_that_outlasts_its_period_is_counted() {
    let slow = |_| {
        std::thread::sleep(std::time::Duration::from_micros(50));
        0.0
    };
    let (controller, mut renderer) = engine(stereo());
    controller.rewire(|mixer| mixer.graph().add(Box::new(Formula::new(slow, None)))).unwrap();
    let monitor = controller.monitor();
    (0..2).for_each(|_| drop(run(&mut renderer, 512)));
    assert!(monitor.read().missed_deadlines == 2 && monitor.read().peak_load > 2.0);
}
