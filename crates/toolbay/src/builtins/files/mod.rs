//! `fs.read` and `fs.write`.
//!
//! | File | Job |
//! |---|---|
//! | `workspace.rs` | Which folder a tenant's files are in |
//! | `root.rs` | Reading and replacing a file without leaving the root |
//! | `change.rs` | One write, with all that is needed to undo it |
//! | `overwritten.rs` | The writes that can be undone only after a later one |

mod change;
mod overwritten;
mod root;
mod workspace;

use std::{
    io,
    path::PathBuf,
    sync::{Arc, Once},
};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::json;

use super::{
    MAX_FILE_BYTES,
    builtin::{Builtin, READS, REPLACES, argument_error, bad_input, output, quoted},
};
use crate::{Code, Definition, Error, Opaque, Output, Result, Run, own_files::OwnFiles, store::TrustKey};
use change::Change;
pub(crate) use change::register_undo_factory;
use root::{Purpose, Root};
pub use workspace::{Workspace, tenant_folder};

const HOW_TO_CHOOSE: &str = "Give the fs tools shared: true to let all tenants use the root's files, \
    or shared: false to leave those to calls with no tenant.";

/// What the two tools share.
struct Files {
    workspace: Workspace,
    warned: Once,
}

pub fn tools(workspace: &Workspace) -> Result<[Definition; 2]> {
    let unusable = |error| Error::new(Code::InvalidDefinition, format!("The root of the fs tools: {error}."));
    let files = Arc::new(Files { workspace: workspace.absolute().map_err(unusable)?, warned: Once::new() });
    let path = json!({
        "type": "string",
        "minLength": 1,
        "maxLength": 1024,
        "description": "The file's path within the workspace, such as notes/today.md.",
    });
    let reading = Builtin {
        name: "fs.read",
        description: "Read a file of the workspace, of up to 16 MiB. One that isn't UTF-8 text comes as base64.",
        annotations: READS,
        properties: json!({ "path": path }),
        required: &["path"],
    };
    let writing = Builtin {
        name: "fs.write",
        description: "Create a file in the workspace, or replace all of one. Folders are made as they are needed.",
        annotations: REPLACES,
        properties: json!({
            "path": path,
            "contents": { "type": "string", "description": "All that the file is to hold." },
            "encoding": {
                "type": "string",
                "enum": ["utf8", "base64"],
                "description": "How contents is written. Leave it out for text.",
            },
        }),
        required: &["path", "contents"],
    };
    let same_files = files.clone();
    Ok([
        reading.with_handler(move |run, arguments| read(run, same_files.clone(), arguments)),
        writing.with_handler(move |run, arguments| write(run, files.clone(), arguments)),
    ])
}

#[derive(Deserialize)]
struct Read {
    path: String,
}

