//! Matmuls of random shapes.

use anyhow::Result;
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde_json::json;

use super::workload::Workload;

/// `count` bf16 matmuls in all four layouts, with M, N and K uniform from 1 to `largest`.
pub fn matmuls(count: usize, largest: usize, seed: u64) -> Result<Vec<Workload>> {
    let mut rng = SmallRng::seed_from_u64(seed);
    let rows = ["nn", "nt", "tn", "tt"].iter().cycle().take(count).map(|layout| {
        let [m, n, k] = [(); 3].map(|()| rng.random_range(1..=largest));
        let name = format!("{m}x{n}x{k}-{layout}");
        json!({"op": "matmul", "name": name, "dtype": "bf16", "m": m, "n": n, "k": k, "layout": layout})
    });
    Ok(serde_json::from_value(rows.collect())?)
}

/// `count` linear layers of transformers up to `widest`: in turn for decoding, for a short input
/// and for a long one.
pub fn layers(count: usize, widest: usize, seed: u64) -> Result<Vec<Workload>> {
    const WIDTHS: [usize; 14] =
        [384, 512, 576, 768, 896, 1024, 1152, 1280, 1536, 2048, 2560, 3072, 4096, 5120];
    /// N and K in widths: the attention's two projections, and the two of the feed-forward part.
    const KINDS: [[usize; 2]; 4] = [[3, 1], [1, 1], [4, 1], [1, 4]];
    const TOKENS: [(&str, &[usize]); 3] = [
        ("decode", &[1, 2, 4, 8, 16, 32]),
        ("short", &[50, 64, 77, 128, 197, 256, 384, 512]),
        ("long", &[1024, 1500, 2048, 4096, 8192]),
    ];
    fn pick<T: Copy>(choices: &[T], rng: &mut SmallRng) -> T {
        *choices.choose(rng).expect("there is a choice")
    }
    let mut rng = SmallRng::seed_from_u64(seed);
    let widths = &WIDTHS[..WIDTHS.partition_point(|&width| width <= widest)];
    let rows = TOKENS.iter().cycle().take(count).map(|(group, tokens)| {
        let (m, width, dtype) = (pick(tokens, &mut rng), pick(widths, &mut rng), pick(&["bf16", "f16"], &mut rng));
        let [n, k] = pick(&KINDS, &mut rng).map(|widths| widths * width);
        let name = format!("{group}-{m}x{n}x{k}");
        json!({"op": "matmul", "name": name, "dtype": dtype, "m": m, "n": n, "k": k, "layout": "nt"})
    });
    Ok(serde_json::from_value(rows.collect())?)
}
