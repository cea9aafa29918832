//! Reads a request's query and its JSON body.

use std::collections::BTreeMap;
use std::fmt::Display;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Query, Request};
use axum::http::request::Parts;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::ApiError;

/// Axum's `Query`, with the API's error response.
pub(crate) struct Params<T>(pub(crate) T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Params<T> {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, ApiError> {
        Ok(Self(Query::try_from_uri(&request.uri)?.0))
    }
}

/// A JSON object with any content type, since `curl -d` sets a wrong one.
pub(crate) struct JsonObject(Map<String, Value>);

impl<S: Send + Sync> FromRequest<S> for JsonObject {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self, ApiError> {
        let body = Bytes::from_request(request, state).await?;
        let object = serde_json::from_slice(&body).map(Self);
        object
            .map_err(|error| ApiError::invalid(format!("the body must be a JSON object: {error}")))
    }
}

/// The values that a [`JsonObject`] sets, as text and by canonical name.
pub(crate) struct Fields(BTreeMap<&'static str, String>);

impl JsonObject {
    /// Each item of `schema` is a field's name followed by its aliases. A key may be in any case,
    /// with or without separators. A value that is `null` or blank sets nothing.
    pub(crate) fn into_fields(self, schema: &[&[&'static str]]) -> Result<Fields, ApiError> {
        let normalize = |key: &str| key.replace(['_', '-', ' '], "").to_lowercase();
        let mut fields = BTreeMap::new();
        for (key, value) in self.0 {
            let has_key =
                |names: &&&[&str]| names.iter().any(|name| normalize(name) == normalize(&key));
            let Some(&&[name, ..]) = schema.iter().find(has_key) else {
                let names = schema.iter().map(|names| names[0]).collect::<Vec<_>>().join("`, `");
                return Err(ApiError::invalid(format!(
                    "there is no field `{key}`, only `{names}`"
                )));
            };
            let create_error =
                |cause| ApiError::invalid(format!("`{name}` {cause}")).with_field(name);
            let text = match value {
                Value::Null => continue,
                Value::String(text) if text.trim().is_empty() => continue,
                Value::String(text) => text.trim().to_owned(),
                Value::Number(number) => number.to_string(),
                _ => return Err(create_error("must be a string or a number")),
            };
            if fields.insert(name, text).is_some() {
                return Err(create_error("is set twice; remove one"));
            }
        }
        Ok(Fields(fields))
    }
}

impl Fields {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn get_text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub(crate) fn parse<T, E: Display>(
        &self,
        name: &'static str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, ApiError> {
        let value = self.get_text(name).map(parse).transpose();
        value.map_err(|error| ApiError::invalid(format!("`{name}`: {error}")).with_field(name))
    }
}
