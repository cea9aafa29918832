//! Runs the Rust blocks of the README and the manual as doctests. The pages on the web, operations
//! and the cluster are run by the crates that they describe.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        $(#[doc = include_str!(concat!("../../", $path))] mod $name {})*
    };
}

pages! {
    readme: "README.md",
    attributes: "docs/attributes.md",
    calls: "docs/calls.md",
    configuration: "docs/configuration.md",
    cron: "docs/cron.md",
    executors: "docs/executors.md",
    policies: "docs/policies.md",
    scheduling: "docs/scheduling.md",
    shutdown: "docs/shutdown.md",
}
