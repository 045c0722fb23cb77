//! Where results that are too large to inline are kept.
