//! The user's names do not collide with generated names.

use springtide::async_task;

use crate::call_and_join;

#[test]
fn arguments_can_share_names_with_generated_variables() {
    const FUNCTION: u32 = 16;
    #[async_task]
    async fn sum(body: u32, classifier: u32, function: u32, output: u32, r#type: &str) -> String {
        format!("{type}{}", body + classifier + function + output + FUNCTION)
    }
    assert_eq!(call_and_join(|| sum(1, 2, 4, 8, "=")), "=31");
}

#[test]
fn generated_variables_do_not_shadow_user_functions() {
    fn output() -> u32 {
        1
    }
    fn body() -> u32 {
        2
    }
    #[async_task]
    fn sum() -> u32 {
        output() + body()
    }
    assert_eq!(call_and_join(sum), 3);
}

#[test]
fn supports_functions_from_macro_rules() {
    macro_rules! task {
        ($visibility:vis $name:ident($argument:ident: $ty:ty) on $pool:expr, $timeout:literal => $body:expr) => {
            #[async_task($pool, timeout = $timeout)]
            $visibility fn $name($argument: $ty, text: usize) -> usize {
                $body + text
            }
        };
    }
    task!(length(text: &str) on "named", "1h" => text.len());
    assert_eq!(call_and_join(|| length(&String::from("abc"), 10)), 13);
}

#[test]
fn supports_body_from_macro_rules() {
    macro_rules! task {
        ($(#[$attribute:meta])* $name:ident $body:block) => {
            $(#[$attribute])*
            async fn $name() -> u8 $body
        };
    }
    task!(#[springtide::async_task] one { 1 });
    assert_eq!(call_and_join(one), 1);
}

#[test]
fn body_can_start_with_attributes_and_items() {
    #[async_task]
    fn outer(start: u8) -> u8 {
        #![allow(unused_variables)]
        #[async_task]
        fn inner(value: u8) -> u8 {
            value + 1
        }
        let unused = 0;
        inner(start).join().unwrap()
    }
    assert_eq!(call_and_join(|| outer(1)), 2);
}
