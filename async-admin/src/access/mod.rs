//! Authentication and authorization.

mod arguments;
mod middleware;
mod operator;
mod policy;
mod throttle;

pub use self::operator::Role;
pub use self::policy::{Closed, OwnAuthentication, Token};

pub(crate) use self::arguments::ArgumentPolicy;
pub(crate) use self::middleware::authorize_request;
pub(crate) use self::operator::Operator;
pub(crate) use self::policy::Access;
