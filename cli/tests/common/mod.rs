//! Running the command as a whole process.

use std::fs;
use std::process::{Command, Output};

use pinna_datasets::write_wav;
use pinna_dsp::Buffer;
use serde_json::Value;

pub const PINNA: &str = env!("CARGO_BIN_EXE_pinna");

/// A folder with a stereo signal, an echo, and an older output.
pub struct Folder(pub tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.wav("in.wav", &Buffer::from_channels(&[[0.75, 0.75, 0.0], [0.0, -0.25, 0.0]]));
        folder.wav("echo.wav", &Buffer::from_channels(&[[1.0, 0.5]]));
        fs::write(folder.path("out.wav"), "old").unwrap();
        folder
    }

    pub fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    pub fn wav(&self, name: &str, buffer: &Buffer) {
        write_wav(self.path(name), buffer.block(), 48_000).unwrap();
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(PINNA);
        command.args(words.split(' ')).current_dir(&self.0).env("PINNA_CACHE", "");
        command
    }

    pub fn run(&self, words: &str) -> (String, String) {
        let Output { status, stdout, stderr } = self.command(words).output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(status.success(), "{stderr}");
        (stdout, stderr)
    }

    pub fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{words} --json")).0).unwrap()
    }

    pub fn files(&self) -> usize {
        fs::read_dir(&self.0).unwrap().count()
    }

    /// Checks that the work fails with that cause, and changes nothing.
    #[track_caller]
    pub fn refuses(&self, cause: &str, work: impl FnOnce() -> Output) {
        let before = self.files();
        let Output { status, stderr, .. } = work();
        let stderr = String::from_utf8_lossy(&stderr);
        assert!(status.code() == Some(1) && stderr.contains(cause), "{status}: {stderr}");
        assert!(self.files() == before && fs::read(self.path("out.wav")).unwrap() == b"old");
    }
}
