//! How a driver lends its threads to a processor.

/// Runs two jobs, perhaps at once. Processors divide their work so that every sum keeps its order:
/// the samples never depend on the executor.
pub trait Executor: Send + Sync {
    /// How many jobs can run at once.
    fn threads(&self) -> usize;

    /// Returns when both jobs are done.
    fn join(&self, first: &mut (dyn FnMut() + Send), second: &mut (dyn FnMut() + Send));
}

/// Runs everything on the calling thread, without allocation or locks: the executor for live use.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inline;

impl Executor for Inline {
    fn threads(&self) -> usize {
        1
    }

    fn join(&self, first: &mut (dyn FnMut() + Send), second: &mut (dyn FnMut() + Send)) {
        first();
        second();
    }
}

/// Calls `job` with each item and its index.
pub fn for_each<T: Send>(
    executor: &dyn Executor,
    items: &mut [T],
    job: impl Fn(usize, &mut T) + Sync,
) {
    fn halve<T: Send>(
        executor: &dyn Executor,
        first: usize,
        items: &mut [T],
        job: &(impl Fn(usize, &mut T) + Sync),
    ) {
        if items.len() < 2 || executor.threads() < 2 {
            (first..).zip(items).for_each(|(index, item)| job(index, item));
            return;
        }
        let middle = items.len() / 2;
        let (low, high) = items.split_at_mut(middle);
        executor.join(&mut || halve(executor, first, low, job), &mut || {
            halve(executor, first + middle, high, job)
        });
    }
    halve(executor, 0, items, &job);
}

/// An [`Executor`] with threads of its own, for offline work.
#[derive(Debug)]
pub struct Pool(rayon::ThreadPool);

impl Pool {
    /// Starts that many threads.
    pub fn new(threads: std::num::NonZeroUsize) -> std::io::Result<Self> {
        let builder = rayon::ThreadPoolBuilder::new().num_threads(threads.get());
        builder.build().map(Self).map_err(std::io::Error::other)
    }

    /// Runs `job` on one of the pool's threads, from where [`Executor::join`] costs far less.
    pub fn enter<T: Send>(&self, job: impl FnOnce() -> T + Send) -> T {
        self.0.install(job)
    }
}

impl Executor for Pool {
    fn threads(&self) -> usize {
        self.0.current_num_threads()
    }

    fn join(&self, first: &mut (dyn FnMut() + Send), second: &mut (dyn FnMut() + Send)) {
        self.0.join(first, second);
    }
}
