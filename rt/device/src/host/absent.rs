//! With no host, no device can be found, so nothing can be opened.

use crate::feed::Feed;
use crate::input::Intake;
use crate::{Device, Direction, Error, Format, Offer};

pub fn names() -> Result<Vec<String>, Error> {
    Err(Error::NotBuilt)
}

pub fn default_device(_: Direction, _: Option<&str>) -> Result<Option<Device>, Error> {
    Err(Error::NotBuilt)
}

pub fn devices(_: Direction, _: Option<&str>) -> Result<Vec<Device>, Error> {
    Err(Error::NotBuilt)
}

#[derive(Clone, Debug)]
pub struct Handle;

impl Handle {
    pub fn offers(&self, _: Direction) -> Result<Vec<Offer>, String> {
        Err(Error::NotBuilt.to_string())
    }

    pub fn output(&self, _: Format, _: Feed) -> Result<(Stream, Format), String> {
        Err(Error::NotBuilt.to_string())
    }

    pub fn input(&self, _: Format, _: Intake) -> Result<(Stream, Format), String> {
        Err(Error::NotBuilt.to_string())
    }
}

pub struct Stream;

impl Stream {
    pub fn start(&self) -> Result<(), String> {
        Err(Error::NotBuilt.to_string())
    }

    pub fn close(self) {}
}
