//! The machine on which figures were measured.

use pinna_accel::Gpu;
use pinna_dsp::simd;
use sysinfo::{CpuRefreshKind, RefreshKind, System};

/// What a reader needs to know of the machine.
#[derive(Clone, Debug)]
pub struct Hardware {
    /// The processor's own name.
    pub cpu: String,
    /// The threads that this process can run at once.
    pub threads: usize,
    /// The instruction set of pinna's CPU kernels.
    pub simd: &'static str,
    /// The operating system and the architecture.
    pub system: String,
    /// The adapter that was used, with a label if it is a software one.
    pub adapter: Option<String>,
    /// Whether that adapter is a program on the CPU.
    pub software_adapter: bool,
}

impl Hardware {
    /// Describes this machine, with the adapter that is in use.
    pub fn new(gpu: Option<&Gpu>) -> Self {
        let system =
            System::new_with_specifics(RefreshKind::nothing().with_cpu(CpuRefreshKind::nothing()));
        let brand = system
            .as_ref()
            .ok()
            .and_then(|system| system.cpus().first())
            .map(|cpu| cpu.brand().trim());
        let os = System::long_os_version().unwrap_or_else(|_| std::env::consts::OS.to_owned());
        Self {
            cpu: brand.filter(|brand| !brand.is_empty()).unwrap_or("an unnamed CPU").to_owned(),
            threads: std::thread::available_parallelism().map_or(1, usize::from),
            simd: simd::name(simd::level()),
            system: format!("{os}, {}", std::env::consts::ARCH),
            adapter: gpu.map(Gpu::label),
            software_adapter: gpu.is_some_and(Gpu::is_software),
        }
    }

    /// Each fact with its name.
    pub fn facts(&self) -> Vec<(&'static str, String)> {
        let cpu = format!("{}, {} threads, {}", self.cpu, self.threads, self.simd);
        let adapter = self.adapter.clone().map(|adapter| ("GPU", adapter));
        let rest = [("System", self.system.clone()), ("pinna", env!("CARGO_PKG_VERSION").into())];
        [("CPU", cpu)].into_iter().chain(adapter).chain(rest).collect()
    }

    /// What must be said wherever a software adapter's figures appear.
    pub fn caveat(&self) -> Option<&'static str> {
        self.software_adapter.then_some(
            "The adapter is a software one, a program on the CPU. Its figures show that the GPU \
             path is right, and nothing about the speed of a hardware GPU.",
        )
    }
}
