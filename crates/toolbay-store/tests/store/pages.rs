//! Looking calls up.

use serde_json::json;
use toolbay::{
    Access, Id, Identity, Status,
    store::{ApprovalState, CallFilter, Change, JoinKeys, PageQuery, Position, Query, SearchText},
};

use crate::{
    BRIEF, LONG, TestStore,
    calls::{call, decide},
    let_brief_pass, long_name,
};

/// Follows a query from page to page.
async fn ids(store: &TestStore, mut query: PageQuery) -> Vec<Id> {
    let mut ids = Vec::new();
    loop {
        let page = store.1.page(query.clone()).await.unwrap();
        assert!(page.calls.len() <= query.limit);
        ids.extend(page.calls.iter().map(|(_, record)| record.id()));
        let Some(end) = page.more_after else { return ids };
        query.skip_past(end);
    }
}

pub async fn pages_and_counts_hold_what_a_filter_matches(store: TestStore) {
    let users = [Some(long_name()), Some("a\0b".to_owned()), None];
    for n in 0..24_usize {
        let identity = json!({ "tenantId": if n % 4 == 0 { "b" } else { "a" }, "userId": users[n % 3] });
        let record = call(identity, &format!(r#"{{"n":"\u00c9%{n}"}}"#), if n % 5 == 0 { BRIEF } else { LONG });
        let id = store.insert_or_join(record, JoinKeys::default()).await.unwrap().id();
        let edit = Change::Decide { approved: true, by: None, reason: None, edit: Some(r#"["Edited"]"#.into()) };
        if let Some(change) = [decide(false), edit, Change::SetKey("key".into()), Change::Cancel].get(n % 7) {
            store.applies(id, change.clone()).await;
        }
    }
    let_brief_pass().await;
    let records = store.list(Query::default()).await.unwrap().records;

    let user = |id: &Option<String>| Identity { user_id: id.clone().or(Some(String::new())), ..Identity::default() };
    let owners = users.iter().map(|id| Access::Matching(user(id)));
    for access in owners.chain([Access::Operator, Access::Tenant("a".into())]) {
        let all = || CallFilter::new(access.clone());
        for filter in [
            all(),
            CallFilter { status: Some(Status::Denied), name: Some("refund".into()), ..all() },
            CallFilter { approval: Some(ApprovalState::Undecided), ..all() },
            CallFilter { approval: Some(ApprovalState::Decided), ..all() },
            CallFilter { decided_by: Some("operator".into()), ..all() },
            CallFilter { key_id: Some("key".into()), ..all() },
            CallFilter { text: Some(SearchText::new("é%1")), ..all() },
            CallFilter { text: Some(SearchText::new("EDIT")), ..all() },
        ] {
            let matching = records.iter().filter(|record| filter.matches(Position::start_of(1), record));
            let mut expected: Vec<_> = matching.map(|record| record.id()).collect();
            let query = PageQuery { filter: filter.clone(), oldest_first: true, limit: 5, bytes: usize::MAX };
            assert_eq!(ids(&store, query.clone()).await, expected, "{filter:?}");
            expected.reverse();
            assert_eq!(ids(&store, PageQuery { oldest_first: false, bytes: 5000, ..query }).await, expected);
            assert_eq!(store.count(filter).await.unwrap(), expected.len() as u64);
        }
    }
}
