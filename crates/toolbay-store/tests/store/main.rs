//! What every store must do. A new store adds its `suite!` to the end.

mod approvals;
mod calls;
mod changes;
mod charges;
mod documents;
mod memory_bounds;
mod outbox;
mod pages;
#[cfg(unix)]
mod postgres_only;
mod scripts;
#[cfg(unix)]
mod server;
mod state;
mod transaction_support;
mod transactions;

use std::{ops::Deref, sync::Arc, time::Duration};

use futures_util::future::join_all;
use toolbay::store::{MemoryStore, Store};
use toolbay_store::SqliteStore;

const LONG: u64 = 3_600_000;
const BRIEF: u64 = 1;
/// The longest time that JavaScript can give, and the longest that Rust can.
const ENDLESS: [u64; 2] = [1 << 53, u64::MAX];

async fn let_brief_pass() {
    tokio::time::sleep(Duration::from_millis(BRIEF + 5)).await;
}

/// Too long for an index, even compressed.
fn long_name() -> String {
    (0..600).map(|_| toolbay::Id::random().to_string()).collect()
}

/// An empty store, and the same store as another engine has it.
#[derive(Clone)]
struct TestStore(Arc<dyn Store>, Arc<dyn Store>);

impl TestStore {
    fn shared(store: impl Store) -> Self {
        let store = Arc::new(store);
        Self(store.clone(), store)
    }

    fn opened_twice<S: Store>(open: impl Fn() -> S) -> Self {
        Self(Arc::new(open()), Arc::new(open()))
    }

    /// Runs one task for each racer, all at once, alternating between the two engines.
    async fn race<E, F>(&self, racers: impl IntoIterator<Item = E>, run: impl Fn(Self, E) -> F) -> Vec<F::Output>
    where
        F: Future<Output: Send> + Send + 'static,
    {
        let engines = [self.clone(), Self(self.1.clone(), self.0.clone())].into_iter().cycle();
        let tasks = engines.zip(racers).map(|(engine, racer)| tokio::spawn(run(engine, racer)));
        join_all(tasks).await.into_iter().map(Result::unwrap).collect()
    }
}

impl Deref for TestStore {
    type Target = dyn Store;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

macro_rules! suite {
    ($module:ident, $make:expr) => {
        mod $module {
            use super::*;
            suite!(@cases $make; calls:
                keeps_every_part_of_a_record knows_no_other_id takes_one_decision_and_one_claim
                denies_a_call_that_waited_too_long a_lost_claim_never_runs_again
                a_renewal_saves_events_and_reports_a_cancel joins_a_repeat keeps_different_calls_apart
                lists_what_a_query_matches keeps_trust_by_tenant_and_session prunes_only_what_is_over
                reads_back_an_error_however_deep of_racing_repeats_one_is_inserted racing_changes_are_all_kept
                keeps_long_names_and_nuls_apart keeps_emissions_that_arrive_out_of_order
                finds_the_approved_and_the_waiting_calls says_whether_a_call_would_join
            );
            suite!(@cases $make; pages: pages_and_counts_hold_what_a_filter_matches);
            suite!(@cases $make; changes:
                reports_each_changed_call_once reports_what_time_has_changed reports_the_writes_of_runs
                a_pruned_call_is_not_missed no_racing_write_is_missed
            );
            suite!(@cases $make; charges:
                a_sum_reaches_its_max_and_no_more charges_are_made_all_or_none a_charge_with_no_max_always_fits
                a_window_slides a_refusal_says_when_there_is_room another_window_counts_the_same_charges
                a_refund_leaves_later_charges_whole pruning_spares_a_charge_that_counts racing_charges_fill_each_allowance
            );
            suite!(@cases $make; approvals:
                writes_each_notice_once_and_in_order an_expiry_is_noticed_by_whoever_finds_it
                a_notice_that_races_a_release_is_kept of_racing_decisions_only_the_winner_saves
            );
            suite!(@cases $make; scripts:
                a_suspended_script_is_claimed_once only_a_lost_script_or_its_read_is_claimed_again
                a_scripts_call_is_kept_until_it_is_released a_repeat_joins_a_script_until_it_ends
            );
            suite!(@cases $make; state:
                keeps_state_by_tenant only_a_commit_that_writes_raises_the_version a_key_written_since_is_a_conflict
                a_conflict_stores_nothing a_pruned_deletion_counts_against_every_absent_key
                of_racing_commits_to_a_key_one_wins a_version_is_never_newer_than_its_value keeps_long_keys_apart
                a_key_written_since_it_was_read_is_a_conflict of_racing_commits_that_read_each_other_one_wins
            );
            suite!(@cases $make; transactions:
                a_take_over_gives_what_was_written only_the_holder_writes a_lease_that_ran_out_is_good_until_it_is_taken
                a_lease_may_be_endless a_release_keeps_only_what_is_owed a_commit_keeps_only_the_undos_that_are_owed
                a_sweep_takes_what_it_asks_for_by_id of_racing_take_overs_one_wins
                a_commit_and_a_take_over_never_both_win pruning_spares_all_that_is_owed
                lists_what_may_be_taken_over
            );
            suite!(@cases $make; outbox:
                lists_the_outbox_oldest_first a_key_is_sent_once_in_a_tenant_and_channel
                of_racing_commits_of_an_effect_one_enters counts_failures_until_delivery
                a_transaction_updates_only_its_own_effects undelivered_effects_outlast_their_holder
                a_delivered_key_is_kept_until_it_is_pruned a_key_used_for_another_payload_stores_nothing
                of_racing_payloads_for_a_key_one_enters
            );
            suite!(@cases $make; documents:
                keeps_a_document_at_its_address a_save_is_made_whole_or_not_at_all an_expired_document_is_absent
                an_expired_lease_cannot_be_renewed selects_in_the_order_of_bytes of_racing_saves_one_wins
                sorts_long_addresses_by_their_ends
            );
        }
    };
    (@cases $make:expr; $topic:ident: $($case:ident)*) => {$(
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        async fn $case() {
            // The store's folder or server lasts until the case is over.
            if let Some((_resources, store)) = $make {
                $topic::$case(store).await;
            }
        }
    )*};
}

suite!(memory, Some(((), TestStore::shared(MemoryStore::new(1000)))));
suite!(sqlite, {
    let folder = tempfile::tempdir().unwrap();
    let store = TestStore::opened_twice(|| SqliteStore::at(folder.path().join("calls.db")).unwrap());
    Some((folder, store))
});
#[cfg(unix)]
suite!(postgres, server::Server::shared().map(|server| (server.clone(), TestStore::opened_twice(server.new_store()))));
// Each statement is sent as it would be to a pooler.
#[cfg(unix)]
suite!(
    postgres_pooled,
    server::Server::shared().map(|server| {
        let url = format!("{}&pgbouncer=true", server.url(&toolbay::Id::random().to_string()));
        (server, TestStore::opened_twice(|| toolbay_store::PostgresStore::at(&url).unwrap()))
    })
);
