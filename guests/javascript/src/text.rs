//! Between text and bytes.

use std::cell::RefCell;

use encoding_rs::{Decoder, DecoderResult, Encoding};
use rquickjs::{Ctx, Function, Object, Result};

use crate::values::{Bytes, define};

pub fn define(native: &Object<'_>) -> Result<()> {
    define!(native, {
        "encodeUtf8": |text: String| Bytes(text.into_bytes()),
        "decodeUtf8": |Bytes(bytes)| {
            String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
        },
        "encodingName": |label: String| Encoding::for_label_no_replacement(label.as_bytes()).map(Encoding::name),
        "decoder": decoder,
    });
    Ok(())
}

/// Gives a function that decodes the chunks of one stream.
fn decoder(ctx: Ctx<'_>, name: String, is_fatal: bool, keeps_bom: bool) -> Result<Function<'_>> {
    let encoding = Encoding::for_label(name.as_bytes()).unwrap_or(encoding_rs::UTF_8);
    let decoder = RefCell::new(if keeps_bom {
        encoding.new_decoder_without_bom_handling()
    } else {
        encoding.new_decoder_with_bom_removal()
    });
    Function::new(ctx, move |Bytes(bytes), is_last| decode(&mut decoder.borrow_mut(), &bytes, is_last, is_fatal))
}

/// Gives nothing if the bytes are malformed, and that is fatal.
fn decode(decoder: &mut Decoder, bytes: &[u8], is_last: bool, is_fatal: bool) -> Option<String> {
    let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len())?);
    if is_fatal {
        let (result, _) = decoder.decode_to_string_without_replacement(bytes, &mut text, is_last);
        return (result == DecoderResult::InputEmpty).then_some(text);
    }
    let _ = decoder.decode_to_string(bytes, &mut text, is_last);
    Some(text)
}
