//! Parses options from tokens, and recovers after each error.

use proc_macro2::{Ident, Span, TokenStream, TokenTree};
use springtide_schedule::placeholder;
use syn::ext::IdentExt;
use syn::parse::discouraged::Speculative;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Error, Lit, LitBool, LitStr, Path, Token};

use super::{Entry, Grammar, Options, Value, ValueKind, spelling};
use crate::errors::Errors;

impl Grammar {
    /// Parses `tokens`, reports each error once, and returns the options that could be parsed.
    pub(crate) fn parse(&self, tokens: TokenStream, errors: &mut Errors) -> Options {
        let mut option_parser = OptionParser { grammar: self, options: Options::default(), errors };
        let parser = |input: ParseStream<'_>| option_parser.parse_options(input);
        if let Err(error) = parser.parse2(tokens) {
            option_parser.errors.push(error);
        }
        option_parser.options
    }

    pub(super) fn all_options(&self) -> impl Iterator<Item = (&'static str, ValueKind)> + Clone {
        self.options.iter().copied().chain([("crate", ValueKind::Path)])
    }

    pub(super) fn find_option(&self, name: &str) -> Option<(&'static str, ValueKind)> {
        self.all_options().find(|(known, _)| *known == name)
    }
}

struct OptionParser<'a> {
    grammar: &'a Grammar,
    options: Options,
    errors: &'a mut Errors,
}

impl OptionParser<'_> {
    fn parse_options(&mut self, input: ParseStream<'_>) -> syn::Result<()> {
        while !input.is_empty() {
            // Parsing a fork prevents a second error for unparsed tokens inside a group.
            let fork_input = input.fork();
            match self.parse_option(&fork_input) {
                Ok(()) => input.advance_to(&fork_input),
                Err(error) => {
                    self.errors.push(error);
                    skip_option(input)?;
                }
            }
            if !is_at_option_end(input) {
                self.errors.add_at_span(input.span(), "expected `,` before this");
            }
            input.parse::<Option<Token![,]>>()?;
        }
        Ok(())
    }

    fn parse_option(&mut self, input: ParseStream<'_>) -> syn::Result<()> {
        let key = input.span();
        let positional = input.peek(LitStr);
        let error_count = self.errors.count();
        let (name, value_kind) =
            self.parse_key(input).inspect_err(|_| self.options.has_invalid_key = true)?;
        let is_misspelt = self.errors.count() > error_count;
        match self.options.find_entry(name) {
            None => {}
            // The correction was a guess, so the option is not known to be set twice.
            Some(_) if is_misspelt => {
                self.options.has_invalid_key = true;
                return skip_option(input);
            }
            Some(earlier) if earlier.is_misspelt => {
                self.options.has_invalid_key = true;
                self.options.entries.retain(|entry| entry.name != name);
            }
            Some(_) => return Err(Error::new(key, format!("`{name}` is set twice; keep one"))),
        }
        let (value, result) = match parse_value(input, name, key, value_kind, positional) {
            Ok(value) => (value, Ok(())),
            Err(error) => (Value::Invalid, Err(error)),
        };
        self.options.entries.push(Entry { name, key, is_misspelt, value });
        result
    }

    /// A misspelt key is reported, and then parsed as the intended option.
    fn parse_key(&mut self, input: ParseStream<'_>) -> syn::Result<(&'static str, ValueKind)> {
        let grammar = self.grammar;
        if input.peek(LitStr) {
            let option = grammar.positional.and_then(|name| grammar.find_option(name));
            return option.ok_or_else(|| input.error(spelling::format_expected_option(grammar)));
        }
        let key = Ident::parse_any(input)
            .map_err(|error| Error::new(error.span(), spelling::format_expected_option(grammar)))?;
        let key_name = key.unraw().to_string();
        if let Some(option) = grammar.find_option(&key_name) {
            return Ok(option);
        }
        let correction = spelling::suggest_correction(&key_name, is_at_option_end(input), grammar);
        let error = Error::new(key.span(), correction.message);
        let Some(option) = correction.intended.and_then(|name| grammar.find_option(name)) else {
            return Err(error);
        };
        self.errors.push(error);
        Ok(option)
    }
}

fn is_at_option_end(input: ParseStream<'_>) -> bool {
    input.is_empty() || input.peek(Token![,])
}

fn skip_option(input: ParseStream<'_>) -> syn::Result<()> {
    while !is_at_option_end(input) {
        input.parse::<TokenTree>()?;
    }
    Ok(())
}

