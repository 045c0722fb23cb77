//! A record as a row of `calls`.

use toolbay::{
    Emission, Id,
    store::{Effect, Record, Revision},
};

use super::{
    column::{each, optional_text, text},
    connection::Connection,
    documents,
    error::DbResult,
};
use crate::{
    call_index::Changing,
    columns::{Columns, fill, integer, interim_of},
};

/// The columns of a call without its payloads.
pub const SLIM: &str = "number, revision, record";
/// The columns of a call that is to be [filled](Row::filled).
pub const WHOLE: &str = "number, revision, record, input, repairs, edit, interim";

/// A stored call, as it was at one revision. Its record has no payloads until it is [filled](Row::filled).
pub struct Row {
    pub number: i64,
    pub revision: i64,
    pub record: Record,
    columns: tokio_postgres::Row,
}

impl Row {
    pub fn of(columns: tokio_postgres::Row) -> DbResult<Self> {
        let record = serde_json::from_str(text(&columns, "record")?)?;
        Ok(Self { number: columns.try_get("number")?, revision: columns.try_get("revision")?, record, columns })
    }

    /// Writes the record with its notice, and adds the emissions and documents, unless the row has changed since it was
    /// read. Whatever edit or interim result the record has is new, as it has not been filled.
    pub async fn save(
        &mut self,
        db: &mut Connection<'_>,
        emissions: &[Emission],
        documents: &[Revision],
    ) -> DbResult<bool> {
        const SAVE: &str = "WITH saved AS (
               UPDATE calls SET revision = revision + 1, record = $3, status = $4, undecided = $5, due_at = $6,
                 ended_at = $7, edit = coalesce($8, edit), interim = coalesce($9, interim)
               WHERE number = $1 AND revision = $2 RETURNING number, id, tenant
             ), indexed AS (
               UPDATE call_index SET status = $16, approval = $17, key_id = $18, decided_by = $19, edit = coalesce($20, edit)
               WHERE call = (SELECT number FROM saved) AND (status, approval, key_id) IS DISTINCT FROM ($16, $17, $18)
             ), emitted AS (
               INSERT INTO emissions (call, seq, kind, json)
               SELECT number, given.* FROM saved, unnest($10::bigint[], $11::bytea[], $12::bytea[]) AS given
               ON CONFLICT DO NOTHING
             )
             SELECT add_notice(id, tenant, $13, $14, $15)";
        let notice = self.take_notice()?;
        let NoticeColumns { channel, key, payload } = NoticeColumns::of(&notice);
        let Columns { json, status, undecided, due_at, ended_at } = Columns::of(&self.record)?;
        let edit = self.record.edit.as_deref().map(str::as_bytes);
        let interim = interim_of(&self.record)?.map(String::into_bytes);
        let seqs = each(emissions, |emission| integer(emission.seq));
        let kinds = each(emissions, |emission| emission.kind.as_bytes());
        let data = each(emissions, |emission| emission.data.as_bytes());
        let (number, revision, json) = (self.number, self.revision, json.as_bytes());
        let index = Changing::of(&self.record)?;
        let own = params![
            number,
            revision,
            json,
            status,
            undecided,
            due_at,
            ended_at,
            edit,
            interim,
            seqs,
            kinds,
            data,
            channel,
            key,
            payload,
            index.status,
            index.approval,
            index.key_id,
            index.decided_by,
            index.edit
        ];
        let saved = if documents.is_empty() {
            db.write(&format!("{SAVE} FROM saved"), own).await?
        } else {
            let sql = format!("{SAVE}, save_documents($21, $22, $23, $24, $25, $26, $27, $28) FROM saved");
            documents::write(db, &sql, own, documents, Id::random()).await?
        };
        Ok(!saved.is_empty())
    }

    /// Saves several expired rows in one commit. Those that have changed meanwhile are skipped.
    pub async fn save_aged(db: &mut Connection<'_>, rows: &mut [Self]) -> DbResult<()> {
        let sql = "WITH locked AS (SELECT number FROM calls WHERE number = ANY ($1) ORDER BY number FOR NO KEY UPDATE),
                   saved AS (
                     UPDATE calls SET revision = calls.revision + 1, record = aged.record, status = aged.status,
                       undecided = false, due_at = NULL, ended_at = aged.ended_at
                     FROM unnest($1::bigint[], $2::bigint[], $3::bytea[], $4::text[], $5::bigint[],
                                 $6::bytea[], $7::bytea[], $8::bytea[], $9::bigint[], $10::bigint[])
                       AS aged (number, revision, record, status, ended_at, channel, key, payload, status_hash, approval)
                     WHERE calls.number = ANY (array(SELECT number FROM locked))
                       AND calls.number = aged.number AND calls.revision = aged.revision
                     RETURNING calls.number, aged.status_hash, aged.approval,
                       add_notice(calls.id, calls.tenant, aged.channel, aged.key, aged.payload)
                   )
                   UPDATE call_index SET status = saved.status_hash, approval = saved.approval
                   FROM saved WHERE call = ANY ($1) AND call = saved.number";
        let notices = rows.iter_mut().map(Self::take_notice).collect::<Result<Vec<_>, _>>()?;
        let notices = each(&notices, NoticeColumns::of);
        let (channels, keys) = (each(&notices, |it| it.channel), each(&notices, |it| it.key));
        let columns = rows.iter().map(|row| Columns::of(&row.record)).collect::<Result<Vec<_>, _>>()?;
        let (numbers, revisions) = (each(rows, |row| row.number), each(rows, |row| row.revision));
        let (records, statuses) = (each(&columns, |it| it.json.as_bytes()), each(&columns, |it| &it.status));
        let (ended_at, payloads) = (each(&columns, |it| it.ended_at), each(&notices, |it| it.payload));
        let index = rows.iter().map(|row| Changing::of(&row.record)).collect::<Result<Vec<_>, _>>()?;
        let (hashes, approvals) = (each(&index, |it| it.status), each(&index, |it| it.approval));
        let params =
            params![numbers, revisions, records, statuses, ended_at, channels, keys, payloads, hashes, approvals];
        db.write(sql, params).await.map(drop)
    }

    /// Only parking a call needs its arguments, and that reads the [`WHOLE`] row.
    fn take_notice(&mut self) -> DbResult<Option<Effect>> {
        self.record.take_notice(|_| Ok(text(&self.columns, "input")?.into()))
    }

    /// The whole record.
    pub fn filled(mut self) -> DbResult<Record> {
        for kind in ["input", "repairs", "edit", "interim"] {
            if let Some(json) = optional_text(&self.columns, kind)? {
                fill(&mut self.record, kind, json)?;
            }
        }
        Ok(self.record)
    }
}

/// The last three arguments of `add_notice`, which are null for no notice.
pub struct NoticeColumns<'a> {
    pub channel: Option<&'a [u8]>,
    pub key: Option<&'a [u8]>,
    pub payload: Option<&'a [u8]>,
}

impl<'a> NoticeColumns<'a> {
    pub fn of(notice: &'a Option<Effect>) -> Self {
        let column = |field: fn(&Effect) -> &str| notice.as_ref().map(|notice| field(notice).as_bytes());
        Self { channel: column(|it| &it.channel), key: column(|it| &it.key), payload: column(|it| &it.payload) }
    }
}
