//! Patterns, and when arguments are dropped.

use std::sync::Mutex;
use std::sync::mpsc::{Sender, channel};

use springtide::async_task;

use crate::{call_and_join, get_thread_name};

struct Guard(&'static str, Sender<&'static str>);

impl Drop for Guard {
    fn drop(&mut self) {
        self.1.send(self.0).unwrap();
    }
}

#[test]
fn runs_blocking_and_async_functions_on_named_executor() {
    #[async_task("named")]
    fn blocking() -> String {
        get_thread_name()
    }
    #[async_task("named")]
    async fn asynchronous() -> String {
        get_thread_name()
    }
    assert!(call_and_join(blocking).starts_with("named-"));
    assert!(call_and_join(asynchronous).starts_with("named-"));
}

#[test]
fn binds_patterns_like_plain_function() {
    struct Point {
        x: u32,
        y: u32,
    }
    #[async_task]
    fn sum((a, b): (u32, u32), Point { x, y }: Point, all @ [first, ..]: [u32; 2]) -> u32 {
        a + b + x + y + first + all[1]
    }
    assert_eq!(call_and_join(|| sum((1, 2), Point { x: 4, y: 8 }, [16, 32])), 63);
}

#[test]
fn allows_mutating_mut_arguments() {
    #[async_task]
    async fn push(mut items: Vec<u8>, (mut item,): (u8,)) -> Vec<u8> {
        item += 1;
        items.push(item);
        items
    }
    assert_eq!(call_and_join(|| push(vec![1], (1,))), [1, 2]);
}

#[test]
fn drops_unused_arguments_after_body_in_reverse_order() {
    #[async_task]
    fn blocking(_: Guard, _named: Guard, (_, log): (Guard, Sender<&'static str>)) {
        log.send("body").unwrap();
    }
    #[async_task]
    async fn asynchronous(_: Guard, _named: Guard, (_, log): (Guard, Sender<&'static str>)) {
        log.send("body").unwrap();
    }
    for task in [blocking, asynchronous] {
        let (log, events) = channel();
        let guard = |name| Guard(name, log.clone());
        call_and_join(|| task(guard("first"), guard("second"), (guard("third"), log.clone())));
        assert_eq!(events.try_iter().collect::<Vec<_>>(), ["body", "third", "second", "first"]);
    }
}

#[test]
fn drops_self_after_body() {
    struct Holder {
        _guard: Guard,
        log: Sender<&'static str>,
    }
    impl Holder {
        #[async_task]
        fn blocking(self) {
            self.log.send("body").unwrap();
        }
        #[async_task]
        async fn asynchronous(self) {
            self.log.send("body").unwrap();
        }
    }
    for task in [Holder::blocking, Holder::asynchronous] {
        let (log, events) = channel();
        call_and_join(|| task(Holder { _guard: Guard("guard", log.clone()), log }));
        assert_eq!(events.try_iter().collect::<Vec<_>>(), ["body", "guard"]);
    }
}

#[test]
fn last_expression_can_borrow_argument() {
    #[async_task]
    fn count_items(items: Mutex<Vec<u8>>) -> usize {
        items.lock().unwrap().len()
    }
    assert_eq!(call_and_join(|| count_items(Mutex::new(vec![0; 3]))), 3);
}

#[test]
fn supports_cfg_on_arguments() {
    #[async_task]
    fn measure_enabled(
        #[cfg(false)] disabled: Missing,
        #[cfg(true)] enabled: &str,
        #[expect(unused_variables)] unused: u8,
    ) -> usize {
        enabled.len()
    }
    assert_eq!(call_and_join(|| measure_enabled("abc", 0)), 3);
}

#[test]
fn passes_original_arguments_to_each_attempt() {
    #[async_task(retry = 2, backoff = 1)]
    fn blocking(mut text: String, suffix: &str, log: Sender<String>) -> Result<(), &'static str> {
        text.push_str(suffix);
        log.send(text).unwrap();
        Err("again")
    }
    #[async_task(retry = 2, backoff = 1)]
    async fn asynchronous(
        mut text: String,
        suffix: &str,
        log: Sender<String>,
    ) -> Result<(), &'static str> {
        text.push_str(suffix);
        log.send(text).unwrap();
        Err("again")
    }
    for task in [blocking, asynchronous] {
        let (log, attempts) = channel();
        assert_eq!(call_and_join(|| task("a".into(), "b", log)), Err("again"));
        assert_eq!(attempts.try_iter().collect::<Vec<_>>(), ["ab"; 3]);
    }
}
