//! Finds the running calls that wait for each other through a limit. It does no I/O.
//!
//! A waiter depends on every call that it awaits. A call that is held back by a limit depends on
//! the running calls with its key, and can start when any one of them ends.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::store::waits::{LinkedCall, RecordedWait, Wait};

/// What a wait cannot end without. A running call holds the three that describe it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Resource<'a> {
    /// The result of the running call with this id.
    Result(&'a str),
    /// One of the `max_concurrency` permits of a key.
    Permit { scope: &'a str, key: &'a [u8], max_concurrency: u32 },
    /// The end of the previous run with a `debounce` key.
    DebounceKey { function_name: &'a str, key: &'a [u8] },
}

/// Waits of one call that have to fail, so that the other calls of a cycle continue.
#[derive(Debug)]
pub(super) struct Deadlock<'a> {
    pub(super) waiter: &'a LinkedCall,
    pub(super) resource: Resource<'a>,
    pub(super) waits: Vec<&'a Wait>,
}

struct Waiter<'a> {
    call: &'a LinkedCall,
    held: Vec<Resource<'a>>,
    /// In order of the awaited id.
    required: Vec<(&'a Wait, Resource<'a>)>,
}

/// The `max_concurrency` of each scope that has one.
pub(super) type ConcurrencyLimits<'a> = HashMap<&'a str, u32>;

/// Returns one waiter of each cycle. Every replica selects the same one.
pub(super) fn find_deadlocks<'a>(
    waits: &'a [RecordedWait],
    calls: &'a [LinkedCall],
    limits: &ConcurrencyLimits<'_>,
) -> Vec<Deadlock<'a>> {
    let mut waiters = collect_waiters(waits, calls, limits);
    let last_holders = retain_deadlocked(&mut waiters);
    let find_dependency = |id: &str| {
        let mut resources = waiters[id].required.iter().map(|&(_, resource)| resource);
        let dependency = resources.find_map(|it| Some((it, *last_holders.get(&it)?)));
        dependency.expect("a deadlocked waiter requires an exhausted resource")
    };

    let (mut visited, mut deadlocks) = (BTreeSet::new(), Vec::new());
    for mut id in waiters.keys().copied() {
        let mut path = Vec::new();
        while visited.insert(id) {
            let (resource, holder_id) = find_dependency(id);
            path.push((id, resource));
            id = holder_id;
        }
        // The calls before the cycle only wait for it, and continue when it is broken.
        let cycle = path.into_iter().skip_while(|&(waiter_id, _)| waiter_id != id);
        let selected = cycle.max_by_key(|&(id, it)| (!matches!(it, Resource::Result(_)), id));
        deadlocks.extend(selected.map(|(id, resource)| {
            let Waiter { call, required, .. } = &waiters[id];
            let waits = required.iter().filter(|it| it.1 == resource).map(|it| it.0).collect();
            Deadlock { waiter: call, resource, waits }
        }));
    }
    deadlocks
}

fn collect_waiters<'a>(
    waits: &'a [RecordedWait],
    calls: &'a [LinkedCall],
    limits: &ConcurrencyLimits<'_>,
) -> BTreeMap<&'a str, Waiter<'a>> {
    let calls: HashMap<_, _> = calls.iter().map(|call| (&*call.id, call)).collect();
    let get_key = |call: &'a LinkedCall| call.limit_key.as_deref().unwrap_or_default();
    let find_permit = |call: &'a LinkedCall| {
        let scope = call.limit_scope.as_deref()?;
        Some(Resource::Permit { scope, key: get_key(call), max_concurrency: *limits.get(scope)? })
    };
    let get_debounce_key = |call: &'a LinkedCall| Resource::DebounceKey {
        function_name: &call.function_name,
        key: get_key(call),
    };

    let mut waiters = BTreeMap::new();
    for RecordedWait { replica_id, wait } in waits {
        let call = calls.get(&*wait.waiter_id).copied();
        let call = call.filter(|call| call.claimed_by.as_ref() == Some(replica_id));
        let Some((call, &awaited)) = call.zip(calls.get(&*wait.awaited_id)) else { continue };
        let waiter = waiters.entry(&*call.id).or_insert_with(|| {
            let mut held = vec![Resource::Result(&call.id), get_debounce_key(call)];
            held.extend(find_permit(call));
            Waiter { call, held, required: Vec::new() }
        });
        let required = [
            awaited.claimed_by.is_some().then_some(Resource::Result(&awaited.id)),
            find_permit(awaited).filter(|_| awaited.is_blocked),
            awaited.is_debouncing.then(|| get_debounce_key(awaited)),
        ];
        waiter.required.extend(required.into_iter().flatten().map(|resource| (wait, resource)));
    }
    for waiter in waiters.values_mut() {
        waiter.required.sort_by_key(|&(wait, _)| wait);
    }
    waiters
}