#[derive(Deserialize)]
struct Write {
    path: String,
    contents: String,
    encoding: Option<Encoding>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Encoding {
    Utf8,
    Base64,
}

impl Files {
    /// The calling tenant's folder and the path within it, unless the tools must not touch that file.
    async fn locate(self: Arc<Self>, run: &Run, path: &str) -> Result<(PathBuf, PathBuf)> {
        let file = root::relative(path).map_err(|error| explain(path, &error))?;
        let (run, shown) = (run.clone(), quoted(path));
        let locating = move || {
            let tenant = run.identity().tenant();
            let folder = self.workspace.folder_of(tenant)?;
            if let Some(root) = &folder.formerly_shared {
                let warning = format!(
                    "Tenants don't share the files in {}: tenant {}, for one, has {}. {HOW_TO_CHOOSE}",
                    root.display(),
                    quoted(tenant),
                    folder.path.display()
                );
                self.warned.call_once(|| run.services().listeners.warn("TOOLBAY_FILES", warning));
            }
            if folder.is_only_in_shared_root(&file) {
                let message = format!("The app has to choose whether tenants share {shown}. {HOW_TO_CHOOSE}");
                return Err(Error::new(Code::EnvironmentError, message).with_retryable(false));
            }
            let own = OwnFiles::seen_from(&folder.path);
            // A file must not take the place of a folder that Toolbay has yet to make.
            if own.contains(&file) || (!folder.path.join(&file).exists() && !own.under(&file).is_empty()) {
                let message = format!("The path {shown} is reserved for Toolbay's own files. Use another.");
                return Err(argument_error("permission_denied", "path", message));
            }
            Ok((folder.path, file))
        };
        off_thread(move || Ok(locating())).await.map_err(|error| explain(path, &error))?
    }
}

async fn read(run: Run, files: Arc<Files>, Read { path }: Read) -> Result<Output> {
    let ((root, relative), shown) = (files.locate(&run, &path).await?, path.clone());
    let reading = off_thread(move || {
        let file = Root::open(&root)?.read(&relative, Purpose::Read)?.ok_or(io::ErrorKind::NotFound)?;
        let key = TrustKey::of_file(&root, &file.bytes);
        let contents = output(&match String::from_utf8(file.bytes) {
            Ok(text) => json!({ "path": path, "contents": text }),
            Err(other) => {
                json!({ "path": path, "contents": BASE64_STANDARD.encode(other.as_bytes()), "encoding": "base64" })
            }
        });
        Ok((key, contents))
    });
    let (key, contents) = reading.await.map_err(|error| explain(&shown, &error))?;
    run.note_read(key).await?;
    contents
}

async fn write(run: Run, files: Arc<Files>, Write { path, contents, encoding }: Write) -> Result<Output> {
    let failed = |error: io::Error| explain(&path, &error);
    let bytes = match encoding {
        Some(Encoding::Base64) => {
            BASE64_STANDARD.decode(contents).map_err(|error| bad_input(format!("contents is not base64: {error}")))?
        }
        Some(Encoding::Utf8) | None => contents.into_bytes(),
    };
    let size = bytes.len();
    if size > MAX_FILE_BYTES {
        return Err(failed(io::ErrorKind::FileTooLarge.into()));
    }
    let (root, relative) = files.locate(&run, &path).await?;
    let locating = off_thread(move || {
        let key = TrustKey::of_file(&root, &bytes);
        let root = Root::open_or_make(&root)?;
        root.resolve(&relative).map(|target| (root, target, key, bytes))
    });
    let (root, target, key, bytes) = locating.await.map_err(failed)?;
    run.mark_written(key).await?;

    let _lock = change::lock(&root.path.join(&target.file)).await;
    let planning = off_thread(move || {
        let change = Change::plan(&root, target, &bytes)?;
        Ok((serde_json::to_string(&change)?, change, root, bytes))
    });
    let (payload, change, root, bytes) = planning.await.map_err(failed)?;
    run.scope()?.register_action(change::KIND, payload.into(), Opaque::default())?.await?;
    if !run.is_over() {
        off_thread(move || change.apply(&root, &bytes)).await.map_err(failed)?;
    }
    output(&json!({ "path": path, "bytes": size }))
}

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> io::Result<T> + Send + 'static) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// Describes a failure by the path that the model gave, so that it learns nothing of where the root is.
fn explain(path: &str, error: &io::Error) -> Error {
    use io::ErrorKind as Kind;
    let shown = quoted(path);
    let (category, problem) = match error.kind() {
        Kind::FileTooLarge => {
            let what = format!("The file {shown} is too large");
            return Error::limit(what, "the size limit of the fs tools", format_args!("{MAX_FILE_BYTES} bytes"));
        }
        Kind::NotFound => ("file_not_found", "does not exist. Check the path"),
        // cap-std's refusal to leave the root has no OS error number.
        Kind::PermissionDenied if error.raw_os_error().is_none() => {
            ("permission_denied", "leads outside the workspace. Give a relative path within it, with no \"..\"")
        }
        Kind::PermissionDenied | Kind::ReadOnlyFilesystem => ("permission_denied", "may not be accessed"),
        Kind::IsADirectory => ("invalid_value", "is a folder. Give the path of a file"),
        Kind::NotADirectory => ("invalid_value", "goes through a file as if it were a folder"),
        Kind::Unsupported => ("invalid_value", "is not a regular file"),
        Kind::InvalidFilename | Kind::InvalidInput => ("invalid_value", "is not a name that a file can have"),
        _ => return Error::new(Code::ToolError, format!("The path {shown} can't be used: {error}.")),
    };
    argument_error(category, "path", format!("The path {shown} {problem}."))
}
