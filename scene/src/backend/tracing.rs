//! The choice of back end for rays.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use pinna_accel::GpuTracer;
use pinna_acoustics::Geometry;
use pinna_acoustics::trace::{CpuTracer, Plan, Tally, TraceError, Tracer};

use super::{Backend, Choice, Pace};

/// The seconds of one core's work from which a discrete card is assumed to be twice as fast as four
/// cores, start-up included. The real number of threads must not change a result.
const WORTH_A_CARD: f64 = 10.0;
/// Fewer rays leave most of a card idle, however long they are.
const FEWEST_RAYS: u32 = 1 << 15;

/// The tracer on the GPU, and where rays have run.
#[derive(Default)]
pub(super) struct Rays {
    tracer: OnceLock<GpuTracer>,
    on_gpu: AtomicBool,
    on_cpu: AtomicBool,
}

impl Rays {
    /// Whether any ran on the GPU, and whether any did on the CPU.
    pub fn places(&self) -> (bool, bool) {
        (self.on_gpu.load(Relaxed), self.on_cpu.load(Relaxed))
    }
}

impl Backend {
    /// What traces rays: the GPU if it is demanded, and under `auto` a discrete card for each
    /// offline job that is large enough. If the GPU fails, the CPU stands in, unless the GPU was
    /// demanded for a file.
    pub fn tracer(&self) -> Arc<dyn Tracer> {
        Arc::new(Chooser(self.clone()))
    }
}

struct Chooser(Backend);

impl Tracer for Chooser {
    fn tally(&self, plan: &Plan<'_>) -> Result<Tally, TraceError> {
        let (backend, settings, rays) = (&self.0, self.0.settings(), &self.0.0.rays);
        let is_offline = settings.pace == Pace::Offline;
        let gpu = match settings.choice {
            Choice::Gpu => backend.gpu().ok(),
            // Live, a long dispatch would make the convolutions late.
            Choice::Auto if is_offline && is_large(plan) => {
                backend.gpu().ok().filter(|gpu| gpu.is_discrete())
            }
            _ => None,
        };
        if let Some(gpu) = gpu {
            let traced = rays.tracer.get_or_init(|| GpuTracer::new(gpu)).tally(plan);
            if traced.is_ok() || (is_offline && settings.choice == Choice::Gpu) {
                rays.on_gpu.store(true, Relaxed);
                return traced;
            }
        }
        rays.on_cpu.store(true, Relaxed);
        CpuTracer(backend.executor()).tally(plan)
    }
}

/// One core's seconds for a bounce. It is a fixed figure, so that no result depends on a timing.
pub(crate) fn bounce_seconds(geometry: &Geometry) -> f64 {
    if geometry.shoebox_size().is_some() { 5e-9 } else { 70e-9 }
}

/// Estimates the bounces from the mean absorption, and from the free path 4V/S of the bounding box.
fn is_large(plan: &Plan<'_>) -> bool {
    let (geometry, [low, high]) = (plan.geometry, plan.geometry.bounds());
    let area: f64 = geometry.areas().iter().sum();
    let kept = plan.surfaces.iter().map(|surface| surface.kept.into_iter().fold(0.0, f32::max));
    let kept: f64 = kept.zip(geometry.areas()).map(|(kept, area)| f64::from(kept) * area).sum();
    let until_spent = f64::from(Plan::FLOOR).ln() / (kept / area).ln().min(-1e-9);
    let until_late = f64::from(plan.reach) * area / (4.0 * (high - low).element_product());
    plan.rays >= FEWEST_RAYS
        && f64::from(plan.rays) * until_spent.min(until_late) * bounce_seconds(geometry)
            > WORTH_A_CARD
}

#[cfg(test)]
mod tests {
    use glam::DVec3;
    use pinna_accel::testing::gpu_or_skip;
    use pinna_acoustics::Material;
    use pinna_acoustics::trace::{Emitter, Job};

    use super::*;
    use crate::backend::Settings;

    fn cube(absorption: f64) -> Geometry {
        Geometry::shoebox(DVec3::splat(6.0), &[Material::uniform(absorption, 0.3); 6]).unwrap()
    }

    fn plan(geometry: &Geometry, rays: u32, bins: usize) -> Plan<'_> {
        let (source, receivers, image_order) = (Emitter::omni(DVec3::ONE), &[], None);
        let metres_a_bin = 1.0;
        Plan::new(&Job {
            geometry,
            source,
            receivers,
            rays,
            seed: 0,
            image_order,
            metres_a_bin,
            bins,
        })
    }

    #[test]
    fn only_many_long_rays_are_worth_a_card() {
        let (usual, hard) = (cube(0.2), cube(0.0));
        assert!(is_large(&plan(&usual, 40_000_000, 999)) && is_large(&plan(&hard, 999_999, 9_999)));
        assert!(!is_large(&plan(&usual, 20_000_000, 999)), "they are spent after 62 bounces");
        assert!(!is_large(&plan(&usual, 40_000_000, 99)), "they are late after 25 bounces");
        assert!(!is_large(&plan(&hard, 1_000, 99_999_999)), "they are too few");
    }

    #[test]
    fn the_description_says_where_rays_ran() {
        let (room, Some(_)) = (cube(0.2), gpu_or_skip()) else { return };
        let traced = |choice, pace| {
            let backend = Backend::new(Settings { choice, pace, ..Settings::default() }).unwrap();
            backend.tracer().tally(&plan(&room, 9, 99)).unwrap();
            backend
        };
        assert!(traced(Choice::Auto, Pace::Offline).description().starts_with("cpu ("));
        for pace in [Pace::Offline, Pace::Live] {
            let backend = traced(Choice::Gpu, pace);
            assert_eq!(backend.description(), format!("gpu ({})", backend.gpu().unwrap().label()));
            backend.gpu().unwrap().destroy();
            let stands_in = backend.tracer().tally(&plan(&room, 9, 99)).is_ok();
            assert_eq!(stands_in, pace == Pace::Live);
            assert_eq!(stands_in, backend.description().ends_with("; rays on both"));
        }
    }
}
