//! The matrix's cases for attention and the rotary embedding.

use warpsmith::DType::{self, BF16, Bool, F16, F32, I32, I64};

use crate::{Case, FLOATS};

/// Cases that launch every kernel of the family, on a GPU of a few multiprocessors.
pub fn cases() -> Vec<Case> {
    let rounded = attention(F32, [1, 2, 1], [20, 70], 40).arg("precision", "tf32");
    [
        FLOATS.map(head_sizes).concat(),
        [F16, BF16].map(many_tiles).concat(),
        [F16, BF16].map(other_kernels).concat(),
        FLOATS.map(moving_peaks).concat(),
        options(),
        FLOATS.map(rotations).concat(),
        vec![rounded, attention(F32, [1, 8, 8], [128, 70], 16).label("tall").sampled(1 << 11)],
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
    let masked =
        attention(BF16, [multiprocessors, 2, 2], [64, 130], 256).random("mask", Bool, [130]);
    let paged = |size| {
        let table = Vec::from_iter((0..61).map(|entry| f64::from(entry * 7 % 61)));
        attention(F16, [61, 1, 2], [1, 16], size)
            .random("q", F16, [multiprocessors / 4, 6, 250, size])
            .values("block_table", I32, [multiprocessors / 4, 50], &table)
            .arg("causal", true)
    };
    let others = [masked, paged(64), paged(128)].map(|case| case.sampled(1 << 12));
    [FLOATS.map(of).concat(), others.to_vec()].concat()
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

/// The widest decoding tile, the tall ones of Ampere, masks at each width, and long paged caches.
fn other_kernels(dtype: DType) -> Vec<Case> {
    let tall =
        |size| attention(dtype, [1, 2, 1], [70, 200], size).label("tall").arg("causal", true);
    let masked = |size| {
        attention(dtype, [1, 8, 8], [20, 70], size).random("mask", Bool, [70]).sampled(1 << 11)
    };
    let paged = |(queries, block_len): (usize, usize)| {
        let table = Vec::from_iter((0..10).map(|entry| f64::from(entry * 7 % 10)));
        attention(dtype, [10, 1, 1], [1, block_len], 64)
            .label("paged")
            .random("q", dtype, [1, 2, queries, 64])
            .values("block_table", I32, [1, 10], &table)
            .values("key_lengths", I32, [1], &[309.0])
            .arg("causal", true)
    };
    let decode = attention(dtype, [1, 3, 1], [2, 150], 200).label("decode").arg("softcap", 4.0);
    [
        [56, 104, 200].map(tall).to_vec(),
        [72, 200].map(masked).to_vec(),
        [(1, 32), (40, 32), (40, 35), (40, 40)].map(paged).to_vec(),
        vec![decode],
    ]
    .concat()
}

/// Scores that climb slowly and steeply towards the first key, that fall, that are all far below 0, and
/// that are all far above it.
fn moving_peaks(dtype: DType) -> Vec<Case> {
    const KEYS: usize = 700;
    let case = |queries: usize, (first, last): (f64, f64)| {
        let key = |i: usize| first + (last - first) * (i / 8) as f64 / KEYS as f64;
        attention(dtype, [1, 1, 1], [queries, KEYS], 8)
            .label(format!("scores from {first} to {last}"))
            .values("q", dtype, [1, 1, queries, 8], &[0.125])
            .values("k", dtype, [1, 1, KEYS, 8], &Vec::from_iter((0..8 * KEYS).map(key)))
            .arg("scale", 1.0)
    };
    let ends = [(7.0, 0.0), (30.0, 0.0), (0.0, 30.0), (-90.0, -100.0), (3000.0, 2990.0)];
    [1, 70].into_iter().flat_map(|queries| ends.map(|ends| case(queries, ends))).collect()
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
