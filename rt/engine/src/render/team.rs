//! The sums of a share of the voices.

use fearless_simd::{dispatch, prelude::*};
use fearless_simd_macros::simd;
use pinna_dsp::lanes::Row;

use crate::voice::World;

/// Buses and outlets of its own, into which one thread sums some voices.
pub struct Team {
    /// `width` rows for each bus. Only those of buses that are `touched` mean anything.
    buses: Vec<Row>,
    touched: Vec<bool>,
    width: usize,
    pub outlets: Vec<Row>,
}

impl Team {
    pub fn new(world: &World, buses: usize) -> Self {
        let width = world.field + World::EXTRA_CHANNELS;
        Self {
            buses: vec![Row::ZERO; buses * width],
            touched: vec![false; buses],
            width,
            outlets: vec![Row::ZERO; world.outlets],
        }
    }

    /// A bus's channels over the last cell, or `None` if they are silent.
    pub fn bus(&self, bus: usize) -> Option<&[Row]> {
        self.touched[bus].then(|| &self.buses[bus * self.width..][..self.width])
    }

    /// A bus's channels, to be added to.
    #[inline]
    pub fn touch(&mut self, bus: usize) -> &mut [Row] {
        let rows = &mut self.buses[bus * self.width..][..self.width];
        if !std::mem::replace(&mut self.touched[bus], true) {
            rows.fill(Row::ZERO);
        }
        rows
    }

    /// Starts a cell from silence.
    pub fn clear(&mut self) {
        self.touched.fill(false);
        self.outlets.fill(Row::ZERO);
    }

    /// Adds another team's buses to its own.
    pub fn absorb(&mut self, other: &Self, world: &World) {
        dispatch!(world.level, simd => add(simd, &mut self.outlets, &other.outlets));
        for bus in 0..self.touched.len() {
            if let Some(theirs) = other.bus(bus) {
                let ours = self.touch(bus);
                dispatch!(world.level, simd => add(simd, ours, theirs));
            }
        }
    }
}

#[simd]
fn add<S: Simd>(_: S, sums: &mut [Row], rows: &[Row]) {
    for (sum, row) in sums.iter_mut().zip(rows) {
        sum.0.iter_mut().zip(&row.0).for_each(|(sum, sample)| *sum += sample);
    }
}
