//! The optional methods that `Tool` and `TypedTool` share. Each trait has them as its own, so a tool needs one `impl`.

/// Declares them in a trait, or with `of Trait for Type` implements them as that type's.
macro_rules! settings {
    ($(of $source:ident for $tool:ty)?) => {
        settings! { @each [$($source for $tool)?]
            /// What the model is told of it.
            fn description -> &str = "";
            /// What hooks are told of its effects.
            fn annotations -> $crate::Annotations = $crate::Annotations::default();
            /// When a call needs a yes before it starts. By default, never.
            fn approval -> $crate::Approval = $crate::Approval::Never;
            /// [`Trust::Untrusted`](crate::Trust::Untrusted) for a tool that returns what outsiders wrote.
            fn result_trust -> $crate::Trust = $crate::Trust::Trusted;
            /// Whether its calls may run beside their neighbours in a turn, as those of a read-only tool do.
            fn parallel -> bool = false;
            /// Repeats a call that fails with a retryable error. The tool must be read-only or idempotent.
            fn retry -> Option<$crate::engine::Retry> = None;
            /// How many of its calls may run at once in one engine. The others wait.
            fn concurrency -> Option<u32> = None;
            /// Its time limit, in place of `limits.timeout_ms`. A step is also held to `limits.step_timeout_ms`.
            fn timeout -> Option<std::time::Duration> = None;
        }
    };
    (@each [] $(#[$doc:meta] fn $name:ident -> $answer:ty = $default:expr;)*) => {
        $(#[$doc] fn $name(&self) -> $answer { $default })*
    };
    (@each [$source:ident for $tool:ty] $(#[$doc:meta] fn $name:ident -> $answer:ty = $default:expr;)*) => {
        $(fn $name(&self) -> $answer { <$tool as $source>::$name(self) })*
    };
}

pub(super) use settings;
