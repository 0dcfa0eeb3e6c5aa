//! Timing the back ends on the same work.
