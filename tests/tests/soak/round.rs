//! One runtime's life cycle: many producers, a controller, and a shutdown at a random time.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use springtide::trigger::{FixedDelay, FixedRate, TriggerContext};
use springtide::{
    CancelToken, CustomExecutor, Executor, ExecutorSpec, Handle, Inline, JobOptions, Limits,
    OnFull, Pool, Runtime, Task, TaskHandle, ThreadPerCall, TokioRuntime, async_task,
    wait_for_room_blocking,
};
use springtide_tests::{Gauge, get_thread_name};

use crate::counters::{Argument, Counters, panic_intentionally};

const PRODUCER_COUNT: u32 = 6;
const CALLS_PER_PRODUCER: u32 = 2500;
const MAX_CONCURRENCY: usize = 4;
const MILLISECOND: Duration = Duration::from_millis(1);
const POLICIES: [OnFull; 4] =
    [OnFull::Reject, OnFull::CallerRuns, OnFull::Discard, OnFull::DiscardOldest];

struct Round {
    runtime: Handle,
    counters: Arc<Counters>,
    /// Each executor with a gauge of its running calls.
    executors: Vec<(Executor, Gauge)>,
    call_count: AtomicU32,
}

/// Returns the number of calls made.
pub(crate) fn run(random: &mut Rng) -> u64 {
    let tokio = tokio::runtime::Builder::new_multi_thread().enable_all().build().unwrap();
    let counters = Arc::new(Counters::default());
    let runtime = start(random, &counters, tokio.handle());
    let executors =
        runtime.executors().into_iter().filter(|executor| executor.name().starts_with('#'));
    let executors = executors.map(|executor| (executor, Gauge::default())).collect();
    let round =
        Round { runtime: runtime.handle(), counters, executors, call_count: AtomicU32::new(0) };

    let shut_down_at = random
        .u32(PRODUCER_COUNT * CALLS_PER_PRODUCER * 9 / 10..=PRODUCER_COUNT * CALLS_PER_PRODUCER);
    let overlap = thread::scope(|scope| {
        for _ in 0..PRODUCER_COUNT {
            let (round, mut random) = (&round, random.fork());
            let producer = thread::Builder::new().name("producer".into());
            producer.spawn_scoped(scope, move || round.produce_calls(&mut random)).unwrap();
        }
        let overlap = round.control_runtime(&mut random.fork(), shut_down_at);
        runtime.shutdown_blocking();
        overlap
    });

    round.counters.wait_until_balanced();
    assert!(overlap.peak() <= 1, "a job overlapped itself");
    for (executor, running_calls) in &round.executors {
        assert!(
            running_calls.peak() <= MAX_CONCURRENCY,
            "{executor:?} ran {} calls concurrently",
            running_calls.peak()
        );
        assert_eq!(executor.stats().queued, 0, "{executor:?}");
    }
    round.call_count.into_inner().into()
}

fn start(random: &mut Rng, counters: &Arc<Counters>, tokio: &tokio::runtime::Handle) -> Runtime {
    let counters = Arc::clone(counters);
    let mut builder = springtide_tests::builder()
        .executor("pool", Pool::new().max_size(2).queue_capacity(50))
        .executor("#inline", Inline)
        .shutdown_grace(MILLISECOND * [0, 2, 60_000][random.usize(..3)])
        .on_error(move |failure| {
            if failure.function() == "unobserved" {
                counters.reports.record_event();
            }
            // The default handler takes over, and writes, so this is rare.
            if fastrand::u32(..5000) == 0 {
                panic_intentionally();
            }
        });
    for policy in POLICIES {
        let (queue, tokio) = ([0, 1, 8, 1000][random.usize(..4)], tokio.clone());
        let own_tokio = tokio.clone();
        let lossy_executor = move |task: Task| match (fastrand::u8(..50), task.is_async()) {
            (0, _) => drop(task),
            (_, true) => drop(own_tokio.spawn(task.into_future())),
            (_, false) => drop(own_tokio.spawn_blocking(|| task.run())),
        };
        let kinds: [ExecutorSpec; 5] = [
            Pool::new()
                .max_size(MAX_CONCURRENCY)
                .queue_capacity(queue)
                .keep_alive(MILLISECOND)
                .on_full(policy)
                .into(),
            Pool::new()
                .core_size(1)
                .max_size(MAX_CONCURRENCY)
                .queue_capacity(queue)
                .on_full(policy)
                .into(),
            ThreadPerCall::new()
                .max_size(MAX_CONCURRENCY)
                .queue_capacity(queue)
                .on_full(policy)
                .into(),
            TokioRuntime::new(tokio)
                .max_size(MAX_CONCURRENCY)
                .queue_capacity(queue)
                .on_full(policy)
                .into(),
            CustomExecutor::new(lossy_executor)
                .max_size(MAX_CONCURRENCY)
                .queue_capacity(queue)
                .on_full(policy)
                .into(),
        ];
        for (number, kind) in kinds.into_iter().enumerate() {
            builder = builder.executor(format!("#{number} {policy:?}"), kind);
        }
    }
    builder.start().unwrap()
}

type Outcome = Result<(), &'static str>;

#[async_task("pool", retry = 2, backoff = "0ms", timeout = "1ms")]
fn fail_randomly(_: Argument) -> Outcome {
    if fastrand::bool() { Err("flaky") } else { Ok(()) }
}

