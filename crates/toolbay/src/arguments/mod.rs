//! From the model's argument text to input that a tool may run on.
