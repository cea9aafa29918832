//! The escapes of UTF-16 surrogate pairs, which Java and JSON writers produce.

/// Decodes escapes such as `\ud83d\ude00`, which the parsers reject because they decode each half.
pub(super) fn decode_surrogate_pairs(text: &str) -> String {
    const ESCAPE_LENGTH: usize = r"\u0000".len();

    let parse_escape = |text: &str, offset| {
        let digits = text.get(offset..offset + ESCAPE_LENGTH)?.strip_prefix(r"\u")?;
        u16::from_str_radix(digits, 16).ok()
    };
    let decode_pair = |text: &str| {
        let units = [parse_escape(text, 0)?, parse_escape(text, ESCAPE_LENGTH)?];
        char::decode_utf16(units).next()?.ok().filter(|character| character.len_utf16() == 2)
    };
    let (mut decoded, mut rest) = (String::new(), text);
    while let Some(offset) = rest.find('\\') {
        decoded.push_str(&rest[..offset]);
        rest = &rest[offset..];
        if let Some(character) = decode_pair(rest) {
            decoded.push(character);
            rest = &rest[2 * ESCAPE_LENGTH..];
        } else {
            let length = if rest.starts_with(r"\\") { 2 } else { 1 };
            decoded.push_str(&rest[..length]);
            rest = &rest[length..];
        }
    }
    decoded + rest
}
