//! Leases, undos and taking over.

use toolbay::{
    Id, TransactionId,
    store::{Commit, CommitOutcome, Entry, LeaseHolder, Sweep, TakenOver, Undo},
};

use crate::{BRIEF, ENDLESS, LONG, TestStore, let_brief_pass, transaction_support::*};

fn every_entry() -> [Entry; 7] {
    let failed = Entry::Failed { channel: "email".into(), key: "m".into(), attempts: 1, error: "no".into() };
    let (undone, parking) = (Entry::Undone(vec![1]), Entry::Parking(Id::random()));
    [Entry::Renew, Entry::Undo(undo(2)), undone, parking, failed, delivered("m"), Entry::Release]
}

impl TestStore {
    async fn assert_ended(&self, holder: LeaseHolder) {
        for entry in every_entry() {
            assert!(!self.write(holder, entry).await.unwrap());
        }
        assert_eq!(self.commit(holder, writing(0, &[("k", Some("1"))])).await.unwrap(), CommitOutcome::Lost);
        assert_eq!(self.value("a", "k").await, (None, 0));
    }

    /// One pass, after which anyone may take the same transactions again.
    async fn pass(&self, tenant: Option<&str>, effects_only: bool) -> Vec<TransactionId> {
        let mut taken = Vec::new();
        for left in self.unfinished(None, 1000).await.unwrap() {
            let sweep = Sweep { tenant: tenant.map(Into::into), effects_only, id: Some(left.transaction) };
            taken.extend(self.take_over(sweep, Id::random(), 0).await.unwrap().map(|it| it.transaction));
        }
        taken
    }
}

