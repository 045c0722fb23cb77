//! The arguments that an approved call runs on: those that were shown, or the approver's own.

use std::time::Duration;

use super::{Approvals, INLINE_APPROVER};
use crate::{
    CallOptions, Code, Error, Outcome, Result, Text,
    arguments::Arguments,
    hooks::Proposal,
    json::{self, Fault, SyntaxError, differences},
    pipeline::{Validation, Verdicts, validate},
    results::no_value,
    schema::{Validator, describe_issues},
    store::{Change, Edit, Record, Updated},
    tools::{Tool, Tools},
};

/// A person's arguments are never repaired.
const AS_SHOWN: Validation<'static> = Validation { repair: false, decoder: None, library_defaults: true };

const REASON_BYTES: usize = 1000;

/// What came of checking an edit that the deciding engine couldn't.
pub(crate) enum LateCheck {
    /// The call's edit, completed.
    Passed(Edit),
    /// The call's record, which is parked again unless something else has happened to it.
    Refused(Box<Record>),
    /// Whatever is left to check is checked once the call is claimed.
    Skipped,
}

impl Approvals {
    /// Checks a person's edit before the call is claimed, so that a bad one leaves the call waiting.
    pub async fn check_late_edit(
        &self,
        record: &Record,
        tool: &Tool,
        tools: &Tools,
        options: &CallOptions,
    ) -> Result<LateCheck> {
        let has_hook = self.gates.on_tool_call.is_some() || options.on_tool_call.is_some();
        let is_checked = record.input_complete && (record.edit_passed_hook || !has_hook);
        let decision = record.decision.as_ref().filter(|decision| decision.by.as_deref() != Some(INLINE_APPROVER));
        let Some((input, decision)) = record.edit.clone().zip(decision).filter(|_| !is_checked) else {
            return Ok(LateCheck::Skipped);
        };
        let check = self.check_edit(record, input, tools, options);
        let mut reason = match tokio::time::timeout(tool.timeout.unwrap_or(Duration::MAX), check).await {
            Ok(Ok(Some(edit))) => return Ok(LateCheck::Passed(edit)),
            Ok(Err(Error { code: Code::InvalidInput | Code::LimitExceeded | Code::Denied, message, .. })) => message,
            _ => return Ok(LateCheck::Skipped),
        };
        reason.truncate(reason.floor_char_boundary(REASON_BYTES));
        let warning = format!("The edit of call {} was refused, so the call is parked again. {reason}", record.id());
        let refusal = Change::RefuseEdit { decided_at: decision.at, reason };
        let Updated { record, applied } = self.calls.records.change(record.id(), refusal).await?;
        if applied {
            self.services.listeners.warn("TOOLBAY_EDIT", warning);
            self.announce_parked(&record);
        }
        Ok(LateCheck::Refused(Box::new(record)))
    }

    /// Completes an edit and asks the hooks about it, as far as this engine can. `None` if it changes nothing.
    pub(super) async fn check_edit(
        &self,
        record: &Record,
        input: Text,
        tools: &Tools,
        options: &CallOptions,
    ) -> Result<Option<Edit>> {
        let refusal = |outcome| {
            let result = self.results.record_context(record, &options.locals).failure(outcome);
            result.error.unwrap_or_else(|| Error::new(Code::InvalidInput, "The edited input is not valid."))
        };
        self.check_size(&input)?;
        check_syntax(&input, self.services.limits.depth)?;
        let (input, is_complete) = match self.tool_of(record, tools) {
            Some(tool) => {
                let input = with_fixed(&tool, record, &input)?;
                let validated = validate(&tool, &input, AS_SHOWN, &self.services.limits, &options.locals).await;
                (validated.map_err(refusal)?.arguments.json, true)
            }
            None => self.check_json(&input).map(|()| (input, false))?,
        };
        if differences::describe(&record.call.input, &input).is_none() {
            return Ok(None);
        }
        // Hooks see only valid calls.
        if is_complete {
            self.check_with_hooks(record, &input, options).await.map_err(refusal)?;
        }
        Ok(Some(Edit { input, is_complete, passed_hook: is_complete && self.gates.on_tool_call.is_some() }))
    }

    fn check_size(&self, input: &str) -> Result<()> {
        let most = self.services.limits.argument_bytes;
        if input.len() > most {
            return Err(Error::limit("The edited input is too large", "limits.argumentBytes", most));
        }
        Ok(())
    }

