//! Attention and the rotary embedding: random calls, and what the reference cannot see.

use warpsmith::DType::{BF16, Bool, F16, F32};
use warpsmith::{Attention, Device, DeviceKind, Graph, KvCache, Result, Rope, Tensor, bf16, f16};
use warpsmith_check::matrix::attention::{attention, cases};
use warpsmith_check::{Case, Draw, FLOATS, on_every_backend};

on_every_backend!(
    random_attentions_match_the_reference,
    blocks_that_stay_for_many_tiles_match_the_reference,
    aligned_caches_match_the_reference,
    random_rotations_match_the_reference,
    extreme_scores_give_finite_results,
    empty_calls_work,
    nothing_past_the_live_length_counts,
    nothing_of_a_paged_cache_counts_that_is_out_of_sight,
    a_destination_keeps_what_lies_around_it,
    one_graph_serves_every_step,
    appending_rotates_and_stores_the_heads,
    an_append_that_does_not_suit_the_cache_is_refused,
    a_cache_is_attended_from_the_start_of_its_queries,
    every_run_gives_the_same_bits,
    bad_calls_name_their_argument,
    bad_values_are_reported_once,
);

#[test]
fn the_matrix_passes_on_the_cpu() {
    cases().iter().for_each(|case| case.assert_on(&Device::cpu()));
}

fn random_attentions_match_the_reference(device: &Device) {
    Draw::assert_cases(device, 600, |draw| {
        let (dtype, batch, key_heads) = (draw.pick(&FLOATS), draw.size(3), draw.size(2));
        let (heads, queries) = (key_heads * draw.size(5), draw.size(90));
        let size = if draw.one_in(4) { draw.size(512) } else { 8 * draw.size(32) };
        let value_size = if draw.one_in(6) { draw.size(512) } else { size };
        let mut case =
            draw.view(Case::new("attention"), "q", dtype, &[batch, heads, queries, size]);

        let (first, len, keys) = if draw.one_in(4) {
            let (blocks, len, of_a_row) = (draw.size(9), draw.size(70), draw.size(8));
            case = draw.indices(case, "block_table", &[batch, of_a_row], blocks);
            (blocks, len, len * of_a_row)
        } else {
            let keys = draw.size(60_000 / size).min(900);
            (draw.pick(&[batch, batch, 1]), keys, keys)
        };
        case = draw.view(case, "k", dtype, &[first, key_heads, len, size]);
        case = draw.view(case, "v", dtype, &[first, key_heads, len, value_size]);
        if draw.one_in(3) {
            case = draw.indices(case, "key_lengths", &[batch], keys + 1);
        }
        if draw.one_in(4) {
            let shape = [batch, heads, queries, keys].map(|size| draw.pick(&[size, size, 1]));
            let dtype = draw.pick(&[Bool, dtype, F32]);
            case = draw.view(case, "mask", dtype, &shape);
        }
        case.arg("causal", draw.one_in(2))
            .arg("window", draw.one_in(4).then(|| draw.size(300)))
            .arg("softcap", draw.one_in(8).then_some(3.0))
            .arg("scale", draw.one_in(6).then(|| draw.pick(&[0.0, -0.2, 1.0])))
            .arg("precision", draw.pick(&["full", "tf32", "split"]))
    });
}

/// Aligned halves with plain scores, in more tiles than the GPU has blocks. Some tiles see no key.
fn blocks_that_stay_for_many_tiles_match_the_reference(device: &Device) {
    Draw::assert_cases(device, 60, |draw| {
        let (dtype, key_heads, size) =
            (draw.pick(&[F16, BF16]), 2 + draw.size(7), draw.pick(&[8, 16, 72, 104, 136]));
        let (heads, sizes) = (key_heads * draw.size(3), [47 + draw.size(250), draw.size(400)]);
        let mut case = attention(dtype, [1, heads, key_heads], sizes, size).sampled(400);
        if draw.one_in(3) {
            case = draw.indices(case, "key_lengths", &[1], sizes[1] + 1);
        }
        case.arg("causal", !draw.one_in(3)).arg("window", draw.one_in(4).then(|| draw.size(300)))
    });
}

