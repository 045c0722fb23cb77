//! Runs `prepare` to its end, playing the schema library where there is one.

use serde_json::{Value, json};
use toolbay::{
    Code, Error, Limits, Text,
    arguments::{Arguments, Candidate, Rules, Step, prepare},
    schema::{Issue, Schema, Segment, Validator},
};

pub const CORE: Validator = Validator::Core { formats: true };

pub struct Tool {
    pub schema: Schema,
    pub limits: Limits,
    pub repair: bool,
}

impl Tool {
    pub fn new(document: &Value, validator: Validator) -> Self {
        let schema = Schema::new(document.clone(), validator).unwrap_or_else(|error| panic!("{error} in {document}"));
        Self { schema, limits: Limits::default(), repair: true }
    }

    pub fn both(document: &Value) -> [Self; 2] {
        [CORE, Validator::Library].map(|validator| Self::new(document, validator))
    }

    pub fn rules(&self) -> Rules<'_> {
        Rules { repair: self.repair, tool: "shelf.add", limits: &self.limits, decoder: None }
    }

    /// A call whose library, if any, enforces just what it exported.
    pub fn call(&self, raw: impl Into<Text>) -> Result<Arguments, Error> {
        self.call_with(raw, |candidate| faithful_library(self.schema.document(), candidate))
    }

    pub fn call_with(
        &self,
        raw: impl Into<Text>,
        mut library: impl FnMut(&Candidate) -> Vec<Issue>,
    ) -> Result<Arguments, Error> {
        let mut step = prepare(&self.schema, &raw.into(), &self.rules());
        for _ in 0..=3 {
            step = match step {
                Step::Accepted(arguments) => return Ok(arguments),
                Step::Refused(error) => return Err(error),
                Step::Validate(candidate) => match library(&candidate) {
                    issues if issues.is_empty() => Step::Accepted(candidate.accepted()),
                    issues => candidate.rejected(&self.schema, issues, &self.rules()),
                },
            };
        }
        panic!("the library was asked more than three times");
    }
}

/// Names places as libraries do, with a missing key in the path, and says nothing useful about them.
fn faithful_library(document: &Value, candidate: &Candidate) -> Vec<Issue> {
    let value = parse(candidate.json());
    let validator = jsonschema::options().should_validate_formats(true).build(document).unwrap();
    let to_issue = |error: jsonschema::ValidationError<'_>| {
        let mut pointer = error.instance_path().as_str().to_owned();
        if let jsonschema::error::ValidationErrorKind::Required { property } = error.kind() {
            pointer = format!("{pointer}/{}", property.as_str().unwrap());
        }
        issue(&pointer, "Invalid input")
    };
    validator.iter_errors(&value).map(to_issue).collect()
}

pub fn issue(pointer: &str, message: &str) -> Issue {
    let segment = |key: &str| key.parse().map_or_else(|_| Segment::Key(key.to_owned()), Segment::Index);
    Issue { path: pointer.split('/').skip(1).map(segment).collect(), message: message.to_owned() }
}

pub fn parse(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_else(|error| panic!("{error} in {json}"))
}

/// An object schema whose keys are required, but for those that end in `?`.
pub fn object(properties: Value) -> Value {
    let Value::Object(properties) = properties else { panic!("not an object") };
    let required: Vec<_> = properties.keys().filter(|key| !key.ends_with('?')).cloned().collect();
    let expand = |schema: Value| if schema.is_string() { json!({ "type": schema }) } else { schema };
    let properties: Value =
        properties.into_iter().map(|(key, schema)| (key.trim_end_matches('?').to_owned(), expand(schema))).collect();
    json!({ "type": "object", "properties": properties, "required": required })
}

pub fn with(mut schema: Value, keyword: &str, value: Value) -> Value {
    schema[keyword] = value;
    schema
}

pub fn array(items: Value) -> Value {
    json!({ "type": "array", "items": if items.is_string() { json!({ "type": items }) } else { items } })
}

pub fn repairs(arguments: &Arguments) -> Vec<String> {
    arguments.repairs.iter().map(|repair| format!("{} {}", repair.path, repair.kind).trim().to_owned()).collect()
}

/// Both validators pass the text on as it is.
#[track_caller]
pub fn assert_untouched(schema: &Value, raw: &str) {
    let raw = Text::from(raw);
    for tool in Tool::both(schema) {
        let arguments = tool.call(raw.clone()).unwrap_or_else(|error| panic!("{raw}: {error}"));
        assert!(arguments.json.is(&raw) && arguments.repairs.is_empty(), "{raw} became {arguments:?}");
    }
}

/// Both validators make these repairs, and both refuse with repair off.
#[track_caller]
pub fn assert_repaired(schema: &Value, raw: &str, expected: Value, expected_repairs: &[&str]) {
    for mut tool in Tool::both(schema) {
        let arguments = tool.call(raw).unwrap_or_else(|error| panic!("{raw}: {error}"));
        assert_eq!(parse(&arguments.json), expected, "{raw}");
        assert_eq!(repairs(&arguments), expected_repairs, "{raw}");
        tool.repair = false;
        assert_eq!(tool.call(raw).expect_err(raw).code, Code::InvalidInput);
    }
}

/// Both validators refuse, with a message that has this in it.
#[track_caller]
pub fn assert_refused(schema: &Value, raw: &str, expected: &str) {
    for tool in Tool::both(schema) {
        let error = tool.call(raw).expect_err(raw);
        assert_eq!(error.code, Code::InvalidInput, "{raw}");
        assert!(error.message.contains(expected), "{raw} under {:?}: {error}", tool.schema.validator());
    }
}
