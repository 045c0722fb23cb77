//! Serves an embedded engine over gRPC.
