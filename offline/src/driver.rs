//! The file driver: runs a processor as fast as it goes, into a WAV file.
