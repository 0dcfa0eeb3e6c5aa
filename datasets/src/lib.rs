//! Audio and SOFA files for pinna, and its built-in head.
