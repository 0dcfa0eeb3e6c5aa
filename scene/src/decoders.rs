//! Decoder design, with a cache on disk for the slow `optimized` method.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

use pinna_datasets::write_atomically;
use pinna_dsp::{Buffer, Executor, simd};
use pinna_spatial::Head;
use pinna_spatial::decoder::{self, Decoder, DesignError, Method, Request};
use pinna_spatial::harmonics::channels;

/// Where optimized decoders are kept. A file that is missing, damaged or cannot be written only
/// costs the time to design it again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cache {
    folder: Option<PathBuf>,
}

impl Cache {
    /// Keeps nothing.
    pub const OFF: Self = Self { folder: None };

    /// Keeps decoders in a folder, which is made when it is first needed.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()) }
    }

    /// The folder that `PINNA_CACHE` names, or none if it is empty. Without that variable, `pinna`
    /// in the user's cache folder.
    pub fn from_env() -> Self {
        let folder = match std::env::var_os("PINNA_CACHE") {
            Some(folder) => (!folder.is_empty()).then(|| folder.into()),
            None => dirs::cache_dir().map(|folder| folder.join("pinna")),
        };
        Self { folder }
    }

    /// What [`decoder::design`] gives, bit for bit.
    pub fn design(
        &self,
        head: &Head,
        request: &Request,
        executor: &dyn Executor,
    ) -> Result<Decoder, DesignError> {
        let Some(folder) = self.folder.as_ref().filter(|_| request.method == Method::Optimized)
        else {
            return decoder::design(head, request, executor);
        };
        let key = key(head, request);
        let path = folder.join(format!("optimized-{key:016x}.bin"));
        if let Some(decoder) = fs::read(&path).ok().and_then(|bytes| unpack(&bytes, key, request)) {
            return Ok(decoder);
        }
        let decoder = decoder::design(head, request, executor)?;
        if fs::create_dir_all(folder).is_ok() {
            write_atomically(&path, pack(&decoder, key)).ok();
        }
        Ok(decoder)
    }
}

/// A hash of everything that the filters depend on.
fn key(head: &Head, request: &Request) -> u64 {
    let mut hasher = DefaultHasher::new();
    (env!("CARGO_PKG_VERSION"), decoder::REVISION, simd::name(simd::level())).hash(&mut hasher);
    (request, head.sample_rate()).hash(&mut hasher);
    for each in head.measurements() {
        let numbers = [&each.direction.to_array()[..], &each.delay, &[each.distance]].concat();
        numbers.iter().for_each(|number| hasher.write_u64(number.to_bits()));
        each.taps.iter().flatten().for_each(|tap| hasher.write_u32(tap.to_bits()));
    }
    hasher.finish()
}

fn checksum(body: &[u8], key: u64) -> [u8; 8] {
    let mut hasher = DefaultHasher::new();
    (key, body).hash(&mut hasher);
    hasher.finish().to_le_bytes()
}

/// The lead-in as a `u32`, the samples, and a checksum; all little-endian.
fn pack(decoder: &Decoder, key: u64) -> Vec<u8> {
    let mut bytes = (decoder.lead as u32).to_le_bytes().to_vec();
    bytes.extend(decoder.filters.samples().iter().flat_map(|sample| sample.to_le_bytes()));
    bytes.extend(checksum(&bytes, key));
    bytes
}

fn unpack(bytes: &[u8], key: u64, request: &Request) -> Option<Decoder> {
    let (body, _) = bytes.split_last_chunk().filter(|(body, sum)| **sum == checksum(body, key))?;
    let (lead, samples) = body.as_chunks().0.split_first()?;
    let samples = samples.iter().map(|&sample| f32::from_le_bytes(sample)).collect();
    Some(Decoder {
        filters: Buffer::from_planar(2 * channels(request.order), samples),
        lead: u32::from_le_bytes(*lead) as usize,
        sample_rate: request.sample_rate,
    })
}

#[cfg(test)]
mod tests {
    use pinna_datasets::builtin_head;
    use pinna_dsp::executor::Inline;
    use pinna_spatial::score::score;

    use super::*;

    const REQUEST: Request =
        Request { method: Method::Optimized, order: 1, sample_rate: 8_000, taps: None };

    #[test]
    fn a_decoder_is_stored_reused_and_mended() {
        let folder = tempfile::tempdir().unwrap();
        let (cache, head) = (Cache::at(folder.path().join("new")), builtin_head());
        let design = |cache: &Cache| cache.design(&head, &REQUEST, &Inline).unwrap();
        let fresh = design(&Cache::OFF);
        assert_eq!([design(&cache), design(&cache)], [fresh.clone(), fresh.clone()]);

        let path = fs::read_dir(folder.path().join("new")).unwrap().next().unwrap().unwrap().path();
        let (sound, marked) = (fs::read(&path).unwrap(), Decoder { lead: 1, ..fresh.clone() });
        fs::write(&path, pack(&marked, key(&head, &REQUEST))).unwrap();
        assert_eq!(design(&cache), marked);

        let mut flipped = sound.clone();
        flipped[100] ^= 1;
        for damaged in [&flipped[..], &sound[..sound.len() - 4], &[]] {
            fs::write(&path, damaged).unwrap();
            assert_eq!(design(&cache), fresh);
            assert_eq!(fs::read(&path).unwrap(), sound);
        }
        // No folder can be made inside a file.
        assert_eq!(design(&Cache::at(path.join("inside"))), fresh);
    }

    #[test]
    fn optimized_beats_magls_on_directions_that_neither_has_seen() {
        let all = builtin_head();
        let [fitted, unseen] = [0, 1].map(|first| {
            let half = all.measurements()[first..].iter().step_by(2).cloned().collect();
            Head::new(all.sample_rate(), half).unwrap()
        });
        let decoders = [Method::Magls, Method::Optimized].map(|method| {
            let request = Request { method, order: 3, sample_rate: 48_000, taps: None };
            Cache::OFF.design(&fitted, &request, &Inline).unwrap()
        });
        let [magls, optimized] = &score(&unseen, &decoders.each_ref(), &Inline)[..] else {
            panic!()
        };
        assert!(magls.mag_db < 1.15 && magls.ild_db < 2.1 && magls.itd_us < 10.0);
        assert!(optimized.mag_db < 0.82 * magls.mag_db && optimized.ild_db < 0.67 * magls.ild_db);
        assert!(optimized.itd_us < 10.0 && optimized.smear_ms < optimized.smear_ref_ms);
        assert!(optimized.gap_gain_db.unwrap() < 3.0);
    }

    #[test]
    fn the_key_follows_the_content_and_the_request() {
        let head = builtin_head();
        let mut measurements = head.measurements().to_vec();
        measurements[700].taps[1][511] += 1e-6;
        let other = Head::new(head.sample_rate(), measurements).unwrap();
        assert_eq!(key(&head, &REQUEST), key(&builtin_head(), &REQUEST));
        assert_ne!(key(&head, &REQUEST), key(&other, &REQUEST));
        assert_ne!(key(&head, &REQUEST), key(&head, &Request { order: 2, ..REQUEST }));
    }
}
