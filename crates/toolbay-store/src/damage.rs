//! Rows that can't be read. JSON text is passed on without being parsed, so it is checked as it leaves the store.

use std::{collections::BTreeSet, fmt::Display, sync::Arc};

use parking_lot::Mutex;
use serde_json::value::RawValue;
use toolbay::{
    Code, Emission, Error, Id, Result, Text,
    store::{Address, Listed, Record, Stage, Updated},
};

/// The damaged rows that a store has skipped, until its engine warns of them.
#[derive(Clone, Default)]
pub struct DamagedRows(Arc<Mutex<BTreeSet<String>>>);

/// A store's error, which may mean only that one row is unreadable.
pub trait RowError {
    fn is_damaged_row(&self) -> bool;
}

impl DamagedRows {
    /// What was read from a row, or `None` if the row is damaged. Any other error is returned.
    pub fn skip_if_damaged<T, F: RowError>(
        &self,
        read: Result<T, F>,
        name: impl FnOnce() -> String,
    ) -> Result<Option<T>, F> {
        match read {
            Err(error) if error.is_damaged_row() => {
                self.0.lock().insert(name());
                Ok(None)
            }
            read => read.map(Some),
        }
    }

    pub fn take(&self) -> Vec<String> {
        std::mem::take(&mut *self.0.lock()).into_iter().collect()
    }

    pub fn skip_damaged_emissions(&self, call: Id, mut emissions: Vec<Emission>) -> Vec<Emission> {
        for Emission { seq, .. } in emissions.extract_if(.., |emission| !is_json(&emission.data)) {
            self.0.lock().insert(format!("event {seq} of call {call}"));
        }
        emissions
    }
}

pub fn transaction_name(id: &str) -> String {
    format!("transaction {id:?}")
}

pub fn undo_name(owner: &str, number: impl Display) -> String {
    format!("undo {number} of transaction {owner:?}")
}

pub fn effect_name(owner: &str, channel: &str, key: &str) -> String {
    format!("the effect {key:?} on {channel:?} in the outbox, of transaction {owner:?},")
}

pub fn document_name(collection: &str, tenant: &str, id: &str) -> String {
    format!("the document {id:?} in {collection:?}, of the tenant {tenant:?},")
}

pub fn damaged_document(Address { collection, tenant_id, id }: &Address) -> Error {
    unreadable(&document_name(collection, tenant_id, id))
}

fn unreadable(name: &str) -> Error {
    let message = format!("The store's row for {name} is damaged. Restore or delete it.");
    Error::new(Code::StoreUnavailable, message).with_retryable(false)
}

pub fn json(text: &str) -> serde_json::Result<Text> {
    serde_json::from_str::<&RawValue>(text).map(|_| text.into())
}

fn is_json(text: &str) -> bool {
    serde_json::from_str::<&RawValue>(text).is_ok()
}

pub fn is_intact(record: &Record) -> bool {
    let value = match &record.stage {
        Stage::Done { result } | Stage::Running { interim: Some(result), .. } => result.value.as_ref(),
        _ => None,
    };
    [&record.call.input].into_iter().chain(&record.edit).chain(value).all(|text| is_json(text))
}

pub fn check_record(record: Record) -> Result<Record> {
    if is_intact(&record) { Ok(record) } else { Err(unreadable(&format!("call {}", record.id()))) }
}

pub fn check_updated(updated: Option<Updated>) -> Result<Option<Updated>> {
    updated.map(|updated| Ok(Updated { record: check_record(updated.record)?, ..updated })).transpose()
}

pub fn skip_damaged_records(mut listed: Listed) -> Listed {
    let damaged = listed.records.extract_if(.., |record| !is_intact(record));
    listed.damaged.extend(damaged.map(|record| record.id().to_string()));
    listed
}
