//! Banks: each codec there and back, and damage.

use pinna_datasets::bank::{AssetId, Bank, BankWriter, Codec, Packing};

use super::*;

const CODECS: [Codec; 4] = [Codec::Pcm, Codec::Adpcm, Codec::Vorbis, Codec::Opus];

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn pack(&self, signal: &Buffer, rate: u32, packing: Packing) -> Result<Bank, FileError> {
        let (input, path) = (self.0.path().join("in.wav"), self.0.path().join("sounds.bank"));
        write_wav(&input, signal.block(), rate).unwrap();
        let writer = BankWriter::create(&path)?;
        writer
            .add(&AudioFile::of(input)?, packing, &mut |_| Ok::<_, FileError>(()))?
            .finish(String::new())?;
        Bank::open(path)
    }
}

fn first(bank: &Bank) -> Audio {
    bank.sounds().next().unwrap().1.open().unwrap().read_to_end().unwrap()
}

/// Tones near 400 and 900 Hz, with a whole number of periods in that many frames.
fn chord(channels: usize, frames: usize, rate: u32) -> Buffer {
    let tone = |hz: f64, n: usize| {
        let periods = (hz * frames as f64 / f64::from(rate)).round();
        (TAU * periods * n as f64 / frames as f64 + 1.0).sin()
    };
    let channel = |c: usize| {
        (0..frames).map(move |n| 0.3 * tone(400.0, n) + 0.2 * tone(900.0 + 50.0 * c as f64, n))
    };
    Buffer::from_planar(channels, (0..channels).flat_map(channel).map(|x| x as f32).collect())
}

#[test]
fn every_codec_keeps_the_length_the_rate_and_the_time() {
    let (folder, mut random) = (Folder::new(), Random::new(1));
    for (index, rate) in [48_000, 44_100, 22_050, 8_000, 32_000, 16_000].into_iter().enumerate() {
        let lengths = [
            [1, 2, 505, 506, 960, 648][index],
            random.index(3..3_000),
            random.index(9_000..20_000),
        ];
        for (codec, frames) in
            CODECS.into_iter().flat_map(|codec| lengths.map(|frames| (codec, frames)))
        {
            let (signal, looping) = (chord(1 + frames % 2, frames, rate), index % 2 == 1);
            let bank = folder.pack(&signal, rate, Packing { codec, looping, ..Default::default() });
            let Audio { buffer, sample_rate } = first(&bank.unwrap());
            assert_eq!(
                (buffer.channels(), buffer.frames(), sample_rate),
                (signal.channels(), frames, rate)
            );
            // A shift of one frame would leave -22 dB at 48 kHz, and more at lower rates.
            let error = error_db(buffer.samples(), signal.samples());
            let bound = if codec == Codec::Pcm { f64::NEG_INFINITY } else { -24.0 };
            assert!(
                frames < 9_000 || error <= bound,
                "{codec:?}, {frames} at {rate}: {error:.1} dB"
            );
        }
    }
}

#[test]
fn opus_keeps_the_level_of_noise_at_low_rates() {
    let (folder, mut last) = (Folder::new(), 0.0);
    let mut signal = noise(1, 40_000);
    for sample in signal.samples_mut() {
        last = 0.9 * last + 0.1 * *sample;
        *sample = last;
    }
    let energy = |sound: &Buffer| sound.samples().iter().map(|x| x * x).sum::<f32>();
    for rate in [16_000, 22_050] {
        let bank = folder.pack(&signal, rate, Packing { codec: Codec::Opus, ..Default::default() });
        let db = 10.0 * (energy(&first(&bank.unwrap()).buffer) / energy(&signal)).log10();
        assert!(db.abs() < 0.1, "{rate} Hz: {db} dB");
    }
}

#[test]
fn a_loop_is_no_worse_at_its_seam_than_elsewhere() {
    let folder = Folder::new();
    for (codec, rate) in CODECS[1..].iter().flat_map(|&codec| [(codec, 48_000), (codec, 44_100)]) {
        let signal = chord(1, 30_011, rate);
        let packing = Packing { codec, looping: true, ..Default::default() };
        let got = first(&folder.pack(&signal, rate, packing).unwrap()).buffer;
        let errors: Vec<_> =
            got.samples().iter().zip(signal.samples()).map(|(a, b)| (a - b).abs()).collect();
        let worst = |part: &[f32]| part.iter().copied().fold(0.0, f32::max);
        let (seam, body) =
            (worst(&errors[..200]).max(worst(&errors[29_811..])), worst(&errors[2_000..28_000]));
        assert!(seam <= 1.25 * body && seam < 0.02, "{codec:?} at {rate}: {seam} beside {body}");
    }
}

