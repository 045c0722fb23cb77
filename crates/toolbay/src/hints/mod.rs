//! From a backend's own wording to one line that a model can act on.
