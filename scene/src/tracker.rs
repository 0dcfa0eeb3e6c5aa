//! Turning the listener by a head tracker's orientation, sent over OSC.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, UdpSocket};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

use glam::{DQuat, EulerRot};
use pinna_engine::{At, CELL, Controller, Orientation};
use rosc::{OscMessage, OscPacket, OscType};

/// The longest packet, in bytes. It bounds the decoder's recursion into nested bundles.
const MAX_BYTES: usize = 4_096;
/// How long the thread may take to notice that its tracker is dropped.
const WAKE: Duration = Duration::from_millis(50);

/// How a tracker's angles differ from pinna's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Convention {
    /// Whether its yaw, its pitch and its roll have the opposite sign.
    pub flipped: [bool; 3],
    /// Whether it sends the rotation of the scene, which undoes that of the head.
    pub inverse: bool,
}

/// What a tracker has received.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reception {
    /// The packets that turned the head.
    pub turns: u64,
    /// The well-formed packets that held no orientation.
    pub ignored: u64,
    /// The packets that were dropped as malformed.
    pub malformed: u64,
    /// The head, on top of the scene's own orientation.
    pub orientation: Orientation,
    /// Why it has stopped listening, if it has.
    pub failure: Option<String>,
}

/// A thread that turns the listener as each OSC packet comes, until this is dropped.
pub struct Tracker {
    address: SocketAddr,
    shared: Arc<(Mutex<Reception>, AtomicBool)>,
    thread: Option<JoinHandle<()>>,
}

impl Tracker {
    /// Listens for UDP at an address. `quantum` is the renderer's.
    pub fn listen(
        address: SocketAddr,
        convention: Convention,
        controller: Controller,
        quantum: usize,
    ) -> io::Result<Self> {
        let socket = UdpSocket::bind(address)?;
        socket.set_read_timeout(Some(WAKE))?;
        let (address, shared) = (socket.local_addr()?, Arc::<(Mutex<_>, AtomicBool)>::default());
        // The soonest arrival that is still on time if a quantum is being mixed now. `At::Now` would
        // glide for 1/30 s.
        let lead = (quantum.next_multiple_of(CELL) + CELL) as u64;
        let theirs = shared.clone();
        let listen = move || {
            let (mut reception, mut head) = (Reception::default(), Head::default());
            let mut bytes = vec![0; 1 << 16];
            while !theirs.1.load(Relaxed) && reception.failure.is_none() {
                match socket.recv(&mut bytes).map(|length| head.read(&bytes[..length])) {
                    Ok(Ok(Some(sent))) => {
                        let (rotation, at) = (convention.apply(sent), controller.frame() + lead);
                        let turned = controller.turn_listener(rotation, At::Frame(at));
                        reception.failure = turned.err().map(|error| error.to_string());
                        reception.orientation = angles(rotation);
                        reception.turns += 1;
                    }
                    Ok(Ok(None)) => reception.ignored += 1,
                    Ok(Err(Malformed)) => reception.malformed += 1,
                    Err(error) => match error.kind() {
                        ErrorKind::WouldBlock | ErrorKind::TimedOut | ErrorKind::Interrupted => {}
                        _ => reception.failure = Some(error.to_string()),
                    },
                }
                *theirs.0.lock().unwrap_or_else(PoisonError::into_inner) = reception.clone();
            }
        };
        let thread = std::thread::Builder::new().name("pinna-tracker".into()).spawn(listen)?;
        Ok(Self { address, shared, thread: Some(thread) })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// What it has received so far.
    pub fn reception(&self) -> Reception {
        self.shared.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        self.shared.1.store(true, Relaxed);
        self.thread.take().map(JoinHandle::join);
    }
}

impl Convention {
    fn apply(self, sent: DQuat) -> DQuat {
        // Negating a quaternion's parts would flip only pairs of angles.
        let (Orientation { yaw, pitch, roll }, signs) =
            (angles(sent), self.flipped.map(|flipped| if flipped { -1.0 } else { 1.0 }));
        let head = rotation([yaw * signs[0], pitch * signs[1], roll * signs[2]]);
        if self.inverse { head.inverse() } else { head }
    }
}

fn rotation([yaw, pitch, roll]: [f64; 3]) -> DQuat {
    Orientation { yaw, pitch, roll }.rotation()
}

fn angles(rotation: DQuat) -> Orientation {
    let (yaw, down, roll) = rotation.to_euler(EulerRot::ZYX);
    Orientation { yaw: yaw.to_degrees(), pitch: -down.to_degrees(), roll: roll.to_degrees() }
}

#[derive(Debug, PartialEq)]
struct Malformed;

/// The last value sent of each angle and each part of a quaternion, since they may come one by one.
#[derive(Clone, Copy)]
struct Head {
    angles: [f64; 3],
    wxyz: [f64; 4],
}

impl Default for Head {
    fn default() -> Self {
        Self { angles: [0.0; 3], wxyz: [1.0, 0.0, 0.0, 0.0] }
    }
}

impl Head {
    /// The rotation that a packet gives, if any. A malformed one changes nothing.
    fn read(&mut self, bytes: &[u8]) -> Result<Option<DQuat>, Malformed> {
        let decoded = (bytes.len() <= MAX_BYTES).then(|| rosc::decoder::decode_udp(bytes));
        let Some(Ok((&[], packet))) = decoded else { return Err(Malformed) };
        let mut next = *self;
        let rotation = next.unpack(&packet)?;
        *self = next;
        Ok(rotation)
    }