    fn check_json(&self, input: &str) -> Result<()> {
        let limits = &self.services.limits;
        let problem = match json::parse(input, limits.depth) {
            Err(_) => format!("The edited input must be JSON that nests at most {} deep.", limits.depth),
            Ok(json::Node::Null) => "The edited input is null. Leave it out to approve the call as it is.".to_owned(),
            Ok(_) => return Ok(()),
        };
        Err(Error::new(Code::InvalidInput, problem))
    }

    /// Only a denial counts. Where a hook defers the edit, its approver has just said yes.
    async fn check_with_hooks(&self, record: &Record, input: &Text, options: &CallOptions) -> Result<(), Outcome> {
        let trust = record.call.trust.max(self.calls.trust.stored(&record.call.identity).await?);
        let edited = Proposal { input: input.clone(), trust, ..record.call.clone() };
        match self.gates.ask_hooks(&edited, options).await? {
            Verdicts::Allowed(_) => Ok(()),
            Verdicts::Denied(reason) => Err(no_value::edit_denied(reason.as_deref()).into()),
        }
    }

    /// Validates an approved call once more, as its tool may have changed. It gains no value that wasn't shown.
    pub async fn approved_input(
        &self,
        tool: &Tool,
        record: &Record,
        repair: bool,
        options: &CallOptions,
    ) -> Result<Arguments, Outcome> {
        // The edit may have been made where the tool wasn't known.
        let edited = record.edit.is_some().then(|| with_fixed(tool, record, record.input())).transpose()?;
        let shown = edited.as_ref().unwrap_or(record.input());
        let has_library = tool.input.schema.validator() == Validator::Library;
        // Format 2 stored arguments as the library took them, such as "12" for a number that it coerces.
        let repair = repair && has_library && !record.input_complete && record.edit.is_none();
        let validation = Validation { repair, ..AS_SHOWN };
        let now = validate(tool, shown, validation, &self.services.limits, &options.locals).await?.arguments;
        if record.edit.is_some() && !record.edit_passed_hook {
            self.check_with_hooks(record, &now.json, options).await?;
        }
        let may_gain = !record.input_complete && (has_library || record.edit.is_some());
        let Some(gained) = differences::describe(shown, &now.json).filter(|_| !may_gain) else { return Ok(now) };
        if has_library {
            let message = format!(
                "Not run: the tool has changed since this call was shown for approval, and would now run with {gained}. \
                 Make the call again."
            );
            return Err(Error::new(Code::Conflict, message).into());
        }
        // The core fills in a plain schema's defaults itself, so it can leave the new ones out.
        let issues = tool.input.schema.check(shown);
        if issues.is_empty() {
            return Ok(Arguments { json: shown.clone(), ..now });
        }
        let message = format!("The approved arguments no longer fit the tool's schema:\n{}", describe_issues(&issues));
        Err(Error::new(Code::InvalidInput, message).into())
    }
}

/// Says where a person's JSON goes wrong. A model would be told to send its call again.
fn check_syntax(input: &str, depth: usize) -> Result<()> {
    let text = input.strip_prefix('\u{feff}').unwrap_or(input);
    let problem = match json::parse(text, depth) {
        Ok(_) | Err(SyntaxError { fault: Fault::TooDeep, .. }) => return Ok(()),
        Err(_) if text.trim().is_empty() => "it is empty. Write {} for no arguments".to_owned(),
        Err(SyntaxError { fault: Fault::Truncated, .. }) => "a closing quote or bracket is missing".to_owned(),
        Err(SyntaxError { fault, offset }) => {
            let before = text.get(..offset).unwrap_or_default();
            let column = before.chars().rev().take_while(|&character| character != '\n').count() + 1;
            format!("{fault}, at line {}, column {column}", before.matches('\n').count() + 1)
        }
    };
    let message = format!("The edit is not valid JSON: {problem}.");
    let details = serde_json::json!({ "issues": [{ "path": [], "message": message }] });
    Err(Error::new(Code::InvalidInput, message).with_details(details))
}

fn with_fixed(tool: &Tool, record: &Record, edit: &Text) -> Result<Text> {
    tool.fixed.as_ref().map_or_else(|| Ok(edit.clone()), |fixed| fixed.keep_in_edit(&record.call.input, edit))
}

/// What the model is told of an approver's edit, where `input` is what that came to.
pub(crate) fn edit_note(record: &Record, input: &str) -> Option<String> {
    record.edit.as_ref().and_then(|_| differences::describe(&record.call.input, input)).map(|it| no_value::edited(&it))
}
