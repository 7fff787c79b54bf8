//! The attributes of `rmq-core`, which re-exports them. Depend on that crate, not on this one.
//!
//! Each attribute leaves its function as it is, and adds one descriptor that calls the public
//! builders. What an option means is decided there.

mod component;
mod descriptor;
mod options;
mod signature;

use proc_macro::TokenStream;
use quote::quote;
use syn::punctuated::Punctuated;
use syn::{DeriveInput, ItemFn, ItemImpl, LitStr, Path, Token, parse_macro_input};

use options::Kind;

/// Makes an `async fn` handle the messages of a queue.
///
/// The first parameter is the payload: any `DeserializeOwned` type, or `Message`. The others are
/// extractors. It returns `()`, `Reply<T>`, or a `Result` of either.
///
/// | Option | Meaning | Default |
/// |---|---|---|
/// | `queue` | the queue; left out, `exchange` gets a private temporary one | |
/// | `exchange`, `exchange_type`, `key`, `headers(..)` | a binding | topic, `#` |
/// | `concurrency` | calls at once | 1 |
/// | `prefetch` | unacknowledged messages held | `"auto"` |
/// | `retry` | the waits between attempts, or `"none"` | `"1s, 10s, 1m"` |
/// | `breaker` | the failures in a row that slow it to probes, or `"off"` | 12 |
/// | `rate` | the most calls over all replicas, as `"50/s"` | none |
/// | `timeout` | the limit on one call | none |
/// | `queue_type`, `max_priority`, `ttl` | queue arguments | none |
/// | `delivery_limit` | the limit that a quorum queue has from elsewhere | |
/// | `id`, `auto_start` | its name, and whether it starts with the application | function's, true |
/// | `declare` | whether to declare queues and bindings | true |
/// | `ordered` | keep order across failures and replicas | false |
/// | `ordered_by` | the same within each `"routing_key"`, `"header:NAME"` or JSON pointer | none |
/// | `on_exhausted` | for an ordered listener, `"hold"` to keep trying | `"park"` |
/// | `dedupe_by` | with a `Tx`, the key that a repeat is known by, or `"none"` | the message id |
/// | `batch`, `batch_wait` | take a `Vec` of up to so many, waiting so long | off, 200 ms |
/// | `send_to` | where a `Reply` goes without a `reply_to` | |
/// | `ack` | `"manual"` to settle through an `Ack` | `"auto"` |
/// | `type_id`, `default_handler` | which messages it takes on a shared queue | |
/// | `interceptor` | one `Interceptor` or a list, around this function alone | |
///
/// Every other option also takes a string with `${key:default}` placeholders. Repeat the attribute to
/// bind to several exchanges, or to listen on several queues.
#[proc_macro_attribute]
pub fn listener(options: TokenStream, item: TokenStream) -> TokenStream {
    function(Kind::Listener, options, item)
}

/// Runs an `async fn` on a schedule. Its parameters are extractors.
///
/// | Option | Meaning |
/// |---|---|
/// | `fixed_rate` | the time from one start to the next |
/// | `fixed_delay` | the time from one end to the next start |
/// | `cron`, `zone` | six fields in Spring's dialect, or `"-"` for never; an IANA time zone |
/// | `initial_delay` | the time before the first run |
/// | `singleton` | run on one replica only |
/// | `catch_up` | run once, late, for ticks that were missed |
/// | `id` | its name, instead of the function's |
///
/// It takes exactly one of the first three. A duration is milliseconds as a number, or a string
/// such as `"500ms"`, `"1m"` or `"PT5S"`.
#[proc_macro_attribute]
pub fn scheduled(options: TokenStream, item: TokenStream) -> TokenStream {
    function(Kind::Job, options, item)
}

fn function(kind: Kind, options: TokenStream, item: TokenStream) -> TokenStream {
    let mut function = parse_macro_input!(item as ItemFn);
    let mut attributes = vec![(kind, options.into())];
    attributes.extend(options::take_attributes(&mut function.attrs));
    let descriptor = descriptor::emit(&attributes, &function.attrs, &function.sig, None);
    let descriptor = descriptor.unwrap_or_else(syn::Error::into_compile_error);
    quote!(#function #descriptor).into()
}

/// Lets the `&self` methods of an `impl` be listeners and jobs.
///
/// The instance is the one given to `App::state`.
#[proc_macro_attribute]
pub fn component(options: TokenStream, item: TokenStream) -> TokenStream {
    component::expand(options.into(), parse_macro_input!(item as ItemImpl)).into()
}

/// Every annotated function in the calling module and below, for `App::register`.
///
/// Name modules or library crates to scan those instead: `components!(crate::jobs, billing)`.
#[proc_macro]
pub fn components(input: TokenStream) -> TokenStream {
    let paths = parse_macro_input!(input with Punctuated::<Path, Token![,]>::parse_terminated);
    let mut names: Vec<String> = paths.iter().map(|path| quote!(#path).to_string()).collect();
    if names.is_empty() {
        names.push("self".into());
    }
    // A crate that nothing mentions is not linked, and its descriptors would be missing.
    let paths = paths.iter();
    let components = quote!({
        #(#[allow(unused_imports)] use #paths::*;)*
        ::rmq_core::Components::__of(::core::module_path!(), &[#(#names),*])
    });
    components.into()
}

/// States the id that a type is sent with: `#[message(type_id = "com.example.Order")]`.
///
/// It goes in Spring's `__TypeId__` header, and picks the listener on a shared queue.
#[proc_macro_attribute]
pub fn message(options: TokenStream, item: TokenStream) -> TokenStream {
    const USAGE: &str = "write `#[message(type_id = \"com.example.Order\")]`";
    let item = parse_macro_input!(item as DeriveInput);
    let mut type_id = None::<LitStr>;
    let parser = syn::meta::parser(|option| {
        if !option.path.is_ident("type_id") {
            return Err(option.error(USAGE));
        }
        type_id = Some(option.value()?.parse()?);
        Ok(())
    });
    let name = &item.ident;
    let entry = syn::parse::Parser::parse(parser, options).and_then(|()| {
        if !item.generics.params.is_empty() {
            return Err(syn::Error::new_spanned(
                &item.generics,
                "a generic type cannot have a type id",
            ));
        }
        let type_id = type_id.ok_or_else(|| syn::Error::new_spanned(name, USAGE))?;
        Ok(quote! {
            ::rmq_core::macro_support::inventory::submit! {
                ::rmq_core::macro_support::TypeName::of::<#name>(#type_id)
            }
        })
    });
    let entry = entry.unwrap_or_else(syn::Error::into_compile_error);
    quote!(#item #entry).into()
}
