//! Identifies the operator of a request, by a token or through the application.

use std::fmt;

use axum::http::StatusCode;
use axum::http::header::{AUTHORIZATION, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;

use super::operator::{Operator, Role};
use super::throttle::{MAX_FAILURES, Throttle, WINDOW};
use crate::error::ApiError;

/// Marks an [`Admin`](crate::Admin) that has no authentication yet.
#[derive(Debug)]
#[non_exhaustive]
pub struct Closed;

/// Marks an [`Admin`](crate::Admin) that requires a [token](crate::Admin::token).
#[derive(Default)]
pub struct Token {
    secrets: Vec<(Box<str>, Role)>,
    throttle: Throttle,
}

/// Marks an [`Admin`](crate::Admin) that uses the
/// [application's authentication](crate::Admin::authenticate_with).
pub struct OwnAuthentication {
    pub(crate) identify: Box<ReadRequest<Option<String>>>,
    pub(crate) authorize: Box<ReadRequest<Role>>,
}

type ReadRequest<T> = dyn Fn(&Parts) -> T + Send + Sync;

pub(crate) enum Access {
    Token(Token),
    Own(OwnAuthentication),
}

pub(crate) enum Unauthenticated {
    TokenRequired,
    TooManyWrongTokens,
    SessionRequired,
}

impl Token {
    #[track_caller]
    pub(crate) fn add_secret(&mut self, secret: &str, role: Role) {
        let secret = secret.trim();
        assert!(
            !secret.is_empty(),
            "the admin token is empty, so it would protect nothing; make one with `openssl rand -hex 32`"
        );
        assert!(
            !secret.contains(char::is_control),
            "the admin token has a control character, which no client can send; put it on one line"
        );
        assert!(
            self.secrets
                .iter()
                .all(|(other, other_role)| **other != *secret || *other_role == role),
            "the read-only token equals the admin token, so it would allow changes; use another"
        );
        self.secrets.push((secret.into(), role));
    }

    async fn authenticate(&self, request: &Parts) -> Result<Operator, Unauthenticated> {
        let token = get_bearer_token(request).ok_or(Unauthenticated::TokenRequired)?;
        let is_throttled = self.throttle.delay_if_exceeded().await;
        let found = self.secrets.iter().find(|(secret, _)| token.ct_eq(secret.as_bytes()).into());
        let Some(&(_, role)) = found else {
            self.throttle.count_failure();
            return Err(if is_throttled {
                Unauthenticated::TooManyWrongTokens
            } else {
                Unauthenticated::TokenRequired
            });
        };
        let name = if role == Role::ReadOnly { "read-only token" } else { "token" };
        Ok(Operator { name: name.into(), role })
    }
}

fn get_bearer_token(request: &Parts) -> Option<&[u8]> {
    let (scheme, token) = request.headers.get(AUTHORIZATION)?.as_bytes().split_at_checked(7)?;
    let token = token.trim_ascii();
    (scheme.eq_ignore_ascii_case(b"Bearer ") && !token.is_empty()).then_some(token)
}

impl Access {
    pub(crate) async fn authenticate(&self, request: &Parts) -> Result<Operator, Unauthenticated> {
        match self {
            Self::Token(token) => token.authenticate(request).await,
            Self::Own(own) => {
                let name = (own.identify)(request).ok_or(Unauthenticated::SessionRequired)?;
                Ok(Operator { name, role: (own.authorize)(request) })
            }
        }
    }
}

/// The dashboard prompts for a token only if the response has `WWW-Authenticate`.
impl IntoResponse for Unauthenticated {
    fn into_response(self) -> Response {
        let challenge = [(WWW_AUTHENTICATE, "Bearer")];
        match self {
            Self::TokenRequired => {
                let message = "send the admin token as `Authorization: Bearer <token>`";
                (challenge, ApiError::new(StatusCode::UNAUTHORIZED, message)).into_response()
            }
            Self::TooManyWrongTokens => {
                let message = format!(
                    "the token is wrong, and so were {MAX_FAILURES} others within {WINDOW:?}; the right one is still accepted"
                );
                let error = ApiError::new(StatusCode::TOO_MANY_REQUESTS, message);
                (challenge, [(RETRY_AFTER, WINDOW.as_secs())], error).into_response()
            }
            Self::SessionRequired => {
                let message = "sign in to the application as an operator";
                ApiError::new(StatusCode::UNAUTHORIZED, message).into_response()
            }
        }
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Token").finish_non_exhaustive()
    }
}

impl fmt::Debug for OwnAuthentication {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OwnAuthentication").finish_non_exhaustive()
    }
}
