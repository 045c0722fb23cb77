//! The functions of `brain:tool/host` and `toolbay:tool/transaction`.

use rquickjs::{Ctx, Object, Result, function::Opt};

use crate::{
    ToolError,
    brain::tool::host,
    toolbay::tool::transaction::{self, Refusal},
    values::{Bytes, define, throw},
};

/// An argument that may be left out, or be `undefined`.
type Optional = Opt<Option<String>>;

pub fn define<'js>(native: &Object<'js>) -> Result<()> {
    let functions = Object::new(native.ctx().clone())?;
    define!(functions, {
        "emit": |ctx: Ctx, kind: String, json: String| answer(&ctx, host::emit(&kind, &json)),
        "emitResult": |ctx: Ctx, json: String| answer(&ctx, host::emit_result(&json)),
        "returned": |ctx: Ctx, json: Optional| answer(&ctx, host::returned(json.0.flatten().as_deref())),
        "finish": |ctx: Ctx, json: Optional| answer(&ctx, host::finish(json.0.flatten().as_deref())),
        "model": |ctx: Ctx, json: String| answer(&ctx, host::model(&json)),
        "telemetry": |json: String| host::telemetry(&json),
        "get": |ctx: Ctx, key: String| answer(&ctx, transaction::get(&key)).map(|value| value.map(Bytes)),
        "put": |ctx: Ctx, key: String, value: Bytes| answer(&ctx, transaction::put(&key, &value.0)),
        "delete": |ctx: Ctx, key: String| answer(&ctx, transaction::delete(&key)),
        "registerUndo": |ctx: Ctx, kind: String, json: String| answer(&ctx, transaction::register_undo(&kind, &json)),
        "amend": |ctx: Ctx, undo: u32, json: String| answer(&ctx, transaction::amend(undo, &json)),
        "stageEffect": |ctx: Ctx, channel: String, json: String, key: Optional| {
            answer(&ctx, transaction::stage_effect(&channel, &json, key.0.flatten().as_deref()))
        },
    });
    native.set("host", functions)
}

fn answer<T>(ctx: &Ctx<'_>, result: std::result::Result<T, impl Into<ToolError>>) -> Result<T> {
    result.map_err(Into::into).map_err(|error| throw(ctx, &error.code, &error.message))
}

impl From<Refusal> for ToolError {
    fn from(Refusal { code, message }: Refusal) -> Self {
        Self { code, message }
    }
}
