//! The matrix's cases for quantised weights.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use warpsmith::DType::{self, BF16, F16, F32, I32, I64};

use crate::{Array, BLOCK_FORMATS, BlockFormat, Case, FLOATS};

/// Random blocks for weights of `[rows, columns]`, of those whose scales give an ordinary size.
pub fn random_blocks(format: BlockFormat, [rows, columns]: [usize; 2], seed: u64) -> Array {
    /// The blocks before they repeat: a prime, so that rows differ.
    const PERIOD: usize = 251;
    let (mut random, across) = (SmallRng::seed_from_u64(seed), columns / format.weights);
    let is_ordinary = |block: &Vec<u8>| {
        let sizes = || (0..format.weights).map(|place| format.weight(|at| block[at], place).abs());
        sizes().all(|size| size < 8.0) && sizes().any(|size| size > 0.05)
    };
    let blocks = std::iter::repeat_with(|| (0..format.bytes).map(|_| random.random()).collect());
    let bytes =
        blocks.filter(is_ordinary).take(rows.saturating_mul(across).clamp(1, PERIOD)).flatten();
    Array::new(DType::U8, &[rows, across.saturating_mul(format.bytes)], bytes.map(f64::from))
}

/// The conversion of random weights of `shape` to `dtype`.
pub fn dequantize(format: BlockFormat, shape: [usize; 2], dtype: DType) -> Case {
    let case = Case::new("dequantize").input("blocks", random_blocks(format, shape, 1));
    case.arg("type", format.name).arg("out", dtype.name())
}

/// Activations of `x` times `n` rows of random weights.
pub fn product(format: BlockFormat, dtype: DType, x: &[usize], n: usize) -> Case {
    let blocks = random_blocks(format, [n, x[x.len() - 1]], 2);
    Case::new("quantized_matmul")
        .random("x", dtype, x)
        .input("blocks", blocks)
        .arg("type", format.name)
}

/// However blocks and warps share this depth, each warp has three steps, and so fills a stage again.
const DEEP: usize = 131 * 256;

/// Cases that launch each kernel of every format.
pub fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for (index, format) in BLOCK_FORMATS.into_iter().enumerate() {
        let [one, other] = [index, index + 1].map(|index| FLOATS[index % 3]);
        cases.push(dequantize(format, [5, 512], one));
        cases.push(product(format, other, &[1 + index % 8, DEEP], 6));
        let depth = if format.weights == 32 { 608 } else { 768 };
        cases.push(product(format, F32, &[1 + index % 8, depth], 6));
        cases.push(product(format, [F16, BF16][index % 2], &[1 + index % 8, depth], 19));
        cases
            .push(product(format, [BF16, F16][index % 2], &[9 + index % 4, depth], 35).sampled(64));
    }
    let format = BLOCK_FORMATS[7];
    let gated = |dtype, rows, depth| {
        product(format, dtype, &[rows, depth], 7)
            .input("up", random_blocks(format, [7, depth], 3))
            .random("bias", dtype, [7])
            .random("residual", dtype, [rows, 7])
            .arg("activation", "silu")
    };
    let rows = |dtype, indices: &[f64]| {
        dequantize(format, [4, 256], F16).values("indices", dtype, [2, 3], indices)
    };
    cases.extend([
        gated(F32, 2, 256).label("gated"),
        gated(F16, 3, 256).label("gated"),
        gated(BF16, 20, 256).label("gated"),
        gated(BF16, 33, 256).label("gated-many-rows"),
        gated(F16, 11, DEEP).label("gated-deep"),
        product(format, BF16, &[1, 4864], 5).label("deep"),
        product(format, F16, &[2, 256], 300).label("wide"),
        rows(I64, &[3.0, 0.0, 3.0, 1.0]).label("rows"),
        rows(I32, &[0.0, 4.0]).refused("a row is out of range"),
    ]);
    cases
}
