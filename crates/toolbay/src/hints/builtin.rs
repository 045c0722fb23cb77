//! The rules that every runtime has. The first that matches wins, so exact wordings come before loose ones.
//!
//! A loose rule keeps the error's own wording (`$message`), so that a wrong guess loses nothing.

use std::sync::OnceLock;

use super::rule::{HintRule, Rule};

struct Family {
    category: &'static str,
    retryable: Option<bool>,
    /// Each pattern with its hint. The group `key` is the key at fault.
    wordings: &'static [(&'static str, &'static str)],
}

const TAKEN: &str = "A record with this $key already exists. Use another value, or update that record.";
const REQUIRED: &str = "$key is required and can't be null. Give it a value.";
const MISSING: &str = "The required field $key is missing. Give it a value.";
const NO_PARENT: &str =
    "$key refers to a record that doesn't exist in $table. Use an existing one, or create it first.";
const CHECK: &str = "A value breaks the check constraint $key. Change the value.";
const NO_COLUMN: &str = "The column $key does not exist. Check its name against the table's columns.";
const NO_TABLE: &str = "The table $key does not exist. Check its name.";
const NO_FILE: &str = "No such file or directory: $key. Check the path.";
const NO_ACCESS: &str = "Permission denied: $key. Use a path that the tool may access.";
const AS_IS: &str = "$message.";

