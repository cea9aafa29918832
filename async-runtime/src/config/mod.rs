//! Settings from code, files and the environment, in that order of precedence.
//!
//! `sources` reads every key into an `Entry`, through `environment` and `loader`. The latter follows
//! each `import`, parses with `file` and `format`, and keeps the documents that `profiles` activates.
//! `index` finds a key's effective entry. Start-up queries `settings`, which includes the
//! translations from `spring`, and `unused` then diagnoses the other entries. The application reads
//! the same index through `application` and `deserializer`.

mod application;
mod deserializer;
mod entry;
mod environment;
mod file;
mod format;
mod import;
mod index;
mod key;
mod loader;
mod profiles;
mod settings;
mod sources;
mod spring;
mod unused;
pub(crate) mod values;

pub use application::ConfigError;
pub(crate) use entry::Layer;
pub(crate) use settings::{Section, Settings};
pub(crate) use sources::Sources;

/// The sections that are keyed by name, and those that are not.
const NAMED_SECTIONS: [&str; 4] = ["executors", "functions", "jobs", "calendars"];
const PLAIN_SECTIONS: [&str; 2] = ["web", "shutdown"];

fn list_sections() -> impl Iterator<Item = &'static str> + Clone {
    NAMED_SECTIONS.into_iter().chain(PLAIN_SECTIONS)
}