/// Decoding steps and longer queries over aligned halves, which are mostly paged.
fn aligned_caches_match_the_reference(device: &Device) {
    Draw::assert_cases(device, 120, |draw| {
        let (dtype, batch, key_heads) = (draw.pick(&[F16, BF16]), draw.size(2), draw.size(2));
        let (size, most_queries) = (draw.pick(&[8, 64, 80, 128, 256]), draw.pick(&[4, 120]));
        let q = [batch, key_heads * draw.size(4), draw.size(most_queries), size];
        let (len, of_a_row) = (draw.pick(&[16, 48, 50]), 4 + draw.size(9));
        let mut case = attention(dtype, [batch, 1, key_heads], [1, len * of_a_row], size);
        if !draw.one_in(4) {
            case = attention(dtype, [9, 1, key_heads], [1, len], size);
            case = draw.indices(case, "block_table", &[batch, of_a_row], 9);
        }
        if draw.one_in(2) {
            case = draw.indices(case, "key_lengths", &[batch], len * of_a_row + 1);
        }
        case.random("q", dtype, q)
            .arg("causal", draw.one_in(2))
            .arg("window", draw.one_in(4).then(|| draw.size(400)))
            .sampled(400)
    });
}

fn random_rotations_match_the_reference(device: &Device) {
    Draw::assert_cases(device, 400, |draw| {
        let (outer, grain, dtype) = (draw.shape(3, 200), draw.pick(&[1, 8]), draw.pick(&FLOATS));
        let (pairs, count) = (grain * draw.size(8), outer[2] + draw.below(3));
        let size = 2 * pairs + grain * draw.below(4);
        let mut case = draw.view(Case::new("rope"), "x", dtype, &[&outer[..], &[size]].concat());
        for table in ["cos", "sin"] {
            case = draw.view(case, table, F32, &[count, pairs]);
        }
        if draw.one_in(2) {
            let shape = &[outer[0], outer[2]][draw.below(3)..];
            case = draw.indices(case, "positions", shape, count);
        }
        case.arg("interleaved", draw.one_in(2))
    });
}

fn extreme_scores_give_finite_results(device: &Device) {
    for dtype in FLOATS {
        let plain = || attention(dtype, [1, 1, 1], [50, 300], 16);
        plain().arg("scale", 1e20).assert_on(device);
        // The least value stands for "hidden" in Hugging Face's masks.
        let least = f64::from(f32::MIN);
        plain().values("mask", F32, [300], &[0.0, least, f64::NEG_INFINITY]).assert_on(device);
        let hidden_nan =
            plain().values("k", dtype, [1, 1, 300, 16], &[[0.5; 16], [f64::NAN; 16]].concat());
        hidden_nan.values("mask", Bool, [300], &[1.0, 0.0]).assert_on(device);
    }
    // Only a weight of e^-20, far below the least f16, meets a value that is not 0.
    let faint = Case::new("attention").values("q", F16, [1, 1, 1, 1], &[1.0]);
    let keys = faint.values("k", F16, [1, 1, 2, 1], &[0.0, -20.0]);
    keys.values("v", F16, [1, 1, 2, 1], &[0.0, 60_000.0]).assert_on(device);
}

fn empty_calls_work(device: &Device) {
    for (outer, lengths) in
        [([0, 2, 1], [3, 4]), ([1, 0, 1], [3, 4]), ([1, 2, 1], [0, 4]), ([1, 2, 1], [70, 0])]
    {
        attention(BF16, outer, lengths, 8).assert_on(device);
    }
}

fn nothing_past_the_live_length_counts(device: &Device) -> Result<()> {
    for queries in [1, 70] {
        let q = Tensor::<f16>::randn(device, [1, 2, queries, 64], 1)?;
        let live = Tensor::<f16>::randn(device, [1, 1, 77, 64], 2)?;
        let cache = live.pad(&[[0, 100], [0, 0]], f16::NAN)?;
        let length = Tensor::from_slice(device, &[77], [])?;
        let in_cache = Attention::new(&q, &cache, &cache).key_lengths(&length).run()?;
        let distance = (in_cache - Attention::new(&q, &live, &live).run()?)?.abs()?.max([])?;
        assert!(distance.item()?.to_f32() <= 2e-3, "{distance}");
    }
    Ok(())
}

/// The first block has left the window and is gone, and the last is partly written.
fn nothing_of_a_paged_cache_counts_that_is_out_of_sight(device: &Device) -> Result<()> {
    for queries in [1, 70] {
        let q = Tensor::<f16>::randn(device, [1, 2, queries, 64], 1)?;
        let live = Tensor::<f16>::randn(device, [1, 1, 437, 64], 2)?;
        let blocks = live.pad(&[[0, 11], [0, 0]], f16::NAN)?.reshape([14, 1, 32, 64])?;
        let table = Vec::from_iter((0..14).map(|block| if block == 0 { -1 } else { block }));
        let paged = Attention::new(&q, &blocks, &blocks)
            .block_table(&Tensor::from_slice(device, &table, [1, 14])?)
            .key_lengths(&Tensor::from_slice(device, &[437], [])?);
        let [paged, whole] =
            [paged, Attention::new(&q, &live, &live)].map(|call| call.causal().window(330).run());
        let distance = (paged? - whole?)?.abs()?.max([])?;
        assert!(distance.item()?.to_f32() <= 2e-3, "{distance}");
    }
    Ok(())
}

