//! The laws of reading and repairing arguments. The `jsonschema` crate, on serde_json's trees, is the referee.

use serde_json::Value;
use toolbay::{
    Code, Error, Limits,
    arguments::{Arguments, Rules, Step, prepare},
    json,
    schema::{Issue, Schema, Segment, Validator},
};

use crate::{assert_readable, exactly};

/// The reasons for which even valid arguments are refused.
const SCREENED: [&str; 3] = ["repeated with different values", "would be rounded", "unknown key"];

/// One schema, under each judge.
pub struct Tool {
    core: Schema,
    library: Option<Schema>,
    referee: jsonschema::Validator,
    has_defaults: bool,
}

impl Tool {
    /// `None` for a schema that is refused, or that isn't read as draft 2020-12.
    pub fn new(document: &Value) -> Option<Self> {
        let core = Schema::new(document.clone(), Validator::Core { formats: true }).ok()?;
        let library = Schema::new(document.clone(), Validator::Library).ok();
        let referee = jsonschema::options().offline().should_validate_formats(true).build(document).ok()?;
        Some(Self { core, library, referee, has_defaults: document.to_string().contains("\"default\"") })
    }

    pub fn check(&self, text: &str) {
        let (repaired, strict) = (self.call(&self.core, text, true), self.call(&self.core, text, false));
        if let Ok(strict) = &strict {
            assert!(strict.repairs.is_empty(), "repaired with repair off");
            assert_eq!(Some(&*strict.json), repaired.as_ref().ok().map(|same| &*same.json), "repaired without need");
        }
        if let Ok(arguments) = &repaired {
            self.check_accepted(&arguments.json);
        }
        let by_library = self.library.as_ref().map(|schema| self.call(schema, text, true));
        let Some(valid) = exactly(text).filter(|value| self.referee.is_valid(value)) else { return };
        for outcome in [repaired].into_iter().chain(by_library) {
            match outcome {
                // Only undeclared keys make valid arguments need repair, and then they are refused without it.
                Ok(Arguments { repairs, .. }) if !repairs.is_empty() => {
                    let has_undeclared = strict.as_ref().is_err_and(|error| error.message.contains("unknown key"));
                    assert!(has_undeclared, "valid arguments were repaired: {repairs:?}");
                }
                Ok(Arguments { json, .. }) => {
                    assert!(self.has_defaults || exactly(&json).is_none_or(|value| value == valid), "became {json}");
                }
                Err(error) if error.code == Code::LimitExceeded => {}
                Err(error) => assert!(SCREENED.iter().any(|why| error.message.contains(why)), "valid, but {error}"),
            }
        }
    }

    fn check_accepted(&self, json: &str) {
        assert!(exactly(json).is_none_or(|value| self.referee.is_valid(&value)), "accepted invalid {json}");
        let again = self.call(&self.core, json, false).unwrap_or_else(|error| panic!("then refused {json}: {error}"));
        // A default may hold itself, and is then filled in one level at a time.
        assert!(self.has_defaults || *again.json == *json, "{json} then became {}", again.json);
    }

    /// Takes a call to its end, with the referee as the schema library.
    fn call(&self, schema: &Schema, text: &str, repair: bool) -> Result<Arguments, Error> {
        let limits = Limits::default();
        let rules = Rules { repair, tool: "take", limits: &limits, decoder: None };
        let mut step = prepare(schema, &text.into(), &rules);
        for _ in 0..=3 {
            step = match step {
                Step::Accepted(arguments) => {
                    json::parse(&arguments.json, limits.depth).expect("what is accepted is JSON within the limits");
                    return Ok(arguments);
                }
                Step::Refused(error) => {
                    assert!(matches!(error.code, Code::InvalidInput | Code::LimitExceeded), "{error}");
                    assert_readable(&error.message);
                    return Err(error);
                }
                Step::Validate(candidate) => match self.issues(candidate.json()) {
                    issues if issues.is_empty() => Step::Accepted(candidate.accepted()),
                    issues => candidate.rejected(schema, issues, &rules),
                },
            };
        }
        panic!("the library was asked more than three times");
    }

    fn issues(&self, json: &str) -> Vec<Issue> {
        let node = json::parse(json, usize::MAX).expect("a library is given JSON");
        let value = node.to_value();
        // The referee takes exponential time to explain nested unions.
        if node.is_deeper_than(5) && !self.referee.is_valid(&value) {
            return vec![Issue { path: Vec::new(), message: "Invalid input".into() }];
        }
        let segment = |key: &str| key.parse().map_or_else(|_| Segment::Key(key.into()), Segment::Index);
        let issue = |error: jsonschema::ValidationError<'_>| Issue {
            path: error.instance_path().as_str().split('/').skip(1).map(segment).collect(),
            message: error.to_string(),
        };
        self.referee.iter_errors(&value).map(issue).collect()
    }
}
