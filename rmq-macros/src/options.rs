//! Parses an attribute's options into calls on a builder, and checks the literals among them.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{Attribute, Error, Expr, Ident, Lit, LitStr, Meta, Result, Token};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Listener,
    Job,
}

/// What an option's value may be.
#[derive(Clone, Copy)]
enum Shape {
    Text,
    /// One value or a list of them, each given to the builder's method of the same name.
    List,
    Headers,
    Flag,
    Count(u16),
    /// A count, or this word.
    CountOr(&'static str),
    Word(&'static [&'static str]),
    /// A built-in type of exchange, or a plugin's.
    ExchangeType,
    /// What gives a message its key, or one of these words.
    Key(&'static [&'static str]),
    /// Checked at compile time by this `const fn` of rmq-core, which also reads it at start-up.
    Time(&'static str),
}

use Shape::{Count, CountOr, ExchangeType, Flag, Headers, Key, List, Text, Time, Word};

const EXCHANGE_TYPES: [&str; 4] = ["direct", "fanout", "topic", "headers"];

const LISTENER: &[(&str, Shape)] = &[
    ("queue", Text),
    ("exchange", Text),
    ("exchange_type", ExchangeType),
    ("key", List),
    ("headers", Headers),
    ("concurrency", Count(u16::MAX)),
    ("prefetch", CountOr("auto")),
    ("retry", Time("waits_mistake")),
    ("breaker", CountOr("off")),
    ("rate", Time("rate_mistake")),
    ("timeout", Time("period_mistake")),
    ("queue_type", Word(&["classic", "quorum"])),
    ("max_priority", Count(255)),
    ("ttl", Time("duration_mistake")),
    ("delivery_limit", Count(u16::MAX)),
    ("id", Text),
    ("auto_start", Flag),
    ("declare", Flag),
    ("ordered", Flag),
    ("ordered_by", Key(&[])),
    ("dedupe_by", Key(&["message_id", "none"])),
    ("on_exhausted", Word(&["park", "hold"])),
    ("batch", Count(u16::MAX)),
    ("batch_wait", Time("period_mistake")),
    ("send_to", Text),
    ("ack", Word(&["auto", "manual"])),
    ("type_id", List),
    ("default_handler", Flag),
    ("interceptor", List),
];

/// The first three are the triggers.
const JOB: &[(&str, Shape)] = &[
    ("fixed_rate", Time("period_mistake")),
    ("fixed_delay", Time("period_mistake")),
    ("cron", Text),
    ("zone", Text),
    ("initial_delay", Time("duration_mistake")),
    ("singleton", Flag),
    ("catch_up", Flag),
    ("id", Text),
];

/// Removes the `#[listener]` and `#[scheduled]` attributes, and gives their options.
pub(crate) fn take_attributes(attributes: &mut Vec<Attribute>) -> Vec<(Kind, TokenStream)> {
    let mut taken = Vec::new();
    attributes.retain(|attribute| {
        let kind = match attribute.path().segments.last() {
            Some(last) if last.ident == "listener" => Kind::Listener,
            Some(last) if last.ident == "scheduled" => Kind::Job,
            _ => return true,
        };
        taken.push(match &attribute.meta {
            Meta::List(list) => (kind, list.tokens.clone()),
            _ => (kind, TokenStream::new()),
        });
        false
    });
    taken
}

#[derive(Default)]
pub(crate) struct Options {
    names: Vec<Ident>,
    /// `.option(..).key(..)` and so on.
    pub(crate) calls: TokenStream,
    /// Items that fail to compile if a literal is wrong.
    pub(crate) checks: Vec<TokenStream>,
}

