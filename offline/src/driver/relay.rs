//! Reading or writing one buffer while the caller works on another.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::Scope;

use pinna_datasets::FileError;

type Task<'scope, T> = Box<dyn FnMut(&mut T) -> Result<(), FileError> + Send + 'scope>;

/// Runs a task on each item that it is given, in order.
pub(crate) enum Relay<'scope, T> {
    Inline(Task<'scope, T>),
    Threaded(Sender<T>, Receiver<Result<T, FileError>>),
}

impl<'scope, T: Send + 'scope> Relay<'scope, T> {
    /// With `spares`, the task runs on a thread of its own and starts on them at once. With none it
    /// runs within [`Self::swap`].
    pub fn new(
        scope: &'scope Scope<'scope, '_>,
        spares: Vec<T>,
        mut task: impl FnMut(&mut T) -> Result<(), FileError> + Send + 'scope,
    ) -> Self {
        if spares.is_empty() {
            return Self::Inline(Box::new(task));
        }
        let ((give, given), (finish, finished)) = (channel(), channel());
        scope.spawn(move || {
            for mut item in spares.into_iter().chain(given) {
                let result = task(&mut item).map(|()| item);
                let failed = result.is_err();
                if finish.send(result).is_err() || failed {
                    break;
                }
            }
        });
        Self::Threaded(give, finished)
    }

    /// Hands over an item, and takes back the oldest one that the task has had. An error is the end.
    pub fn swap(&mut self, mut item: T) -> Result<T, FileError> {
        match self {
            Self::Inline(task) => task(&mut item).map(|()| item),
            Self::Threaded(give, finished) => {
                // A thread that has stopped has left its error in the queue.
                give.send(item).ok();
                finished.recv().expect("the thread ends only after an error")
            }
        }
    }

    /// Waits for the task to finish with every item.
    pub fn finish(self) -> Result<(), FileError> {
        let Self::Threaded(give, finished) = self else { return Ok(()) };
        drop(give);
        finished.into_iter().try_for_each(|result| result.map(drop))
    }
}
