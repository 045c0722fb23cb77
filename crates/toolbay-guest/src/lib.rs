//! Write a Toolbay tool as a function over serde types. Built for `wasm32-wasip2`, it is a component that
//! `loadComponent()` turns into a ready tool, with its name, description and schemas.
//!
//! ```no_run
//! use toolbay_guest::{Context, Result};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Input {
//!     /// The text to count the words of.
//!     text: String,
//! }
//!
//! fn count(input: Input, _: &Context) -> Result<usize> {
//!     Ok(input.text.split_whitespace().count())
//! }
//!
//! toolbay_guest::tool!(count, name: "count_words", description: "Counts the words in a text.");
//! # fn main() {}
//! ```

mod context;
mod error;
mod model;
mod schema;
mod transaction;

#[doc(hidden)]
pub mod export;

pub use context::{Context, Empty};
pub use error::{Error, Result};
pub use model::{Answer, Usage};
pub use transaction::{Store, Undo};

#[doc(hidden)]
#[allow(missing_docs)]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "
            package toolbay:guest;
            world guest {
                include brain:tool/tool@0.2.0;
                include toolbay:tool/described@0.1.0;
                include toolbay:tool/transactional@0.1.0;
            }
        ",
        world: "toolbay:guest/guest",
        generate_all,
        pub_export_macro: true,
        export_macro_name: "export_guest",
    });
}

/// Exports a function `fn(Input, &Context<Options>) -> Result<Output>` as the component's tool.
///
/// After the description may come any of the annotations `read_only`, `destructive`, `idempotent` and `open_world`,
/// as in `read_only: true`.
#[macro_export]
macro_rules! tool {
    ($run:expr, name: $name:expr, description: $description:expr $(, $annotation:ident: $value:expr)* $(,)?) => {
        const _: () = {
            use $crate::bindings::{self as __bindings, exports::toolbay::tool::describe as __describe};

            struct __Tool;

            impl __bindings::Guest for __Tool {
                fn run(call: __bindings::Invocation) -> ::core::result::Result<String, __bindings::ToolError> {
                    $crate::export::run($run, call)
                }
            }

            impl __describe::Guest for __Tool {
                fn describe() -> String {
                    let annotations = $crate::export::Annotations {
                        $($annotation: Some($value),)*
                        ..Default::default()
                    };
                    $crate::export::describe($run, $name, $description, annotations)
                }
            }

            #[cfg(target_family = "wasm")]
            __bindings::export_guest!(__Tool with_types_in __bindings);
        };
    };
}
