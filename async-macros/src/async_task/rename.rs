//! Replaces `self` or `Self` in a body, since neither can be bound again.

use proc_macro2::{Group, Ident, Literal, Spacing, TokenStream, TokenTree};

/// The macros whose first string argument is a format string, each after this many other arguments.
/// In any other macro `"{self}"` may be plain text, so it is left to the compiler.
const FORMAT_MACROS: [(usize, &str); 2] = [
    (
        0,
        "format format_args print println eprint eprintln write writeln panic todo unimplemented \
         unreachable assert debug_assert trace debug info warn error log event anyhow eyre bail ensure",
    ),
    (2, "assert_eq assert_ne debug_assert_eq debug_assert_ne"),
];

/// Replaces the keyword `from` by `to`, except in nested items, which have their own.
pub(super) fn rename_keyword(tokens: TokenStream, from: &str, to: &str) -> TokenStream {
    rename_in_group(tokens, from, to, None)
}

/// `macro_name` is given if `tokens` are the arguments of a macro.
fn rename_in_group(
    tokens: TokenStream,
    from: &str,
    to: &str,
    macro_name: Option<&Ident>,
) -> TokenStream {
    let mut tokens: Vec<_> = tokens.into_iter().collect();
    let format_index = macro_name.and_then(|name| find_format_string(name, &tokens));
    let mut is_in_item = false;
    for index in 0..tokens.len() {
        let (previous, next) = (index.checked_sub(1).map(|it| &tokens[it]), tokens.get(index + 1));
        let replacement = match &tokens[index] {
            token if is_in_item => {
                is_in_item = !ends_item(token);
                continue;
            }
            TokenTree::Ident(ident) if ident == from => {
                // `self::path` is a module, and `self = ..` a field of a `tracing` macro.
                let is_other = is_punctuation(next, ':', Spacing::Joint)
                    || (macro_name.is_some() && is_punctuation(next, '=', Spacing::Alone));
                if from == "self" && is_other {
                    continue;
                }
                Ident::new(to, ident.span()).into()
            }
            TokenTree::Ident(ident) => {
                is_in_item = match ident.to_string().as_str() {
                    "impl" | "trait" | "use" | "mod" => true,
                    "fn" | "struct" | "enum" => matches!(next, Some(TokenTree::Ident(_))),
                    _ => false,
                };
                continue;
            }
            TokenTree::Group(group) => {
                let name = match &tokens[..index] {
                    [.., TokenTree::Ident(name), _] if !is_keyword(name) => Some(name),
                    _ => None,
                };
                let name = name.filter(|_| is_punctuation(previous, '!', Spacing::Alone));
                let stream = rename_in_group(group.stream(), from, to, name);
                let mut renamed = Group::new(group.delimiter(), stream);
                renamed.set_span(group.span());
                renamed.into()
            }
            TokenTree::Literal(literal) if format_index == Some(index) => {
                rename_captures(literal, from, to).into()
            }
            TokenTree::Literal(_) | TokenTree::Punct(_) => continue,
        };
        tokens[index] = replacement;
    }
    tokens.into_iter().collect()
}

/// Returns its index in `tokens`, which are the arguments of the macro `name`.
fn find_format_string(name: &Ident, tokens: &[TokenTree]) -> Option<usize> {
    let (skipped_count, _) =
        FORMAT_MACROS.iter().find(|(_, names)| names.split(' ').any(|it| name == it))?;
    let is_comma = |token: &TokenTree| matches!(token, TokenTree::Punct(it) if it.as_char() == ',');
    let mut start = 0;
    for (argument, number) in tokens.split(is_comma).zip(0..) {
        if number >= *skipped_count && matches!(argument, [TokenTree::Literal(_)]) {
            return Some(start);
        }
        start += argument.len() + 1;
    }
    None
}

fn is_keyword(ident: &Ident) -> bool {
    ["if", "while", "return", "match"].iter().any(|keyword| ident == keyword)
}

fn is_punctuation(token: Option<&TokenTree>, expected: char, spacing: Spacing) -> bool {
    matches!(token, Some(TokenTree::Punct(it)) if it.as_char() == expected && it.spacing() == spacing)
}

fn ends_item(token: &TokenTree) -> bool {
    match token {
        TokenTree::Group(group) => group.delimiter() == proc_macro2::Delimiter::Brace,
        TokenTree::Punct(punctuation) => punctuation.as_char() == ';',
        _ => false,
    }
}

/// Renames `{self}` and `{self:?}` in a format string.
fn rename_captures(literal: &Literal, from: &str, to: &str) -> Literal {
    let text = literal.to_string();
    let rename_part = |part: &str| {
        part.replace(&format!("{{{from}}}"), &format!("{{{to}}}"))
            .replace(&format!("{{{from}:"), &format!("{{{to}:"))
    };
    let renamed = text.split("{{").map(rename_part).collect::<Vec<_>>().join("{{");
    match renamed.parse::<Literal>() {
        Ok(mut parsed) if renamed != text => {
            parsed.set_span(literal.span());
            parsed
        }
        _ => literal.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renames_only_the_receiver() {
        for (input, expected) in [
            ("self.a(|| self.b)", "this.a(|| this.b)"),
            ("self::f(self); use m::{self}; self", "self::f(this); use m::{self}; this"),
            ("impl A { fn f(&self) {} } self", "impl A { fn f(&self) {} } this"),
            ("let f: fn(u8) = self.f;", "let f: fn(u8) = this.f;"),
            (
                r#"info!(a = "{self}", self = self, "{self:?} {{self}}", "{self}")"#,
                r#"info!(a = "{self}", self = this, "{this:?} {{self}}", "{self}")"#,
            ),
            (r#"assert_eq!(a, "{self}", "{self}")"#, r#"assert_eq!(a, "{self}", "{this}")"#),
            (r#"vec!["{self}", self]"#, r#"vec!["{self}", this]"#),
            (r#"f("{self}")"#, r#"f("{self}")"#),
            (r#"f!("{}", g("{self}"))"#, r#"f!("{}", g("{self}"))"#),
        ] {
            let renamed = rename_keyword(input.parse().unwrap(), "self", "this");
            assert_eq!(renamed.to_string(), expected.parse::<TokenStream>().unwrap().to_string());
        }
    }
}
