//! The inner loop: reads, filters and mixes the lanes of some voices, sixteen at a time.

use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;
use pinna_dsp::lanes::{self, CELL, Cascades, LANES, Ramps, Row, Tile};
use pinna_dsp::simd::prefetch;
use pinna_dsp::tape::{Reader, Sweep};
use pinna_spatial::harmonics::{MAX_ORDER, channels};

use super::team::Team;
use crate::Receiver;
use crate::voice::{COLOUR_CASCADES, Lane, Player, Pose, View, World};

/// The air's two cascades come first, then the colour's.
const CASCADES: usize = 2 + COLOUR_CASCADES;

/// A lane in the group being gathered.
#[derive(Clone, Copy, Default)]
struct Member {
    player: usize,
    lane: usize,
    sweep: Sweep,
    passes: f64,
    /// Where it goes in place of a bus.
    outlet: Option<usize>,
    bus: usize,
    /// `None` if it reaches no pickup.
    pickup: Option<usize>,
    is_flat: bool,
    sends: bool,
    /// Which cascades it needs, as bits.
    cascades: u8,
    distances: [f32; 2],
}

impl Member {
    #[inline(always)]
    fn destination(&self) -> impl PartialEq {
        (self.bus, self.pickup, self.is_flat, self.outlet)
    }
}

/// Sixteen directions and the gain of each order, for one edge of a group.
#[derive(Default)]
struct Bearings {
    axes: [Tile; 3],
    orders: [Tile; MAX_ORDER + 1],
}

/// The lanes that are rendered together, and the room to do it in. It keeps nothing from one cell to
/// the next.
pub struct Group {
    reader: Reader,
    members: [Member; LANES],
    count: usize,
    rows: [Row; LANES],
    frames: [Tile; CELL],
    cascades: Cascades,
    bearings: [Bearings; 2],
    /// The harmonics at both edges: a tile for each channel.
    harmonics: [[Tile; channels(MAX_ORDER)]; 2],
    /// To each sixteen of a pickup's channels, to left and right, and to the reverb send.
    field: Vec<Ramps>,
    stereo: Ramps,
    send: Ramps,
}

impl Group {
    pub fn new(world: &World) -> Self {
        let widest = world.pickups.iter().map(|pickup| pickup.channels.len()).max().unwrap_or(0);
        Self {
            reader: Reader::default(),
            members: Default::default(),
            count: 0,
            rows: [Row::ZERO; LANES],
            frames: [Tile::default(); CELL],
            cascades: Cascades::default(),
            bearings: Default::default(),
            harmonics: [[Tile::default(); channels(MAX_ORDER)]; 2],
            field: vec![Ramps::default(); widest.div_ceil(LANES)],
            stereo: Ramps::default(),
            send: Ramps::default(),
        }
    }

    /// Renders the cell between the two poses into a team.
    pub fn render(
        &mut self,
        team: &mut Team,
        world: &World,
        poses: &[Pose; 2],
        players: &mut [Box<Player>],
    ) {
        team.clear();
        dispatch!(world.level, simd => render(simd, self, team, world, poses, players));
    }
}

#[simd]
fn render<S: Simd>(
    simd: S,
    group: &mut Group,
    team: &mut Team,
    world: &World,
    poses: &[Pose; 2],
    players: &mut [Box<Player>],
) {
    for index in 0..players.len() {
        // Each step reads what the one before asked for, a turn earlier.
        if let Some(later) = players.get(index + 3) {
            prefetch(std::slice::from_ref(&**later));
        }
        if let Some(later) = players.get(index + 2) {
            prefetch(&later.lanes[..later.lanes.len().min(2)]);
            later.emitter.emission.prefetch();
        }
        if let Some(next) = players.get(index + 1) {
            next.lanes.iter().take(1).for_each(|lane| next.emitter.motion.prefetch(lane.leg));
        }
        let player = &mut *players[index];
        let presence = player.prepare(world, poses);
        for lane in 0..player.lanes.len() {
            group.members[group.count] = Member { player: index, lane, ..Member::default() };
            gather(simd, group, world, poses, &mut players[index], lane, presence);
            if group.count == LANES {
                flush(simd, group, team, world, players);
            }
        }
    }
    if group.count > 0 {
        flush(simd, group, team, world, players);
    }
}

