//! Turns a kernel into its handle function, with an entry point for each instance.

use crate::declaration::{Declaration, Instance};
use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote};
use syn::{
    Error, FnArg, GenericArgument, GenericParam, Ident, ItemFn, Result, ReturnType, Signature,
    Type, Visibility, parse_quote,
};

pub fn kernel(declaration: &Declaration, mut body: ItemFn) -> Result<TokenStream> {
    let params = params_type(&body)?;
    ensure_generic(declaration, &body)?;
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
    let (symbols, instances): (Vec<_>, Vec<_>) = instances.into_iter().unzip();
    if let Some(twice) = (0..symbols.len()).find(|&i| symbols[..i].contains(&symbols[i])) {
        let cause = format!("two instances are both named {}", symbols[twice]);
        return Err(Error::new(name.span(), cause));
    }

    let list = list(declaration, &name, &visibility, &body);
    let Declaration { threads, min_blocks, shared, .. } = declaration;
    Ok(quote! {
        #list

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

/// `name_instances()`, through which a plan reads the declaration's lists.
fn list(
    declaration: &Declaration,
    name: &Ident,
    visibility: &Visibility,
    body: &ItemFn,
) -> TokenStream {
    let module = quote!(::warpsmith_device::instance);
    let entries = declaration.instances.iter().map(|values| {
        let arguments = body.sig.generics.params.iter().filter_map(|parameter| {
            let (ident, value) = values.iter().find(|(name, _)| Some(name) == ident(parameter))?;
            let argument = match parameter {
                GenericParam::Const(syn::ConstParam { ty, .. }) => {
                    quote!(Number({ let value: #ty = #value; value as i128 }))
                }
                _ => quote!(Type(::core::any::TypeId::of::<#value>())),
            };
            Some((value, quote!((::core::stringify!(#ident), #module::Argument::#argument))))
        });
        let (values, arguments): (Vec<_>, Vec<_>) = arguments.unzip();
        quote!(#module::Instance::new(#name::<#(#values),*>(), const { &[#(#arguments),*] }))
    });
    let (function, count) = (format_ident!("{name}_instances"), declaration.instances.len());
    quote! {
        #[doc(hidden)]
        #[allow(dead_code, deprecated, non_snake_case)]
        #[inline]
        #visibility fn #function() -> [#module::Instance; #count] {
            [#(#entries),*]
        }
    }
}

/// The name of a type or a constant.
fn ident(parameter: &GenericParam) -> Option<&Ident> {
    match parameter {
        GenericParam::Type(parameter) => Some(&parameter.ident),
        GenericParam::Const(parameter) => Some(&parameter.ident),
        GenericParam::Lifetime(_) => None,
    }
}

fn params_type(function: &ItemFn) -> Result<Type> {
    let Signature { inputs, output, asyncness, .. } = &function.sig;
    if asyncness.is_some() || !matches!(output, ReturnType::Default) {
        return Err(Error::new_spanned(&function.sig, "a kernel is not async and returns nothing"));
    }
    if let (1, Some(FnArg::Typed(input))) = (inputs.len(), inputs.first())
        && let Type::Reference(reference) = &*input.ty
        && reference.mutability.is_none()
    {
        return Ok((*reference.elem).clone());
    }
    Err(Error::new_spanned(&function.sig, "a kernel takes one argument, `&Params`"))
}

/// Refuses a `for` over anything but a generic parameter.
fn ensure_generic(declaration: &Declaration, function: &ItemFn) -> Result<()> {
    let parameters = &function.sig.generics.params;
    let is_generic =
        |name: &Ident| parameters.iter().any(|parameter| ident(parameter) == Some(name));
    match declaration.instances.iter().flatten().find(|(name, _)| !is_generic(name)) {
        Some((name, _)) => {
            Err(Error::new(name.span(), format!("the kernel has no generic {name}")))
        }
        None => Ok(()),
    }
}

/// An instance's name; and its entry point, with the statement that returns its handle if the
/// generics match.
fn instance(
    declaration: &Declaration,
    name: &Ident,
    body: &ItemFn,
    params: &Type,
    values: &Instance,
) -> Result<(String, TokenStream)> {
    let mut symbol = name.to_string();
    let (mut arguments, mut matches, mut aliases) = (vec![], vec![], vec![]);
    for parameter in &body.sig.generics.params {
        let Some(ident) = ident(parameter) else {
            return Err(Error::new_spanned(parameter, "a kernel has no lifetimes"));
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
    let code = quote! {
        #entry
        if true #(&& #matches)* {
            static INFO: ::warpsmith_device::KernelInfo = ::warpsmith_device::kernel_info!(
                #symbol, &[#(::warpsmith_device::Arch::#tiers),*], #bounds, #body
            );
            return ::warpsmith_device::Kernel::found(&INFO);
        }
    };
    Ok((symbol, code))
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
        text => text.replace('-', "minus "),
    };
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| format!("_{}", word.to_ascii_lowercase())).collect()
}

#[cfg(test)]
mod tests {
    fn expand(options: &str, function: &str) -> syn::Result<String> {
        Ok(super::kernel(&syn::parse_str(options)?, syn::parse_str(function)?)?.to_string())
    }

    #[test]
    fn a_bad_declaration_is_refused_with_its_cause() {
        let (plain, generic) = ("fn k(p: &P) {}", "fn k<const N: i32>(p: &P) {}");
        for (options, function, cause) in [
            ("shared = 8", plain, "needs `threads = N`"),
            ("threads = 1, tiers = []", plain, "the list is empty"),
            ("threads = 1, for N in []", generic, "the list is empty"),
            ("threads = 1, for N in [1]", plain, "no generic N"),
            ("threads = 1", generic, "needs `for N in [...]`"),
            ("threads = 1, for N in [1, 1]", generic, "both named k_1"),
            ("threads = 1", "fn k(p: &P) -> u32 { 0 }", "returns nothing"),
            ("threads = 1", "fn k(p: &mut P) {}", "one argument"),
        ] {
            let error = expand(options, function).unwrap_err().to_string();
            assert!(error.contains(cause), "{options}: {error}");
        }
    }

    #[test]
    fn a_sign_is_part_of_an_instance_name() {
        let code = expand("threads = 1, for N in [-1, 1]", "fn k<const N: i32>(p: &P) {}").unwrap();
        assert!(code.contains("\"k_minus_1\"") && code.contains("\"k_1\""));
    }
}
