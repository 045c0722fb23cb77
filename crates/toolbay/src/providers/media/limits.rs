//! The media that each provider takes: of one part, and in one request.

use std::fmt;

use super::inspect::{File, PDF};
use crate::providers::Provider;

const MIB: usize = 1024 * 1024;
const ANY: usize = usize::MAX;

/// The side of the squares that OpenAI measures an image in.
const PATCH: usize = 32;

/// Anthropic takes fewer images in a request if one has a side over this.
const SMALL_SIDE: usize = 2000;

/// Sizes are in base64.
#[derive(Clone, Copy)]
struct Limits {
    /// The types beside PNG, JPEG, WebP and PDF, which every provider takes.
    other_types: &'static [&'static str],
    image_bytes: usize,
    file_bytes: usize,
    side: usize,
    patches: usize,
    /// Less than a whole request may be, to leave room for its text.
    request_bytes: usize,
    images: usize,
    /// How many images there may be if any has a side over [`SMALL_SIDE`].
    large_images: usize,
}

/// A request may be 32 MB.
const ANTHROPIC: Limits = Limits {
    other_types: &["image/gif"],
    image_bytes: 5 * MIB,
    file_bytes: 20 * MIB,
    side: 8000,
    patches: ANY,
    request_bytes: 24 * MIB,
    images: 100,
    large_images: 20,
};

/// A request may be 50 MB.
const OPENAI: Limits = Limits {
    image_bytes: 20 * MIB,
    side: ANY,
    patches: 30_000,
    request_bytes: 40 * MIB,
    images: 500,
    large_images: ANY,
    ..ANTHROPIC
};

const OPENAI_CHAT: Limits = Limits { other_types: &["image/gif", "audio/wav", "audio/mpeg"], ..OPENAI };

/// Some of the services that offer Gemini stop at 20 MB a request.
const GEMINI: Limits = Limits {
    other_types: &[
        "image/heic",
        "image/heif",
        "audio/wav",
        "audio/mpeg",
        "audio/aac",
        "audio/aiff",
        "audio/flac",
        "audio/ogg",
        "video/mp4",
        "video/mpeg",
        "video/quicktime",
        "video/webm",
    ],
    image_bytes: 18 * MIB,
    file_bytes: 18 * MIB,
    side: ANY,
    patches: ANY,
    request_bytes: 18 * MIB,
    images: 3000,
    large_images: ANY,
};

/// The lowest of each, for a provider that isn't known.
const UNKNOWN: Limits =
    Limits { file_bytes: GEMINI.file_bytes, patches: OPENAI.patches, request_bytes: GEMINI.request_bytes, ..ANTHROPIC };

/// Why a part isn't sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Refusal {
    Type,
    Invalid,
    Bytes,
    Pixels { width: usize, height: usize },
    NoRoom,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Type => f.write_str("not a type that it reads"),
            Self::Invalid => f.write_str("not a valid file of that type"),
            Self::Bytes => f.write_str("too large"),
            Self::Pixels { width, height } => write!(f, "too large, at {width} by {height} pixels"),
            Self::NoRoom => f.write_str("the request has no room for more media"),
        }
    }
}

/// The room for media in one request.
pub struct MediaBudget {
    /// None for MCP, where it is the client that chooses what a model gets.
    limits: Option<Limits>,
    bytes: usize,
    images: usize,
    has_large_image: bool,
    is_full: bool,
}

impl MediaBudget {
    /// With no provider, it keeps to the limits of them all.
    pub fn new(provider: Option<Provider>) -> Self {
        let limits = match provider {
            Some(Provider::OpenaiChat) => Some(OPENAI_CHAT),
            Some(Provider::OpenaiResponses) => Some(OPENAI),
            Some(Provider::Anthropic) => Some(ANTHROPIC),
            Some(Provider::Gemini) => Some(GEMINI),
            Some(Provider::Mcp) => None,
            None => Some(UNKNOWN),
        };
        Self { limits, bytes: 0, images: 0, has_large_image: false, is_full: false }
    }

    /// Whether a part has been refused for lack of room.
    pub(super) fn is_full(&self) -> bool {
        self.is_full
    }

    /// Counts a part, unless the provider would refuse it.
    pub(super) fn admit(&mut self, file: &File) -> Result<(), Refusal> {
        let Some(limits) = self.limits else { return if file.bytes > 0 { Ok(()) } else { Err(Refusal::Invalid) } };
        limits.check(file)?;
        let is_large = self.has_large_image || file.longest_side() > SMALL_SIDE;
        let most_images = limits.images.min(if is_large { limits.large_images } else { ANY });
        if self.bytes + file.base64_bytes() > limits.request_bytes || (file.is_image() && self.images >= most_images) {
            self.is_full = true;
            return Err(Refusal::NoRoom);
        }
        self.add(file);
        Ok(())
    }

    pub(super) fn add(&mut self, file: &File) {
        self.bytes += file.base64_bytes();
        self.images += usize::from(file.is_image());
        self.has_large_image |= file.longest_side() > SMALL_SIDE;
    }
}

impl Limits {
    fn check(&self, file: &File) -> Result<(), Refusal> {
        let media_type = &*file.media_type;
        if !matches!(media_type, "image/png" | "image/jpeg" | "image/webp" | PDF)
            && !self.other_types.contains(&media_type)
        {
            return Err(Refusal::Type);
        }
        if !file.is_valid {
            return Err(Refusal::Invalid);
        }
        if file.base64_bytes() > if file.is_image() { self.image_bytes } else { self.file_bytes } {
            return Err(Refusal::Bytes);
        }
        let Some(imagesize::ImageSize { width, height }) = file.pixels else { return Ok(()) };
        let patches = width.div_ceil(PATCH).saturating_mul(height.div_ceil(PATCH));
        if file.longest_side() > self.side || patches > self.patches {
            return Err(Refusal::Pixels { width, height });
        }
        Ok(())
    }
}
