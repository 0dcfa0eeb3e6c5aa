//! Describing audio and SOFA files.
