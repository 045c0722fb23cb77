//! Quotas' charges.

use std::time::Duration;

use tokio::time::sleep;
use toolbay::store::{AllowanceKey, Amount, Balance, Charge, ChargeOutcome};

use crate::{BRIEF, ENDLESS, LONG, TestStore, let_brief_pass};

const WINDOWS: [Option<u64>; 4] = [None, Some(LONG), Some(ENDLESS[0]), Some(ENDLESS[1])];

fn charge(key: u8, amount: u128, max: u128, window_ms: Option<u64>) -> Charge {
    Charge { key: AllowanceKey([key; 16]), amount: Amount(amount), window_ms, max: Some(Amount(max)) }
}

impl TestStore {
    async fn made(&self, charges: &[Charge]) -> Option<Vec<u64>> {
        match self.charge(charges.into()).await.unwrap() {
            ChargeOutcome::Made(times) => Some(times),
            ChargeOutcome::Refused(_) => None,
        }
    }

    /// Makes a charge in a millisecond of its own, and gives its time.
    async fn spend(&self, charge: Charge) -> u64 {
        let time = self.made(&[charge]).await.expect("there is room")[0];
        let_brief_pass().await;
        time
    }

    /// As the other engine sees it.
    async fn balance(&self, charge: Charge) -> Balance {
        self.1.balances([charge].into()).await.unwrap()[0]
    }

    async fn used(&self, key: u8, window_ms: Option<u64>) -> u128 {
        self.balance(charge(key, 0, 0, window_ms)).await.used.0
    }
}

pub async fn a_sum_reaches_its_max_and_no_more(store: TestStore) {
    // Past what 64 bits or a float can hold.
    const MAX: u128 = 10_u128.pow(27);
    for (key, window) in (0..).zip(WINDOWS) {
        assert_eq!(store.used(key, window).await, 0);
        for (amount, fits) in [(MAX + 1, false), (MAX - 2, true), (3, false), (1, true), (1, true), (1, false)] {
            assert_eq!(store.made(&[charge(key, amount, MAX, window)]).await.is_some(), fits);
        }
        assert_eq!(store.used(key, window).await, MAX);
    }
}

pub async fn charges_are_made_all_or_none(store: TestStore) {
    let three = [charge(1, 2, 9, Some(LONG)), charge(2, 3, 5, None), charge(3, 1, 9, None)];
    assert_eq!(store.made(&three).await.unwrap().len(), 3);
    let unchanged = [2, 3, 1].map(|used| Balance { used: Amount(used), wait_ms: None });
    assert_eq!(store.charge(three.into()).await.unwrap(), ChargeOutcome::Refused(unchanged.into()));
    assert_eq!(store.balances(three.into()).await.unwrap(), unchanged);
}

pub async fn a_charge_with_no_max_always_fits(store: TestStore) {
    store.spend(charge(1, 5, 5, Some(LONG))).await;
    store.spend(Charge { max: None, ..charge(1, 7, 5, Some(LONG)) }).await;
    assert_eq!(store.used(1, Some(LONG)).await, 12);
}

pub async fn a_window_slides(store: TestStore) {
    const WINDOW: Option<u64> = Some(1000);
    store.spend(charge(1, 2, 3, WINDOW)).await;
    sleep(Duration::from_millis(700)).await;
    store.spend(charge(1, 1, 3, WINDOW)).await;
    sleep(Duration::from_millis(300)).await;
    assert_eq!(store.used(1, WINDOW).await, 1);
    store.spend(charge(1, 2, 3, WINDOW)).await;
    assert_eq!(store.used(1, WINDOW).await, 3);
}

pub async fn a_refusal_says_when_there_is_room(store: TestStore) {
    let mut times = Vec::new();
    for amount in [2, 3, 5] {
        times.push(store.spend(charge(1, amount, 10, Some(LONG))).await);
    }
    for (amount, must_expire) in [(1, 0), (2, 0), (3, 1), (5, 1), (6, 2), (10, 2)] {
        let before = toolbay::clock::now_ms();
        let wait_ms = store.balance(charge(1, amount, 10, Some(LONG))).await.wait_ms.unwrap();
        assert!((before..=toolbay::clock::now_ms()).contains(&(times[must_expire] + LONG - wait_ms)), "{amount}");
    }
    for never_or_now in [charge(1, 11, 10, Some(LONG)), charge(1, 1, 10, None), charge(1, 1, 11, Some(LONG))] {
        assert_eq!(store.balance(never_or_now).await, Balance { used: Amount(10), wait_ms: None });
    }
}

pub async fn another_window_counts_the_same_charges(store: TestStore) {
    for (key, window) in (0..).zip([Some(BRIEF), Some(LONG), None]) {
        store.spend(charge(key, 4, 9, window)).await;
        store.prune(LONG).await.unwrap();
        let used = [store.used(key, Some(BRIEF)).await, store.used(key, Some(LONG)).await, store.used(key, None).await];
        assert_eq!(used, [0, 4, 4]);
        store.spend(charge(key, 1, 5, Some(LONG))).await;
        assert_eq!(store.made(&[charge(key, 1, 5, Some(LONG))]).await, None);
    }
}

pub async fn a_refund_leaves_later_charges_whole(store: TestStore) {
    for (key, window) in (0..).zip(WINDOWS) {
        let of = |amount| charge(key, amount, 7, window);
        let times = [store.spend(of(1)).await, store.spend(of(2)).await, store.spend(of(4)).await];
        for (amount, time, left) in [(2, times[1], 5), (1, times[0], 4), (4, times[2], 0)] {
            store.refund([of(amount)].into(), vec![time]).await.unwrap();
            assert_eq!(store.used(key, window).await, left);
        }
        store.spend(of(7)).await;
    }

    let forgotten = store.spend(charge(9, 1, 9, Some(BRIEF))).await;
    store.prune(0).await.unwrap();
    store.spend(charge(9, 3, 9, Some(LONG))).await;
    store.refund([charge(9, 1, 9, Some(BRIEF))].into(), vec![forgotten]).await.unwrap();
    assert_eq!((store.used(9, Some(LONG)).await, store.used(9, None).await), (3, 3));
}

pub async fn pruning_spares_a_charge_that_counts(store: TestStore) {
    for _ in 0..3 {
        for (key, window) in (0..).zip(WINDOWS).chain([(9, Some(BRIEF))]) {
            store.spend(charge(key, 1, 9, window)).await;
        }
        store.prune(0).await.unwrap();
    }
    for (key, window) in (0..).zip(WINDOWS) {
        assert_eq!(store.used(key, window).await, 3);
    }
    assert_eq!(store.used(9, None).await, 0);
}

/// Half of the racers name the allowances in the other order.
pub async fn racing_charges_fill_each_allowance(store: TestStore) {
    let racers = (0..60).map(|number| {
        let mut charges = [charge(1, 3, 75, Some(LONG)), charge(2, 1, 99, None)];
        charges.rotate_left(number / 2 % 2);
        charges
    });
    let made = store.race(racers, async |store, charges| store.made(&charges).await).await;
    assert_eq!(made.iter().flatten().count(), 25);
    assert_eq!((store.used(1, Some(LONG)).await, store.used(2, None).await), (75, 25));
}