    fn unpack(&mut self, packet: &OscPacket) -> Result<Option<DQuat>, Malformed> {
        match packet {
            OscPacket::Message(message) => self.obey(message),
            OscPacket::Bundle(bundle) => {
                bundle.content.iter().try_fold(None, |last, next| Ok(self.unpack(next)?.or(last)))
            }
        }
    }

    fn obey(&mut self, message: &OscMessage) -> Result<Option<DQuat>, Malformed> {
        let name = message.addr.rsplit('/').next().unwrap_or("").to_ascii_lowercase();
        let values = match name.as_str() {
            "ypr" => &mut self.angles[..],
            "yaw" => &mut self.angles[0..1],
            "pitch" => &mut self.angles[1..2],
            "roll" => &mut self.angles[2..3],
            "quaternion" | "quaternions" | "quat" => &mut self.wxyz[..],
            "qw" => &mut self.wxyz[0..1],
            "qx" => &mut self.wxyz[1..2],
            "qy" => &mut self.wxyz[2..3],
            "qz" => &mut self.wxyz[3..4],
            _ => return Ok(None),
        };
        if message.args.len() != values.len() {
            return Err(Malformed);
        }
        for (value, argument) in values.iter_mut().zip(&message.args) {
            *value = match *argument {
                OscType::Float(number) if number.is_finite() => number.into(),
                OscType::Double(number) if number.is_finite() => number,
                OscType::Int(number) => number.into(),
                OscType::Long(number) => number as f64,
                _ => return Err(Malformed),
            };
        }
        if !name.starts_with('q') {
            return Ok(Some(rotation(self.angles)));
        }
        let [w, x, y, z] = self.wxyz;
        match DQuat::from_xyzw(x, y, z, w) {
            sent if (0.9..=1.1).contains(&sent.length()) => Ok(Some(sent.normalize())),
            // Its other parts may be on their way.
            _ if message.args.len() == 1 => Ok(None),
            _ => Err(Malformed),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use glam::DVec3;
    use pinna_dsp::Buffer;
    use pinna_dsp::random::Random;
    use rosc::OscBundle;

    use super::*;
    use crate::backend::Backend;
    use crate::{Compiled, Scene};

    fn message(address: &str, values: &[f32]) -> OscPacket {
        let args = values.iter().map(|&value| value.into()).collect();
        OscPacket::Message(OscMessage { addr: address.to_owned(), args })
    }

    fn bundle(content: Vec<OscPacket>) -> OscPacket {
        OscPacket::Bundle(OscBundle { timetag: (0, 1).into(), content })
    }

    fn bytes(packet: OscPacket) -> Vec<u8> {
        rosc::encoder::encode(&packet).unwrap()
    }

    #[test]
    fn every_form_turns_the_head_the_same_way() {
        // Looking left with the right ear down: the nose is along y, and the left ear along z.
        let integers = b"/head/YPR\0\0\0,iii\0\0\0\0\0\0\0\x5a\0\0\0\0\0\0\0\x5a".to_vec();
        let parts = ["/qw", "/qx", "/qy", "/qz"].map(|address| message(address, &[0.5]));
        let nested = vec![message("/a/yaw", &[90.0]), bundle(vec![message("/a/roll", &[90.0])])];
        for packets in [
            vec![integers],
            vec![bytes(message("/SceneRotator/quaternions", &[-0.52; 4]))],
            parts.into_iter().map(bytes).collect(),
            vec![bytes(bundle([nested, vec![message("/battery", &[1.0])]].concat()))],
        ] {
            let mut head = Head::default();
            let last = packets.iter().fold(None, |_, packet| head.read(packet).unwrap()).unwrap();
            let turned = Convention::default().apply(last);
            assert!((turned * DVec3::X).abs_diff_eq(DVec3::Y, 1e-9), "{turned}");
            assert!((turned * DVec3::Y).abs_diff_eq(DVec3::Z, 1e-9), "{turned}");
        }
        let up = Head::default().read(&bytes(message("/pitch", &[90.0]))).unwrap().unwrap();
        assert!((Convention::default().apply(up) * DVec3::X).abs_diff_eq(DVec3::Z, 1e-6));

        let (head, flipped) = (rotation([30.0, 20.0, 10.0]), [true, false, true]);
        let other = Convention { flipped, inverse: false }.apply(rotation([-30.0, 20.0, -10.0]));
        let undone = Convention { inverse: true, ..Default::default() }.apply(head.inverse());
        assert!(other.angle_between(head).max(undone.angle_between(head)) < 1e-6);
    }

    #[test]
    fn a_malformed_packet_changes_nothing() {
        let good = bytes(bundle(vec![message("/yaw", &[40.0]), message("/quat", &[0.5; 4])]));
        let nest = |depth| (0..depth).fold(message("/x", &[]), |inner, _| bundle(vec![inner]));
        let mut head = Head::default();
        for bad in [
            Vec::new(),
            b"/yaw\0\0\0\0,s\0\0ten\0".to_vec(),
            good[..good.len() - 4].to_vec(),
            bytes(message("/ypr", &[1.0, 2.0])),
            bytes(message("/ypr", &[1.0, f32::NAN, 2.0])),
            bytes(bundle(vec![message("/yaw", &[40.0]), message("/quat", &[0.0; 4])])),
            bytes(nest(205)),
        ] {
            assert_eq!(head.read(&bad), Err(Malformed), "{bad:?}");
            assert_eq!((head.angles, head.wxyz), ([0.0; 3], [1.0, 0.0, 0.0, 0.0]));
        }
        assert_eq!(head.read(&bytes(nest(204))), Ok(None));

        let mut random = Random::new(5);
        for _ in 0..50_000 {
            let mut damaged = good.clone();
            (0..3).for_each(|_| damaged[random.index(0..good.len())] = random.bits() as u8);
            if let Ok(Some(sent)) = head.read(&damaged) {
                assert!(Convention::default().apply(sent).is_normalized(), "{damaged:?}");
            }
        }
    }

    #[test]
    fn a_packet_turns_the_listener_within_a_quantum_and_two_cells() {
        let text = "duration = 1\n[output]\nkind = 'ambisonics'\norder = 1\n\
                    [[source]]\nsignal = 'tone'\nposition = [1, 0, 0]";
        let settings = crate::backend::Settings { block: Some(256), ..Default::default() };
        let scene = Scene::parse(text, "a.toml").unwrap();
        let Compiled { controller, mut renderer, .. } =
            scene.compile(&Backend::new(settings).unwrap()).unwrap();
        let mut field = Buffer::new(4, 1_024);
        renderer.process(field.block_mut());

        let loopback = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        let tracker = Tracker::listen(loopback, Convention::default(), controller, 256).unwrap();
        let socket = UdpSocket::bind(loopback).unwrap();
        for packet in [b"junk".to_vec(), bytes(message("/x", &[])), bytes(message("/yaw", &[90.0]))]
        {
            socket.send_to(&packet, tracker.address()).unwrap();
        }
        let reception = (0..30_000).find_map(|_| {
            std::thread::sleep(Duration::from_millis(1));
            Some(tracker.reception()).filter(|reception| reception.turns == 1)
        });
        assert_eq!(reception.map(|got| (got.malformed, got.ignored)), Some((1, 1)));

        // The source was ahead, so it is now on the right: Y is -W.
        renderer.process(field.block_mut());
        let late = field.slice(512..1_024);
        assert!(late.channel(0).iter().any(|&w| w > 0.9));
        assert!(late.channel(0).iter().zip(late.channel(1)).all(|(w, y)| (w + y).abs() < 1e-5));
    }
}
