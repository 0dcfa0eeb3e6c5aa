//! `pinna play`.

mod meters;
mod session;
mod summary;

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::sync::mpsc;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use pinna_dsp::units::SAMPLE_RATES;

use self::meters::Meters;
use self::session::Session;
use pinna_scene::backend::Settings;

use crate::flags::BackendFlags;
use crate::terminal;

/// Shorter than the engine's window of telemetry, so that none is missed.
const POLL: Duration = Duration::from_millis(10);

/// Play a scene on a sound device
///
/// It runs the graph of `pinna render`, until the scene ends or Ctrl-C is pressed. Nothing is
/// limited: start with the volume low.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  pinna play scene.toml
  pinna play scene.toml --device fireface --channels 3,4 --buffer 128
  pinna play scene.toml --input talker=2 --osc 9000")]
#[command(mut_arg("block", |arg| arg.help("The frames that the graph makes at a time, 1 to 8192 [default: the buffer]")))]
#[command(mut_arg("threads", |arg| arg.hide(true)))]
pub struct Args {
    /// The scene; the files that it names are relative to it
    #[arg(value_name = "SCENE.toml")]
    scene: PathBuf,
    /// Print the summary as JSON on standard output
    #[arg(long)]
    json: bool,

    /// The output's id, or a part of its name; see `pinna devices` [default: the system's]
    #[arg(long, value_name = "NAME", help_heading = "Device")]
    device: Option<String>,
    /// The system's audio interface [default: the first]
    #[arg(long, value_name = "NAME", help_heading = "Device")]
    host: Option<String>,
    /// The device's channel, from 1, for each of the scene's [default: its first ones]
    #[arg(long, value_name = "A,B,...", value_parser = channel, value_delimiter = ',', help_heading = "Device")]
    channels: Vec<usize>,
    /// The frames of a callback, or the nearest that the device has [default: the block, or 512]
    #[arg(long, value_name = "FRAMES", value_parser = RangedU64ValueParser::<usize>::new().range(1..=Settings::MAX_BLOCK as u64), help_heading = "Device")]
    buffer: Option<usize>,
    /// Render at this rate instead of the scene's
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(i64::from(*SAMPLE_RATES.start())..=i64::from(*SAMPLE_RATES.end())), help_heading = "Device")]
    sample_rate: Option<u32>,

    /// Have the source of this name play the input's channel 1, or those given; may be repeated
    #[arg(long, value_name = "SOURCE[=A[,B]]", value_parser = input, help_heading = "Live input")]
    input: Vec<(String, Vec<usize>)>,
    /// The input's id, or a part of its name [default: the system's]
    #[arg(long, value_name = "NAME", requires = "input", help_heading = "Live input")]
    input_device: Option<String>,

    /// Take the head's orientation over OSC at this UDP port, on loopback unless an IP is given
    #[arg(long, value_name = "[IP:]PORT", value_parser = address, help_heading = "Head tracking")]
    osc: Option<SocketAddr>,
    /// What the tracker sends the other way round
    #[arg(
        long,
        value_name = "WHAT,...",
        value_enum,
        value_delimiter = ',',
        requires = "osc",
        help_heading = "Head tracking"
    )]
    osc_flip: Vec<Flip>,

    #[command(flatten)]
    backend: BackendFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Flip {
    /// Its positive yaw turns right
    Yaw,
    /// Its positive pitch looks down
    Pitch,
    /// Its positive roll lowers the left ear
    Roll,
    /// It sends the scene's rotation, not the head's
    Rotation,
}

/// Counts from 0, as the library does.
fn channel(text: &str) -> Result<usize, &'static str> {
    let number =
        text.trim().parse::<NonZeroU16>().map_err(|_| "a channel is a number from 1 up")?;
    Ok(usize::from(number.get()) - 1)
}

fn input(text: &str) -> Result<(String, Vec<usize>), &'static str> {
    let (name, channels) = text.rsplit_once('=').unwrap_or((text, "1"));
    Ok((name.to_owned(), channels.split(',').map(channel).collect::<Result<_, _>>()?))
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let port = text.parse().map(|port: u16| (Ipv4Addr::LOCALHOST, port).into());
    port.or_else(|_| text.parse()).map_err(|_| "give a port, such as 9000, or an IP and a port")
}

/// A closed standard error is no reason to stop.
fn tell(text: impl std::fmt::Display) {
    writeln!(std::io::stderr(), "{text}").ok();
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut session = Session::open(&args)?;
    let (interrupt, interrupted) = mpsc::channel();
    ctrlc::set_handler(move || interrupt.send(()).unwrap_or(()))?;
    tell(session.summary().opening());
    session.start()?;

    let mut meters = Meters::new();
    let outcome = loop {
        match session.poll() {
            Ok(reading) if reading.is_finished => break Ok("finished"),
            Ok(reading) => meters.show(session.summary(), &reading),
            Err(error) => break Err(error),
        }
        if interrupted.recv_timeout(POLL).is_ok() {
            break Ok("interrupted");
        }
    };
    drop(meters);

    let (summary, outcome) = session.stop(outcome);
    if args.json {
        terminal::print_json(&summary)?
    } else {
        tell(&summary)
    }
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_port_is_on_loopback_and_channels_count_from_one() {
        assert_eq!(address("9000").unwrap().to_string(), "127.0.0.1:9000");
        assert_eq!(address("[::1]:9000").unwrap().to_string(), "[::1]:9000");
        assert!(address("70000").is_err() && input("a=0").is_err());
        assert_eq!(input("a"), Ok(("a".to_owned(), vec![0])));
        assert_eq!(input("a=b=4,3"), Ok(("a=b".to_owned(), vec![3, 2])));
    }
}
