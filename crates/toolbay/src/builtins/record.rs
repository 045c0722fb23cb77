//! `record.insert` and `record.get`: rows with unique ids, whose references are checked.
//!
//! Nothing deletes a record, so a reference that was valid stays so. Of two transactions that insert one id, the later
//! to commit has a conflict.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};

use super::builtin::{ADDS, Builtin, READS, argument_error, bad_input, output, quoted};
use crate::{Code, Definition, Error, Output, Result, Run, embed::read_value, engine::Scope};

/// With a table's name, the longest id fits a key however its characters are encoded.
const ID_CHARS: usize = 200;

pub fn tools() -> [Definition; 2] {
    let table = json!({ "type": "string", "pattern": "^[A-Za-z0-9_-]{1,128}$", "description": "The table's name." });
    let id = json!({
        "anyOf": [{ "type": "string", "minLength": 1, "maxLength": ID_CHARS }, { "type": "integer" }],
        "description": "The record's id within its table. 7 and \"7\" are the same id.",
    });
    let inserting = Builtin {
        name: "record.insert",
        description: "Add a record to a table. Fails if its id is taken, or a record that it refers to doesn't exist.",
        annotations: ADDS,
        properties: json!({
            "table": table,
            "id": id,
            "fields": { "type": "object", "additionalProperties": true, "description": "The record's other fields." },
            "references": {
                "type": "object",
                "additionalProperties": table,
                "description": "The fields that hold another record's id, each with that record's table, \
                                as in { \"customer_id\": \"customers\" }.",
            },
        }),
        required: &["table", "id"],
    };
    let getting = Builtin {
        name: "record.get",
        description: "Read a record by its table and id. Fails if there is none.",
        annotations: READS,
        properties: json!({ "table": table, "id": id }),
        required: &["table", "id"],
    };
    [inserting.with_handler(insert), getting.with_handler(get)]
}

#[derive(Deserialize)]
struct Insert {
    table: String,
    id: Value,
    fields: Option<Box<RawValue>>,
    #[serde(default)]
    references: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Get {
    table: String,
    id: Value,
}

async fn insert(run: Run, Insert { table, id, fields, references }: Insert) -> Result<Output> {
    let (records, own_id) = (run.scope()?.records(), id_in("id", &id)?);
    let fields = match fields.map(|fields| read_value(fields.get())).transpose()? {
        Some(Value::Object(fields)) => fields,
        _ => Map::new(),
    };
    if fields.get("id").is_some_and(|field| id_in("id", field).ok().as_ref() != Some(&own_id)) {
        return Err(bad_input("fields.id differs from id. Leave it out."));
    }
    if exists(&records, &table, &own_id).await? {
        let message = format!("A record with id = {} already exists in {table}. Use another id.", quoted(&own_id));
        return Err(argument_error("unique_violation", "id", message));
    }

    let mut record = Map::from_iter([("table".to_owned(), table.as_str().into()), ("id".to_owned(), id)]);
    for (field, parent_table) in &references {
        let value = fields.get(field).or(record.get(field).filter(|_| field == "id"));
        let Some(value) = value.filter(|value| !value.is_null()) else {
            let message = format!("The field {} refers to {parent_table}, so it needs a value.", quoted(field));
            return Err(argument_error("not_null_violation", field, message));
        };
        let parent = id_in(field, value)?;
        let is_itself = *parent_table == table && parent == own_id;
        if !is_itself && !exists(&records, parent_table, &parent).await? {
            let message = format!(
                "The field {} refers to {}, which doesn't exist in {parent_table}. Use an existing id, or insert it first.",
                quoted(field),
                quoted(&parent),
            );
            return Err(argument_error("foreign_key_violation", field, message));
        }
    }
    record.extend(fields);
    let record = output(&record)?;
    records
        .set_as(run.input_trust().await?, &key(&table, &own_id), record.body.json().map(|json| json.to_bytes()))?
        .await?;
    Ok(record)
}

async fn get(run: Run, Get { table, id }: Get) -> Result<Output> {
    let id = id_in("id", &id)?;
    let Some(stored) = run.scope()?.records().get(&key(&table, &id))?.await? else {
        return Err(argument_error("not_found", "id", format!("No record in {table} has id = {}.", quoted(&id))));
    };
    let record: &RawValue = serde_json::from_slice(&stored)
        .map_err(|error| Error::new(Code::Internal, format!("The stored record is damaged: {error}.")))?;
    output(&record)
}

async fn exists(records: &Scope, table: &str, id: &str) -> Result<bool> {
    records.has(&key(table, id)).await
}

/// Part of the store format. No table's name has a slash.
fn key(table: &str, id: &str) -> String {
    format!("{table}/{id}")
}

/// The one spelling of an id, whether it came as `"7"`, `7` or `7.0`.
fn id_in(field: &str, value: &Value) -> Result<String> {
    let id = match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) if !number.is_f64() => Some(number.to_string()),
        Value::Number(number) => number.as_f64().filter(|n| n.fract() == 0.0).map(|n| (n + 0.0).to_string()),
        _ => None,
    };
    id.filter(|id| (1..=ID_CHARS).contains(&id.chars().count()) && !id.contains('\0')).ok_or_else(|| {
        bad_input(format!("{} must be an id: an integer, or 1 to {ID_CHARS} characters with no NUL.", quoted(field)))
    })
}
