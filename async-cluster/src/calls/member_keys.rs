//! Gives unique keys to the members that a running member adds, so that a repeated attempt does not
//! add them again.
//!
//! A key depends on the call's content, not on its position, so an attempt that adds other calls,
//! or the same ones in another order, loses none.

use sha2::{Digest, Sha256};
use springtide::cluster::backend::{Arguments, BatchTarget, NewBatch};

use super::consumer::Consumer;
use crate::arguments::encode_object;

/// Leaves the application's own keys as they are.
pub(crate) fn assign_member_keys(consumer: &Consumer, batch: &mut NewBatch) {
    let BatchTarget::Existing { member_id } = &batch.target else { return };
    let calls = batch.members.iter_mut().filter(|call| call.key.is_none());
    let calls: Vec<_> =
        calls.map(|call| (hash_call(call.function, &call.arguments), call)).collect();

    let mut claims = consumer.claims.lock();
    let Some(attempt) = claims.attempts.get_mut(member_id) else { return };
    for (hash, call) in calls {
        // Equal calls of one attempt are all added.
        let count = attempt.added_member_counts.entry(hash).or_default();
        *count += 1;
        call.key = Some(format!("{member_id}/{hash:016x}/{count}"));
    }
}

/// The first 64 bits of the SHA-256 of the name, a NUL and the stored arguments. The keys are
/// stored, so every build has to compute the same value.
fn hash_call(function_name: &str, arguments: &Arguments) -> u64 {
    let digest = Sha256::digest(format!("{function_name}\0{}", encode_object(arguments)));
    u64::from_be_bytes(std::array::from_fn(|index| digest[index]))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The value is from `printf 'import_row\0{"name":"a","row":7}' | sha256sum`.
    #[test]
    fn hash_is_stable() {
        let arguments = [("row".into(), "7".into()), ("name".into(), r#""a""#.into())].into();
        assert_eq!(hash_call("import_row", &arguments), 0x9d76_88b1_cfad_5ec3);
    }
}