fn a_destination_keeps_what_lies_around_it(device: &Device) -> Result<()> {
    let x = Tensor::<bf16>::randn(device, [2, 3, 50, 16], 1)?;
    let table = Tensor::<f32>::randn(device, [50, 8], 2)?;
    let (attention, rope) = (Attention::new(&x, &x, &x).causal(), Rope::new(&x, &table, &table));
    for margin in [8, 1] {
        let mut merged = Tensor::full(device, [2, 50, 3, 16 + 2 * margin], bf16::ONE)?;
        let surrounded =
            |y: Tensor<bf16>| y.transpose(1, 2)?.pad(&[[margin; 2]], bf16::ONE)?.to_vec();
        attention.run_into(&mut merged.narrow_mut(3, margin, 16)?.transpose(1, 2)?)?;
        assert_eq!(merged.to_vec()?, surrounded(attention.run()?)?);
        rope.run_into(&mut merged.narrow_mut(3, margin, 16)?.transpose(1, 2)?)?;
        assert_eq!(merged.to_vec()?, surrounded(rope.run()?)?);
    }
    let side_by_side = attention.run()?.transpose(1, 2)?.reshape([2, 50, 48])?;
    assert_eq!(attention.run_merged()?.shape(), side_by_side.shape());
    assert_eq!(attention.run_merged()?.to_vec()?, side_by_side.to_vec()?);
    Ok(())
}

/// Decoding token by token gives the rows of one causal pass over them all.
fn one_graph_serves_every_step(device: &Device) -> Result<()> {
    const STEPS: usize = 70;
    let x = Tensor::<f32>::randn(device, [1, 2, STEPS, 8], 1)?;
    let angles = Tensor::<f32>::randn(device, [STEPS, 4], 2)?;
    let (cos, sin) = (angles.cos()?, angles.sin()?);
    let turned = Rope::new(&x, &cos, &sin).run()?;
    let expected = Attention::new(&turned, &turned, &turned).causal().run()?;

    let mut cache = Tensor::full(device, [1, 2, 512, 8], f32::NAN)?;
    let (mut at, mut found) =
        (Tensor::<i32>::zeros(device, [1])?, Tensor::zeros(device, x.shape())?);
    let mut graph = Graph::capture(device, || {
        let token = Rope::new(&x.index_select(2, &at)?, &cos, &sin).positions(&at).run()?;
        cache.index_copy(2, &at, &token)?;
        let y = Attention::new(&token, &cache, &cache).key_lengths(&(&at + 1)?).run()?;
        found.index_copy(2, &at, &y)?;
        at.add_scalar_in_place(1)
    })?;
    (1..STEPS).try_for_each(|_| graph.replay())?;
    assert!(graph.fallback_reason().is_none() || device.info().kind == DeviceKind::Cpu);
    drop(graph);
    assert!((found - expected)?.abs()?.max([])?.item()? < 1e-5);
    Ok(())
}

fn appending_rotates_and_stores_the_heads(device: &Device) -> Result<()> {
    for (size, pairs, interleaved) in [(16, 8, false), (32, 8, true), (10, 3, false), (7, 3, true)]
    {
        let angles = Tensor::<f32>::randn(device, [20, pairs], 1)?;
        let (cos, sin) = (angles.cos()?, angles.sin()?);
        let rope = |x: &Tensor<f16>| match interleaved {
            true => Rope::new(x, &cos, &sin).interleaved(),
            false => Rope::new(x, &cos, &sin),
        };
        let mut cache = KvCache::new(device, [2, 2, 12, size])?;
        let mut by_parts = KvCache::new(device, [2, 2, 12, size])?;
        for (start, length) in [(0, 5), (5, 1), (6, 6)] {
            let shape = [2, length, 4 + 2 + 2, size];
            let heads = Tensor::<f16>::randn(device, shape, start as u64)?.transpose(1, 2)?;
            let positions = Vec::from_iter(start..start + length as i32);
            let positions = Tensor::from_slice(device, &positions, [length])?;
            let turned = rope(&heads).positions(&positions).run()?;
            by_parts.write(&positions, &turned.narrow(1, 4, 2)?, &heads.narrow(1, 6, 2)?)?;

            let from_start = rope(&heads).starting_at(&positions.narrow(0, 0, 1)?);
            assert_eq!(from_start.run()?.to_vec()?, turned.to_vec()?);
            let (queries, starts) = (cache.append(&from_start)?, Tensor::full(device, [2], start)?);
            assert_eq!(queries.to_vec()?, turned.narrow(1, 0, 4)?.to_vec()?);
            assert_eq!(
                cache.attention(&queries, &starts).run()?.to_vec()?,
                by_parts.attention(&queries, &starts).run()?.to_vec()?
            );
        }
    }
    Ok(())
}

