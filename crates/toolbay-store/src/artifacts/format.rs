//! The stored form of a result, the same in a folder and in S3. Every later release must read it.
//!
//! `ID.toolbay` holds one line, `toolbay-result 1 ` and the metadata as JSON, and then the result's JSON text.
//! Readers ignore metadata fields that they don't know. Any other change takes a new version number.

use std::io::{self, ErrorKind};

use toolbay::{Id, artifacts::Metadata};

const EXTENSION: &str = ".toolbay";
const SIGNATURE: &str = "toolbay-result ";
const VERSION: u32 = 1;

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
        let line = format!("{SIGNATURE}{VERSION} {}\n", serde_json::to_string(metadata)?);
        if line.len() as u64 > LONGEST_HEADER {
            return Err(io::Error::other("the tenant, user and session ids are too long to store"));
        }
        Ok(line.into_bytes())
    }

    /// Reads the header from a file's first bytes. The error is `InvalidData` for damage, and `Unsupported` for a later
    /// version.
    pub fn read(start: &[u8]) -> io::Result<Self> {
        let line = start.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
        let versioned = str::from_utf8(line).ok().and_then(|line| line.strip_prefix(SIGNATURE)?.split_once(' '));
        let (version, json) = versioned.ok_or(ErrorKind::InvalidData)?;
        match version.parse::<u32>() {
            Ok(VERSION) => {
                let metadata = serde_json::from_str(json).map_err(|_| ErrorKind::InvalidData)?;
                Ok(Self { metadata, length: line.len() as u64 })
            }
            Ok(later) if later > VERSION => Err(io::Error::new(
                ErrorKind::Unsupported,
                "the result was stored by a newer Toolbay; upgrade to read it",
            )),
            _ => Err(ErrorKind::InvalidData.into()),
        }
    }

    /// `InvalidData` unless a file of `size` bytes has just the text that the header announces.
    pub fn check_size(&self, size: u64) -> io::Result<()> {
        let is_whole = size.checked_sub(self.length) == Some(self.metadata.bytes);
        if is_whole { Ok(()) } else { Err(ErrorKind::InvalidData.into()) }
    }
}
