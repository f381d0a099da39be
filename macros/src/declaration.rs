//! The options of `#[kernel(...)]`.

use syn::parse::{Parse, ParseStream};
use syn::{
    Error, Expr, GenericArgument, Ident, Result, Token, bracketed, parenthesized, parse_quote,
    token,
};

/// A value for each generic parameter of a kernel.
pub type Instance = Vec<(Ident, GenericArgument)>;

pub struct Declaration {
    pub threads: Expr,
    pub min_blocks: Expr,
    pub shared: Expr,
    pub tiers: Vec<Ident>,
    pub instances: Vec<Instance>,
}

impl Parse for Declaration {
    fn parse(input: ParseStream) -> Result<Self> {
        let (mut threads, mut min_blocks, mut shared) = (None, parse_quote!(1), parse_quote!(0));
        let mut tiers = vec![parse_quote!(Sm75), parse_quote!(Sm80), parse_quote!(Sm90a)];
        let mut instances = vec![Instance::new()];
        while !input.is_empty() {
            if input.parse::<Option<Token![for]>>()?.is_some() {
                instances = product(&instances, &choices(input)?);
            } else {
                let option: Ident = input.parse()?;
                input.parse::<Token![=]>()?;
                match option.to_string().as_str() {
                    "threads" => threads = Some(input.parse()?),
                    "min_blocks" => min_blocks = input.parse()?,
                    "shared" => shared = input.parse()?,
                    "tiers" => tiers = list(input, Ident::parse)?,
                    _ => {
                        let known = "the options are threads, min_blocks, shared, tiers and for";
                        return Err(Error::new(option.span(), known));
                    }
                }
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        let threads = threads.ok_or_else(|| input.error("a kernel needs `threads = N`"))?;
        Ok(Declaration { threads, min_blocks, shared, tiers, instances })
    }
}

/// Parses what follows `for`: `T in [A, B]` or `(T, U) in [(A, B), (C, D)]`.
fn choices(input: ParseStream) -> Result<Vec<Instance>> {
    let names = one_or_tuple::<Ident>(input)?;
    input.parse::<Token![in]>()?;
    let rows = list(input, one_or_tuple::<GenericArgument>)?;
    if rows.iter().any(|row| row.len() != names.len()) {
        return Err(Error::new_spanned(names.first(), "each choice needs one value for each name"));
    }
    Ok(rows.into_iter().map(|row| names.iter().cloned().zip(row).collect()).collect())
}

fn product(left: &[Instance], right: &[Instance]) -> Vec<Instance> {
    left.iter().flat_map(|a| right.iter().map(move |b| [a.clone(), b.clone()].concat())).collect()
}

fn list<T>(input: ParseStream, item: fn(ParseStream) -> Result<T>) -> Result<Vec<T>> {
    let items;
    let brackets = bracketed!(items in input);
    if items.is_empty() {
        return Err(Error::new(brackets.span.join(), "the list is empty"));
    }
    Ok(items.parse_terminated(item, Token![,])?.into_iter().collect())
}

fn one_or_tuple<T: Parse>(input: ParseStream) -> Result<Vec<T>> {
    if !input.peek(token::Paren) {
        return Ok(vec![input.parse()?]);
    }
    let items;
    parenthesized!(items in input);
    Ok(items.parse_terminated(T::parse, Token![,])?.into_iter().collect())
}
