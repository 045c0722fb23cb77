//! The two kinds of thing that wasmtime compiles.

use std::path::Path;

use wasmtime::{Engine, Module, Result, component::Component};

#[expect(unsafe_code)]
pub(super) trait Code: Sized + Send + 'static {
    fn compile(engine: &Engine, bytes: &[u8]) -> Result<Self>;

    fn image(&self) -> Result<Vec<u8>>;

    /// # Safety
    ///
    /// The file must hold what [`Code::image`] gave, and must not change.
    unsafe fn map(engine: &Engine, path: &Path) -> Result<Self>;
}

macro_rules! code {
    ($($kind:ty),*) => {$(
        #[expect(unsafe_code)]
        impl Code for $kind {
            fn compile(engine: &Engine, bytes: &[u8]) -> Result<Self> {
                Self::from_binary(engine, bytes)
            }

            fn image(&self) -> Result<Vec<u8>> {
                self.serialize()
            }

            unsafe fn map(engine: &Engine, path: &Path) -> Result<Self> {
                // SAFETY: the caller promises what wasmtime needs.
                unsafe { Self::deserialize_file(engine, path) }
            }
        }
    )*};
}

code!(Component, Module);
