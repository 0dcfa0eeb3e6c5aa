//! Convolving one file with another.
