//! Artifact storage in a folder or in S3.
