//! The providers, and what each allows of a request as a whole.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{clip, names::NameRule};
use crate::{Code, Error};

/// An API that tools can be offered through.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Provider {
    OpenaiChat,
    OpenaiResponses,
    Anthropic,
    /// Gemini's `generateContent`.
    Gemini,
    Mcp,
}

impl Provider {
    pub const ALL: [Self; 5] = [Self::OpenaiChat, Self::OpenaiResponses, Self::Anthropic, Self::Gemini, Self::Mcp];

    pub(super) fn tool_names(self) -> NameRule {
        match self {
            Self::OpenaiChat | Self::OpenaiResponses => NameRule { length: 64, marks: "_-", letter_first: false },
            Self::Anthropic => NameRule { length: 128, marks: "_-", letter_first: false },
            // Google's SDKs give 64 or 128, by version.
            Self::Gemini => NameRule { length: 64, marks: "_-.:", letter_first: true },
            Self::Mcp => NameRule { length: 128, marks: "_-.", letter_first: false },
        }
    }

    /// Why a request with this many tools would be refused.
    pub(super) fn too_many(self, tools: usize) -> Option<String> {
        let most = match self {
            Self::OpenaiChat | Self::OpenaiResponses => 128,
            Self::Gemini => 512,
            Self::Anthropic | Self::Mcp => return None,
        };
        (tools > most).then(|| {
            format!(
                "{tools} tools are over the {most} that {self} takes in a request. Offer fewer at once, with skills."
            )
        })
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl FromStr for Provider {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        Self::ALL.into_iter().find(|provider| provider.to_string() == name).ok_or_else(|| {
            let names = Self::ALL.map(|provider| format!("\"{provider}\"")).join(", ");
            Error::new(Code::InvalidArgument, format!("Unknown provider {:?}. Use one of {names}.", clip(name, 64)))
        })
    }
}
