//! Listing and choosing devices.

use std::fmt;

use crate::{Error, Format, Offers, host};

/// Which way sound goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// To loudspeakers or headphones.
    Output,
    /// From microphones.
    Input,
}

impl fmt::Display for Direction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::Output { "output" } else { "input" })
    }
}

/// The names of the system's audio interfaces that can be used now, such as `alsa`.
pub fn hosts() -> Result<Vec<String>, Error> {
    host::names()
}

/// One direction of a sound device. That it is listed does not mean that it will open.
#[derive(Clone, Debug)]
pub struct Device {
    /// Unique in its host.
    pub id: String,
    /// For people to read.
    pub name: String,
    /// Which way it is used.
    pub direction: Direction,
    pub(crate) handle: host::Handle,
}

impl Device {
    /// The devices of a host, or of the system's usual one. The default device comes first.
    pub fn all(direction: Direction, host: Option<&str>) -> Result<Vec<Self>, Error> {
        let mut all = Vec::from_iter(host::default_device(direction, host)?);
        let mut others = host::devices(direction, host)?;
        others.retain(|other| all.iter().all(|default| default.id != other.id));
        all.append(&mut others);
        Ok(all)
    }

    /// The device with this id or name, or the only one that has it as a part, in any case. With no
    /// name, the default device.
    pub fn find(
        direction: Direction,
        host: Option<&str>,
        name: Option<&str>,
    ) -> Result<Self, Error> {
        let Some(name) = name else {
            return host::default_device(direction, host)?.ok_or_else(|| {
                Error::NotFound(format!("there is no default {direction} device; connect one"))
            });
        };
        let mut all = Self::all(direction, host)?;
        let labels: Vec<_> = all.iter().map(|device| [&*device.id, &*device.name]).collect();
        let index = pick(&labels, name, direction)?;
        Ok(all.swap_remove(index))
    }

    /// What it can do. This opens it for a moment.
    pub fn offers(&self) -> Result<Offers, Error> {
        let offers = self.handle.offers(self.direction).map_err(|why| self.unavailable(why))?;
        if offers.is_empty() {
            return Err(self.unavailable("it offers no PCM format".to_owned()));
        }
        Ok(Offers(offers))
    }

    /// The format that a stream would ask for: exactly this rate, the fewest channels that are
    /// enough, the best encoding and the nearest buffer.
    pub fn negotiate(
        &self,
        sample_rate: u32,
        channels: usize,
        buffer: usize,
    ) -> Result<Format, Error> {
        self.offers()?.choose(self, sample_rate, channels, buffer)
    }

    pub(crate) fn unavailable(&self, why: String) -> Error {
        Error::Unavailable { device: self.to_string(), why }
    }

    pub(crate) fn lost(&self, why: String) -> Error {
        Error::Lost { device: self.to_string(), why }
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} device `{}`", self.direction, self.id)?;
        if self.name == self.id { Ok(()) } else { write!(f, " ({})", self.name) }
    }
}

/// Finds `wanted` among devices' ids and names.
fn pick(labels: &[[&str; 2]], wanted: &str, direction: Direction) -> Result<usize, Error> {
    let part = wanted.to_lowercase();
    let fits = |[id, name]: [&str; 2]| {
        [
            id == wanted,
            name == wanted,
            [id, name].iter().any(|text| text.to_lowercase().contains(&part)),
        ]
    };
    let every = || 0..labels.len();
    let ids = |indices: Vec<usize>| {
        let ids: Vec<_> = indices.iter().map(|&index| format!("`{}`", labels[index][0])).collect();
        if ids.is_empty() { "none".to_owned() } else { ids.join(", ") }
    };
    let matches = [0, 1, 2].map(|way| every().filter(|&index| fits(labels[index])[way]).collect());
    Err(Error::NotFound(match matches.into_iter().find(|found: &Vec<_>| !found.is_empty()) {
        Some(found) if found.len() == 1 => return Ok(found[0]),
        Some(found) => format!("`{wanted}` fits several devices; give one of {}", ids(found)),
        None => {
            format!("there is no {direction} device `{wanted}`; found: {}", ids(every().collect()))
        }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_is_picked_by_id_then_name_then_part_and_never_by_guess() {
        let labels = [["hw:0", "USB Audio"], ["plughw:0", "USB Audio"], ["hw:1", "Fireface"]];
        let pick = |name| pick(&labels, name, Direction::Output).map_err(|error| error.to_string());
        assert_eq!([pick("hw:0"), pick("PLUG"), pick("fire")], [Ok(0), Ok(1), Ok(2)]);
        assert!(pick("USB Audio").unwrap_err().ends_with("give one of `hw:0`, `plughw:0`"));
        assert!(pick("hdmi").unwrap_err().contains("no output device `hdmi`; found: `hw:0`"));
    }
}
