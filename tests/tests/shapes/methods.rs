//! Associated functions, methods and traits.

use std::sync::Arc;

use springtide::{TaskHandle, async_task};

use crate::call_and_join;

#[derive(Clone, Debug, PartialEq)]
struct Counter(u32);

impl Counter {
    const STEP: u32 = 10;

    #[async_task]
    fn from_value(value: u32) -> Self {
        Self(value)
    }

    #[async_task]
    fn add_step(mut self) -> Self {
        self.0 += Self::STEP;
        self
    }

    #[async_task(retry = 1)]
    async fn halve(mut self) -> Result<Self, String> {
        self.0 = self.0.checked_div(2).ok_or("division failed")?;
        Ok(self)
    }

    #[async_task]
    async fn read_shared(self: Arc<Self>) -> u32 {
        self.0
    }

    #[async_task]
    fn read_boxed(self: Box<Self>) -> u32 {
        self.0
    }

    #[async_task]
    fn read_static(&'static self) -> u32 {
        self.0
    }
}

#[test]
fn supports_every_owning_receiver() {
    assert_eq!(call_and_join(|| Counter::from_value(1)), Counter(1));
    assert_eq!(call_and_join(|| Counter(1).add_step()), Counter(11));
    assert_eq!(call_and_join(|| Counter(4).halve()), Ok(Counter(2)));
    assert_eq!(call_and_join(|| Arc::new(Counter(2)).read_shared()), 2);
    assert_eq!(call_and_join(|| Box::new(Counter(3)).read_boxed()), 3);
    assert_eq!(call_and_join(|| Counter(4).read_static()), 4);
}

#[test]
fn supports_methods_of_generic_type() {
    struct Holder<T>(T);
    impl<T: ToString + Send + Sync + 'static> Holder<T> {
        #[async_task]
        fn concatenate(self: Arc<Self>, other: T) -> String {
            self.0.to_string() + &other.to_string()
        }
    }
    assert_eq!(call_and_join(|| Arc::new(Holder(1)).concatenate(2)), "12");
}

trait Store: Send + Sync + 'static {
    #[async_task]
    async fn load(self: Arc<Self>, key: &str) -> String;

    #[async_task]
    async fn load_twice(self: Arc<Self>, key: &str) -> String {
        self.load(key).await.unwrap().repeat(2)
    }

    fn size(self: Arc<Self>) -> TaskHandle<u32>;
}

impl Store for Counter {
    #[async_task("named")]
    fn load(self: Arc<Self>, key: &str) -> String {
        format!("{key}{}", self.0)
    }

    #[async_task]
    fn size(self: Arc<Self>) -> u32 {
        self.0
    }
}

#[test]
fn supports_trait_objects() {
    let store: Arc<dyn Store> = Arc::new(Counter(1));
    assert_eq!(call_and_join(|| store.clone().load("a")), "a1");
    assert_eq!(call_and_join(|| store.clone().load_twice("a")), "a1a1");
    assert_eq!(call_and_join(|| store.size()), 1);
}

#[test]
fn supports_generic_trait_method_without_bounds() {
    trait Convert: Sized {
        #[async_task]
        fn make<T: Into<u32>>(value: T) -> Self;

        #[async_task]
        fn size(self) -> usize {
            size_of_val(&self)
        }
    }
    impl Convert for u64 {
        #[async_task]
        fn make<T: Into<u32>>(value: T) -> Self {
            value.into().into()
        }
    }
    assert_eq!(call_and_join(|| u64::make(3_u8)), 3);
    assert_eq!(call_and_join(|| 3_u64.size()), 8);
}
