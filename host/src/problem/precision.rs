//! How f32 values are multiplied.

/// How a matmul or a convolution multiplies f32 values. Sums are f32 in every case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// True f32 products.
    #[default]
    Full,
    /// Allows tensor cores, with each input rounded to the nearest TF32: 11 significant bits.
    Tf32,
    /// Allows tensor cores, with each input split into parts that keep the accuracy of f32.
    Split,
}
