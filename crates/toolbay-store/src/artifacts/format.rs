//! The stored form of a result, the same in a folder and in S3. Every later release must read it.
//!
//! `ID.toolbay` holds one line, `toolbay-result 1 ` and the metadata as JSON, and then the result's JSON text.
//! Readers ignore metadata fields that they don't know. Any other change takes a new version number.

use std::io;

use toolbay::{Id, artifacts::Metadata};

const EXTENSION: &str = ".toolbay";
const SIGNATURE: &str = "toolbay-result ";
const VERSION: &str = "1 ";

/// The first line is never longer, so one read of this size finds it.
pub const LONGEST_HEADER: u64 = 16 * 1024;

pub fn name(id: Id) -> String {
    format!("{id}{EXTENSION}")
}

/// Whether [`name`] could have given it.
pub fn is_name(name: &str) -> bool {
    name.strip_suffix(EXTENSION).is_some_and(|id| id.parse::<Id>().is_ok())
}

pub struct Header {
    pub metadata: Metadata,
    /// Where the result's JSON text starts.
    pub length: u64,
}

impl Header {
    pub fn write(metadata: &Metadata) -> io::Result<Vec<u8>> {
        let line = format!("{SIGNATURE}{VERSION}{}\n", serde_json::to_string(metadata)?);
        if line.len() as u64 > LONGEST_HEADER {
            return Err(io::Error::other("the tenant, user and session ids are too long to store"));
        }
        Ok(line.into_bytes())
    }

    /// Reads the header from the first bytes of a file of `size` bytes.
    pub fn read(start: &[u8], size: u64) -> io::Result<Self> {
        let damaged = || io::Error::other("the file is damaged, or is not a stored result");
        let line = start.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
        let versioned = line.strip_prefix(SIGNATURE.as_bytes()).ok_or_else(damaged)?;
        let json = versioned
            .strip_prefix(VERSION.as_bytes())
            .ok_or_else(|| io::Error::other("the result was stored by a newer Toolbay; upgrade to read it"))?;
        let metadata: Metadata = serde_json::from_slice(json).map_err(|_| damaged())?;
        let length = line.len() as u64;
        if size.checked_sub(length) != Some(metadata.bytes) {
            return Err(damaged());
        }
        Ok(Self { metadata, length })
    }
}
