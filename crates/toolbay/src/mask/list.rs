//! The one list of what secrets are called and what they look like. Patterns are written as in JavaScript.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

use crate::hints::pattern;

/// How the name of a secret that a person chose ends. Such a secret may be any word.
const PASSWORDS: &str = r"pass(?:word|wd|phrase|code)(?:[_-]?(?:hash|confirmation|\d))?|pwd|(?:_|--)pass";

/// How the name of a secret that a program made ends.
const TOKENS: &str = concat!(
    r"secret|token|authorization|cookie|secret_key_base|\bx-(?:[a-z]{1,20}-){1,4}key|",
    r"(?:api|access|secret|private|signing|encryption|master|account|license|subscription|auth)[ _-]?key",
);

/// Names that are ordinary words too. They count only before `=` or a quoted value, and as keys.
const AMBIGUOUS: &str = r"signature|credentials?|secrets|passwords|cookies|api[_-]?keys|\bpass";

/// Tokens that only say where a list goes on.
const CURSORS: &str = r"(?:page|next|continuation|pagination|sync)[_-]?token$";

const PEM_BEGIN: &str = r"-----BEGIN [A-Z\d ]{0,30}PRIVATE KEY(?: BLOCK)?-----";
const PEM_END: &str = r"-----END [A-Z\d ]{0,30}PRIVATE KEY(?: BLOCK)?-----";
/// A line break, which may be escaped or flattened.
const BREAK: &str = r"(?:\s|\\+[nr])";
/// What is between two arguments of a command, in a shell or in a list.
const GAP: &str = r#"(?:\\?["'],)?[\s=]*"#;
/// One argument of a command.
const ARGUMENT: &str = r#"(?:'([^'\n]+)'|\\?"([^"\n]+)"|([^\s"'-][^\s"']*))"#;

const KEY_PREFIXES: [&str; 10] = [
    r"eyJ[\w-]{8,}\.[\w-]+\.[\w-]*",
    r"(?:sk-(?:ant|proj)-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|gl(?:pat|rt|dt|ptt)-|xox[a-z]-)[\w-]{8,}",
    r"(?:sk-|xapp-|figd_|PMAK-|ATATT3|sntry[su]_|nvapi-|pcsk_|tvly-|glsa_)[\w-]{16,}",
    r"(?:GOCSPX-|pypi-Ag|dckr_pat_|do[opr]_v1_|shp(?:at|ca|pa|ss)_|sq0(?:atp|csp)-|lin_api_|sb_secret_|hv[sb]\.)[\w-]{16,}",
    r"(?:npm_|hf_|gsk_|xai-|pplx-|r8_|ntn_|sbp_|dapi|AGE-SECRET-KEY-)[A-Za-z\d]{30,}",
    r"A[KS]IA[A-Z\d]{16,}",
    r"AIza[\w-]{30,}",
    r"ya29\.[\w.-]{15,}[\w-]",
    r"SG\.[\w-]{16,}\.[\w-]{16,}",
    r"(?:tb_[\da-f]{16}|tbm)_[\da-f]{64}",
];