fn parse_value(
    input: ParseStream<'_>,
    name: &str,
    key: Span,
    value_kind: ValueKind,
    positional: bool,
) -> syn::Result<Value> {
    if matches!(value_kind, ValueKind::Flag) && !input.peek(Token![=]) {
        return Ok(Value::Flag(true));
    }
    if !positional && (input.parse::<Token![=]>().is_err() || is_at_option_end(input)) {
        return Err(Error::new(key, format!("`{name}` needs a value: `{name} = ..`")));
    }
    let start = input.span();
    let expected = |description: &str| Error::new(start, format!("`{name}` takes {description}"));
    match value_kind {
        ValueKind::Configurable(check) | ValueKind::Fixed(check) => {
            let text = parse_text(input, name)?;
            let value = text.value();
            let check_result = match value_kind {
                _ if !placeholder::contains(&value) => check(&value),
                ValueKind::Fixed(_) => {
                    Err("this option does not support placeholders; write a literal value".into())
                }
                _ => placeholder::check(&value).map_err(|error| error.to_string()),
            };
            check_result.map_err(|message| Error::new(text.span(), message))?;
            Ok(Value::Text(text))
        }
        ValueKind::Flag => match input.parse::<LitBool>() {
            Ok(flag) => Ok(Value::Flag(flag.value)),
            Err(_) => Err(expected(&format!("no value; write `{name}` alone"))),
        },
        ValueKind::List => parse_list(input)
            .map(Value::List)
            .map_err(|_| expected(r#"a list of strings, such as `["a", "b"]`"#)),
        ValueKind::Expression if input.peek(LitStr) => {
            Err(expected("an expression; remove the quotes"))
        }
        ValueKind::Expression => input.parse().map(Value::Expression),
        ValueKind::Path => parse_path(input)
            .map(Value::Path)
            .map_err(|_| expected("the path of the Springtide crate, such as `::springtide`")),
    }
}

fn parse_text(input: ParseStream<'_>, name: &str) -> syn::Result<LitStr> {
    let start = input.span();
    let missing_quotes = |text: &dyn std::fmt::Display| {
        Error::new(start, format!("this value needs quotes: `{name} = \"{text}\"`"))
    };
    let not_literal = || {
        let message = format!(
            "`{name}` takes a literal, so that the compiler can check it; write the value here"
        );
        Error::new(start, message)
    };
    if let Some(ident) = input.parse::<Option<Ident>>()? {
        let is_word = is_at_option_end(input) && ident.to_string().contains(char::is_lowercase);
        return Err(if is_word { missing_quotes(&ident) } else { not_literal() });
    }
    match input.parse().map_err(|_| not_literal())? {
        Lit::Int(count) if name == "rate_limit" && input.peek(Token![/]) => {
            input.parse::<Token![/]>()?;
            let period = input.parse::<TokenTree>().map_or("s".into(), |it| it.to_string());
            Err(missing_quotes(&format_args!("{count}/{period}")))
        }
        // Arithmetic such as `60 * 1000`, which is common in Java.
        Lit::Int(_) if !is_at_option_end(input) && !input.peek(Ident::peek_any) => {
            Err(not_literal())
        }
        Lit::Int(number) if number.suffix().is_empty() => {
            Ok(LitStr::new(number.base10_digits(), number.span()))
        }
        Lit::Float(number) if name == "multiplier" => {
            Ok(LitStr::new(number.base10_digits(), number.span()))
        }
        Lit::Int(number) if number.suffix() == "L" => {
            Err(Error::new(start, format!("remove the `L`: `{name} = {}`", number.base10_digits())))
        }
        Lit::Int(number) => Err(missing_quotes(&number)),
        Lit::Str(text) if text.suffix().is_empty() => Ok(text),
        _ => Err(not_literal()),
    }
}

fn parse_list(input: ParseStream<'_>) -> syn::Result<Vec<LitStr>> {
    if input.peek(LitStr) {
        return Ok(vec![input.parse()?]);
    }
    let items;
    syn::bracketed!(items in input);
    Ok(Punctuated::<LitStr, Token![,]>::parse_terminated(&items)?.into_iter().collect())
}

fn parse_path(input: ParseStream<'_>) -> syn::Result<Path> {
    let path = match input.parse::<Option<LitStr>>()? {
        Some(quoted) => quoted.parse_with(Path::parse_mod_style)?,
        None => input.call(Path::parse_mod_style)?,
    };
    // The expansion imports from it, which is not possible from `Self`.
    syn::parse2::<syn::ItemUse>(quote::quote!(use #path::Item;)).map(|_| path)
}
