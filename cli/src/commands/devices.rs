//! `pinna devices`.

use pinna_device::{Device, Direction, Offers};
use serde_json::json;

use crate::terminal;

/// List the sound devices, and what each can do
///
/// The default of each direction comes first. `pinna play` takes an id or a part of a name.
#[derive(clap::Args)]
pub struct Args {
    /// Print a list as JSON on standard output
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let (mut lines, mut rows, mut usable) = (Vec::new(), Vec::new(), 0);
    for host in pinna_device::hosts()? {
        for direction in [Direction::Output, Direction::Input] {
            lines.push(format!("{host} {direction}s"));
            for device in Device::all(direction, Some(&host))? {
                let (offers, Device { id, name, .. }) = (device.offers(), &device);
                let problem = offers.as_ref().err().map(ToString::to_string);
                let offers = offers.ok();
                let detail = offers.as_ref().map(Offers::to_string).or(problem.clone());
                lines.push(format!("  {id}: {name}\n      {}", detail.unwrap_or_default()));
                usable += usize::from(offers.is_some());
                rows.push(json!({
                    "host": host,
                    "direction": direction.to_string(),
                    "id": id,
                    "name": name,
                    "channels": offers.as_ref().map(Offers::channels),
                    "sample_rates": offers.as_ref().map(Offers::sample_rates),
                    "encoding": offers.and_then(|offers| Some(offers.encoding()?.to_string())),
                    "problem": problem,
                }));
            }
        }
    }
    if args.json {
        terminal::print_json(&rows)?
    } else {
        terminal::print(lines.join("\n"))?
    }
    anyhow::ensure!(usable > 0, "no sound device can be opened; connect one, or start its server");
    Ok(())
}
