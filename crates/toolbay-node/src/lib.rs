//! The Node.js binding. It converts, and decides nothing.