/// Removes the waiters that can finish. Returns the resources that the others exhaust, each with
/// the highest id among its holders.
fn retain_deadlocked<'a>(
    waiters: &mut BTreeMap<&'a str, Waiter<'a>>,
) -> HashMap<Resource<'a>, &'a str> {
    let mut holders = HashMap::<_, BTreeSet<_>>::new();
    let mut dependents = HashMap::<_, HashSet<_>>::new();
    for (&id, waiter) in &*waiters {
        for &resource in &waiter.held {
            holders.entry(resource).or_default().insert(id);
        }
        for &(_, resource) in &waiter.required {
            dependents.entry(resource).or_default().insert(id);
        }
    }
    holders.retain(|resource, ids| resource.is_exhausted_by(ids.len()));

    let mut unchecked_ids: Vec<_> = waiters.keys().copied().collect();
    while let Some(id) = unchecked_ids.pop() {
        let can_finish =
            |it: &Waiter<'_>| it.required.iter().all(|(_, it)| !holders.contains_key(it));
        if !waiters.get(id).is_some_and(can_finish) {
            continue;
        }
        for resource in waiters.remove(id).into_iter().flat_map(|waiter| waiter.held) {
            let Some(ids) = holders.get_mut(&resource) else { continue };
            ids.remove(id);
            if !resource.is_exhausted_by(ids.len()) {
                holders.remove(&resource);
                unchecked_ids.extend(dependents.remove(&resource).unwrap_or_default());
            }
        }
    }
    holders.into_iter().filter_map(|(resource, ids)| Some((resource, *ids.last()?))).collect()
}

impl Resource<'_> {
    fn is_exhausted_by(self, holder_count: usize) -> bool {
        match self {
            Self::Permit { max_concurrency, .. } => holder_count >= max_concurrency as usize,
            Self::Result(_) | Self::DebounceKey { .. } => holder_count > 0,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each wait is two ids. An id is a key and a number; an upper-case key means that the call
    /// is running, on a replica of its own. Returns the waits that fail.
    fn list_failed_waits(max_concurrency: u32, waits: &[(&str, &str)]) -> Vec<String> {
        let create_call = |id: &str| {
            let is_running = id.starts_with(char::is_uppercase);
            LinkedCall {
                id: id.into(),
                claimed_by: is_running.then(|| id.into()),
                limit_scope: Some("scope".into()),
                limit_key: Some(id[..1].to_lowercase().into()),
                is_blocked: !is_running,
                ..LinkedCall::default()
            }
        };
        let create_wait = |&(waiter_id, awaited_id): &(&str, &str)| RecordedWait {
            replica_id: waiter_id.into(),
            wait: Wait { waiter_id: waiter_id.into(), awaited_id: awaited_id.into() },
        };
        let calls: Vec<_> = waits.iter().flat_map(|it| [it.0, it.1]).map(create_call).collect();
        let waits: Vec<_> = waits.iter().map(create_wait).collect();
        let deadlocks = find_deadlocks(&waits, &calls, &[("scope", max_concurrency)].into());
        let failed = deadlocks.iter().flat_map(|deadlock| &deadlock.waits);
        failed.map(|wait| format!("{}>{}", wait.waiter_id, wait.awaited_id)).collect()
    }

    #[test]
    fn fails_one_waiter_once_all_permits_wait() {
        let waits = [("A1", "a3"), ("A2", "a4"), ("A2", "a5"), ("A2", "b1")];
        assert!(list_failed_waits(3, &waits).is_empty());
        assert_eq!(list_failed_waits(2, &waits), ["A2>a4", "A2>a5"]);
    }

    #[test]
    fn follows_chains_and_other_keys() {
        assert_eq!(list_failed_waits(1, &[("Z1", "B1"), ("B1", "z2")]), ["B1>z2"]);
        assert_eq!(list_failed_waits(1, &[("A1", "b2"), ("B1", "a2")]), ["B1>a2"]);
        assert!(list_failed_waits(1, &[("A1", "b2"), ("B1", "c2"), ("C1", "D1")]).is_empty());
    }

    #[test]
    fn breaks_each_cycle_and_spares_the_calls_outside() {
        let waits = [("A1", "b3"), ("B1", "b2"), ("C1", "c2"), ("D1", "C1")];
        assert_eq!(list_failed_waits(1, &waits), ["B1>b2", "C1>c2"]);
    }
}
