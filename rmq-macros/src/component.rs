//! `#[component]`: finds the annotated methods of an `impl`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, ImplItem, ItemImpl};

use crate::{descriptor, options};

pub(crate) fn expand(options: TokenStream, mut block: ItemImpl) -> TokenStream {
    let mistake = if !options.is_empty() {
        Some(Error::new_spanned(options, "#[component] takes no options"))
    } else if !block.generics.params.is_empty() {
        Some(Error::new_spanned(
            &block.generics,
            "a component cannot be generic; write `impl Name<Concrete>`",
        ))
    } else {
        let text = "put #[component] on a plain `impl Name`, not on a trait's";
        block
            .trait_
            .as_ref()
            .map(|_| Error::new_spanned(&block.self_ty, text))
    };
    let mut descriptors = Vec::new();
    for item in &mut block.items {
        let ImplItem::Fn(method) = item else {
            continue;
        };
        let attributes = options::take_attributes(&mut method.attrs);
        if attributes.is_empty() || mistake.is_some() {
            continue;
        }
        let conditions = method
            .attrs
            .iter()
            .filter(|attribute| attribute.path().is_ident("cfg"));
        descriptors.push(
            match descriptor::emit(
                &attributes,
                &method.attrs,
                &method.sig,
                Some(&block.self_ty),
            ) {
                Ok(descriptor) => quote!(#(#conditions)* #descriptor),
                Err(error) => error.into_compile_error(),
            },
        );
    }
    let mistake = mistake.map(Error::into_compile_error);
    quote!(#block #mistake #(#descriptors)*)
}
