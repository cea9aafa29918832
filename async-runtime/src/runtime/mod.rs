//! Start-up, shutdown and signals.

mod builder;
pub(crate) mod entry_point;
mod owner;
mod report;
mod shutdown;
mod signal;
pub(crate) mod startup;

pub use builder::Builder;
pub use owner::Runtime;
pub use report::{CutOff, ShutdownReport};
pub use signal::{shutdown_signal, shutdown_signal_blocking};
pub use startup::StartError;
