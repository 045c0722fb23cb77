//! Artifact storage in a folder or in S3.

pub(crate) mod folder;
mod format;
mod s3;

use std::sync::Arc;

use toolbay::{Code, Error, Result, artifacts::Artifacts};

/// The storage at a folder's path, a `file:` URL or `s3://bucket/prefix`. Nothing is opened until it is used.
///
/// S3 is set up by the standard `AWS_*` variables, which are read now. The instance metadata service is asked for
/// credentials only if the URL ends in `?credentials=instance`.
///
/// # Errors
///
/// `invalid_definition`, if the location is none of these.
pub fn at(location: &str) -> Result<Arc<dyn Artifacts>> {
    let is_scheme = |text: &str| text.len() > 1 && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
    let scheme = location.split_once(':').filter(|(scheme, rest)| is_scheme(scheme) && rest.starts_with('/'));
    match scheme.map(|(scheme, _)| scheme.to_ascii_lowercase()).as_deref() {
        None => Ok(Arc::new(folder::Folder::at(location.as_ref())?)),
        Some("file") => {
            let path = url::Url::parse(location).ok().and_then(|url| url.to_file_path().ok());
            Ok(Arc::new(folder::Folder::at(&path.ok_or_else(|| invalid("the file: URL names no local path"))?)?))
        }
        Some("s3") => Ok(Arc::new(s3::Bucket::at(location)?)),
        Some(other) => Err(invalid(format_args!("{other}: URLs are not supported"))),
    }
}

/// The location itself is not quoted, as a mistaken one may hold a password.
fn invalid(problem: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidDefinition, format!("artifacts: {problem}. Give a folder, or s3://bucket/prefix."))
}
