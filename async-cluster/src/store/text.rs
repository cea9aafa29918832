//! The application's text, as it is stored and read back.

const MAX_ERROR_SIZE: usize = 8 * 1024;

/// PostgreSQL rejects NUL in `text`, and most database tools end a value at one.
pub(crate) fn replace_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

/// Truncates `error` to [`MAX_ERROR_SIZE`], and replaces NUL.
pub(crate) fn sanitize_error(error: &str) -> String {
    replace_nul(&error[..error.floor_char_boundary(MAX_ERROR_SIZE)])
}

/// `NULL` becomes the empty string.
pub(crate) fn decode_text(bytes: Option<Vec<u8>>) -> String {
    String::from_utf8(bytes.unwrap_or_default())
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}
