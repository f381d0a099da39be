//! Every plan of a matmul gives the right result, whichever of them the planner would choose.

use warpsmith::DType::{self, BF16, F16, F32};
use warpsmith::{Arch, Device, Graph, Matmul, Result, SimOptions, Tensor, f16, tuning};
use warpsmith_check::{Case, backends, gpu_test, on_every_backend};

/// `x` by weights that lie as a linear layer's do, or else row-major.
fn layer(dtype: DType, batch: usize, [m, n, k]: [usize; 3], is_linear: bool) -> Case {
    let case = Case::new("matmul").arg("precision", "tf32").random("lhs", dtype, [batch, m, k]);
    weights(case, "rhs", dtype, [batch, k, n], is_linear)
}

fn weights(
    case: Case,
    name: &str,
    dtype: DType,
    [batch, k, n]: [usize; 3],
    is_linear: bool,
) -> Case {
    let strides = if is_linear { [k * n, 1, k] } else { [k * n, n, 1] };
    case.strided(name, dtype, [batch, k, n], strides, 0)
}

fn fused(dtype: DType, batch: usize, [m, n, k]: [usize; 3], is_linear: bool) -> Case {
    let case = layer(dtype, batch, [m, n, k], is_linear).arg("scale", 0.125);
    case.random("bias", dtype, [n]).random("residual", dtype, [batch, m, n])
}

fn gated(dtype: DType, batch: usize, [m, n, k]: [usize; 3], is_linear: bool) -> Case {
    let case = fused(dtype, batch, [m, n, k], is_linear).arg("activation", "silu");
    weights(case, "up", dtype, [batch, k, n], is_linear)
}

fn cases() -> Vec<Case> {
    vec![
        layer(BF16, 1, [3, 72, 1096], true),
        layer(BF16, 1, [140, 264, 136], true).random("bias", BF16, [264]).arg("activation", "relu"),
        layer(F16, 2, [20, 40, 264], false).arg("out", "f32"),
        layer(F16, 1, [4, 200, 264], true),
        layer(F32, 1, [18, 132, 168], true),
        fused(F16, 1, [1, 68, 520], true).arg("activation", "tanh"),
        fused(BF16, 2, [130, 264, 72], false).arg("activation", "gelu"),
        fused(F16, 2, [136, 200, 72], false).random("bias", F16, [2, 136, 1]),
        layer(BF16, 1, [72, 104, 72], true).random("bias", BF16, [72, 1]),
        gated(BF16, 1, [5, 72, 584], true),
        gated(F16, 2, [130, 136, 72], false),
    ]
}

/// Several tiles for each block, with more steps than the ring has stages and with fewer.
fn long_cases() -> Vec<Case> {
    vec![
        fused(BF16, 1, [260, 520, 456], true).arg("activation", "gelu_tanh"),
        layer(F16, 1, [260, 520, 40], true).arg("activation", "sigmoid"),
        gated(BF16, 1, [260, 264, 328], true),
    ]
}

fn assert_plans(device: &Device, cases: Vec<Case>, is_wanted: impl Fn(&str) -> bool) {
    let gpu = tuning::limits(device).unwrap();
    for case in cases {
        let mut plans = case.by_each_plan(&gpu);
        plans.retain(|(kernel, _)| is_wanted(kernel));
        assert!(!plans.is_empty(), "{case:?} has no plan");
        plans.into_iter().for_each(|(_, case)| case.sampled(4096).assert_on(device));
    }
}

fn sim(multiprocessors: u32) -> Device {
    Device::sim_with(Arch::Sm90a, SimOptions::new().multiprocessors(multiprocessors))
}

#[test]
fn every_plan_for_aligned_operands_is_right_in_the_simulator() {
    assert_plans(&sim(24), cases(), |kernel| {
        kernel.starts_with("wgmma") || kernel.starts_with("thin")
    });
}

#[test]
fn an_epilogue_behind_the_next_tile_is_right_in_the_simulator() {
    assert_plans(&sim(2), long_cases(), |kernel| {
        kernel.starts_with("wgmma_fused") || kernel.starts_with("wgmma_wide")
    });
}

/// Whole tiles take their first steps with no test of an edge, and each slice of K has its own last ones.
#[test]
fn whole_and_ragged_steps_are_right_in_the_simulator() {
    let device = Device::sim_with(Arch::Sm80, SimOptions::new().multiprocessors(8));
    let halves = [true, false].map(|is_linear| layer(BF16, 1, [130, 264, 328], is_linear));
    assert_plans(&device, halves.into(), |kernel| kernel.starts_with("mma_async"));
    let exact = layer(F32, 1, [132, 136, 44], false).arg("precision", "full");
    assert_plans(&device, vec![exact], |kernel| kernel.starts_with("fma"));
}

/// In a graph, weights are loaded before the previous kernel has ended, unless the graph writes them.
fn weights_that_a_graph_writes_are_waited_for(device: &Device) -> Result<()> {
    let ones = |shape: [usize; 2]| Tensor::full(device, shape, f16::ONE);
    let (x, mut weights, mut y) =
        (ones([2, 256])?, ones([128, 256])?, [ones([2, 128])?, ones([2, 128])?]);
    let mut graph = Graph::capture(device, || {
        Matmul::new(&x, &weights.t()?).run_into(&mut y[0])?;
        weights.add_in_place(&x.narrow(0, 0, 1)?)?;
        Matmul::new(&x, &weights.t()?).run_into(&mut y[1])
    })?;
    graph.replay()?;
    drop(graph);
    assert_eq!(
        [y[0].to_vec()?, y[1].to_vec()?],
        [512.0, 768.0].map(|sum| vec![f16::from_f32(sum); 256])
    );
    Ok(())
}

on_every_backend!(weights_that_a_graph_writes_are_waited_for);

gpu_test! {
    fn every_plan_is_right_on_this_gpu() {
        let device = backends::cuda();
        let mut all = [cases(), long_cases()].concat();
        all.extend([fused(BF16, 1, [2100, 4104, 520], true), gated(F16, 1, [2100, 2056, 200], true)]);
        // Below sm_90a a gated product is two plain ones.
        all.retain(|case| !case.by_each_plan(&tuning::limits(&device).unwrap()).is_empty());
        assert_plans(&device, all, |_| true);
    }
}