#[test]
fn pcm_is_exact_in_the_fewest_bits_and_any_channels() {
    let folder = Folder::new();
    for (channels, scale, bits) in [(1, 32_767.0, 16), (16, 8e6, 24), (2, 2e7, 32)] {
        let mut signal = noise(channels, 5_000);
        let step = if bits == 16 { 32_768.0 } else { 8_388_608.0 };
        signal.samples_mut().iter_mut().for_each(|x| *x = (*x * scale).round() / step);
        let bank = folder.pack(&signal, 96_000, Packing::default()).unwrap();
        let entry = bank.sounds().next().unwrap().0;
        assert_eq!((entry.bits, entry.bytes), (bits, 625 * u64::from(bits) * channels as u64));
        assert!(first(&bank).buffer == signal);
    }
}

#[test]
fn a_bank_s_sounds_can_be_read_from_anywhere() {
    let folder = Folder::new();
    // Bursts, so that Vorbis and Opus change their windows.
    let mut signal = noise(2, 150_000);
    (0..)
        .zip(signal.samples_mut())
        .for_each(|(n, x)| *x *= 0.5 * (-(n % 7_001) as f32 / 900.0).exp());
    for codec in CODECS {
        let bank =
            folder.pack(&signal, 44_100, Packing { codec, looping: true, ..Default::default() });
        let error = seeking_error_db(bank.unwrap().sounds().next().unwrap().1);
        assert!(
            error <= if codec == Codec::Opus { -100.0 } else { f64::NEG_INFINITY },
            "{codec:?}: {error:.1}"
        );
    }
}

#[test]
fn what_a_codec_cannot_hold_is_refused_and_leaves_no_bank() {
    let folder = Folder::new();
    let loud = Buffer::from_channels(&[[1.5]]);
    for (signal, rate, codec, kbps, cause) in [
        (&noise(4, 9), 48_000, Codec::Opus, None, "has 4 channels"),
        (&noise(1, 9), 96_000, Codec::Opus, None, "Opus goes up to 48000"),
        (&noise(1, 9), 4_000, Codec::Pcm, None, "resample"),
        (&noise(1, 9), 8_000, Codec::Vorbis, Some(400.0), "no Vorbis mode for 400 kbps"),
        (&loud, 48_000, Codec::Adpcm, None, "would clip"),
    ] {
        assert_refused(
            folder.pack(signal, rate, Packing { codec, kbps, ..Default::default() }),
            cause,
        );
        assert_eq!(listing(folder.0.path()).len(), 1);
    }
}

#[test]
fn a_bank_with_any_byte_changed_or_cut_off_is_refused_by_name() {
    let (folder, id) = (Folder::new(), AssetId::random().unwrap());
    let packing = Packing { name: "door".to_owned(), id: Some(id), ..Default::default() };
    let bank = folder.pack(&noise(1, 20), 48_000, packing).unwrap();
    assert_eq!(bank.sounds().next().unwrap().0.id, id.to_string().to_uppercase().parse().ok());
    let (path, whole) = (bank.path(), fs::read(bank.path()).unwrap());
    let open = |bytes: &[u8]| {
        fs::write(path, bytes).unwrap();
        Bank::open(path).inspect_err(|error| assert_eq!(error.path, path))
    };
    for at in 0..whole.len() {
        let mut bytes = whole.clone();
        bytes[at] ^= 2;
        let cause = match at {
            0..8 => "is not a bank",
            8..12 => "this pinna reads up to 1",
            12..92 => "the sound `door` fails its checksum",
            _ => "is a damaged bank",
        };
        assert_refused(open(&bytes), cause);
        assert!(open(&whole[..at]).is_err());
    }
    assert!(open(&whole.repeat(2)).is_err() && open(&whole).is_ok());
}

#[test]
fn a_bank_of_version_1_is_read() {
    let bank = Bank::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/v1.bank")).unwrap();
    let want = decode(&fixture("tones.flac")).unwrap();
    assert!(bank.version() == 1 && bank.sounds().len() == 4 && bank.events().contains("each"));
    for ((entry, audio), bound_db) in bank.sounds().zip([f64::NEG_INFINITY, -40.0, -30.0, -25.0]) {
        let got = audio.open().unwrap().read_to_end().unwrap();
        assert_eq!((got.buffer.frames(), got.sample_rate), (5_003, 44_100));
        let error = error_db(got.buffer.samples(), want.buffer.samples());
        assert!(error <= bound_db, "{}: {error:.1} dB", entry.name);
    }
}
