//! `pinna play` and `pinna devices` as whole processes. With the feature `device`, they run real ALSA
//! streams into its file plugin, which needs no sound card.
#![cfg(target_os = "linux")]

use std::fs;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// Starts a call in a folder whose `alsa.conf` holds the only devices that it can see.
fn spawn(folder: &Path, words: &str) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_pinna"));
    command.args(words.split_whitespace()).current_dir(folder);
    command.env("PINNA_CACHE", folder.join("cache"));
    command.env("ALSA_CONFIG_PATH", folder.join("alsa.conf"));
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// Its exit status, standard output and standard error.
fn wait(child: Child) -> (i32, String, String) {
    let output = child.wait_with_output().unwrap();
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    (output.status.code().unwrap(), stdout.into(), stderr.into())
}

fn folder(scene: &str, alsa: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("scene.toml"), scene).unwrap();
    fs::write(folder.path().join("alsa.conf"), alsa).unwrap();
    folder
}

#[test]
fn no_device_is_an_error_with_a_remedy() {
    let folder = folder("[[source]]\nsignal = 'pink'\npan = 0", "");
    for words in ["play scene.toml", "devices"] {
        let (status, _, told) = wait(spawn(folder.path(), words));
        let remedy = if cfg!(feature = "device") { "be opened" } else { "`--features device`" };
        assert!(status == 1 && told.contains(remedy), "{told}");
    }
}

#[cfg(feature = "device")]
mod streams {
    use std::fs::File;
    use std::io::{BufRead, BufReader, Read, Write};
    use std::net::{Ipv4Addr, SocketAddr, UdpSocket};

    use pinna_datasets::{read_audio, write_wav};
    use pinna_dsp::Buffer;
    use pinna_dsp::random::Random;
    use serde_json::Value;

    use super::*;

    const ALSA: &str = r#"
        pcm.!default { type file; slave.pcm { type null }; file "out.raw"; format raw }
        pcm.mic {
            type file; slave.pcm { type null }; file "/dev/null"; infile "in.raw"; format raw
            hint.description "A Microphone"
        }
        pcm.pair {
            type multi; slaves.a { pcm default; channels 2 }
            bindings.0 { slave a; channel 0 }; bindings.1 { slave a; channel 1 }
            hint.description "Two channels"
        }"#;

    const MOVING: &str = "[[source]]\nsignal = 'pink'\nduration = 0.3\ntrajectory = [\
                          { time = 0, position = [2, 1, 0] }, { time = 0.3, position = [-1, 2, 1] }]";

    fn floats(bytes: &[u8]) -> Vec<f32> {
        bytes.as_chunks().0.iter().map(|&sample| f32::from_ne_bytes(sample)).collect()
    }

    fn summary((status, json, told): (i32, String, String), want: i32) -> Value {
        assert_eq!(status, want, "{told}");
        serde_json::from_str(&json).expect(&told)
    }

    fn render(folder: &Path, words: &str) -> Buffer {
        let (status, _, told) = wait(spawn(folder, &format!("render -o want.wav {words}")));
        assert_eq!(status, 0, "{told}");
        read_audio(folder.join("want.wav")).unwrap().buffer
    }

    /// A stream into or out of a named pipe goes at the test's pace.
    fn make_pipes(folder: &Path, names: &[&str]) {
        assert!(Command::new("mkfifo").args(names).current_dir(folder).status().unwrap().success());
    }

    /// The device is opened and closed to ask what it offers, which a reader must not take for the
    /// end; so this end is open for writing too.
    fn open_pipe(folder: &Path, name: &str) -> File {
        File::options().read(true).write(true).open(folder.join(name)).unwrap()
    }

    fn read_samples(pipe: &mut File, count: usize) -> Vec<f32> {
        let mut bytes = vec![0; 4 * count];
        pipe.read_exact(&mut bytes).unwrap();
        floats(&bytes)
    }

    fn discard(mut pipe: File) {
        std::thread::spawn(move || std::io::copy(&mut pipe, &mut std::io::sink()));
    }

    #[test]
    fn the_stream_is_the_render_bit_for_bit_after_the_declared_latency() {
        let folder = folder(MOVING, ALSA);
        fs::write(folder.path().join("slow.toml"), format!("sample_rate = 44100\n{MOVING}"))
            .unwrap();
        for (scene, block, more, channels, width) in [
            ("scene", 256, "", [0, 1], 2),
            ("slow", 100, "--buffer 333 --sample-rate 44100", [0, 1], 2),
            ("scene", 1_024, "--buffer 64 --channels 5,2", [4, 1], 5),
        ] {
            let want = render(folder.path(), &format!("{scene}.toml --block {block}"));
            let words = format!("play scene.toml --json --block {block} {more}");
            let summary = summary(wait(spawn(folder.path(), &words)), 0);
            assert_eq!(summary["ended"], "finished");
            assert_eq!(summary["frames"], want.frames());
            assert_eq!(summary["device"]["channels"], width);
            let latency = summary["latency_frames"].as_u64().unwrap() as usize;
            assert!(latency > 0 && want.samples().iter().any(|&sample| sample > 0.01));

            let got = floats(&fs::read(folder.path().join("out.raw")).unwrap());
            assert!(got.len() > width * (latency + want.frames()));
            for (index, got) in got[width * latency..].iter().enumerate() {
                let from = channels.iter().position(|&to| to == index % width);
                let want = from.and_then(|from| want.channel(from).get(index / width));
                assert_eq!(got.to_bits(), want.unwrap_or(&0.0).to_bits(), "{words}: {index}");
            }
        }
    }

