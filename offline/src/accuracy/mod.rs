//! How closely a decoder reproduces a head.
