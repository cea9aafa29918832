//! The application's own settings.

use std::fmt::Display;

use serde::de::{self, DeserializeOwned};

use super::Sources;
use super::deserializer::Subtree;
use super::index::Index;
use crate::context::{Extension, Handle};

impl Extension for Index {}

impl Handle {
    /// Deserialises the application's settings under `key`, like Spring Boot's
    /// `@ConfigurationProperties`.
    ///
    /// They come from the properties, files and variables that start-up read, with placeholders
    /// resolved. A field `max_size` matches `max-size`, `maxSize` and the variable `APP_MAX_SIZE`.
    ///
    /// ```
    /// use std::time::Duration;
    ///
    /// #[derive(serde::Deserialize)]
    /// struct Mail {
    ///     port: u16,
    ///     read_timeout: Duration,
    /// }
    ///
    /// let runtime = springtide::Runtime::builder()
    ///     .property("app.mail.read-timeout", "5s")
    ///     .environment([("APP_MAIL_PORT", "587")])
    ///     .start()?;
    /// let mail: Mail = runtime.get_config("app.mail")?;
    /// assert_eq!((mail.port, mail.read_timeout), (587, Duration::from_secs(5)));
    /// # Ok::<(), anyhow::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a required key is not set, a value does not match its type, or a placeholder cannot be
    /// resolved.
    #[expect(clippy::missing_panics_doc, reason = "start-up always inserts the extension")]
    pub fn get_config<T: DeserializeOwned>(&self, key: &str) -> Result<T, ConfigError> {
        read_section(&self.get_extension::<Index>().expect("start-up inserts the index"), key)
    }
}

impl Sources {
    /// Errors in Springtide's own variables are left to start-up.
    pub(crate) fn get_config<T: DeserializeOwned>(&self, key: &str) -> Result<T, ConfigError> {
        let index = self.clone().load_index(&mut Vec::new());
        read_section(&index.map_err(|message| ConfigError { location: None, message })?, key)
    }
}

fn read_section<T: DeserializeOwned>(index: &Index, key: &str) -> Result<T, ConfigError> {
    let subtree = Subtree::find(index, key);
    let location = subtree.format_location();
    T::deserialize(subtree).map_err(|error| error.with_location(location))
}

/// Why [`Handle::get_config`] failed. The message names the key and its source.
///
/// ```
/// let runtime = springtide::Runtime::builder().property("app.port", "http").start()?;
/// let error = runtime.get_config::<u16>("app.port").unwrap_err();
/// assert_eq!(error.to_string(), "the property `app.port`: the value is not a valid u16");
/// # Ok::<(), anyhow::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}: {message}", location.as_deref().unwrap_or("the configuration"))]
pub struct ConfigError {
    location: Option<String>,
    message: String,
}

impl ConfigError {
    /// Keeps an existing location, which is that of a more deeply nested key.
    pub(super) fn with_location(self, location: String) -> Self {
        Self { location: self.location.or(Some(location)), ..self }
    }
}

/// The default messages for an invalid type or value would quote the value, which may be a secret.
impl de::Error for ConfigError {
    fn custom<T: Display>(message: T) -> Self {
        Self { location: None, message: message.to_string() }
    }

    fn invalid_type(_: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self::custom(format_args!("expected {expected}"))
    }

    fn invalid_value(_: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self::custom(format_args!("expected {expected}"))
    }
}