    #[test]
    fn devices_are_listed_and_what_one_cannot_do_is_refused() {
        let folder = folder(
            &format!("[output]\nkind = 'ambisonics'\n{MOVING}\nname = 'a'\nspeed = 2"),
            ALSA,
        );
        let list = summary(wait(spawn(folder.path(), "devices --json")), 0);
        let pair = list.as_array().unwrap().iter().find(|device| device["id"] == "pair");
        assert_eq!((&list[0]["id"], &pair.unwrap()["channels"]), (&"default".into(), &2.into()));
        for (words, want) in [
            ("--device two", "16 channels are needed, but the output device `pair`"),
            ("--channels 1,2", "the output has 16 channels"),
            ("--device hdmi", "no output device `hdmi`; found: `default`"),
            ("--host asio", "no audio host `asio`; found: alsa"),
            ("--input a=1,2,3", "one channel, or two"),
            ("--input a", "speed: has no effect on a live input"),
            ("--input talker", "there is no source `talker`"),
        ] {
            let (status, _, told) = wait(spawn(folder.path(), &format!("play scene.toml {words}")));
            assert!(status == 1 && told.contains(want), "{words}: {told}");
        }
    }

    #[test]
    fn a_live_input_sounds_as_a_file_of_the_same_samples_would() {
        let scene = "duration = 0.45\n[[source]]\nname = 'talker'\nfile = 'talker.wav'\n\
                     gain_db = -6\nposition = [1, 2, 0]";
        let folder = folder(scene, ALSA);
        let folder = folder.path();
        // Three callbacks fill the cushion. After four silent ones, the input starts with the newest
        // frames.
        let (input, cushion) = (Random::new(3).noise(2 * 3 * 4_096), 2 * 4_096 + 768);
        make_pipes(folder, &["in.raw", "out.raw"]);
        let (mut mic, mut ears) = (open_pipe(folder, "in.raw"), open_pipe(folder, "out.raw"));
        let child = spawn(
            folder,
            "play scene.toml --json --block 4096 --input talker=2 --input-device micro",
        );
        mic.write_all(&input.iter().flat_map(|sample| sample.to_ne_bytes()).collect::<Vec<_>>())
            .unwrap();
        let got = read_samples(&mut ears, 2 * 6 * 4_096);
        discard(ears);
        drop(mic);
        let summary = summary(wait(child), 0);
        assert_eq!(summary["inputs"][0]["underruns"], 0);

        let mut heard = vec![0.0; 4 * 4_096];
        heard.extend(input[input.len() - 2 * cushion..].chunks(2).map(|frame| frame[1]));
        write_wav(folder.join("talker.wav"), Buffer::from_channels(&[heard]).block(), 48_000)
            .unwrap();
        let want = render(folder, "scene.toml --block 4096");
        let got = &got[2 * summary["latency_frames"].as_u64().unwrap() as usize..];
        let error = |index: usize| (got[index] - want.channel(index % 2)[index / 2]).abs();
        let worst = (0..2 * want.frames()).map(error).fold(0.0, f32::max);
        assert!(worst < 1e-5 && got.iter().any(|&sample| sample > 0.1), "{worst}");
    }

    #[test]
    fn osc_turns_the_head_of_an_endless_scene_until_ctrl_c() {
        let scene = "[output]\nkind = 'ambisonics'\norder = 1\n\
                     [[source]]\nsignal = 'tone'\nloop = true\nposition = [2, 0, 0]";
        let folder = folder(scene, ALSA);
        make_pipes(folder.path(), &["out.raw"]);
        let mut field = open_pipe(folder.path(), "out.raw");
        let mut child = spawn(folder.path(), "play scene.toml --json --osc 0 --osc-flip yaw");
        let address = BufReader::new(child.stderr.as_mut().unwrap())
            .lines()
            .find_map(|line| line.ok()?.strip_prefix("listening for OSC at ")?.parse().ok());
        let address: SocketAddr = address.unwrap();
        assert!(address.ip().is_loopback());

        // The source's Y over its W: 0 ahead, and 1 on the left.
        let mut leftness = || {
            let samples = read_samples(&mut field, 4 * 4_800);
            let sum =
                |channel: usize| samples.chunks(4).map(|wyzx| wyzx[0] * wyzx[channel]).sum::<f32>();
            sum(1) / sum(0)
        };
        assert!(leftness().abs() < 1e-5);
        let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        for packet in [&b"/yaw\0\0\0\0,i"[..], b"/yaw\0\0\0\0,i\0\0\0\0\0\x5a"] {
            socket.send_to(packet, address).unwrap();
        }
        assert!((0..10_000).any(|_| (leftness() - 1.0).abs() < 1e-4));

        let interrupt = format!("kill -INT {}", child.id());
        assert!(Command::new("sh").args(["-c", &interrupt]).status().unwrap().success());
        discard(field);
        let summary = summary(wait(child), 0);
        assert_eq!(summary["ended"], "interrupted");
        assert_eq!([&summary["tracker"]["turns"], &summary["tracker"]["malformed"]], [1, 1]);
    }

    #[test]
    fn a_device_that_stops_responding_is_a_failure() {
        let folder = folder("[[source]]\nsignal = 'pink'\nloop = true\npan = 0", ALSA);
        make_pipes(folder.path(), &["out.raw"]);
        let mut ears = open_pipe(folder.path(), "out.raw");
        let child = spawn(folder.path(), "play scene.toml --json");
        read_samples(&mut ears, 4_800);
        // Nothing more is read, so the stream's next writes never return.
        let summary = summary(wait(child), 1);
        assert_eq!(summary["ended"], "failed");
        assert!(summary["error"].as_str().unwrap().contains("was lost"), "{summary}");
    }
}