pub async fn a_take_over_gives_what_was_written(store: TestStore) {
    let (holder, other, call) = (store.begun("a", 0).await, store.begun("a", LONG).await, Id::random());
    let amended = Undo { number: 10, step: u32::MAX, kind: "ü".into(), payload: r#"{ "n": 1.10 }"#.into() };
    store.note(other, Entry::Undo(undo(3))).await;
    for entry in [10, 9, 3, 0, 4].map(undo).map(Entry::Undo) {
        store.note(holder, entry).await;
    }
    store.note(holder, Entry::Undo(amended.clone())).await;
    store.note(holder, Entry::Undone(vec![3, 4, 77])).await;
    store.note(holder, Entry::Parking(Id::random())).await;
    store.note(holder, Entry::Parking(call)).await;

    let expected = TakenOver {
        transaction: holder.transaction,
        tenant: "a".into(),
        was_open: true,
        parking: Some(call),
        undos: vec![undo(0), undo(9), amended],
        effects: Vec::new(),
    };
    // A recovery that dies is repeated in full.
    assert_eq!(store.take_over_next(0).await.unwrap().1, expected);
    assert_eq!(store.take_over_next(LONG).await.unwrap().1, expected);
    store.note(other, Entry::Release).await;
    assert_eq!(store.take_over_next(LONG).await.unwrap().1.undos, [undo(3)]);
}

pub async fn only_the_holder_writes(store: TestStore) {
    store.assert_ended(holder(LONG)).await;
    let first = store.begun("a", 0).await;
    store.note(first, Entry::Undo(undo(1))).await;
    store.assert_ended(LeaseHolder { claim: Id::random(), lease_ms: LONG, ..first }).await;

    let (second, before) = store.take_over_next(0).await.unwrap();
    store.assert_ended(LeaseHolder { lease_ms: LONG, ..first }).await;
    assert!(store.is_held(second).await);
    assert_eq!(store.take_over_next(LONG).await.unwrap().1, before);
}

pub async fn a_lease_that_ran_out_is_good_until_it_is_taken(store: TestStore) {
    let lapsed = store.begun("a", BRIEF).await;
    for entry in every_entry().into_iter().filter(|entry| !matches!(entry, Entry::Release)) {
        let_brief_pass().await;
        assert_eq!(store.pass(Some("b"), false).await, []);
        store.note(LeaseHolder { lease_ms: LONG, ..lapsed }, entry).await;
        assert_eq!(store.take_over_next(LONG).await, None);
        store.note(lapsed, Entry::Renew).await;
    }
    let_brief_pass().await;
    assert_eq!(store.pass(Some("b"), false).await, []);
    let committed = store.commit(LeaseHolder { lease_ms: LONG, ..lapsed }, sending(&["m"])).await.unwrap();
    assert_eq!(committed, CommitOutcome::Done(vec![mail("m")]));
    assert_eq!(store.take_over_next(LONG).await, None);

    store.note(lapsed, Entry::Renew).await;
    let_brief_pass().await;
    assert!(store.take_over_next(LONG).await.is_some());
    assert_eq!(store.take_over_next(LONG).await, None);
}

pub async fn a_lease_may_be_endless(store: TestStore) {
    for lease_ms in ENDLESS {
        let holder = store.begun("a", lease_ms).await;
        assert_eq!(store.take_over_next(0).await, None);
        store.note(holder, Entry::Undo(undo(1))).await;
        assert_eq!(store.take_over_next(0).await, None);
        store.commit(holder, Commit { owed: vec![1], ..Commit::default() }).await.unwrap();
        assert_eq!(store.take_over_next(0).await, None);
        store.note(holder, Entry::Release).await;
        assert!(store.take_over_next(lease_ms).await.is_some());
        assert_eq!(store.take_over_next(0).await, None);
    }
}

pub async fn a_release_keeps_only_what_is_owed(store: TestStore) {
    let clean = store.begun("a", 0).await;
    store.note(clean, Entry::Parking(Id::random())).await;
    store.note(clean, Entry::Release).await;
    store.assert_ended(clean).await;
    assert_eq!(store.take_over_next(LONG).await, None);

    let owing = store.begun("a", LONG).await;
    store.note(owing, Entry::Undo(undo(1))).await;
    store.note(owing, Entry::Release).await;
    store.assert_ended(owing).await;
    let (holder, taken_over) = store.take_over_next(0).await.unwrap();
    assert_eq!((taken_over.was_open, taken_over.parking, taken_over.undos), (false, None, vec![undo(1)]));
    assert_eq!(store.commit(holder, Commit::default()).await.unwrap(), CommitOutcome::Lost);
    store.note(holder, Entry::Undone(vec![1])).await;
    store.note(holder, Entry::Release).await;
    assert_eq!(store.take_over_next(LONG).await, None);
}

pub async fn a_commit_keeps_only_the_undos_that_are_owed(store: TestStore) {
    for (owed, kept) in [(vec![], vec![]), (vec![9], vec![]), (vec![3, 1], vec![undo(1), undo(3)])] {
        let holder = store.begun("a", 0).await;
        for number in 1..=3 {
            store.note(holder, Entry::Undo(undo(number))).await;
        }
        assert_eq!(store.commit(holder, Commit { owed, ..Commit::default() }).await.unwrap(), DONE);
        assert_eq!(store.commit(holder, Commit::default()).await.unwrap(), CommitOutcome::Lost);
        assert_eq!(store.is_held(holder).await, !kept.is_empty());
        let left = store.take_over_next(LONG).await.map(|(_, taken_over)| (taken_over.was_open, taken_over.undos));
        assert_eq!(left, (!kept.is_empty()).then_some((false, kept)));
    }
}

pub async fn a_sweep_takes_what_it_asks_for_by_id(store: TestStore) {
    let mut free = Vec::new();
    for n in 0..24 {
        let (tenant, has_effects) = (["a", "ab", ""][n % 3], n % 2 == 0);
        store.begun(tenant, LONG).await;
        store.transact(tenant, sending(&[&format!("live {n}")])).await;
        let holder = store.begun(tenant, 0).await;
        if n < 18 {
            store.commit(holder, sending(&[&n.to_string()])).await.unwrap();
        }
        if !has_effects {
            store.note(holder, delivered(&n.to_string())).await;
        }
        free.push((holder.transaction, tenant, has_effects && n < 18));
    }
    free.sort();
    for tenant in [None, Some("a"), Some(""), Some("b")] {
        for effects_only in [false, true] {
            let asked = free.iter().filter(|it| tenant.is_none_or(|tenant| tenant == it.1) && (it.2 || !effects_only));
            assert_eq!(store.pass(tenant, effects_only).await, asked.map(|it| it.0).collect::<Vec<_>>());
        }
    }
}

pub async fn of_racing_take_overs_one_wins(store: TestStore) {
    for _ in 0..10 {
        let lapsed = store.begun("a", 0).await;
        let taken = store.race(0..4, |store, _| async move { store.take_over_next(LONG).await }).await;
        let winners: Vec<_> = taken.into_iter().flatten().map(|(holder, _)| holder).collect();
        assert_eq!(winners.iter().map(|holder| holder.transaction).collect::<Vec<_>>(), [lapsed.transaction]);
        assert!(store.is_held(winners[0]).await && !store.is_held(lapsed).await);
    }
}

pub async fn a_commit_and_a_take_over_never_both_win(store: TestStore) {
    for round in 0..20 {
        let lapsed = LeaseHolder { lease_ms: LONG, ..store.begun("a", 0).await };
        let commit_or_take = |store: TestStore, commits| async move {
            if commits {
                store.commit(lapsed, writing(0, &[(&round.to_string(), Some("1"))])).await.unwrap() == DONE
            } else {
                store.take_over_next(LONG).await.is_some()
            }
        };
        let commit_first = round % 2 == 0;
        let won = store.race([commit_first, !commit_first], commit_or_take).await;
        assert_ne!(won[0], won[1]);
        assert_eq!(store.value("a", &round.to_string()).await.0.is_some(), won[0] == commit_first);
    }
}

pub async fn pruning_spares_all_that_is_owed(store: TestStore) {
    store.put("a", &[("k", Some("1"))]).await;
    let (open, committed) = (store.begun("a", 0).await, store.begun("a", 0).await);
    store.note(open, Entry::Undo(undo(1))).await;
    store.commit(committed, sending(&["m"])).await.unwrap();
    store.note(committed, Entry::Release).await;
    let_brief_pass().await;
    store.prune(0).await.unwrap();

    assert_eq!(store.value("a", "k").await, (Some("1".into()), 1));
    let mut left = [store.take_over_next(LONG).await.unwrap().1, store.take_over_next(LONG).await.unwrap().1];
    left.sort_by_key(|taken_over| taken_over.was_open);
    assert_eq!(left.map(|it| (it.undos, it.effects)), [(vec![], vec![mail("m")]), (vec![undo(1)], vec![])]);
}

pub async fn lists_what_may_be_taken_over(store: TestStore) {
    store.begun("a", LONG).await;
    store.transact("a", sending(&["live"])).await;
    let (lapsed, (released, _)) = (store.begun("a", 0).await, store.transact("b", sending(&["z", "m"])).await);
    store.note(lapsed, Entry::Undo(undo(1))).await;
    store.note(released, Entry::Release).await;
    let_brief_pass().await;

    let found = store.1.unfinished(None, 10).await.unwrap();
    let owed = found.iter().map(|left| {
        assert!(left.effects.iter().all(|effect| (BRIEF..LONG).contains(&effect.age_ms) && effect.channel == "email"));
        (left.transaction, left.undo_kinds.join(" "), left.effects.iter().map(|it| &*it.key).collect::<String>())
    });
    let mut expected = [
        (lapsed.transaction, "seat.release".into(), String::new()),
        (released.transaction, String::new(), "zm".into()),
    ];
    expected.sort();
    assert_eq!(owed.collect::<Vec<_>>(), expected);
    for (after, next) in
        [(None, Some(expected[0].0)), (Some(expected[0].0), Some(expected[1].0)), (Some(expected[1].0), None)]
    {
        let page = store.unfinished(after, 1).await.unwrap();
        assert_eq!(page.iter().map(|left| left.transaction).collect::<Vec<_>>(), Vec::from_iter(next));
    }
    assert!(store.is_held(lapsed).await);
}
