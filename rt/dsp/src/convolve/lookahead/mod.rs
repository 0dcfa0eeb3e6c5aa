//! Running a back end on a worker thread, ahead of the audio.
