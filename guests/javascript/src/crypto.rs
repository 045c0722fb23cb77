//! Randomness and digests.

use std::cell::RefCell;

use fastrand::Rng;
use rquickjs::{Object, Result};
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha384, Sha512};
use wasip2::random::random::{get_random_bytes, get_random_u64};

use crate::values::{Bytes, define};

thread_local! {
    /// Behind `Math.random`, and seeded on first use. QuickJS's own would be the same in every call.
    static GENERATOR: RefCell<Option<Rng>> = const { RefCell::new(None) };
}

pub fn define(native: &Object<'_>) -> Result<()> {
    define!(native, {
        "random": || GENERATOR.with_borrow_mut(|rng| rng.get_or_insert_with(|| Rng::with_seed(get_random_u64())).f64()),
        "randomBytes": |length: u32| Bytes(get_random_bytes(length.into())),
        "digest": digest,
    });
    Ok(())
}

pub fn forget_seed() {
    GENERATOR.take();
}

fn digest(algorithm: String, Bytes(data): Bytes) -> Option<Bytes> {
    Some(Bytes(match algorithm.as_str() {
        "SHA-1" => Sha1::digest(data).to_vec(),
        "SHA-256" => Sha256::digest(data).to_vec(),
        "SHA-384" => Sha384::digest(data).to_vec(),
        "SHA-512" => Sha512::digest(data).to_vec(),
        _ => return None,
    }))
}
