//! Emits the descriptor of one annotated function.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, Error, Ident, Meta, Result, ReturnType, Signature, Type};

use crate::options::{Kind, Options};
use crate::signature;

/// `owner` is the type of the component that the function is a method of.
pub(crate) fn emit(
    attributes: &[(Kind, TokenStream)],
    others: &[Attribute],
    signature: &Signature,
    owner: Option<&Type>,
) -> Result<TokenStream> {
    let (kind, name) = (attributes[0].0, &signature.ident);
    if let Some((_, options)) = attributes[1..]
        .iter()
        .find(|(other, _)| kind == Kind::Job || *other == Kind::Job)
    {
        let text = "a job has one schedule and is not also a listener; write a second function";
        return Err(Error::new(options.span(), text));
    }
    let parse = |(kind, tokens): &(Kind, TokenStream)| Options::parse(*kind, tokens.clone());
    let all: Vec<Options> = attributes.iter().map(parse).collect::<Result<_>>()?;
    let batch = all.iter().any(|options| options.has("batch"));
    let function = match owner {
        Some(owner) => quote!(<#owner>::#name),
        None => quote!(#name),
    };
    let mut builder = builder(kind, batch, signature, owner, &function)?;
    if kind == Kind::Listener {
        let lines = others.iter().filter_map(|attribute| match &attribute.meta {
            Meta::NameValue(doc) if doc.path.is_ident("doc") => Some(&doc.value),
            _ => None,
        });
        builder.extend(quote!(.description(::core::concat!(#(#lines, "\n"),*))));
    }
    let checks = all.iter().flat_map(|options| &options.checks);
    let calls = all.iter().map(|options| &options.calls);
    let [app, base] = ["app", "base"].map(|name| Ident::new(name, Span::mixed_site()));
    let register = format_ident!("__rmq_register_{}", name, span = Span::call_site());
    let mut definition = quote! {
        #[allow(non_snake_case)]
        fn #register(#app: ::rmq_core::App) -> ::rmq_core::App {
            let #base = #builder;
            #app #(.register(::core::clone::Clone::clone(&#base) #calls))*
        }
    };
    let mut register = register.into_token_stream();
    // Inside an `impl`, `Self` means in the options and types what it means in the method.
    if let Some(owner) = owner {
        (definition, register) = (
            quote!(impl #owner { #definition }),
            quote!(<#owner>::#register),
        );
    }
    let line = quote_spanned!(name.span()=> ::core::line!());
    Ok(quote! {
        const _: () = {
            #(#checks)*
            #definition
            ::rmq_core::macro_support::inventory::submit! {
                ::rmq_core::macro_support::Descriptor {
                    module: ::core::module_path!(),
                    line: #line,
                    function: || ::rmq_core::macro_support::type_of(#function),
                    register: #register,
                }
            }
        };
    })
}

/// The call that makes a `Listener` or a `Job`. The user's types are its generic arguments, so
/// one that does not fit is reported where it was written.
fn builder(
    kind: Kind,
    batch: bool,
    signature: &Signature,
    owner: Option<&Type>,
    function: &TokenStream,
) -> Result<TokenStream> {
    let name = &signature.ident;
    let mut types = signature::parameters(signature, owner.is_some())?;
    let local = |name: &str| Ident::new(name, Span::mixed_site());
    let (constructor, payload_type) = match (kind, types.first()) {
        (Kind::Job, _) => (quote!(job), None),
        (Kind::Listener, None) => {
            let text =
                "a listener's first parameter is its payload: a `Deserialize` type, or `Message`";
            return Err(Error::new_spanned(name, text));
        }
        (Kind::Listener, Some(_)) if batch => {
            (quote!(batch), Some(signature::batch_item(types.remove(0))?))
        }
        (Kind::Listener, Some(_)) => (quote!(listener), Some(types.remove(0))),
    };
    let names: Vec<Ident> = (0..types.len())
        .map(|index| local(&format!("extracted{index}")))
        .collect();
    let (mut list_type, mut list) = (quote!(()), quote!(()));
    for (extractor, name) in types.iter().zip(&names).rev() {
        let extractor = quote_spanned!(extractor.span()=> <#extractor as ::rmq_core::macro_support::Parameter>::Checked);
        (list_type, list) = (quote!((#extractor, #list_type)), quote!((#name, #list)));
    }
    let payload = payload_type.map(|_| local("payload"));
    let (payload, payload_type) = (payload.as_slice(), payload_type.as_slice());
    let mut call = quote!(#function(#(#payload,)* #(#names),*));
    if let Some(owner) = owner {
        let this = local("this");
        (list_type, list) = (
            quote!((::rmq_core::State<#owner>, #list_type)),
            quote!((#this, #list)),
        );
        call = quote!(async move { #function(&#this, #(#payload,)* #(#names),*).await });
    }
    let output = match &signature.output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, output) => quote!(#output),
    };
    let schemas = payload_type.iter().map(|payload| {
        quote!(
            ::rmq_core::__schema!(#payload, OWN),
            ::rmq_core::__schema!(#output, OF_REPLY),
        )
    });
    Ok(quote_spanned! {name.span()=>
        ::rmq_core::macro_support::#constructor::<#(#payload_type,)* #list_type, #output, _>(
            #function,
            |#(#payload,)* #list| #call,
            #(#schemas)*
        )
    })
}
