//! `loom` models of the shipped dispatcher, thread worker and call. A lost wake-up, or a worker
//! that never exits, fails a model as a deadlock.
//!
//! ```sh
//! SPRINGTIDE_LOOM=1 cargo test --package springtide --lib
//! ```

use std::panic::Location;
use std::sync::Arc;

use loom::sync::atomic::AtomicUsize;
use loom::sync::atomic::Ordering::SeqCst;
use loom::thread;

use super::{Dispatcher, Environment, Limits, OnFull, Pool};
use crate::report::Reason;
use crate::sync::spawn_model_thread;
use crate::task::{
    Blocking, Decorators, DisplayError, NotResult, Policy, Route, Services, TaskHandle, spawn,
};
use crate::time::Clock;

const PREEMPTION_BOUND: usize = 3;

#[derive(Clone)]
struct Model {
    dispatcher: Arc<Dispatcher>,
    route: Arc<Route>,
    report_count: Arc<AtomicUsize>,
}

impl Model {
    /// Explores `body`, and then checks that it has left no call or permit behind.
    fn check(pool: fn() -> Pool, body: fn(&Self)) {
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound.get_or_insert(PREEMPTION_BOUND);
        let run = move || {
            let model = Self::new(pool());
            body(&model);
            model.dispatcher.close();
            while model.dispatcher.count_admitted_if_idle(0).is_none() {
                thread::yield_now();
            }
            assert!(model.dispatcher.list_calls().is_empty());
            model.dispatcher.services.close();
        };
        builder.check(move || spawn_model_thread(run).join().unwrap());
    }

    fn new(pool: Pool) -> Self {
        let report_count = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&report_count);
        let handler = Arc::new(move |_: &_| _ = counter.fetch_add(1, SeqCst));
        let services = Services::new(Clock::new(None), None, Decorators::default(), Some(handler));
        let dispatcher =
            Dispatcher::new("pool", &pool.into(), &Environment::new(services)).unwrap();
        let route = Arc::new(dispatcher.create_route("function", Policy::default()));
        Self { dispatcher, route, report_count }
    }

    fn spawn<T: Send + 'static>(&self, body: impl FnOnce() -> T + Send + 'static) -> TaskHandle<T> {
        spawn(Arc::clone(&self.route), Location::caller(), Blocking(body), NotResult)
    }

    fn spawn_thread<T: Send + 'static>(&self, body: fn(&Self) -> T) -> thread::JoinHandle<T> {
        let model = self.clone();
        spawn_model_thread(move || body(&model))
    }
}

fn one_permit() -> Pool {
    Pool::new().max_size(1)
}

#[test]
fn concurrent_calls_all_run_within_the_limit() {
    Model::check(one_permit, |model| {
        let running_count = Arc::new(AtomicUsize::new(0));
        let body = move || {
            assert_eq!(running_count.fetch_add(1, SeqCst), 0);
            running_count.fetch_sub(1, SeqCst);
        };
        let (other_model, other_body) = (model.clone(), body.clone());
        let producer = spawn_model_thread(move || other_model.spawn(other_body));
        let first = model.spawn(body);
        for call in [first, producer.join().unwrap()] {
            call.join().unwrap();
        }
    });
}

#[test]
fn second_worker_is_notified_while_first_blocks() {
    Model::check(
        || Pool::new().max_size(2),
        |model| {
            let (sender, receiver) = loom::sync::mpsc::channel();
            let first = model.spawn(move || receiver.recv().unwrap());
            model.spawn(move || sender.send(7).unwrap()).ignore();
            assert_eq!(first.join().unwrap(), 7);
        },
    );
}

#[test]
fn call_that_races_close_runs_or_is_refused() {
    Model::check(one_permit, |model| {
        model.spawn(|| ()).join().unwrap();
        let closer = model.spawn_thread(|model| model.dispatcher.close());
        assert!(model.spawn(|| ()).join().err().is_none_or(|error| error.is_shutdown()));
        closer.join().unwrap();
    });
}

#[test]
fn cancel_decides_the_result_and_frees_the_permit() {
    Model::check(one_permit, |model| {
        let (first, second) = (model.spawn(|| 1), model.spawn(|| 2));
        let is_cancelled = first.cancel();
        assert_eq!(first.join().ok(), (!is_cancelled).then_some(1));
        assert_eq!(second.join().unwrap(), 2);
    });
}

#[test]
fn only_one_of_two_stops_succeeds() {
    Model::check(one_permit, |model| {
        let call = Arc::new(model.spawn(|| ()));
        let other = Arc::clone(&call);
        let shutdown = spawn_model_thread(move || other.stop(Reason::Shutdown));
        let stops = [call.cancel(), shutdown.join().unwrap()];
        let error = Arc::into_inner(call).unwrap().join().err();
        assert_eq!(error.map_or([false; 2], |it| [it.is_cancelled(), it.is_shutdown()]), stops);
    });
}

#[test]
fn failure_of_dropped_handle_is_reported_once() {
    Model::check(one_permit, |model| {
        let body = Blocking(|| Err::<(), _>("failure"));
        drop(spawn(Arc::clone(&model.route), Location::caller(), body, DisplayError));
        model.spawn(|| ()).join().unwrap();
        assert_eq!(model.report_count.load(SeqCst), 1);
    });
}

#[test]
fn callbacks_run_once_in_order_before_the_handle_resolves() {
    Model::check(one_permit, |model| {
        let count = Arc::new(AtomicUsize::new(0));
        let call = (0..2).fold(model.spawn(|| 7), |call, index| {
            let count = Arc::clone(&count);
            call.on_complete(move |_| assert_eq!(count.fetch_add(1, SeqCst), index))
        });
        assert_eq!(call.join().unwrap(), 7);
        assert_eq!((count.load(SeqCst), model.report_count.load(SeqCst)), (2, 0));
    });
}

#[test]
fn permit_is_transferred_to_joined_call() {
    Model::check(one_permit, |model| {
        let inner = model.clone();
        assert_eq!(model.spawn(move || inner.spawn(|| 7).join().unwrap()).join().unwrap(), 7);
    });
}

#[test]
fn displacement_resolves_every_call() {
    Model::check(
        || one_permit().queue_capacity(1).on_full(OnFull::DiscardOldest),
        |model| {
            let [first, second, third] = [(); 3].map(|()| model.spawn(|| ()));
            assert!(third.join().is_ok() && first.join().is_ok());
            assert!(second.join().err().is_none_or(|error| error.is_rejected()));
        },
    );
}

#[test]
fn resize_starts_a_queued_call() {
    Model::check(one_permit, |model| {
        let (sender, receiver) = loom::sync::mpsc::channel();
        let first = model.spawn(move || receiver.recv().unwrap());
        model.spawn(move || sender.send(7).unwrap()).ignore();
        let current = model.dispatcher.state.lock().limits;
        let limits = Limits { max_size: Some(2), ..current };
        assert!(model.dispatcher.replace_limits(current, limits).unwrap());
        assert_eq!(first.join().unwrap(), 7);
    });
}
