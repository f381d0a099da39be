use warpsmith::{Device, Generator, Graph, Result, Sampler, Tensor, bf16, f16};
use warpsmith_check::{Case, Draw, FLOATS, on_every_backend};

use crate::{assert_refused, is_cpu};

on_every_backend!(
    random_draws_match_the_reference,
    a_chi_square_test_accepts_the_sampler,
    a_chi_square_test_accepts_the_sampler_on_long_rows,
    noise_is_the_same_on_every_device,
    a_generation_loop_stays_on_the_device,
    infinite_logits_are_certain_or_impossible,
    bad_calls_name_their_cause,
);

fn random_draws_match_the_reference(device: &Device) {
    Draw::assert_cases(device, 200, |draw| {
        let case = Case::new("sample")
            .arg("seed", draw.below(usize::MAX))
            .arg("temperature", draw.pick(&[0.0, 0.25, 1.0, 2.0]))
            .arg("top_k", draw.one_in(2).then(|| draw.size(400)))
            .arg("top_p", draw.pick(&[0.0, 0.02, 0.3, 0.9, 1.0]));
        let (dtype, shape) = (draw.pick(&FLOATS), [draw.size(3), draw.size(5_000)]);
        draw.view(case, "x", dtype, &shape)
    });
}

/// Fails if `counts` are too far from `odds` for chance, which does that one time in 10,000.
#[track_caller]
fn assert_chi_square(counts: &[usize], odds: &[f64]) {
    let scale = counts.iter().sum::<usize>() as f64 / odds.iter().sum::<f64>();
    let (mut statistic, mut freedom) = (0.0, -1.0f64);
    for (&count, &odds) in counts.iter().zip(odds) {
        assert!(odds > 0.0 || count == 0, "an impossible token in {counts:?}");
        if odds > 0.0 {
            statistic += (count as f64 - odds * scale).powi(2) / (odds * scale);
            freedom += 1.0;
        }
    }
    // Wilson and Hilferty's approximation of the quantile.
    let variance = 2.0 / (9.0 * freedom);
    let limit = freedom * (1.0 - variance + 3.72 * variance.sqrt()).powi(3);
    assert!(statistic < limit, "{statistic} is over {limit} for {counts:?}");
}

fn a_chi_square_test_accepts_the_sampler(device: &Device) -> Result<()> {
    const TOKENS: usize = 40;
    let rows = if device.info().kind == warpsmith::DeviceKind::Sim { 300 } else { 200_000 };
    // Token `7 * rank % 40` has the logit `-rank / 8`.
    let rank_of = |token: usize| token * 23 % TOKENS;
    let logits = Vec::from_iter((0..TOKENS).map(|token| rank_of(token) as f32 / -8.0));
    let sampler =
        Sampler::new(&Tensor::from_slice(device, &logits, [TOKENS])?.broadcast_to([rows, TOKENS])?);
    let mut generator = Generator::new(device, 1)?;
    for (temperature, k, p) in
        [(1.5, TOKENS, 1.0), (1.0, TOKENS, 0.6), (0.5, 9, 0.8), (4.0, TOKENS, 0.3)]
    {
        let weight = |rank: usize| (rank as f64 / -8.0 / temperature).exp();
        let above = |rank: usize| (0..rank).map(weight).sum::<f64>();
        let is_kept = |&rank: &usize| rank < k && above(rank) < p * above(k);
        let odds = Vec::from_iter(
            (0..TOKENS).map(|token| Some(rank_of(token)).filter(is_kept).map_or(0.0, weight)),
        );
        let options = sampler.clone().temperature(temperature as f32).top_k(k).top_p(p as f32);
        let mut counts = [0; TOKENS];
        options
            .run(&mut generator)?
            .to_vec()?
            .iter()
            .for_each(|&token| counts[token as usize] += 1);
        assert_chi_square(&counts, &odds);
    }
    Ok(())
}

/// The tokens that can be drawn lie far apart, some in one strand, in a row that few threads can hold at once.
fn a_chi_square_test_accepts_the_sampler_on_long_rows(device: &Device) -> Result<()> {
    const TOKENS: [usize; 8] = [140_000, 7, 39, 8, 1_031, 131_079, 70_001, 5_000];
    let calls = match device.info().kind {
        warpsmith::DeviceKind::Sim => 3,
        warpsmith::DeviceKind::Cpu => 100,
        _ => 5_000,
    };
    let mut logits = vec![-30.0; TOKENS[0] + 1];
    (0..8).for_each(|rank| logits[TOKENS[rank]] = rank as f32 / -4.0);
    let row = Tensor::from_slice(device, &logits, [logits.len()])?;
    let sampler = Sampler::new(&row.broadcast_to([8, logits.len()])?).top_p(0.85);
    let (mut generator, mut counts) = (Generator::new(device, 5)?, [0; 8]);
    for _ in 0..calls {
        for token in sampler.run(&mut generator)?.to_vec()? {
            counts[TOKENS.iter().position(|&likely| likely as i64 == token).unwrap()] += 1;
        }
    }
    let odds = [0, 1, 2, 3, 4, 5].map(|rank| (f64::from(rank) / -4.0).exp());
    assert_chi_square(&counts, &[&odds[..], &[0.0; 2]].concat());
    Ok(())
}

