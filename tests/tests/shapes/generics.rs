//! Generic functions, none of which needs to declare `Send + 'static`.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use springtide::async_task;

use crate::call_and_join;

#[test]
fn supports_type_parameters() {
    #[async_task]
    fn create_pair<A: Display, B>(a: A, b: B) -> (String, B)
    where
        B: Copy,
    {
        (a.to_string(), b)
    }
    assert_eq!(call_and_join(|| create_pair(1, 'b')), ("1".to_owned(), 'b'));
    assert_eq!(call_and_join(|| create_pair("a", 2)), ("a".to_owned(), 2));
}

#[test]
fn supports_explicit_generic_arguments() {
    #[async_task]
    async fn parse<T: FromStr, const N: usize>(text: &str) -> Result<T, T::Err> {
        text[..N].parse()
    }
    assert_eq!(call_and_join(|| parse::<u8, 2>("123")), Ok(12));
}

#[test]
fn supports_type_parameters_in_pointers_and_slices() {
    #[async_task]
    async fn format_values<T: Display + ?Sized, U: Display>(shared: Arc<T>, items: &[U]) -> String {
        std::future::ready(()).await;
        format!("{shared}{}", items[0])
    }
    assert_eq!(call_and_join(|| format_values(Arc::<str>::from("a"), &[1])), "a1");
}

#[test]
fn supports_impl_trait_arguments() {
    #[async_task]
    async fn format_values(
        a: impl Display,
        b: Arc<impl Display>,
        c: &[impl Display],
        d: &'static impl Display,
    ) -> String {
        std::future::ready(()).await;
        format!("{a}{b}{}{d}", c[0])
    }
    assert_eq!(call_and_join(|| format_values(1, Arc::new(2), &[3], &4)), "1234");
}

#[test]
fn supports_impl_trait_results() {
    #[async_task]
    fn iterate_indices(end: &str) -> impl Iterator<Item = impl Display> {
        0..end.len()
    }
    #[async_task]
    async fn parse_number(text: &str) -> Result<impl Display, std::num::ParseIntError> {
        let number: u8 = text.parse()?;
        Ok(number)
    }
    assert_eq!(call_and_join(|| iterate_indices("abc")).last().unwrap().to_string(), "2");
    assert_eq!(call_and_join(|| parse_number("7")).unwrap().to_string(), "7");
}

#[test]
fn supports_future_argument() {
    #[async_task]
    async fn await_future<F: Future>(future: F) -> F::Output {
        future.await
    }
    assert_eq!(call_and_join(|| await_future(async { 5 })), 5);
}

#[test]
fn retry_adds_clone_bound() {
    #[async_task(retry = 1)]
    fn format_values<T: Display>(a: T, b: impl Display) -> Result<String, String> {
        if a.to_string().is_empty() {
            return Err("empty".into());
        }
        Ok(format!("{a}{b}"))
    }
    assert_eq!(call_and_join(|| format_values(1, 2)).unwrap(), "12");
}
