//! Documents.

use std::time::Duration;

use toolbay::{
    Id,
    store::{Address, Document, Expect, Revision, Selection},
};

use crate::{BRIEF, ENDLESS, LONG, TestStore, let_brief_pass, long_name};

fn address(collection: &str, tenant_id: &str, id: &str) -> Address {
    Address { collection: collection.into(), tenant_id: tenant_id.into(), id: id.into() }
}

fn set(id: &str, json: &str, expect: Expect) -> Revision {
    Revision { address: address("sessions", "a", id), expect, json: Some(json.into()), keep_ms: None }
}

fn delete(id: &str, expect: Expect) -> Revision {
    Revision { json: None, ..set(id, "", expect) }
}

fn lease(id: &str, keep_ms: u64, expect: Expect) -> Revision {
    Revision { keep_ms: Some(keep_ms), ..set(id, "1", expect) }
}

fn sessions() -> Selection {
    Selection { collection: "sessions".into(), ..Selection::default() }
}

impl TestStore {
    /// The new version, if the save went ahead.
    async fn saved(&self, revisions: impl Into<Vec<Revision>>) -> Option<Id> {
        let version = Id::random();
        self.save(revisions.into(), version).await.unwrap().then_some(version)
    }

    async fn json(&self, id: &str) -> Option<String> {
        self.load(address("sessions", "a", id)).await.unwrap().map(|document| document.json.to_string())
    }

    async fn selected(&self, selection: Selection) -> Vec<(String, String)> {
        self.select(selection).await.unwrap().into_iter().map(|it| (it.address.tenant_id, it.address.id)).collect()
    }
}

pub async fn keeps_a_document_at_its_address(store: TestStore) {
    let json = r#"{ "n": 1.10, "note": "\u0000 😀" }"#;
    let version = store.saved([set("s", json, Expect::Any)]).await.unwrap();
    let expected = Document { address: address("sessions", "a", "s"), version, json: json.into() };
    assert_eq!(store.1.load(expected.address.clone()).await.unwrap(), Some(expected.clone()));
    assert_eq!(store.select(sessions()).await.unwrap(), [expected]);
    for other in [address("runs", "a", "s"), address("sessions", "b", "s"), address("sessions", "a", "S")] {
        assert_eq!(store.load(other).await.unwrap(), None);
    }
    store.saved([delete("s", Expect::Any), delete("never there", Expect::Any)]).await.unwrap();
    assert_eq!(store.json("s").await, None);
    assert!(store.saved([]).await.is_some());
}

pub async fn a_save_is_made_whole_or_not_at_all(store: TestStore) {
    let stale = store.saved([set("s", "0", Expect::Absent)]).await.unwrap();
    let current = store.saved([set("s", "1", Expect::Version(stale)), set("t", "1", Expect::Any)]).await.unwrap();
    let before = store.select(sessions()).await.unwrap();
    for unmet in [
        set("s", "2", Expect::Absent),
        set("s", "2", Expect::Version(stale)),
        delete("s", Expect::Version(stale)),
        set("absent", "2", Expect::Version(current)),
    ] {
        assert_eq!(store.saved([set("new", "2", Expect::Any), delete("t", Expect::Any), unmet]).await, None);
        assert_eq!(store.select(sessions()).await.unwrap(), before);
    }
    store.saved([delete("s", Expect::Version(current)), set("t", "2", Expect::Version(current))]).await.unwrap();
    assert_eq!([store.json("s").await, store.json("t").await], [None, Some("2".into())]);
    assert!(store.saved([set("s", "3", Expect::Absent)]).await.is_some());
}

pub async fn an_expired_document_is_absent(store: TestStore) {
    store.saved(["t", "u"].map(|id| lease(id, 20, Expect::Absent))).await.unwrap();
    store.saved([set("t", "2", Expect::Any), lease("u", LONG, Expect::Any)]).await.unwrap();
    store.saved([lease("s", 20, Expect::Any)]).await.unwrap();
    tokio::time::sleep(Duration::from_millis(20)).await;
    let_brief_pass().await;
    assert_eq!(store.json("s").await, None);
    assert_eq!(store.selected(Selection { limit: Some(1), ..sessions() }).await, [("a".into(), "t".into())]);
    assert!(store.saved([lease("s", LONG, Expect::Absent)]).await.is_some());
    assert_eq!(store.saved([lease("s", LONG, Expect::Absent)]).await, None);

    store.saved(ENDLESS.map(|keep_ms| lease(&keep_ms.to_string(), keep_ms, Expect::Any))).await.unwrap();
    store.prune(0).await.unwrap();
    assert_eq!(store.selected(sessions()).await.len(), 5);
}

