//! Reads the signature of an annotated function, and refuses one that cannot work.

use syn::{Error, FnArg, GenericArgument, PathArguments, Result, Signature, Type};

/// The types of the parameters after `&self`, which a method must have and a function must not.
pub(crate) fn parameters(signature: &Signature, is_method: bool) -> Result<Vec<&Type>> {
    let name = &signature.ident;
    if signature.asyncness.is_none() {
        return Err(Error::new_spanned(
            signature.fn_token,
            format!("this function must be async: write `async fn {name}`"),
        ));
    }
    if !signature.generics.params.is_empty() {
        let text = "rmq has to call this function, so it cannot be generic; name concrete types";
        return Err(Error::new_spanned(&signature.generics, text));
    }
    match (signature.receiver(), is_method) {
        (Some(receiver), false) => {
            return Err(Error::new_spanned(
                receiver,
                "for a method, put `#[component]` on its `impl`",
            ));
        }
        (None, true) => {
            return Err(Error::new_spanned(
                name,
                "in a component, the first parameter is `&self`",
            ));
        }
        (Some(receiver), true) if quote::quote!(#receiver).to_string() != "& self" => {
            let text = "calls share the component, so take `&self`; keep what changes in a `Mutex`";
            return Err(Error::new_spanned(receiver, text));
        }
        _ => {}
    }
    let typed = signature.inputs.iter().filter_map(|input| match input {
        FnArg::Typed(typed) => Some(&*typed.ty),
        FnArg::Receiver(_) => None,
    });
    typed.map(owned).collect()
}

fn owned(parameter: &Type) -> Result<&Type> {
    let text = match parameter {
        Type::Reference(_) => "take an owned value: `String`, `Order`, `State<Db>`",
        Type::ImplTrait(_) => "name a concrete type",
        _ => return Ok(parameter),
    };
    Err(Error::new_spanned(parameter, text))
}

/// The `T` of a batch's `Vec<T>`.
pub(crate) fn batch_item(payload: &Type) -> Result<&Type> {
    if let Type::Path(path) = payload
        && let Some(last) = path.path.segments.last().filter(|last| last.ident == "Vec")
        && let PathArguments::AngleBracketed(arguments) = &last.arguments
        && let Some(GenericArgument::Type(item)) = arguments.args.first()
    {
        return Ok(item);
    }
    Err(Error::new_spanned(
        payload,
        "with `batch`, the payload is a `Vec<T>`",
    ))
}
