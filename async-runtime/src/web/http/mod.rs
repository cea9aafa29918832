//! The parts that need a server: conversion of errors into responses, and the streaming forms.
//!
//! Each produces an [`AsyncResponse`], the only type that a framework adapter converts.

#[cfg(feature = "actix-web")]
mod actix;
#[cfg(feature = "axum")]
mod axum;
mod context;
mod event;
mod group;
mod reply;
mod response;
mod sse;
mod stream;

pub use context::{AsyncContext, BoxError, Responding};
pub use event::Event;
pub use group::SseGroup;
pub use reply::{Reply, StreamError};
pub use response::AsyncResponse;
pub use sse::SseEmitter;
