//! Files that only this user can have written.

use std::{fs, io, path::Path};

/// Whether the file is this user's, and no one else may write to it.
#[cfg(unix)]
pub(crate) fn is_ours(metadata: &fs::Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;

    // SAFETY: this is the C library's signature, and the function can't fail.
    #[expect(unsafe_code)]
    unsafe extern "C" {
        safe fn geteuid() -> u32;
    }
    metadata.uid() == geteuid() && metadata.mode() & 0o022 == 0
}

/// Elsewhere, the user's cache and temporary folders are private to begin with.
#[cfg(not(unix))]
pub(crate) fn is_ours(_: &fs::Metadata) -> bool {
    true
}

/// Creates a folder, and its missing parents, for this user alone.
pub(crate) fn create_folder(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}