pub async fn an_expired_lease_cannot_be_renewed(store: TestStore) {
    let version = store.saved([lease("s", LONG, Expect::Absent)]).await.unwrap();
    let version = store.saved([lease("s", BRIEF, Expect::Version(version))]).await.unwrap();
    let_brief_pass().await;
    assert_eq!(store.saved([lease("s", LONG, Expect::Version(version))]).await, None);
}

pub async fn selects_in_the_order_of_bytes(store: TestStore) {
    // U+FFFD sorts before an emoji in UTF-8, and after it in UTF-16.
    let ids = ["", "%", "10", "9", "A", "a", "a\u{1}", "a%", "a_", "ab", "a\u{fffd}", "a😀", "a\u{10ffff}z", "b", "é"];
    let all: Vec<_> = ["", "B", "a", "a\u{1}", "é"].iter().flat_map(|tenant| ids.map(|id| (*tenant, id))).collect();
    for collection in ["session", "sessions", "sessions2"] {
        let revise = |&(tenant, id)| Revision { address: address(collection, tenant, id), ..set("", "1", Expect::Any) };
        store.saved(all.iter().rev().map(revise).collect::<Vec<_>>()).await.unwrap();
    }
    for tenant in [None, Some(""), Some("a"), Some("none")] {
        for prefix in ["", "a", "a%", "a_", "a\u{10ffff}", "1", "z"] {
            for after in [None, Some(""), Some("A"), Some("a"), Some("aa"), Some("b")] {
                for limit in [None, Some(0), Some(2), Some(20), Some(usize::MAX)] {
                    let expected: Vec<(String, String)> = all
                        .iter()
                        .filter(|it| tenant.is_none_or(|tenant| tenant == it.0))
                        .filter(|it| it.1.starts_with(prefix) && Some(it.1) > after)
                        .take(limit.unwrap_or(usize::MAX))
                        .map(|it| (it.0.into(), it.1.into()))
                        .collect();
                    let (tenant_id, after) = (tenant.map(Into::into), after.map(Into::into));
                    let selection = Selection { tenant_id, prefix: prefix.into(), after, limit, ..sessions() };
                    assert_eq!(store.selected(selection.clone()).await, expected, "{selection:?}");
                }
            }
        }
    }
}

pub async fn of_racing_saves_one_wins(store: TestStore) {
    let mut expect = Expect::Absent;
    for _ in 0..10 {
        let save = |store: TestStore, _| async move { store.saved([set("s", "1", expect)]).await };
        let winners: Vec<_> = store.race(0..4, save).await.into_iter().flatten().collect();
        let stored = store.load(address("sessions", "a", "s")).await.unwrap().unwrap();
        assert_eq!(winners, [stored.version]);
        expect = Expect::Version(stored.version);
    }
}

pub async fn sorts_long_addresses_by_their_ends(store: TestStore) {
    let long = long_name();
    let [a, b, c] = ["a", "b", "c"].map(|end| format!("{long}{end}"));
    let all = ["a", &a, &b].map(|tenant| [&a, &b, &c].map(|id| (tenant.to_owned(), id.clone())));
    let revise = |(tenant, id): &(String, String)| Revision {
        address: address(&long, tenant, id),
        ..set("", "1", Expect::Absent)
    };
    store.saved(all.as_flattened().iter().rev().map(revise).collect::<Vec<_>>()).await.unwrap();

    let everything = Selection { collection: long.clone(), ..Selection::default() };
    let mut sorted = all.concat();
    sorted.sort();
    assert!(store.selected(everything.clone()).await == sorted);
    let next = Selection { tenant_id: Some(b.clone()), after: Some(a), limit: Some(1), ..everything.clone() };
    assert!(store.selected(next).await == [(b.clone(), b)]);
    assert_eq!(store.selected(Selection { prefix: c, ..everything }).await.len(), 3);
}
