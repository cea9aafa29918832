//! Asynchronous web requests. Tests over sockets run once on axum and once on actix-web.

/// Generates one test per framework for each function, which takes a `&TestServer`. `with` names a
/// function that configures the runtime's builder.
macro_rules! test_on_both_frameworks {
    ($($name:ident $(with $configure:ident)?,)*) => {$(
        mod $name {
            use crate::server::{Framework, TestServer};

            async fn run(framework: Framework) {
                let builder = springtide::Runtime::builder();
                $(let builder = super::$configure(builder);)?
                let server = TestServer::start(framework, builder).await;
                crate::server::run_with_timeout(super::$name(&server)).await;
                server.finish().await;
            }

            #[tokio::test]
            async fn axum() {
                run(Framework::Axum).await;
            }

            #[tokio::test]
            async fn actix() {
                run(Framework::Actix).await;
            }
        }
    )*};
}

mod client;
mod event_log;
mod handlers;
mod server;

mod bodiless;
mod broadcast;
mod burst;
mod calls;
mod context;
mod defaults;
mod deferred;
mod races;
mod shutdown;
mod sse;
mod virtual_time;
