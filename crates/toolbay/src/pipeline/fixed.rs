//! The stage that adds a tool's fixed arguments to the model's, and keeps an approver's edit from changing them.
//!
//! The model's arguments are repaired and checked by the schema that it was offered, so that no message names a fixed key.
//! The whole schema then validates the two together.

use super::validate::{Validated, Validation, validate};
use crate::{
    Code, Error, Failure, Limits, Opaque, Outcome, Result, Text,
    arguments::{self, Decode, Rules, Step},
    hooks::Proposal,
    json::{self, Member, Node},
    limits::MAX_DEPTH,
    schema::{Issue, Segment, describe_issues},
    tools::{Tool, fixed::FixedArguments},
};

impl FixedArguments {
    /// As [`validate`], for a tool that has these. `show` makes a call of the model's arguments.
    pub(super) async fn validate(
        &self,
        tool: &Tool,
        raw: &Text,
        validation: Validation<'_>,
        limits: &Limits,
        locals: &Opaque,
        show: impl FnOnce(Text) -> Proposal,
    ) -> Result<Validated, Outcome> {
        let decoder = Refusing { fixed: self, inner: validation.decoder };
        let rules = Rules { repair: validation.repair, tool: &tool.name, limits, decoder: Some(&decoder) };
        let written = match arguments::prepare(&self.offered, raw, &rules) {
            Step::Accepted(arguments) => arguments,
            Step::Validate(candidate) => candidate.accepted(),
            Step::Refused(error) => return Err(error.into()),
        };
        let mut members = members_of(&written.json)?;
        // A repair may have unwrapped them.
        self.refuse_fixed(&members)?;

        let call = show(written.json.clone());
        let mut values = Vec::new();
        for (key, fixed) in &self.values {
            let value = fixed.0.value(&call, locals).await;
            let value = value.map_err(|failure| Outcome::Error(Failure { code: Code::PolicyError, ..failure }))?;
            values.push((key, value.ok_or_else(|| policy_error(format!("The fixed argument {key:?} has no value.")))?));
        }
        for (at, (key, value)) in values.iter().enumerate() {
            let unreadable = |error| policy_error(format!("The fixed argument {key:?} can't be read: {error}."));
            members.insert(at, (key.as_str().into(), json::parse(value, MAX_DEPTH).map_err(unreadable)?));
        }

        let whole = Node::Object(members).to_json().into();
        let validated = validate(tool, &whole, Validation { decoder: None, ..validation }, limits, locals).await;
        let mut arguments = validated.map_err(|refusal| self.blame_app(refusal))?.arguments;
        arguments.repairs.splice(..0, written.repairs.iter().cloned());
        // Repeats are looked up without the fixed values, which may be random.
        Ok(Validated { arguments, as_written: written.json.clone() })
    }

    /// An edit, with the fixed values that were `shown`. It may leave them out, but not change them.
    pub(crate) fn keep_in_edit(&self, shown: &str, edit: &Text) -> Result<Text> {
        let (shown, mut members) = (members_of(shown)?, members_of(edit)?);
        let is_shown = |(key, value): &Member<'_>| shown.iter().any(|it| it.0 == *key && it.1.is_same(value));
        if let Some((key, _)) = members.iter().find(|member| self.reserves(&member.0) && !is_shown(member)) {
            return Err(refusal(key, "is fixed by the app, so an edit can't change it"));
        }
        members.retain(|(key, _)| !self.reserves(key));
        members.splice(..0, shown.iter().filter(|(key, _)| self.reserves(key)).cloned());
        Ok(Node::Object(members).to_json().into())
    }

    /// Other spellings count too, unless the schema declares them.
    fn reserves(&self, key: &str) -> bool {
        self.values
            .iter()
            .any(|(fixed, _)| fixed == key || (json::may_read_as(key, fixed) && !self.offered.has_property(key)))
    }

    fn refuse_fixed(&self, members: &[Member<'_>]) -> Result<()> {
        match members.iter().find(|(key, _)| self.reserves(key)) {
            Some((key, _)) => Err(refusal(key, "is set by the app. Leave it out")),
            None => Ok(()),
        }
    }

    /// The model can do nothing about a fixed value that the schema refuses.
    fn blame_app(&self, refusal: Outcome) -> Outcome {
        let Outcome::Error(Failure { code: Code::InvalidInput, thrown, .. }) = &refusal else { return refusal };
        let listed = thrown.properties.get("details").and_then(|details| details.get("issues")).cloned();
        let mut issues: Vec<Issue> = listed.and_then(|issues| serde_json::from_value(issues).ok()).unwrap_or_default();
        issues.retain(|issue| matches!(issue.path.first(), Some(Segment::Key(key)) if self.reserves(key)));
        if issues.is_empty() {
            return refusal;
        }
        policy_error(format!("A fixed argument doesn't fit the tool's schema: {}", describe_issues(&issues))).into()
    }
}

/// Refuses a fixed key before a repair can drop it, or take it for a slip.
struct Refusing<'a> {
    fixed: &'a FixedArguments,
    inner: Option<&'a dyn Decode>,
}

impl Decode for Refusing<'_> {
    fn decode(&self, arguments: &mut Node<'_>) -> Result<()> {
        self.inner.map_or(Ok(()), |inner| inner.decode(arguments))?;
        self.fixed.refuse_fixed(arguments.as_object().unwrap_or_default())
    }

    fn is_alias(&self, key: &str) -> bool {
        self.inner.is_some_and(|inner| inner.is_alias(key))
    }

    fn translate_issues(&self, decoded: &Node<'_>, issues: &mut [Issue]) {
        self.inner.inspect(|inner| inner.translate_issues(decoded, issues));
    }
}

fn members_of(arguments: &str) -> Result<Vec<Member<'_>>> {
    match json::parse(arguments, MAX_DEPTH) {
        Ok(Node::Object(members)) => Ok(members),
        _ => Err(Error::new(Code::InvalidInput, "Invalid arguments: they must be a JSON object.")),
    }
}

fn refusal(key: &str, problem: &str) -> Error {
    arguments::refusal_of(Issue { path: vec![Segment::Key(key.into())], message: problem.to_owned() })
}

fn policy_error(message: String) -> Error {
    Error::new(Code::PolicyError, message)
}
