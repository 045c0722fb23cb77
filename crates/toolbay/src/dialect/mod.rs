//! Each provider's way of describing tools, calling them and reading their results.