/// Within a family of database errors: PostgreSQL, then MySQL and MariaDB, then SQLite, then Prisma.
#[rustfmt::skip]
const FAMILIES: &[Family] = &[
    Family { category: "unique_violation", retryable: Some(false), wordings: &[
        (r#"Key \((?<key>(?:[^,()]|\([^()]*\))+, .+?)\)=\((?<value>.*)\) already exists"#, "A record with ($key) = ($value) already exists. Change one of these values, or update that record."),
        (r#"Key \("?(?<key>.+?)"?\)=\((?<value>.*)\) already exists"#, "A record with $key = $value already exists. Use another value, or update that record."),
        (r#"violates unique constraint "(?<key>[^"]+)""#, "A record with these values already exists (unique constraint $key). Use other values, or update that record."),
        (r"Duplicate entry '(?<value>.*)' for key '(?:[^'.]+\.)?(?<key>[^']+)'", "A record with $key = $value already exists. Use another value, or update that record."),
        (r"UNIQUE constraint failed: (?<key>\w+\.\w+(?:, \w+\.\w+)+|index '[^']+')", TAKEN),
        (r"Unique constraint failed on the fields: \((?<key>[^)]+)\)", TAKEN),
        (r"UNIQUE constraint failed: (?:\w+\.)?(?<key>[^\s,]+)", TAKEN),
    ] },
    Family { category: "not_null_violation", retryable: Some(false), wordings: &[
        (r#"null value in column "(?<key>[^"]+)""#, REQUIRED),
        (r"(?:Column|Field) '(?<key>[^']+)' (?:cannot be null|doesn't have a default value)", REQUIRED),
        (r"NOT NULL constraint failed: (?:\w+\.)?(?<key>[^\s,]+)", REQUIRED),
    ] },
    Family { category: "foreign_key_violation", retryable: Some(false), wordings: &[
        (r#"Key \("?(?<key>.+?)"?\)=\(.*\) is not present in table "(?<table>[^"]+)""#, NO_PARENT),
        (r#"Key \("?(?<key>.+?)"?\)=\(.*\) is still referenced from table "(?<table>[^"]+)""#, "Records in $table still refer to this $key. Remove or change them first."),
        (r#"violates (?:RESTRICT setting of )?foreign key constraint "(?<key>[^"]+)""#, "The foreign key $key failed: a record that is referred to doesn't exist, or is still in use."),
        (r"Cannot add or update a child row.*FOREIGN KEY \(`(?<key>[^)]+)`\) REFERENCES `(?<table>[^`]+)`", NO_PARENT),
        (r"Cannot delete or update a parent row.*?`(?<table>[^`]+)`, CONSTRAINT.*FOREIGN KEY \(`(?<key>[^)]+)`\)", "Records in $table still refer to this one through $key. Remove or change them first."),
        (r"(?:FOREIGN KEY|a foreign key) constraint fail", "A foreign key failed: a record that is referred to doesn't exist, or is still in use."),
    ] },
    Family { category: "check_violation", retryable: Some(false), wordings: &[
        (r#"violates check constraint "(?<key>[^"]+)""#, CHECK),
        (r"(?:Check constraint '|CONSTRAINT `)(?<key>[^'`]+)(?:' is violated|` failed for)", CHECK),
        (r"CHECK constraint failed: (?<key>.+)", CHECK),
    ] },
    Family { category: "unknown_column", retryable: Some(false), wordings: &[
        (r#"column "(?<key>[^"]+)"(?: of relation "[^"]+")? does not exist"#, NO_COLUMN),
        (r"column \w+\.(?<key>\w+) does not exist", NO_COLUMN),
        (r"Unknown column '(?:[^'.]+\.)*(?<key>[^']+)'", NO_COLUMN),
        (r#"(?:no such column: |has no column named )"?(?:\w+\.)*(?<key>[^\s"]+)"#, NO_COLUMN),
    ] },
    Family { category: "unknown_table", retryable: Some(false), wordings: &[
        (r#"(?:relation|table) "(?<key>[^"]+)" does not exist"#, NO_TABLE),
        (r"Table '(?:[^'.]+\.)?(?<key>[^']+)' doesn't exist", NO_TABLE),
        (r"(?:Unknown table '|no such table: )(?:\w+\.)?(?<key>[^\s']+)", NO_TABLE),
    ] },
    Family { category: "invalid_value", retryable: Some(false), wordings: &[
        (r"invalid input (?:syntax for|value for enum)|value too long for type|out of range for type|field value out of range|^datatype mismatch", "$message. Change the value."),
        (r"(?:Data too long|Data truncated|Out of range value|Incorrect \w+ value: .*) for column (?:`[^`]*`\.)*['`](?<key>[^'`]+)", "$message. Change the value."),
        (r"cannot store \w+ value in \w+ column \w+\.(?<key>\w+)", "$message. Change the value."),
    ] },
    Family { category: "syntax_error", retryable: Some(false), wordings: &[
        (r#"syntax error at (?:or near|end of input)|near "[^"]*": syntax error"#, "$message. Correct the query."),
        (r"error in your SQL syntax;.* near (?<near>'[^]*') at line", "SQL syntax error near $near. Correct the query."),
    ] },
    Family { category: "busy", retryable: Some(true), wordings: &[
        (r"deadlock detected|could not serialize access|could not obtain lock|too many clients already|Deadlock found when|Lock wait timeout exceeded|^Too many connections|database (?:table )?is locked|^SQLITE_BUSY", "$message. The database is busy; try again."),
    ] },
    Family { category: "file_not_found", retryable: Some(false), wordings: &[
        (r"\bspawn(?:Sync)? (?<key>.+) ENOENT", "The program $key was not found."),
        (r"ENOENT: [^,]*, \w+ (?<paths>'(?<key>.*)' -> '.*')", "No such file or directory: $paths. Check both paths."),
        (r"(?:ENOENT: [^,]*, \w+|\[Errno 2\] [^:]*:) '(?<key>.*)'", NO_FILE),
        (r"\bENOENT\b|\bFileNotFoundError\b|No such file or directory", "$message. Check the path."),
    ] },
    Family { category: "permission_denied", retryable: Some(false), wordings: &[
        (r"(?:E(?:ACCES|PERM): [^,]*, \w+|\[Errno (?:1|13)\] [^:]*:) '(?<key>.*?)'(?:$|\s)", NO_ACCESS),
        (r"permission denied for \w+ (?<key>\S+)", AS_IS),
        (r"\bE(?:ACCES|PERM|ROFS)\b|\bPermissionError\b|command denied to user|violates row-level security|in a read-only transaction|write a readonly database", "$message. The tool is not allowed to do this."),
    ] },
    Family { category: "missing_field", retryable: Some(false), wordings: &[
        (r#"^KeyError: ['"](?<key>.+)['"]"#, "$message. The key $key is missing."),
        (r"missing \d+ required (?:positional|keyword-only) arguments?: '(?<key>\w+)'", AS_IS),
        (r"(?m)^(?<key>[\w.]+)\n +[Ff]ield required", MISSING),
        (r#""(?<key>[^"]+)"\s*\],\s*"message": "(?:Required|Invalid input: expected \w+, received undefined)""#, MISSING),
        (r#"^Invalid key: Expected "(?<key>[^"]+)" but received undefined"#, MISSING),
        (r#"(?i)(?:missing (?:an? |the )?(?:required )?|must have required )(?:field|param|parameter|property|argument|key|attribute)s?(?::\s*["'`]?|\s+["'`])(?<key>[\w.[\]-]*[\w\]])"#, "$message. Give $key a value."),
        (r"(?i)missing (?:required )?(?:field|param|parameter|property|argument) (?<key>[\w.]*\w)\.?$", "$message. Give $key a value."),
        (r#"(?i)(?:^|: |\b(?:field|parameter|property|argument) )["'`]?(?<key>[\w.[\]]+)["'`]? (?:field )?is (?:required|a required (?:field|property)|missing)(?:$|[.,;])"#, "$message. Give $key a value."),
    ] },
    // Zod's message is the JSON of its issues.
    Family { category: "invalid_value", retryable: Some(false), wordings: &[
        (r#"^\[\n[^]*?"path": \[[^\]]*"(?<key>[^"]+)"[\s\d,]*\],\s*"message": "(?<problem>.*)""#, "$key is not valid: $problem."),
        (r#"^\[\n[^]*?"message": "(?<problem>.*)",\s*"path": \[[^\]]*"(?<key>[^"]+)"[\s\d,]*\]"#, "$key is not valid: $problem."),
    ] },
    Family { category: "unauthorized", retryable: Some(false), wordings: &[
        (r"^HTTP 401$", "$message. The service refused the tool's credentials (HTTP 401); other arguments won't help."),
        (r"password authentication failed for user|Access denied for user", "The database refused the tool's credentials; other arguments won't help."),
    ] },
    Family { category: "permission_denied", retryable: Some(false), wordings: &[
        (r"^HTTP 403$", "$message. The service does not allow this (HTTP 403)."),
    ] },
    Family { category: "not_found", retryable: Some(false), wordings: &[
        (r"^HTTP (?:404|410)$", "$message. It was not found ($&); check the id or name."),
    ] },
    Family { category: "conflict", retryable: Some(false), wordings: &[
        (r"^HTTP (?:409|412)$", "$message. This conflicts with the current state ($&); look that up first."),
    ] },
    Family { category: "rate_limited", retryable: Some(true), wordings: &[
        (r"^HTTP 429$", "$message. Rate limited (HTTP 429); wait before trying again."),
    ] },
    Family { category: "timeout", retryable: Some(true), wordings: &[
        (r"^HTTP (?:408|504)$", "$message. The service timed out ($&); it may still have acted."),
    ] },
    Family { category: "bad_request", retryable: Some(false), wordings: &[
        (r"^HTTP (?:4\d\d|501|505)$", "$message. The service refused the request ($&); don't repeat it unchanged."),
    ] },
    Family { category: "unavailable", retryable: Some(true), wordings: &[
        (r"^HTTP 5\d\d$", "$message. The service failed or is unavailable ($&); try again later."),
    ] },
    Family { category: "connection_refused", retryable: Some(true), wordings: &[
        (r"\bECONNREFUSED\b|[Cc]onnection refused|\bConnectionRefusedError\b", "$message. The connection was refused: the service may be down, so try again later."),
    ] },
    Family { category: "host_not_found", retryable: None, wordings: &[
        (r"\b(?:ENOTFOUND|EAI_AGAIN)\b(?: (?<key>[\w.-]+))?|Name or service not known", "$message. The host name could not be resolved."),
    ] },
    Family { category: "timeout", retryable: Some(true), wordings: &[
        (r"\b(?:E(?:SOCKET)?TIMEDOUT|UND_ERR_\w+_TIMEOUT|\w*Timeout(?:Error|Expired|Exception))\b|(?i:\btimed out\b|due to (?:\w+ )?timeout|timeout (?:of \d+ ?m?s )?(?:exceeded|expired)|deadline[ _]exceeded|(?:^|(?:request|connect|connection|read|query|socket) )timeout(?:$|[.:]| after))|(?:max_statement_time|execution time) exceeded", "$message. It timed out and may still have taken effect; check before trying again."),
    ] },
    Family { category: "connection_lost", retryable: Some(true), wordings: &[
        (r"\b(?:ECONNRESET|EPIPE|EHOSTUNREACH|ENETUNREACH|UND_ERR_SOCKET|PROTOCOL_CONNECTION_LOST)\b|socket hang up|Connection (?:reset by peer|terminated unexpectedly)", "$message. The connection was lost and the request may have taken effect; check before trying again."),
    ] },
    Family { category: "rate_limited", retryable: Some(true), wordings: &[
        (r"(?i)\brate[ _-]?limit(?:ed|[ _](?:exceeded|reached))|too many requests", "$message. Wait before trying again."),
    ] },
];

/// The rules, in order. They are compiled when a process first needs them.
pub fn rules() -> impl Iterator<Item = &'static Rule> {
    static RULES: OnceLock<Vec<Rule>> = OnceLock::new();
    RULES
        .get_or_init(|| written().filter_map(|rule| Rule::new(rule).ok().map(Rule::with_column_lists)).collect())
        .iter()
}

fn written() -> impl Iterator<Item = HintRule> {
    FAMILIES.iter().flat_map(|family| {
        family.wordings.iter().map(|&(pattern, hint)| HintRule {
            category: Some(family.category.to_owned()),
            key: pattern.contains("(?<key>").then(|| "$key".to_owned()),
            retryable: family.retryable,
            ..HintRule::new(pattern, hint)
        })
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_rule_compiles() {
        let problems: Vec<String> = super::written().filter_map(|rule| super::Rule::new(rule).err()).collect();
        assert_eq!(problems, [""; 0]);
    }
}