/// Moves a lane on by a cell and, unless it is silent, adds it to the group.
#[inline(always)]
fn gather<S: Simd>(
    simd: S,
    group: &mut Group,
    world: &World,
    poses: &[Pose; 2],
    player: &mut Player,
    lane: usize,
    presence: [f32; 2],
) {
    let (earlier, rest) = player.lanes.split_at_mut(lane);
    let (voice, lane, at) = (&player.emitter, &mut rest[0], group.count);
    let first = match lane.edge {
        Some(edge) => edge,
        None => lane.begin(world, voice, &poses[0], presence[0]),
    };
    for (ramps, gains) in group.field.iter_mut().zip(lane.panned.as_chunks::<LANES>().0) {
        (f32x16::from_slice(simd, gains) * first.gain).store_slice(&mut ramps.start[at].0);
    }
    let last = match earlier.last().and_then(|other| lane.locate_like(world, other)) {
        Some(edge) => edge,
        None => lane.locate(world, voice, &poses[1], Some(&first), presence[1]),
    };
    lane.edge = Some(last);
    if first.is_silent() && last.is_silent() {
        return lane.hush();
    }
    let member = &mut group.members[at];
    (member.sweep, member.passes) = (first.sweep(&last), last.playhead.passes);
    (group.send.start[at].0[0], group.send.rise[at].0[0]) = (first.send, last.send - first.send);
    group.count += 1;
    member.outlet = lane.outlet();
    if member.outlet.is_some() {
        return;
    }
    (member.bus, member.is_flat, member.distances) =
        (player.bus, lane.is_flat(), [first.distance, last.distance]);
    member.pickup = (!member.is_flat && lane.shares[0] > 0.0).then(|| lane.pickup());
    member.sends = first.send != 0.0 || last.send != 0.0;
    if let Some(air) = world.air.as_ref().filter(|_| lane.is_point()) {
        member.cascades = if first.distance.max(last.distance) > air.near() { 0b11 } else { 0b01 };
    }
    if lane.colour.is_some() {
        member.cascades |= ((1 << COLOUR_CASCADES) - 1) << 2;
    }
    match &world.receiver {
        _ if member.is_flat => {
            for side in 0..2 {
                let (start, end) = (first.sides[side] * first.gain, last.sides[side] * last.gain);
                (group.stereo.start[at].0[side], group.stereo.rise[at].0[side]) =
                    (start, end - start);
            }
        }
        Receiver::Ambisonics(order) => {
            for (bearings, edge) in group.bearings.iter_mut().zip([&first, &last]) {
                bearings
                    .axes
                    .iter_mut()
                    .zip(edge.direction.to_array())
                    .for_each(|(axis, x)| axis.0[at] = x);
                let mut gain = edge.gain;
                for (tile, weight) in
                    bearings.orders.iter_mut().zip(&voice.radiation.orders).take(order + 1)
                {
                    tile.0[at] = gain * weight;
                    gain *= edge.focus;
                }
            }
        }
        Receiver::Microphones(_) => {
            (group.field[0].start[at].0[0], group.field[0].rise[at].0[0]) =
                (first.gain, last.gain - first.gain);
        }
        Receiver::Panner(_) => {
            for (Ramps { start, rise }, gains) in
                group.field.iter_mut().zip(lane.panned.as_chunks::<LANES>().0)
            {
                let end = f32x16::from_slice(simd, gains) * last.gain;
                (end - f32x16::from_slice(simd, &start[at].0)).store_slice(&mut rise[at].0);
            }
        }
    }
}

/// Reads the group, filters it, mixes it into its buses, and empties it.
#[simd]
fn flush<S: Simd>(
    simd: S,
    group: &mut Group,
    team: &mut Team,
    world: &World,
    players: &mut [Box<Player>],
) {
    read(simd, group, players);
    filter(simd, group, world, players);
    if let Receiver::Ambisonics(order) = world.receiver {
        encode(simd, group, world, order);
    }
    let rows = &group.rows;
    let members = &group.members[..std::mem::take(&mut group.count)];
    let mut mixed = 0u32;
    while let Some(leader) = members.get(mixed.trailing_ones() as usize) {
        // The lanes with the same destination as the first that is left, and those that send.
        let (mut lanes, mut count, mut sending, mut senders) = ([0; LANES], 0, [0; LANES], 0);
        for (index, member) in members.iter().enumerate() {
            if member.destination() == leader.destination() {
                mixed |= 1 << index;
                (lanes[count], sending[senders]) = (index as u8, index as u8);
                (count, senders) = (count + 1, senders + usize::from(member.sends));
            }
        }
        if let Some(outlet) = leader.outlet {
            lanes::mix(
                simd,
                rows,
                &lanes[..count],
                &group.send,
                &mut team.outlets[outlet..=outlet],
            );
            continue;
        }
        let (field, extra) = team.touch(leader.bus).split_at_mut(world.field);
        let (stereo, send) = extra.split_at_mut(2);
        if let Some(pickup) = leader.pickup {
            let blocks = field[world.pickups[pickup].channels.clone()].chunks_mut(LANES);
            for (block, ramps) in blocks.zip(&group.field) {
                lanes::mix(simd, rows, &lanes[..count], ramps, block);
            }
        } else if leader.is_flat {
            lanes::mix(simd, rows, &lanes[..count], &group.stereo, stereo);
        }
        if senders > 0 {
            lanes::mix(simd, rows, &sending[..senders], &group.send, send);
        }
    }
}

