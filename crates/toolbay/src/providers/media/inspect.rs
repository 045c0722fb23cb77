//! What a media part really is. A provider goes by its bytes, and refuses a request in which the label says otherwise.

use imagesize::{Compression, ImageSize, ImageType};
use memchr::memmem;

pub(super) const PDF: &str = "application/pdf";

/// How far into a PDF its signature may be.
const PDF_HEADER_BYTES: usize = 1024;

pub(super) struct File {
    /// Without parameters. An image's own signature wins over its label.
    pub media_type: String,
    pub bytes: usize,
    /// For an image whose header can be read.
    pub pixels: Option<ImageSize>,
    /// False for an image or a PDF that is something else, or is known to be cut short.
    pub is_valid: bool,
}

impl File {
    pub fn inspect(label: &str, bytes: &[u8]) -> Self {
        let mut file =
            Self { media_type: normalise(label), bytes: bytes.len(), pixels: None, is_valid: !bytes.is_empty() };
        if file.media_type == PDF {
            file.is_valid = memmem::find(&bytes[..bytes.len().min(PDF_HEADER_BYTES)], b"%PDF").is_some();
        } else if file.is_image() {
            let format = image_format(bytes);
            file.pixels = imagesize::blob_size(bytes).ok().filter(|size| size.width > 0 && size.height > 0);
            file.is_valid = file.pixels.is_some() && format.is_some_and(|(_, is_cut_short)| !is_cut_short);
            format.inspect(|(media_type, _)| file.media_type = (*media_type).to_owned());
        }
        file
    }

    pub fn is_image(&self) -> bool {
        self.media_type.starts_with("image/")
    }

    pub fn base64_bytes(&self) -> usize {
        self.bytes.div_ceil(3) * 4
    }

    pub fn longest_side(&self) -> usize {
        self.pixels.map_or(0, |size| size.width.max(size.height))
    }
}

fn normalise(label: &str) -> String {
    let label = label.split(';').next().unwrap_or_default().to_ascii_lowercase();
    let label: String = label.chars().filter(|c| c.is_ascii_alphanumeric() || "/+-._".contains(*c)).collect();
    match &*label {
        "audio/x-wav" | "audio/wave" => "audio/wav".to_owned(),
        "audio/mp3" => "audio/mpeg".to_owned(),
        "image/jpg" => "image/jpeg".to_owned(),
        _ => label,
    }
}

/// The image's type, and whether it is cut short. Its pixels aren't decoded, so damage among them isn't seen.
fn image_format(bytes: &[u8]) -> Option<(&'static str, bool)> {
    let never_ends = |start: &[u8], end: &[u8]| {
        memmem::find(bytes, start).is_some_and(|at| memmem::rfind(&bytes[at..], end).is_none())
    };
    Some(match imagesize::image_type(bytes).ok()? {
        ImageType::Png => ("image/png", never_ends(b"IDAT", b"IEND")),
        ImageType::Jpeg => ("image/jpeg", never_ends(b"\xff\xda", b"\xff\xd9")),
        ImageType::Gif => ("image/gif", false),
        ImageType::Webp => {
            let declared = u32::from_le_bytes(bytes.get(4..8)?.try_into().ok()?);
            ("image/webp", declared as usize > bytes.len())
        }
        ImageType::Heif(Compression::Av1) => ("image/avif", false),
        ImageType::Heif(Compression::Hevc) => ("image/heic", false),
        ImageType::Heif(_) => ("image/heif", false),
        _ => return None,
    })
}