impl Options {
    pub(crate) fn parse(kind: Kind, tokens: TokenStream) -> Result<Self> {
        let known = if kind == Kind::Listener {
            LISTENER
        } else {
            JOB
        };
        let mut options = Self::default();
        (|input: ParseStream<'_>| separated(input, |input| options.option(known, input)))
            .parse2(tokens)?;
        options.check_whole(kind)?;
        Ok(options)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.names.iter().any(|stated| stated == name)
    }

    fn check_whole(&self, kind: Kind) -> Result<()> {
        let is_trigger = |name: &&Ident| JOB[..3].iter().any(|(trigger, _)| *name == trigger);
        let triggers: Vec<&Ident> = self.names.iter().filter(is_trigger).collect();
        let (span, text) = match (kind, &triggers[..]) {
            (Kind::Listener, _) if !self.has("queue") && !self.has("exchange") => (
                Span::call_site(),
                "say what to listen to: `queue = \"q.orders\"`".to_owned(),
            ),
            (Kind::Job, []) => {
                let text = "say when to run: `fixed_rate = 500`, `fixed_delay = \"1m\"` or `cron = \"0 0 18 * * *\"`";
                (Span::call_site(), text.to_owned())
            }
            (Kind::Job, [first, second, ..]) => (
                second.span(),
                format!("a job has one trigger; keep either `{first}` or `{second}`"),
            ),
            _ => return Ok(()),
        };
        Err(Error::new(span, text))
    }

    fn option(&mut self, known: &[(&str, Shape)], input: ParseStream<'_>) -> Result<()> {
        let ident = Ident::parse_any(input).map_err(|error| {
            Error::new(
                error.span(),
                format!("write options by name, as in `{} = ..`", known[0].0),
            )
        })?;
        let Some(&(name, shape)) = known.iter().find(|(name, _)| ident == name) else {
            return Err(unknown(&ident, known));
        };
        if self.has(name) {
            let hint = if let List = shape {
                format!("; write a list: `{name} = [\"a\", \"b\"]`")
            } else {
                String::new()
            };
            return Err(Error::new(
                ident.span(),
                format!("`{name}` is given twice{hint}"),
            ));
        }
        self.names.push(ident.clone());
        match (shape, input.peek(Token![=])) {
            (Headers, _) if input.peek(syn::token::Paren) => {
                let content;
                syn::parenthesized!(content in input);
                return separated(&content, |input| self.header(input));
            }
            (Headers, _) => {
                return Err(Error::new(
                    ident.span(),
                    "write `headers(format = \"pdf\", match = \"any\")`",
                ));
            }
            (Flag, false) => {
                self.calls.extend(quote!(.option(#name, true)));
                return Ok(());
            }
            (_, false) => return Err(Error::new(ident.span(), format!("write `{name} = ..`"))),
            (_, true) => drop(input.parse::<Token![=]>()?),
        }
        match (shape, input.parse()?) {
            (List, Expr::Array(array)) if array.elems.is_empty() => {
                return Err(Error::new_spanned(array, "list at least one"));
            }
            (List, Expr::Array(array)) => self
                .calls
                .extend(array.elems.iter().map(|item| quote!(.#ident(#item)))),
            (List, value) => self.calls.extend(quote!(.#ident(#value))),
            (_, value) => {
                let value = self.checked(name, shape, value)?;
                self.calls.extend(quote!(.option(#name, #value)));
            }
        }
        Ok(())
    }

    /// `name = value`, `"any-name" = value`, or how they match: `any`, `all` or `match = ".."`.
    fn header(&mut self, input: ParseStream<'_>) -> Result<()> {
        let span = input.span();
        let mut name = match input.parse::<Option<LitStr>>()? {
            Some(quoted) => quoted.value(),
            None => match Ident::parse_any(input)?.unraw().to_string() {
                name if name == "match" || name == "x_match" => "x-match".to_owned(),
                name => name,
            },
        };
        let value = match input.parse::<Option<Token![=]>>()? {
            Some(_) if name == "x-match" => {
                let words = Word(&["any", "all", "any-with-x", "all-with-x"]);
                self.checked("match", words, input.parse()?)?
            }
            Some(_) => input.parse::<Expr>()?.into_token_stream(),
            None if name == "any" || name == "all" => {
                std::mem::replace(&mut name, "x-match".into()).into_token_stream()
            }
            None => return Err(Error::new(span, format!("write `{name} = \"value\"`"))),
        };
        self.calls.extend(quote!(.header(#name, #value)));
        Ok(())
    }

    /// Checks a literal now. A constant or a placeholder is checked at start-up.
    fn checked(&mut self, name: &str, shape: Shape, value: Expr) -> Result<TokenStream> {
        let text = match &value {
            Expr::Lit(literal) => match &literal.lit {
                Lit::Str(text) => text.value(),
                Lit::Int(number) => format!("{}{}", number.base10_digits(), number.suffix()),
                other => other.to_token_stream().to_string(),
            },
            Expr::Unary(negative) => negative.to_token_stream().to_string(),
            _ => return Ok(value.into_token_stream()),
        };
        let lower = text.to_ascii_lowercase();
        let expected = match shape {
            _ if text.contains("${") => None,
            Flag if text.parse::<bool>().is_err() => Some("`true` or `false`".to_owned()),
            Count(most) if !text.parse().is_ok_and(|count| (1..=most).contains(&count)) => {
                Some(format!("a whole number from 1 to {most}"))
            }
            CountOr(word) if lower != word && !matches!(text.parse(), Ok(1..=u16::MAX)) => Some(
                format!("a whole number from 1 to {}, or {word:?}", u16::MAX),
            ),
            Word(words) if !words.contains(&lower.as_str()) => Some(format!("one of {words:?}")),
            ExchangeType
                if !EXCHANGE_TYPES.contains(&lower.as_str()) && !lower.starts_with("x-") =>
            {
                Some(format!(
                    "one of {EXCHANGE_TYPES:?}, or a plugin's, as \"x-consistent-hash\""
                ))
            }
            Key(words)
                if lower != "routing_key"
                    && !words.contains(&&*lower)
                    && !lower.starts_with("header:")
                    && !text.starts_with('/') =>
            {
                Some(
                    "\"routing_key\", \"header:NAME\", or a JSON pointer, as \"/customer/id\""
                        .into(),
                )
            }
            Time(check) if (name, text.as_str()) != ("timeout", "none") => {
                let check = Ident::new(check, value.span());
                self.checks.push(quote_spanned! {value.span()=>
                    const _: () = if let ::core::option::Option::Some(mistake) = ::rmq_core::macro_support::#check(#text) {
                        ::core::panic!("{}", mistake)
                    };
                });
                None
            }
            _ => None,
        };
        match expected {
            Some(expected) => Err(Error::new_spanned(
                value,
                format!("`{name}` takes {expected}"),
            )),
            None => Ok(text.into_token_stream()),
        }
    }
}

fn separated(
    input: ParseStream<'_>,
    mut item: impl FnMut(ParseStream<'_>) -> Result<()>,
) -> Result<()> {
    while !input.is_empty() {
        item(input)?;
        if !input.is_empty() {
            input.parse::<Token![,]>()?;
        }
    }
    Ok(())
}

fn unknown(ident: &Ident, known: &[(&str, Shape)]) -> Error {
    let written = ident.to_string();
    let names = known.iter().map(|(name, _)| *name);
    let nearest = names
        .clone()
        .min_by_key(|name| strsim::levenshtein(name, &written));
    let remedy = match nearest.filter(|name| strsim::levenshtein(name, &written) <= 2) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None => format!("the options are {}", names.collect::<Vec<_>>().join(", ")),
    };
    Error::new(
        ident.span(),
        format!("there is no option `{written}`; {remedy}"),
    )
}
