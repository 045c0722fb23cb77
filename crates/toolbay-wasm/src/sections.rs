//! The sections of a component or a core module, as bytes.

use wasm_encoder::RawSection;
use wasmparser::{BinaryReader, Result};

const HEADER_BYTES: usize = 8;

pub(crate) fn sections(binary: &[u8]) -> Result<Vec<RawSection<'_>>> {
    let mut reader = BinaryReader::new(binary, 0);
    reader.read_bytes(HEADER_BYTES)?;
    let mut sections = Vec::new();
    while !reader.eof() {
        let (id, length) = (reader.read_u8()?, reader.read_var_u32()?);
        sections.push(RawSection { id, data: reader.read_bytes(length as usize)? });
    }
    Ok(sections)
}
