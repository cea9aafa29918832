//! A started runtime as the rest of the program reaches it: its [`Handle`], the routes of the
//! annotated functions, the application's state, and the extensions.

mod current;
mod extension;
mod functions;
mod handle;
mod registration;
mod state;

pub use self::functions::FunctionSnapshot;
pub use self::handle::Handle;
pub use self::registration::{
    ExecutorEntry, Function, FunctionEntry, FunctionSpec, JobParam, JobSpec, LimitSpec,
    ParameterBinder, PolicySpec, TriggerSpec,
};
pub use self::state::State;

pub(crate) use self::current::{GlobalRuntime, NO_RUNTIME, create_unavailable_route, find_route};
pub(crate) use self::extension::Extension;
pub(crate) use self::handle::{Context, race, select_first};
pub(crate) use self::state::States;