#[inline(always)]
fn read<S: Simd>(simd: S, group: &mut Group, players: &[Box<Player>]) {
    group.reader.read(
        simd,
        #[inline(always)]
        |at| {
            let Member { player, lane, sweep, passes, .. } = group.members[at];
            let (signal, lanes) = (&players[player].emitter.signal, &players[player].lanes);
            (View { signal, channel: lanes[lane].channel, passes }, sweep)
        },
        &mut group.rows[..group.count],
    );
}

#[inline(always)]
fn filter<S: Simd>(simd: S, group: &mut Group, world: &World, players: &mut [Box<Player>]) {
    let members = &group.members[..group.count];
    let needed = members.iter().fold(0, |bits, member| bits | member.cascades);
    if needed == 0 {
        return;
    }
    group.rows[group.count..].fill(Row::ZERO);
    lanes::to_frames(simd, &group.rows, &mut group.frames);
    for cascade in (0..CASCADES).filter(|cascade| needed >> cascade & 1 == 1) {
        let (Cascades { from, to, state }, identity) = (&mut group.cascades, Tile::cascade(&[]));
        for at in 0..LANES {
            let Some(member) = members.get(at).filter(|member| member.cascades >> cascade & 1 == 1)
            else {
                (from[at], to[at], state[at]) = (identity, identity, Tile::default());
                continue;
            };
            let lane = &mut players[member.player].lanes[member.lane];
            state[at] = *memory(lane, cascade);
            if let (Some(air), 0..2) = (&world.air, cascade) {
                (from[at], to[at]) =
                    (air.at(member.distances[0], cascade), air.at(member.distances[1], cascade));
            } else if let Some(colour) = &lane.colour {
                (from[at], to[at]) =
                    (colour.cascades[0][cascade - 2], colour.cascades[1][cascade - 2]);
            }
        }
        lanes::filter(simd, &mut group.cascades, &mut group.frames);
        for (member, state) in members.iter().zip(&group.cascades.state) {
            if member.cascades >> cascade & 1 == 1 {
                *memory(&mut players[member.player].lanes[member.lane], cascade) = *state;
            }
        }
    }
    lanes::to_rows(simd, &group.frames, &mut group.rows);
}

#[inline(always)]
fn memory(lane: &mut Lane, cascade: usize) -> &mut Tile {
    match &mut lane.colour {
        Some(colour) if cascade >= 2 => &mut colour.state[cascade - 2],
        _ => &mut lane.air[cascade],
    }
}

/// Turns the group's directions into ramped ambisonic gains.
#[inline(always)]
fn encode<S: Simd>(simd: S, group: &mut Group, world: &World, order: usize) {
    let width = S::f32s::LEN;
    for first in (0..group.count).step_by(width) {
        let lanes = first..first + width;
        for (bearings, gains) in group.bearings.iter().zip(&mut group.harmonics) {
            let load = |tile: &Tile| S::f32s::from_slice(simd, &tile.0[lanes.clone()]);
            world.harmonics.evaluate(
                [load(&bearings.axes[0]), load(&bearings.axes[1]), load(&bearings.axes[2])],
                #[inline(always)]
                |constant| S::f32s::splat(simd, constant as f32),
                #[inline(always)]
                |channel, gain| gain.store_slice(&mut gains[channel].0[lanes.clone()]),
            );
        }
    }
    let [start, rise] = &mut group.harmonics;
    for n in 0..=order {
        let [from, to] = [&group.bearings[0].orders[n].0, &group.bearings[1].orders[n].0];
        for channel in n * n..channels(n) {
            for lane in 0..LANES {
                start[channel].0[lane] *= from[lane];
                rise[channel].0[lane] = rise[channel].0[lane] * to[lane] - start[channel].0[lane];
            }
        }
    }
    let blocks = start.as_chunks().0.iter().zip(rise.as_chunks().0);
    for (ramps, (start, rise)) in group.field.iter_mut().zip(blocks) {
        lanes::transpose(simd, start, &mut ramps.start);
        lanes::transpose(simd, rise, &mut ramps.rise);
    }
}