/// Patterns and their flags. The first group that takes part is masked, or with none, the whole match.
///
/// A search starts again after each match. So a pattern must not be able to look far past the end of a match that it
/// then settles for, or the time would be quadratic.
fn shapes() -> Vec<(String, &'static str)> {
    let fixed = [
        // A URL's password, which may hold anything unescaped. Digits before a path are a port.
        r#":\\?/\\?/[^\s:/["]*:((?:\d+[^\d\s/?#"',;)]|[^\d\s])(?:[^\s"]*|\S*)|\d+)@"#,
        // A token in place of a URL's user, in its query, or in a webhook's path.
        r"://([\w-]{20,})@",
        r#"[?&](?:sig|key)=([^\s&;"']+)"#,
        r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/([\w/-]{16,})",
        r#"\bbearer(?: token:)?(?:[\s:=]|%20)+["']?([\w.~+/=|:%*$!@#-]*[\w=])"#,
        r#"\bbearer token ["']?([\w.~+/=-]*\d[\w.~+/=-]*|[\w.~+/=-]{16,})"#,
        r#"\bcookie["'\\]*: *["'\\]*([\w.-]+=[^\s;"']*(?:; ?[\w.-]+=[^\s;"']*)*)"#,
        r"\b(?:identified by|(?:with|encrypted|login) password) '([^'\n]+)'",
    ];
    let login = r#"(?:'[^\s:']*:([^'\n]+)'|\\?"[^\s:"]*:([^"\n]+)"|[^\s:"']*:([^\s"']+)|["']?([^\s:"']+):)"#;
    let base64 = r"[A-Za-z\d+/=]";
    let built = [
        // Short options mean a password only to some commands.
        format!(r#"\bcurl\b[^]*?[\s"'](?:-[A-Za-z]{{0,6}}u|--user){GAP}{login}"#),
        format!(r#"\bcurl\b[^]*?[\s"'](?:-U|--proxy-user){GAP}{login}"#),
        format!(r"\b(?:mysql|mariadb)[a-z-]* (?:.*? )??-p{ARGUMENT}"),
        format!(r"\b(?:sshpass|docker login|mongosh) (?:.*? )??-p *{ARGUMENT}"),
        format!(r"\bredis-cli (?:.*? )??-a +{ARGUMENT}"),
        // A private key: whole, without its end, and without its start.
        format!(r"{PEM_BEGIN}(?:[^-]|-[^-])*{PEM_END}"),
        format!(
            r"{PEM_BEGIN}(?:{BREAK}*(?:{base64}{{16,}}|(?:Proc-Type|DEK-Info): [\w,-]+|(?:Version|Comment): [^\n\\]*))+"
        ),
        format!(r"(?:{base64}{{16,}}{BREAK}+)+(?:{base64}+{BREAK}*)?{PEM_END}"),
    ];
    let prefixed = KEY_PREFIXES.join("|");
    let prefixed = format!(r"(?:\b|_|\\[nrt]|%[\dA-F]{{2}})({prefixed})");
    let fixed = fixed.into_iter().map(|source| (source.to_owned(), "i"));
    fixed.chain(built.into_iter().chain([prefixed]).map(|source| (source, ""))).collect()
}

/// Words that follow "bearer" in a sentence about tokens.
const AFTER_BEARER: [&str; 8] =
    ["token", "tokens", "auth", "authentication", "authorization", "scheme", "realm", "header"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum NameKind {
    Password,
    Token,
    Ambiguous,
}

pub(super) struct List {
    /// Finds the end of a secret's name.
    pub names: Regex,
    passwords: Regex,
    tokens: Regex,
    cursors: Regex,
    shapes: Vec<Regex>,
}

pub(super) static LIST: LazyLock<Result<List, String>> = LazyLock::new(|| {
    Ok(List {
        names: pattern::compile(&format!(r"(?:{PASSWORDS}|{TOKENS}|{AMBIGUOUS})\b"), "i")?,
        passwords: pattern::compile(&format!("(?:{PASSWORDS})$"), "i")?,
        tokens: pattern::compile(&format!("(?:{TOKENS})$"), "i")?,
        cursors: pattern::compile(CURSORS, "i")?,
        shapes: shapes().iter().map(|(source, flags)| pattern::compile(source, flags)).collect::<Result<_, _>>()?,
    })
});

impl List {
    pub fn is_secret_name(&self, name: &str) -> bool {
        self.names.find_iter(name).any(|found| found.end() == name.len()) && !self.cursors.is_match(name)
    }

    /// Of a name whose end [`Self::names`] has found. `None` if it is no secret's after all.
    pub fn kind_of(&self, name: &str) -> Option<NameKind> {
        if self.passwords.is_match(name) {
            Some(NameKind::Password)
        } else if self.tokens.is_match(name) {
            (!self.cursors.is_match(name)).then_some(NameKind::Token)
        } else {
            Some(NameKind::Ambiguous)
        }
    }

    pub fn shapes_in(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let present = self.shapes.iter().filter(move |shape| shape.is_match(text));
        present.flat_map(move |shape| shape.captures_iter(text)).filter_map(move |found| {
            let secret = found.iter().skip(1).flatten().next().unwrap_or(found.get_match());
            let is_prose = text[..secret.start()].ends_with(' ')
                && AFTER_BEARER.iter().any(|word| word.eq_ignore_ascii_case(secret.as_str()));
            (!is_prose).then(|| secret.range())
        })
    }
}
