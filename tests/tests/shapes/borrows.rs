//! Borrows that are copied into the task, and those that pass through.

use std::ffi::{CStr, OsStr};
use std::path::Path;
use std::sync::mpsc::{Receiver, channel};

use springtide::async_task;

use crate::{call_and_join, start_runtime};

#[test]
fn copy_outlives_borrowed_value() {
    #[async_task]
    fn echo(text: &str, start_receiver: Receiver<()>) -> String {
        start_receiver.recv().unwrap();
        text.to_owned()
    }
    start_runtime();
    let (start_sender, start_receiver) = channel();
    let mut text = String::from("before");
    let handle = echo(&text, start_receiver);
    text.replace_range(.., "after!");
    start_sender.send(()).unwrap();
    assert_eq!(handle.join().unwrap(), "before");
}

#[test]
fn body_receives_declared_types() {
    #[async_task]
    async fn describe(
        path: &Path,
        os: &OsStr,
        c: &CStr,
        slice: &[String],
        array: &[u8; 32],
    ) -> String {
        let _: (&Path, &OsStr, &CStr, &[String], &[u8; 32]) = (path, os, c, slice, array);
        std::future::ready(()).await;
        format!("{} {} {c:?} {slice:?} {}", path.display(), os.display(), array[31])
    }
    let text =
        call_and_join(|| describe(Path::new("p"), OsStr::new("o"), c"c", &["s".into()], &[9; 32]));
    assert_eq!(text, r#"p o "c" ["s"] 9"#);
}

#[test]
fn copies_optional_borrows() {
    #[async_task]
    fn sum_lengths(text: Option<&str>, bytes: Option<&[u8]>) -> usize {
        text.map_or(0, str::len) + bytes.map_or(0, <[u8]>::len)
    }
    assert_eq!(call_and_join(|| sum_lengths(Some(&String::from("ab")), None)), 2);
    assert_eq!(call_and_join(|| sum_lengths(None, Some(&[0; 3]))), 3);
}

#[test]
fn copies_borrows_with_named_lifetimes() {
    #[async_task]
    fn select_longer<'a>(left: &'a str, right: &'a str) -> String {
        std::cmp::max_by_key(left, right, |text| text.len()).to_owned()
    }
    assert_eq!(call_and_join(|| select_longer(&String::from("a"), "bc")), "bc");
}

#[test]
fn passes_static_borrows_without_copying() {
    struct Settings(u8);
    static SETTINGS: Settings = Settings(1);
    static TEXT: &str = "text";

    #[async_task]
    fn return_arguments(text: &'static str, settings: &'static Settings) -> (&'static str, u8) {
        (text, settings.0)
    }
    let (text, setting) = call_and_join(|| return_arguments(TEXT, &SETTINGS));
    assert!(std::ptr::eq(text, TEXT));
    assert_eq!(setting, 1);
}

#[test]
fn accepts_callbacks_with_borrowed_parameters() {
    #[async_task]
    fn apply(
        opaque: impl Fn(&str) -> usize,
        pointer: fn(&str) -> usize,
        boxed: Box<dyn for<'a> Fn(&'a str) -> &'a str + Send>,
    ) -> usize {
        opaque("a") + pointer(boxed(" bc "))
    }
    assert_eq!(call_and_join(|| apply(str::len, str::len, Box::new(str::trim))), 3);
}
