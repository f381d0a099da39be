//! The `#[kernel]` attribute. Use it through `warpsmith-device`.

mod declaration;
mod expand;

use proc_macro::TokenStream;
use syn::parse_macro_input;

/// Declares a GPU kernel: a function of one `&Params` that every thread of a launch runs.
///
/// The attribute replaces the function with one of the same name and generics that takes nothing
/// and returns the typed handle, a `Kernel<Params>`. `Params` is `#[repr(C)]` and `Copy`.
///
/// | Option | Meaning | Default |
/// |---|---|---|
/// | `threads = N` | threads in a block | required |
/// | `min_blocks = N` | blocks that must fit on a multiprocessor; caps the registers | 1 |
/// | `shared = N` | bytes of shared memory, unless the launch names another size | 0 |
/// | `tiers = [Sm75, Sm80]` | the tiers to compile for; a GPU loads the newest that it can run | `[Sm75, Sm80, Sm90a]` |
/// | `for T in [f32, f16]` | the values of a generic parameter, one kernel for each | |
/// | `for (T, N) in [(f32, 4), (f16, 8)]` | values of several that go together | |
///
/// The three numbers are constant `u32` expressions and may mention the generics. Several `for`
/// options multiply. An instance is named after the function and its arguments: `scale_f16_8`.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, function: TokenStream) -> TokenStream {
    let declaration = parse_macro_input!(options);
    let function = parse_macro_input!(function);
    expand::kernel(&declaration, function).unwrap_or_else(syn::Error::into_compile_error).into()
}
