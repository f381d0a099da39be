//! Turns a kernel into its handle function, with an entry point for each instance.

use crate::declaration::{Declaration, Instance};
use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{
    Error, FnArg, GenericArgument, GenericParam, Ident, ItemFn, Result, Type, Visibility,
    parse_quote,
};

pub fn kernel(declaration: &Declaration, mut body: ItemFn) -> Result<TokenStream> {
    let params = params_type(&body)?;
    let name = std::mem::replace(&mut body.sig.ident, parse_quote!(__body));
    let visibility = std::mem::replace(&mut body.vis, Visibility::Inherited);
    let attributes = std::mem::take(&mut body.attrs);

    let mut generics = body.sig.generics.clone();
    for parameter in generics.type_params_mut() {
        parameter.bounds.push(parse_quote!('static));
    }
    let (generics, arguments, bounds_on_generics) = generics.split_for_impl();
    let arguments = arguments.as_turbofish();
    let instances = declaration
        .instances
        .iter()
        .map(|values| instance(declaration, &name, &body, &params, values))
        .collect::<Result<Vec<_>>>()?;

    let Declaration { threads, min_blocks, shared, .. } = declaration;
    Ok(quote! {
        #(#attributes)*
        #[allow(unreachable_code, clippy::bool_comparison, clippy::extra_unused_type_parameters)]
        #visibility fn #name #generics() -> ::warpsmith_device::Kernel<#params> #bounds_on_generics {
            #[allow(dead_code)]
            #[inline(always)]
            #body

            const fn __bounds #generics() -> ::warpsmith_device::Bounds #bounds_on_generics {
                ::warpsmith_device::Bounds::new(#threads, #min_blocks, #shared)
            }

            #(#instances)*
            ::warpsmith_device::Kernel::missing(::core::any::type_name_of_val(&#name #arguments))
        }
    })
}

fn params_type(function: &ItemFn) -> Result<Type> {
    let inputs = &function.sig.inputs;
    if let (1, Some(FnArg::Typed(input))) = (inputs.len(), inputs.first())
        && let Type::Reference(reference) = &*input.ty
        && reference.mutability.is_none()
    {
        return Ok((*reference.elem).clone());
    }
    Err(Error::new_spanned(&function.sig, "a kernel takes one argument, `&Params`"))
}

/// The statement that returns one instance's handle if the generics match, and its entry point.
fn instance(
    declaration: &Declaration,
    name: &Ident,
    body: &ItemFn,
    params: &Type,
    values: &Instance,
) -> Result<TokenStream> {
    let mut symbol = name.to_string();
    let (mut arguments, mut matches, mut aliases) = (vec![], vec![], vec![]);
    for parameter in &body.sig.generics.params {
        let ident = match parameter {
            GenericParam::Type(parameter) => &parameter.ident,
            GenericParam::Const(parameter) => &parameter.ident,
            GenericParam::Lifetime(_) => {
                return Err(Error::new_spanned(parameter, "a kernel has no lifetimes"));
            }
        };
        let Some((_, value)) = values.iter().find(|(name, _)| name == ident) else {
            return Err(Error::new_spanned(
                ident,
                format!("#[kernel] needs `for {ident} in [...]`"),
            ));
        };
        if let GenericParam::Const(syn::ConstParam { ty, .. }) = parameter {
            matches.push(quote!(#ident == #value));
            aliases.push(quote!(const #ident: #ty = #value;));
        } else {
            matches.push(
                quote!(::core::any::TypeId::of::<#ident>() == ::core::any::TypeId::of::<#value>()),
            );
            aliases.push(quote!(type #ident = #value;));
        }
        symbol += &suffix(ident, value);
        arguments.push(value);
    }

    let (body, bounds) = (quote!(__body::<#(#arguments),*>), quote!(__bounds::<#(#arguments),*>()));
    let tiers = &declaration.tiers;
    let entry = tiers.iter().any(is_being_built).then(|| {
        quote! {
            #[cfg(target_arch = "nvptx64")]
            #[allow(dead_code, improper_ctypes_definitions)]
            const _: () = {
                #(#aliases)*
                #[unsafe(export_name = #symbol)]
                unsafe extern "ptx-kernel" fn entry(params: #params) {
                    ::warpsmith_device::declare_bounds::<{ #bounds.threads }, { #bounds.min_blocks }>();
                    #body(&params)
                }
            };
        }
    });
    Ok(quote! {
        #entry
        if true #(&& #matches)* {
            static INFO: ::warpsmith_device::KernelInfo = ::warpsmith_device::kernel_info!(
                #symbol, &[#(::warpsmith_device::Arch::#tiers),*], #bounds, #body
            );
            return ::warpsmith_device::Kernel::found(&INFO);
        }
    })
}

/// The builder names the tier that it is compiling, as `sm_90a`; a declaration says `Sm90a`.
fn is_being_built(tier: &Ident) -> bool {
    std::env::var("WARPSMITH_TIER")
        .is_ok_and(|built| built.replace('_', "").eq_ignore_ascii_case(&tier.to_string()))
}

/// What a generic argument adds to the entry point's name. A flag adds its own name when it is set.
fn suffix(parameter: &Ident, value: &GenericArgument) -> String {
    let text = match value.to_token_stream().to_string().as_str() {
        "true" => parameter.to_string(),
        "false" => String::new(),
        text => text.to_owned(),
    };
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| format!("_{}", word.to_ascii_lowercase())).collect()
}