#[test]
fn a_chi_square_test_accepts_the_noise() -> Result<()> {
    const BINS: usize = 64;
    let mut generator = Generator::new(&Device::cpu(), 2)?;
    let uniform = generator.uniform::<f32>([1 << 20])?;
    let normal = generator.normal::<f32>([1 << 20])?.scale(0.5f32.sqrt())?;
    for shares in [uniform, normal.erf()?.add_scalar(1.0)?.scale(0.5)?] {
        let mut counts = [0; BINS];
        shares
            .to_vec()?
            .iter()
            .for_each(|share| counts[((share * BINS as f32) as usize).min(BINS - 1)] += 1);
        assert_chi_square(&counts, &[1.0; BINS]);
    }
    assert!(generator.uniform::<bf16>([1 << 16])?.max([])?.item()? < bf16::ONE);
    assert!(generator.uniform::<f16>([1 << 16])?.max([])?.item()? < f16::ONE);
    Ok(())
}

fn noise_is_the_same_on_every_device(device: &Device) -> Result<()> {
    let calls = |device: &Device| {
        let mut generator = Generator::new(device, u64::MAX)?;
        let first = generator.normal::<f32>([7, 11])?.to_vec()?;
        let forked = generator.clone().normal::<f32>([77])?.to_vec()?;
        Ok::<_, warpsmith::Error>([first, forked, generator.normal::<f32>([77])?.to_vec()?])
    };
    let [first, forked, second] = calls(device)?;
    assert!(first != second && forked == second);
    assert_eq!([first, forked, second], calls(&Device::cpu())?);
    Ok(())
}

/// Embeds, writes the cache, samples and advances, as one graph and then as plain calls.
fn a_generation_loop_stays_on_the_device(device: &Device) -> Result<()> {
    const REPLAYS: usize = 1_000;
    let embeddings = Tensor::<f32>::randn(device, [16, 16], 1)?;
    let generate = |in_a_graph: bool| {
        let (mut token, mut at) =
            (Tensor::<i64>::zeros(device, [1])?, Tensor::<i64>::zeros(device, [1])?);
        let (mut cache, mut generator) =
            (Tensor::zeros(device, [1 + REPLAYS, 16])?, Generator::new(device, 3)?);
        let mut step = || {
            let hidden = embeddings.index_select(0, &token)?;
            cache.index_copy(0, &at, &hidden)?;
            token.copy_from(&Sampler::new(&hidden).run(&mut generator)?)?;
            at.add_scalar_in_place(1)
        };
        if in_a_graph {
            let mut graph = Graph::capture(device, step)?;
            (0..REPLAYS).try_for_each(|_| graph.replay())?;
            assert!(graph.fallback_reason().is_none() || is_cpu(device));
        } else {
            (0..50).try_for_each(|_| step())?;
        }
        Ok::<_, warpsmith::Error>((cache.select(1, 0)?.to_vec()?, at.item()?))
    };
    let before = device.launch_count();
    let (replayed, steps) = generate(true)?;
    assert!(device.launch_count() - before < 20, "the closure has been called again and again");
    assert_eq!((steps, &replayed[..50]), (1 + REPLAYS as i64, &generate(false)?.0[..50]));
    let late = std::collections::BTreeSet::from_iter(replayed[500..].iter().map(|x| x.to_bits()));
    assert_eq!(late.len(), 16, "replays do not draw fresh numbers");
    Ok(())
}

fn infinite_logits_are_certain_or_impossible(device: &Device) -> Result<()> {
    let mut generator = Generator::new(device, 4)?;
    for (temperature, p) in [(1e-40, 0.99), (1e-40, 0.1), (f32::MAX, 0.0)] {
        let mut draw = |logits: [f32; 3]| {
            let rows = Tensor::from_slice(device, &logits, [3])?.broadcast_to([8, 3])?;
            Sampler::new(&rows).temperature(temperature).top_p(p).run(&mut generator)?.to_vec()
        };
        assert_eq!(draw([1e38, f32::INFINITY, 0.0])?, [1; 8]);
        assert_eq!(draw([f32::NEG_INFINITY, f32::NEG_INFINITY, f32::MIN])?, [2; 8]);
        assert_refused(draw([f32::NEG_INFINITY; 3]), "nothing but -inf");
        assert_refused(draw([0.0, f32::NAN, 1.0]), "has a NaN");
    }
    Ok(())
}

fn bad_calls_name_their_cause(device: &Device) -> Result<()> {
    let (logits, generator) =
        (Tensor::<f32>::zeros(device, [2, 3])?, &mut Generator::new(device, 0)?);
    assert_refused(Sampler::new(&logits).temperature(-1.0).run(generator), "the temperature is -1");
    assert_refused(Sampler::new(&logits).top_k(0).run(generator), "top_k is 0");
    assert_refused(Sampler::new(&logits).top_p(1.5).run(generator), "top_p is 1.5");
    assert_refused(Sampler::new(&logits.narrow(1, 0, 0)?).run(generator), "shape [2, 0]");
    Ok(())
}