impl Round {
    fn produce_calls(&self, random: &mut Rng) {
        let mut waiting = Vec::new();
        for _ in 0..CALLS_PER_PRODUCER {
            self.call_count.fetch_add(1, SeqCst);
            let call = match random.u8(..20) {
                0 => wait_for_room_blocking(|| self.spawn_call(random)),
                // Once the runtime is gone this would be written to standard error.
                1 if !self.runtime.is_shutting_down() => {
                    fail_randomly(Argument::new(&self.counters, false)).on_complete(|_| ())
                }
                2 => {
                    self.spawn_unobserved_failure(random);
                    continue;
                }
                _ => self.spawn_call(random),
            };
            if random.u8(..10) == 0 {
                call.cancel();
            }
            match random.u8(..10) {
                0 => drop(call.join()),
                1..5 => waiting.push(call),
                _ => self.add_callback(call, random.u8(..50) == 0),
            }
            if waiting.len() > random.usize(..200) {
                waiting.drain(..).for_each(|call| drop(call.join()));
            }
        }
        waiting.drain(..).for_each(|call| drop(call.join()));
    }

    fn choose_executor(&self, random: &mut Rng) -> (Executor, Gauge) {
        let (executor, running_calls) = &self.executors[random.usize(..self.executors.len())];
        let has_timeout = random.u8(..10) == 0;
        let executor = if has_timeout {
            executor.with_timeout(Duration::from_micros(random.u64(..500)))
        } else {
            executor.clone()
        };
        // An inline executor has no limit.
        (
            executor.clone(),
            if executor.name() == "#inline" { Gauge::default() } else { running_calls.clone() },
        )
    }

    fn spawn_call(&self, random: &mut Rng) -> TaskHandle<Outcome> {
        let ((executor, running_calls), choice) = (self.choose_executor(random), random.u8(..40));
        let argument = Argument::new(&self.counters, random.u8(..200) == 0);
        let same_executor = executor.clone();
        let finish = move || match choice {
            0 => panic_intentionally(),
            1 => Err("failed"),
            _ => Ok(()),
        };
        if random.bool() {
            return executor.try_spawn(async move {
                let (_argument, guard) = (argument, running_calls.enter());
                match choice {
                    2 => tokio::time::sleep(MILLISECOND).await,
                    3 => drop((drop(guard), same_executor.spawn(async {}).await)),
                    4..12 => tokio::task::yield_now().await,
                    _ => {}
                }
                finish()
            });
        }
        executor.try_spawn_blocking(move || {
            // A call that runs on its caller holds no permit.
            let (_argument, guard) =
                (argument, (get_thread_name() != "producer").then(|| running_calls.enter()));
            match choice {
                2 => drop(CancelToken::current().sleep(MILLISECOND / 10).then_some(guard)),
                3 => drop((drop(guard), same_executor.spawn_blocking(|| ()).join())),
                _ => {}
            }
            finish()
        })
    }

    /// Shutdown drops the handler, so only calls made well before it are expected to be reported.
    fn spawn_unobserved_failure(&self, random: &mut Rng) {
        if self.call_count.load(SeqCst) < PRODUCER_COUNT * CALLS_PER_PRODUCER / 2 {
            self.counters.reports.expect_event();
            self.choose_executor(random)
                .0
                .with_function_name("unobserved")
                .try_spawn_blocking(|| Err::<(), _>("unobserved"));
        }
    }

    fn add_callback(&self, call: TaskHandle<Outcome>, should_panic: bool) {
        let counters = Arc::clone(&self.counters);
        counters.callbacks.expect_event();
        call.on_complete(move |_| {
            counters.callbacks.record_event();
            if should_panic {
                panic_intentionally();
            }
        });
    }

    /// Resizes executors and controls a job until `until` calls have been made.
    fn control_runtime(&self, random: &mut Rng, until: u32) -> Gauge {
        let options = JobOptions::new()
            .executor("pool")
            .timeout(2 * MILLISECOND)
            .retry(1)
            .backoff(MILLISECOND);
        let (scheduler, overlap) =
            (self.runtime.scheduler().with_options(options).unwrap(), Gauge::default());
        let running = overlap.clone();
        let body = move |_| {
            let _running = running.enter();
            thread::sleep(MILLISECOND * fastrand::u32(..4));
            if fastrand::u8(..10) == 0 {
                panic_intentionally()
            }
        };
        let job = scheduler.schedule_blocking("job", FixedDelay::new(MILLISECOND), body).unwrap();
        let erratic = |context: &TriggerContext| {
            if context.last_planned().is_some() && fastrand::u8(..5) == 0 {
                panic_intentionally()
            } else {
                Some(context.now() + MILLISECOND)
            }
        };
        while self.call_count.load(SeqCst) < until {
            let limits = Limits {
                max_size: Some(random.usize(1..=MAX_CONCURRENCY)),
                queue_capacity: random.bool().then(|| random.usize(..100)),
                ..Limits::default()
            };
            // The inline executor returns an error, and so does a job whose trigger has panicked.
            let _ = self.choose_executor(random).0.resize(limits);
            let _ = match random.u8(..30) {
                0 => job.reschedule(FixedRate::new(5 * MILLISECOND)),
                1 => job.reschedule(FixedDelay::new(MILLISECOND)),
                2 => scheduler.schedule("erratic", erratic, |_| async {}).map(drop),
                3 => job.run_now(),
                4 => {
                    job.pause();
                    Ok(())
                }
                _ => {
                    job.resume();
                    Ok(())
                }
            };
            thread::sleep(MILLISECOND / 2);
        }
        overlap
    }
}
