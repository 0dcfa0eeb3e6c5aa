//! The convolution seam on the GPU: partitioned overlap-save, with spectra and history resident.

mod bank;
mod layout;
mod plan;
mod resident;
mod stream;
mod transfer;

use std::sync::Arc;

use bank::Bank;
use pinna_dsp::convolve::{Convolution, ConvolveError, Fade, Filters, Shape, Updater};
pub use plan::Options;
use plan::Plan;
use resident::Resident;
use stream::Stream;

use crate::gpu::{Gpu, out_of_memory};

/// Replacements that may wait their turn. Each holds a whole set of spectra on the device.
const WAITING: usize = 4;

/// What both halves of a convolution share.
pub(crate) struct Matrix {
    gpu: Gpu,
    shape: Shape,
    plan: Plan,
    residents: Vec<Resident>,
}

impl Matrix {
    fn new(gpu: &Gpu, filters: &Filters, options: Options) -> Result<Self, ConvolveError> {
        if options.block == Some(0) {
            return Err(ConvolveError::Invalid("a block needs at least 1 frame".to_owned()));
        }
        let (shape, limits) = (filters.shape(), gpu.limits());
        let plan = Plan::new(&shape, options, gpu.max_size(), limits.buffer_bytes);
        let shards = layout::shards(&shape, &plan, limits.buffer_bytes)?;
        let bytes: u64 = shards.iter().map(layout::Shard::bytes).sum();
        if bytes > limits.memory_bytes {
            let (needed, allowed) = (bytes.div_ceil(1 << 20), limits.memory_bytes >> 20);
            return Err(out_of_memory(&format!(": this needs {needed} MiB, and has {allowed}")));
        }
        let residents = shards.into_iter().map(|shard| Resident::new(gpu, shard));
        let residents = gpu.guarded(|| Ok(residents.collect()))?;
        Ok(Self { gpu: gpu.clone(), shape, plan, residents })
    }

    /// Puts the filters on the device: a bank for each shard.
    fn load(&self, filters: &Filters) -> Result<Vec<Bank>, ConvolveError> {
        let banks = self.residents.iter().map(|resident| Bank::new(&self.gpu, resident, filters));
        self.gpu.guarded(|| banks.collect())
    }
}

impl Gpu {
    /// Builds a convolver with no latency, which takes calls of any length and waits for the device
    /// in each. A call costs one submission, or several in flight together if it is long.
    pub fn convolution(
        &self,
        filters: &Filters,
        options: Options,
    ) -> Result<Convolution, ConvolveError> {
        let matrix = Arc::new(Matrix::new(self, filters, options)?);
        let (send, waiting) = rtrb::RingBuffer::new(WAITING);
        let stream = Stream::new(Arc::clone(&matrix), matrix.load(filters)?, waiting)?;
        Ok(Convolution { convolver: Box::new(stream), updater: Box::new(Loader { matrix, send }) })
    }

    /// The bytes of filters a second that the multiply-accumulate of such a convolution reads when
    /// it runs alone, one block at a time. Filters that fit in the card's cache can outrun
    /// [`Self::copy_bandwidth`].
    pub fn multiply_bandwidth(
        &self,
        filters: &Filters,
        options: Options,
    ) -> Result<f64, ConvolveError> {
        let matrix = Matrix::new(self, filters, options)?;
        let banks = matrix.load(filters)?;
        let layouts = matrix.residents.iter().flat_map(|resident| &resident.shard.layouts);
        self.bandwidth(layouts.map(layout::Layout::filter_bytes).sum(), |encoder| {
            let mut pass = encoder.begin_compute_pass(&Default::default());
            for (resident, bank) in matrix.residents.iter().zip(&banks) {
                for (layout, stage) in resident.shard.layouts.iter().zip(&bank.stages) {
                    stage.multiply(&mut pass, layout, resident.job(layout, 0..1, 0));
                }
            }
        })
    }
}

struct Loader {
    matrix: Arc<Matrix>,
    send: rtrb::Producer<(Vec<Bank>, Fade)>,
}

impl Updater for Loader {
    /// The history is resident, so new filters have their whole response at once.
    fn lead(&self) -> usize {
        0
    }

    fn replace(&mut self, filters: &Filters, fade: Fade) -> Result<(), ConvolveError> {
        filters.fits(&self.matrix.shape)?;
        if self.send.is_full() {
            return Err(ConvolveError::Busy);
        }
        self.send.push((self.matrix.load(filters)?, fade)).map_err(|_| ConvolveError::Busy)
    }
}
