//! The matrix's cases for attention and the rotary embedding.

use warpsmith::DType::{self, BF16, Bool, F16, F32, I32, I64};

use crate::{Case, FLOATS};

/// Cases that launch every kernel of the family, on a GPU of a few multiprocessors.
pub fn cases() -> Vec<Case> {
    let rounded = attention(F32, [1, 2, 1], [20, 70], 40).arg("precision", "tf32");
    [
        FLOATS.map(head_sizes).concat(),
        [F16, BF16].map(many_tiles).concat(),
        options(),
        FLOATS.map(rotations).concat(),
        vec![rounded],
    ]
    .concat()
}

/// Cases that are large enough for the tall tiles of a GPU of so many multiprocessors.
pub fn filling(multiprocessors: usize) -> Vec<Case> {
    let of = |dtype| {
        [
            (64, 1_100, true),
            (128, 1_100, true),
            (64, 77, false),
            (64, 640, false),
            (128, 700, false),
        ]
        .map(|(size, keys, is_causal)| {
            attention(dtype, [multiprocessors / 8 + 1, 4, 2], [333, keys], size)
                .arg("causal", is_causal)
                .sampled(1 << 12)
        })
    };
    FLOATS.map(of).concat()
}

/// Random queries, keys and values.
pub fn attention(
    dtype: DType,
    [batch, heads, key_heads]: [usize; 3],
    [queries, keys]: [usize; 2],
    size: usize,
) -> Case {
    let cache = [batch, key_heads, keys, size];
    Case::new("attention")
        .random("q", dtype, [batch, heads, queries, size])
        .random("k", dtype, cache)
        .random("v", dtype, cache)
}

fn head_sizes(dtype: DType) -> Vec<Case> {
    let prefill =
        |size| attention(dtype, [1, 2, 1], [25, 170], size).label("prefill").arg("causal", true);
    let decode = |size| attention(dtype, [1, 3, 1], [1, 260], size).label("decode");
    let tall = attention(dtype, [2, 2, 2], [128, 20], 16).label("tall").arg("scale", -0.3);
    [40, 72, 128, 200]
        .map(prefill)
        .into_iter()
        .chain([64, 128, 264].map(decode))
        .chain([tall])
        .collect()
}

/// Hopper's other tiles, in blocks that stay for several.
fn many_tiles(dtype: DType) -> Vec<Case> {
    let case =
        |heads, sizes, size| attention(dtype, [1, heads, heads], sizes, size).sampled(1 << 11);
    vec![
        case(5, [70, 77], 24).label("few keys"),
        case(5, [70, 250], 16).label("two groups"),
        case(8, [190, 250], 16).label("three groups"),
        case(5, [50, 340], 104).label("long steps"),
        case(5, [50, 250], 104).label("short steps"),
        case(3, [260, 250], 8).label("sections").arg("causal", true),
    ]
}

fn options() -> Vec<Case> {
    let lengths = |case: Case, lengths: &[f64]| {
        case.values("key_lengths", I32, [lengths.len()], lengths).arg("causal", true)
    };
    let paged = |blocks: &[f64]| {
        let cache = attention(BF16, [5, 2, 2], [1, 24], 32).random("q", BF16, [2, 4, 3, 32]);
        lengths(cache.label("paged").values("block_table", I64, [2, 3], blocks), &[70.0, 25.0])
    };
    vec![
        lengths(attention(F16, [3, 1, 1], [60, 300], 64), &[300.0, 0.0, 41.0]).label("lengths"),
        lengths(attention(F16, [1, 1, 1], [60, 9], 64), &[10.0])
            .refused("a length is out of range"),
        paged(&[4.0, 0.0, 2.0, 1.0, 3.0, -1.0]),
        paged(&[4.0, 5.0, 2.0, 1.0, 3.0, 0.0]).refused("a block is out of range"),
        attention(BF16, [1, 1, 1], [150, 400], 16).arg("window", 33),
        attention(F16, [1, 2, 2], [20, 90], 24).arg("softcap", 1.5).random("mask", Bool, [20, 90]),
        attention(BF16, [2, 2, 1], [9, 90], 24).random("mask", BF16, [2, 1, 1, 90]),
        attention(F32, [1, 2, 1], [9, 90], 24).random("mask", F32, [2, 9, 90]),
        attention(F16, [1, 2, 1], [50, 70], 13).label("unaligned").permuted(
            "v",
            F16,
            [1, 1, 5, 70],
            [0, 1, 3, 2],
        ),
        attention(F32, [1, 1, 1], [17, 5], 512).label("widest"),
    ]
}

fn rotations(dtype: DType) -> Vec<Case> {
    let case = |size: usize, pairs: usize| {
        let tables =
            Case::new("rope").random("cos", F32, [9, pairs]).random("sin", F32, [9, pairs]);
        tables.permuted("x", dtype, [2, 5, 3, size], [0, 2, 1, 3])
    };
    let at = |case: Case, last: f64| case.values("positions", I32, [2, 5], &[3.0, 0.0, last]);
    vec![
        case(64, 32),
        at(case(56, 16), 8.0).arg("interleaved", true),
        at(case(11, 3), 8.0),
        at(case(16, 8), 9.0).refused("a position is out of range"),
    ]
}
