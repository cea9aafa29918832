//! Random operations, checked against the queue's invariants.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;

use fastrand::Rng;

use super::*;
use crate::executor::Limits;

#[derive(Clone, Debug, PartialEq)]
struct TestCall(u64, Kind, Rc<Cell<Position>>);

impl Entry for TestCall {
    fn id(&self) -> u64 {
        self.0
    }

    fn worker_kind(&self) -> Kind {
        self.1
    }

    fn get_priority(&self) -> i64 {
        [0, 0, 0, 1, -1][usize::try_from(self.0 % 5).unwrap()]
    }

    fn get_function_index(&self) -> FunctionIndex {
        [None, Some(0), Some(2)][usize::try_from(self.0 % 3).unwrap()]
    }

    fn get_position(&self) -> Position {
        self.2.get()
    }

    fn set_position(&self, position: Position) {
        self.2.set(position);
    }
}

fn create_bounds(random: &mut Rng, is_sized: bool) -> Bounds {
    let max_size = is_sized.then(|| random.usize(1..5));
    let core_size = max_size.map(|max| random.usize(1..=max));
    let queue_capacity = Some(random.usize(..6));
    Limits { core_size, max_size, queue_capacity, keep_alive: None }.to_bounds([3, 2]).unwrap()
}

fn assert_invariants(queue: &RunQueue<TestCall>, unfinished: &BTreeSet<u64>) {
    let mut ids: Vec<_> = queue.iter_waiting().chain(queue.iter_holders()).map(Entry::id).collect();
    ids.sort_unstable();
    assert!(ids.iter().eq(unfinished), "each unfinished call is in the queue once");
    for function in [None, Some(0), Some(1), Some(2)] {
        let is_match = |call: &&TestCall| call.get_function_index() == function;
        let parked_count = queue.parked.iter().filter(is_match).count();
        let queued_count = queue.iter_waiting().filter(is_match).count() - parked_count;
        assert_eq!(queue.count_waiting_for(function), (queued_count, parked_count));
    }
    for kind in Kind::ALL {
        let holders = queue.holders.iter().map(|(_, it)| it).filter(|it| it.kind == kind);
        assert_eq!(holders.filter(|it| it.is_active()).count(), queue.lanes[kind].active_count);
        assert!(!(queue.has_waiting(kind) && queue.has_free_permit(kind)));
    }
}

#[test]
fn loses_no_call_and_leaves_no_permit_unused() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let mut queue = RunQueue::new(create_bounds(&mut random, seed % 2 == 0));
        let (mut calls, mut running, mut unfinished) = (Vec::new(), Vec::new(), BTreeSet::new());
        for id in 0..400 {
            let kind = random.choice(Kind::ALL).unwrap();
            let recent: Option<TestCall> = random.choice(calls.iter().rev().take(10)).cloned();
            match (random.u8(..23), recent) {
                (0..6, _) => {
                    let call = TestCall(id, kind, Rc::new(Position::Holding { index: 0 }.into()));
                    let when_full = match random.u8(..3) {
                        0 => WhenFull::Reject,
                        1 => WhenFull::DisplaceOldest,
                        _ => WhenFull::Wait(oneshot::channel().0),
                    };
                    let (active_count, limit) = (queue.count_active(), queue.bounds.max);
                    let admission = match random.u8(..4) {
                        0 => queue.park(&call, Some(when_full)),
                        _ => queue.admit(&call, when_full),
                    };
                    match admission {
                        Admission::Admitted => {}
                        Admission::Displaced(oldest) => assert!(unfinished.remove(&oldest.0)),
                        Admission::Full | Admission::Closed => continue,
                    }
                    assert!(queue.count_active() <= limit.max(active_count), "{seed}");
                    unfinished.insert(id);
                    calls.push(call);
                }
                (6..11, _) => running.extend(queue.pop(kind)),
                (11..15, _) if !running.is_empty() => {
                    let (call, permit) = running.swap_remove(random.usize(..running.len()));
                    assert_eq!(queue.release(permit), call);
                    unfinished.remove(&call.0);
                }
                (15, Some(call)) => {
                    queue.withdraw(&call);
                    if running.iter().all(|(running, _)| *running != call) {
                        unfinished.remove(&call.0);
                    }
                }
                (16..19, Some(call)) if !running.is_empty() => {
                    let waiter = running[random.usize(..running.len())].0.clone();
                    let active_count = queue.count_active();
                    queue.transfer_permit(&call, &[waiter]);
                    assert_eq!(queue.count_active(), active_count, "a transfer adds no permit");
                }
                (19, _) => queue.resize(create_bounds(&mut random, true)),
                (22, _) if id % 8 == 0 => {
                    assert!(queue.drain(kind).iter().all(|call| unfinished.remove(&call.0)));
                }
                (20.., Some(call)) => _ = queue.unpark(&call),
                _ => {}
            }
            assert_invariants(&queue, &unfinished);
        }
        for call in &calls {
            queue.unpark(call);
        }
        while let Some((_, permit)) =
            running.pop().or_else(|| Kind::ALL.into_iter().find_map(|kind| queue.pop(kind)))
        {
            unfinished.remove(&queue.release(permit).0);
        }
        assert!(unfinished.is_empty() && queue.producers.is_empty(), "{seed}");
    }
}
