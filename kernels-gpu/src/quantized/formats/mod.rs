//! The formats. Each has a file with its layout, and a line in the list at the end of this one.

use warpsmith_device::{kernel, warp};

use super::{
    DequantizeParams, Format, Geometry, ProductParams, THREADS, WARPS, coded, convert, exact,
};

/// Work that is generic over the format.
pub trait Visitor {
    /// What it gives.
    type Output;

    /// Does it for `F`.
    fn visit<F: Format>(self) -> Self::Output;
}

macro_rules! formats {
    ($($file:ident::$F:ident = $id:literal, $about:literal;)*) => {
        $(
            mod $file;
            #[allow(non_camel_case_types, clippy::upper_case_acronyms, reason = "ggml's name")]
            pub struct $F;
        )*

        /// One of ggml's formats for blocks of weights.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        #[allow(non_camel_case_types, reason = "these are ggml's names")]
        pub enum QuantType {
            $(#[doc = $about] $F,)*
        }

        impl QuantType {
            /// Every format.
            pub const ALL: &[Self] = &[$(Self::$F),*];

            /// Its name in ggml, such as `Q4_K`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$F => stringify!($F),)* }
            }

            /// Its number in a GGUF file.
            #[doc(hidden)]
            pub const fn id(self) -> u32 {
                match self { $(Self::$F => $id,)* }
            }

            #[doc(hidden)]
            pub const fn geometry(self) -> Geometry {
                match self { $(Self::$F => $F::GEOMETRY,)* }
            }

            #[doc(hidden)]
            pub fn visit<V: Visitor>(self, visitor: V) -> V::Output {
                match self { $(Self::$F => visitor.visit::<$F>(),)* }
            }
        }

        /// Converts blocks to floats. Here and below, the instances are in the order of [`QuantType::ALL`].
        #[kernel(threads = THREADS, tiers = [Sm75, Sm80], for F in [$($F),*])]
        pub fn dequantize<F: Format>(p: &DequantizeParams) {
            convert::dequantize::<F>(p);
        }

        /// Multiplies rows of any type by blocks, in f32.
        #[kernel(
            threads = WARPS * warp::SIZE, min_blocks = 2, shared = WARPS * exact::warp_bytes(TOKENS),
            tiers = [Sm75], for F in [$($F),*], for TOKENS in [4],
        )]
        pub fn exact_product<F: Format, const TOKENS: usize>(p: &ProductParams) {
            exact::multiply::<F, TOKENS>(p);
        }

        /// Multiplies rows of halves by the codes of blocks, and then by their scales. Each split needs more
        /// shared memory for its [tokens](super::token_bytes).
        #[kernel(
            threads = WARPS * warp::SIZE, min_blocks = 2, shared = WARPS * coded::warp_bytes::<F>(),
            tiers = [Sm80, Sm90a], for TOKENS in [8, 16], for F in [$($F),*],
        )]
        pub fn coded_product<F: Format, const TOKENS: usize>(p: &ProductParams) {
            coded::multiply::<F, TOKENS>(p);
        }
    };
}

impl QuantType {
    /// The weights of a block: 32 or 256.
    pub const fn block_len(self) -> usize {
        self.geometry().weights
    }

    /// The bytes of a block.
    pub const fn block_bytes(self) -> usize {
        self.geometry().bytes
    }
}

impl core::fmt::Display for QuantType {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.pad(self.name())
    }
}

formats! {
    q4_0::Q4_0 = 2, "4 bits and a scale for 32 weights: 4.5 bits each.";
    q4_1::Q4_1 = 3, "4 bits, and a scale and an offset for 32 weights: 5 bits each.";
    q5_0::Q5_0 = 6, "5 bits and a scale for 32 weights: 5.5 bits each.";
    q5_1::Q5_1 = 7, "5 bits, and a scale and an offset for 32 weights: 6 bits each.";
    q8_0::Q8_0 = 8, "8 bits and a scale for 32 weights: 8.5 bits each.";
    q2_k::Q2_K = 10, "2 bits, with quantised scales and offsets for 256 weights: 2.6 bits each.";
    q3_k::Q3_K = 11, "3 bits, with quantised scales for 256 weights: 3.4 bits each.";
    q4_k::Q4_K = 12, "4 bits, with quantised scales and offsets for 256 weights: 4.5 bits each.";
    q5_k::Q5_K = 13, "5 bits, with quantised scales and offsets for 256 weights: 5.5 bits each.";
    q6_k::Q6_K = 14, "6 bits, with quantised scales for 256 weights: 6.6 bits each.";
    iq4_nl::IQ4_NL = 20, "16 uneven levels and a scale for 32 weights: 4.5 bits each.";
    iq4_xs::IQ4_XS = 23, "The same levels, with quantised scales for 256 weights: 4.25 bits each.";
    mxfp4::MXFP4 = 39, "Floats of 4 bits and a power of two for 32 weights: 4.25 bits each.";
}