fn an_append_that_does_not_suit_the_cache_is_refused(device: &Device) -> Result<()> {
    let device = &device.new_stream()?;
    let table = Tensor::zeros(device, [30, 4])?;
    let rope = |shape: [usize; 4]| {
        Tensor::<f16>::zeros(device, shape).map(|heads| Rope::new(&heads, &table, &table))
    };
    let (fitting, at) =
        (rope([2, 3, 2, 8])?, |start: [i64; 2]| Tensor::from_slice(device, &start, [2]));
    let mut cache = KvCache::new(device, [2, 1, 12, 8])?;
    for (rope, cause) in [
        (rope([2, 2, 2, 8])?, "heads for queries, keys and values"),
        (rope([1, 3, 2, 8])?, "the same batch"),
        (rope([2, 3, 13, 8])?, "longer than the cache"),
        (fitting.clone().positions(&at([0, 1])?), "consecutive"),
        (rope([3, 3, 2, 8])?.starting_at(&at([0, 1])?), "a start [2]"),
        (fitting.clone().starting_at(&at([0, 11])?), "position 12 is not in the cache"),
        (fitting.clone().starting_at(&at([-1, 0])?), "position -1 is not in the cache"),
        (fitting.starting_at(&at([0, i64::MAX])?), "is not in the cache"),
    ] {
        let message = cache.append(&rope).and_then(|y| y.to_vec()).expect_err(cause).to_string();
        assert!(message.contains(cause), "{message}");
        device.synchronize()?;
    }
    Ok(())
}

/// In a graph, the rope and the attention read the start before they wait for the previous kernel.
fn a_cache_is_attended_from_the_start_of_its_queries(device: &Device) -> Result<()> {
    let device = &device.new_stream()?;
    let heads = Tensor::<f16>::randn(device, [1, 2 + 1 + 1, 300, 64], 1)?;
    let angles = Tensor::<f32>::randn(device, [300, 32], 2)?;
    let (cos, sin) = (angles.cos()?, angles.sin()?);
    let turned = Rope::new(&heads, &cos, &sin).run()?;
    let (queries, keys, values) =
        (turned.narrow(1, 0, 2)?, turned.narrow(1, 2, 1)?, heads.narrow(1, 3, 1)?);
    let expected = Attention::new(&queries, &keys, &values).causal().run()?.narrow(2, 298, 2)?;

    let mut cache = KvCache::new(device, [1, 1, 300, 64])?;
    cache.append(&Rope::new(&heads.narrow(2, 0, 298)?, &cos, &sin))?;
    let at = |start: i64| Tensor::from_slice(device, &[start], [1]);
    let (start, last) = (at(298)?, heads.narrow(2, 298, 2)?);
    let found = Graph::capture(device, || {
        let queries = cache.append(&Rope::new(&last, &cos, &sin).starting_at(&start))?;
        cache.attention(&queries, &start).run()
    })?
    .outputs()?;
    assert!((found - &expected)?.abs()?.max([])?.item()?.to_f32() <= 2e-3);

    let too_many = Tensor::zeros(device, [1, 2, 301, 64])?;
    for (queries, start, cause) in [
        (&expected, 299, "queries from position 299 on are not all in the cache"),
        (&expected, -1, "queries from position -1 on"),
        (&too_many, 0, "301 queries are more than a cache of 300 holds"),
    ] {
        let result = cache.attention(queries, &at(start)?).run().and_then(|y| y.to_vec());
        let message = result.expect_err(cause).to_string();
        assert!(message.contains(cause), "{message}");
        device.synchronize()?;
    }
    Ok(())
}

