//! The size policy: what the model gets of a result.
