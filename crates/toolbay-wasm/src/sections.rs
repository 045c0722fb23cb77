//! The sections of a component or a core module, as bytes.

use wasm_encoder::RawSection;
use wasmparser::BinaryReader;

const HEADER_BYTES: usize = 8;
/// The engine has a few hundred. One of two bytes takes twelve times that in the list.
const MOST_SECTIONS: usize = 10_000;

/// Gives nothing if it is cut off, or has too many.
pub(crate) fn sections(binary: &[u8]) -> Option<Vec<RawSection<'_>>> {
    let mut reader = BinaryReader::new(binary, 0);
    reader.read_bytes(HEADER_BYTES).ok()?;
    let mut sections = Vec::new();
    while !reader.eof() && sections.len() < MOST_SECTIONS {
        let (id, length) = (reader.read_u8().ok()?, reader.read_var_u32().ok()?);
        sections.push(RawSection { id, data: reader.read_bytes(length as usize).ok()? });
    }
    reader.eof().then_some(sections)
}