fn every_run_gives_the_same_bits(device: &Device) -> Result<()> {
    let q = Tensor::<f32>::randn(device, [1, 2, 1, 32], 1)?;
    let cache = Tensor::<f32>::randn(device, [1, 1, 1500, 32], 2)?;
    let (split, before) = (Attention::new(&q, &cache, &cache), device.launch_count());
    assert_eq!(split.run()?.to_vec()?, split.run()?.to_vec()?);
    // Each call has merged its splits.
    assert!(device.launch_count() - before == 4 || device.info().kind == DeviceKind::Cpu);
    Ok(())
}

#[test]
fn memory_grows_with_the_length_and_not_its_square() -> Result<()> {
    let device = warpsmith_check::backends::small_sim(warpsmith::Arch::Sm90a);
    let x = Tensor::<bf16>::randn(&device, [1, 1, 1024, 8], 1)?;
    Attention::new(&x, &x, &x).run()?;
    assert!(device.memory_stats().peak_used_bytes <= 2 * 2 * x.len());
    Ok(())
}

fn bad_calls_name_their_argument(device: &Device) -> Result<()> {
    let zeros = |shape: &[usize]| Tensor::<f16>::zeros(device, shape);
    let (x, wide) = (zeros(&[2, 4, 3, 8])?, zeros(&[2, 4, 3, 520])?);
    let (plain, numbers) = (|| Attention::new(&x, &x, &x), Tensor::<i32>::zeros(device, [5])?);
    let over = |k: &[usize], v: &[usize]| Attention::new(&x, &zeros(k)?, &zeros(v)?).run();
    let table = |shape: [usize; 2]| Tensor::<f32>::zeros(device, shape);
    let rope = |cos, sin| Ok::<_, warpsmith::Error>(Rope::new(&x, &table(cos)?, &table(sin)?));
    for (result, cause) in [
        (over(&[4, 3, 8], &[2, 4, 3, 8]), "k has shape [4, 3, 8]"),
        (over(&[2, 4, 3, 16], &[2, 4, 3, 8]), "one head size"),
        (over(&[2, 4, 3, 8], &[2, 4, 5, 8]), "v [2, 4, 5, 8]"),
        (over(&[2, 3, 3, 8], &[2, 3, 3, 8]), "the 3 heads of k do not divide the 4 of q"),
        (over(&[3, 4, 3, 8], &[3, 4, 3, 8]), "k has shape [3, 4, 3, 8], which does not broadcast"),
        (Attention::new(&x, &x, &wide).run(), "head size of v is 520"),
        (plain().mask(&zeros(&[3, 2])?).run(), "mask has shape [3, 2]"),
        (plain().mask(&zeros(&[3])?.cast::<bf16>()?).run(), "the mask is bf16"),
        (plain().key_lengths(&numbers).run(), "key_lengths has shape [5]"),
        (plain().block_table(&numbers).run(), "block_table has shape [5]"),
        (plain().window(0).run(), "the window is 0"),
        (plain().softcap(0.0).run(), "the softcap is 0"),
        (plain().scale(f32::NAN).run(), "the scale is NaN"),
        (
            plain().run_into(&mut zeros(&[2, 3, 4, 8])?).map(|()| x.clone()),
            "destination [2, 3, 4, 8]",
        ),
        (rope([3, 5], [3, 5])?.run(), "1 to 4 pairs"),
        (rope([3, 4], [3, 2])?.run(), "[3, 4] and [3, 2]"),
        (rope([2, 4], [2, 4])?.run(), "only 2 positions"),
        (rope([3, 4], [3, 4])?.positions(&numbers).run(), "positions [5]"),
    ] {
        let message = result.expect_err(cause).to_string();
        assert!(message.contains(cause), "{message}");
    }
    Ok(())
}

fn bad_values_are_reported_once(device: &Device) -> Result<()> {
    let (x, table) =
        (Tensor::<f16>::randn(device, [1, 1, 60, 8], 1)?, Tensor::zeros(device, [60, 4])?);
    for value in [-1, 61, i64::MAX, i64::MIN] {
        let bad = Tensor::from_slice(device, &[value], [1])?;
        let calls: [(&dyn Fn() -> Result<_>, _); 3] = [
            (&|| Attention::new(&x, &x, &x).key_lengths(&bad).run(), "key_lengths"),
            (&|| Attention::new(&x, &x, &x).block_table(&bad.unsqueeze(0)?).run(), "block_table"),
            (&|| Rope::new(&x, &table, &table).positions(&bad).run(), "positions"),
        ];
        for (call, name) in calls {
            let message = call().and_then(|y| y.to_vec()).expect_err(name).to_string();
            assert!(message.contains(&format!("{value} in {name}")), "{message}");
            device.synchronize()?;
        }
    }
    Ok(())
}
