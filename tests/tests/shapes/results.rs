//! Return types and control flow.

use std::error::Error;
use std::fmt::Display;

use springtide::async_task;

use crate::{call_and_join, start_runtime};

#[test]
fn supports_question_mark_and_early_return() {
    type Fallible<T> = Result<T, Box<dyn Error + Send + Sync>>;
    #[async_task]
    fn blocking(text: &str) -> Fallible<u8> {
        if text.is_empty() {
            return Err("empty".into());
        }
        Ok(text.parse()?)
    }
    #[async_task]
    async fn asynchronous(text: &str) -> Fallible<u8> {
        if text.is_empty() {
            return Err("empty".into());
        }
        Ok(text.parse()?)
    }
    for task in [blocking, asynchronous] {
        assert_eq!(call_and_join(|| task("7")).unwrap(), 7);
        assert_eq!(call_and_join(|| task("")).unwrap_err().to_string(), "empty");
        assert!(call_and_join(|| task("x")).unwrap_err().is::<std::num::ParseIntError>());
    }
}

#[test]
fn coerces_results_to_trait_object() {
    #[async_task]
    fn blocking(choice: u8) -> Box<dyn Display + Send> {
        match choice {
            0 => return Box::new("early"),
            1 => std::hint::black_box(()),
            _ => return Box::new(2.5),
        }
        Box::new(1)
    }
    #[async_task]
    async fn asynchronous(choice: u8) -> Box<dyn Display + Send> {
        if choice == 0 {
            return Box::new("early");
        }
        if choice == 1 { Box::new(1) } else { Box::new(2.5) }
    }
    for task in [blocking, asynchronous] {
        let formatted = [0, 1, 2].map(|choice| call_and_join(|| task(choice)).to_string());
        assert_eq!(formatted, ["early", "1", "2.5"]);
    }
}

#[test]
fn recursion_needs_no_box() {
    #[async_task]
    fn blocking(n: u64) -> u64 {
        if n == 0 { 1 } else { n * blocking(n - 1).join().unwrap() }
    }
    #[async_task]
    async fn asynchronous(n: u64) -> u64 {
        if n == 0 { 1 } else { n * asynchronous(n - 1).await.unwrap() }
    }
    assert_eq!(call_and_join(|| blocking(5)), 120);
    assert_eq!(call_and_join(|| asynchronous(5)), 120);
}

#[test]
fn supports_diverging_body() {
    #[async_task]
    fn never() -> ! {
        panic!("expected")
    }
    #[async_task]
    async fn unfinished() -> u8 {
        unimplemented!()
    }
    start_runtime();
    assert!(never().join().unwrap_err().is_panic());
    assert!(unfinished().join().unwrap_err().is_panic());
}

#[test]
fn errors_contain_function_name() {
    #[async_task]
    fn r#match() {
        panic!("expected");
    }
    #[async_task(name = "mail.send")]
    fn renamed() {
        panic!("expected");
    }
    start_runtime();
    let raw = r#match().join().unwrap_err().to_string();
    assert!(raw.contains("match") && !raw.contains("r#"), "{raw}");
    assert!(renamed().join().unwrap_err().to_string().contains("mail.send"));
}
