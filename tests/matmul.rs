//! Matmul on every backend: the generated matrix, random views, and what the reference cannot see.

use approx::assert_relative_eq;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use warpsmith::{
    DType, Device, Matmul, Norm, Precision, QuantType, QuantizedTensor, Tensor, bf16, f16,
};
use warpsmith_check::{Case, gpu_test, matrix, on_every_backend};

on_every_backend!(
    random_views_match_the_reference,
    batches_broadcast_under_a_bias_for_each_row,
    f32_meets_weights_of_halves_in_any_view,
    the_scale_applies_to_the_sum,
    a_destination_keeps_what_lies_around_it,
    split_precision_keeps_infinities_and_range,
    tf32_rounds_its_inputs_to_nearest,
    any_norm_may_come_first,
    a_norm_keeps_its_range_inside_a_product,
    every_run_gives_the_same_bits,
    bad_calls_name_their_cause,
);

#[test]
fn the_matrix_passes_on_the_cpu() {
    for case in matrix::matmul::cases() {
        case.assert_on(&Device::cpu());
    }
}

#[test]
fn a_few_rows_of_halves_match_the_reference_on_the_cpu() {
    warpsmith_check::Draw::assert_cases(&Device::cpu(), 300, |draw| {
        let (dtype, batch, k, n) =
            (draw.pick(&[DType::F16, DType::BF16]), draw.size(3), draw.size(1_500), draw.size(700));
        let lhs = [batch, draw.size(4), k];
        let case = draw.view(Case::new("matmul"), "lhs", dtype, &lhs);
        draw.view(case, "rhs", dtype, &[k, n]).random("bias", dtype, [n]).arg("out", "f32")
    });
}

/// How an operand lies in its storage.
#[derive(Clone, Debug)]
struct Storage {
    /// A key for each axis: the smallest is stored innermost.
    order: Vec<u8>,
    /// Whether each batch axis is kept, of size 1, or of stride 0.
    batch: Vec<u8>,
    gap: usize,
    offset: usize,
}

fn storage() -> impl Strategy<Value = Storage> {
    let aligned_or_not = || prop_oneof![3 => Just(0), 1 => Just(8), 1 => 1..8usize];
    (
        prop::collection::vec(any::<u8>(), 5),
        prop::collection::vec(0..5u8, 3),
        aligned_or_not(),
        aligned_or_not(),
    )
        .prop_map(|(order, batch, gap, offset)| Storage { order, batch, gap, offset })
}

impl Storage {
    fn add_to(
        &self,
        case: Case,
        name: &str,
        dtype: DType,
        batch: &[usize],
        matrix: [usize; 2],
    ) -> Case {
        let kept =
            batch.iter().zip(&self.batch).map(|(&size, &how)| if how == 0 { 1 } else { size });
        let shape: Vec<usize> = kept.chain(matrix).collect();
        let mut axes: Vec<usize> = (0..shape.len()).collect();
        axes.sort_by_key(|&axis| self.order[axis] / if axis < batch.len() { 1 } else { 4 });
        let (mut strides, mut stride) = (vec![0; shape.len()], 1);
        for axis in axes.into_iter().filter(|&axis| axis >= batch.len() || self.batch[axis] != 1) {
            strides[axis] = stride;
            stride = stride * shape[axis].max(1) + self.gap;
        }
        case.strided(name, dtype, shape, strides, self.offset)
    }
}

fn random_views_match_the_reference(device: &Device) {
    let size = || prop_oneof![0..4usize, 1..70usize, (1..20usize).prop_map(|eights| 8 * eights)];
    let types = prop::sample::select(vec![
        (DType::F32, "full"),
        (DType::F32, "tf32"),
        (DType::F32, "split"),
        (DType::F16, "full"),
        (DType::BF16, "full"),
    ]);
    let batch = prop::collection::vec(1..3usize, 0..4);
    let calls = (
        types,
        batch,
        [size(), size(), size()],
        [storage(), storage(), storage()],
        any::<[bool; 4]>(),
    );
    let config = Config {
        cases: 60,
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(
        &calls,
        |((dtype, precision), batch, [m, n, k], stored, options)| {
            let mut case = Case::new("matmul").arg("precision", precision);
            case = stored[0].add_to(case, "lhs", dtype, &batch, [m, k]);
            case = stored[1].add_to(case, "rhs", dtype, &batch, [k, n]);
            if options[0] {
                case = case.random("bias", dtype, [n]).arg("scale", 0.25).arg("activation", "silu");
            }
            if options[1] {
                case = stored[2].add_to(case, "residual", dtype, &[], [m, n]);
            }
            if options[2] {
                case = case.arg("out", "f32");
            }
            if options[3] {
                case = stored[1].add_to(case, "up", dtype, &batch, [k, n]);
            }
            case.assert_on(device);
            Ok(())
        },
    );
    outcome.unwrap();
}

fn f32_meets_weights_of_halves_in_any_view(device: &Device) {
    warpsmith_check::Draw::assert_cases(device, 60, |draw| {
        let (dtype, batch) = (draw.pick(&[DType::F16, DType::BF16]), draw.size(3));
        let ([m, n], k) = ([draw.size(20), draw.size(40)], draw.pick(&[0, 7, 8, 72, 600]));
        let mut case = draw.view(Case::new("matmul"), "lhs", DType::F32, &[batch, m, k]);
        let is_linear = draw.pick(&[true, false]);
        for name in &["rhs", "up"][..draw.pick(&[1, 1, 2])] {
            case = match is_linear {
                true => case.strided(name, dtype, [batch, k, n], [0, 1, k], 0),
                false => draw.view(case, name, dtype, &[batch, k, n]),
            };
        }
        case
    });
}

fn the_scale_applies_to_the_sum(device: &Device) {
    for [m, k, n] in [[1, 64, 64], [4, 2, 4], [40, 40, 40]] {
        let lhs = Tensor::full(device, [m, k], 1e30f32).unwrap();
        let rhs = Tensor::full(device, [k, n], 1e-30f32).unwrap();
        for result in Matmul::new(&lhs, &rhs).scale(1e10).run().unwrap().to_vec().unwrap() {
            assert_relative_eq!(result, 1e10 * k as f32, max_relative = 1e-5);
        }
    }
}

fn batches_broadcast_under_a_bias_for_each_row(device: &Device) {
    let case = Case::new("matmul")
        .random("lhs", DType::F16, [3, 1, 40, 72])
        .permuted("rhs", DType::F16, [2, 24, 72], [0, 2, 1])
        .random("bias", DType::F32, [40, 1]);
    case.arg("activation", "leaky_relu").arg("slope", 0.1).arg("out", "f32").assert_on(device);
}

fn a_destination_keeps_what_lies_around_it(device: &Device) {
    let (guard, side) = (bf16::from_f32(-7.0), 144);
    // Rows that start on 16 bytes or do not, end on 16 bytes or do not, and run either way.
    for (left, n, transposed) in [(8, 128, false), (8, 124, false), (3, 128, false), (8, 128, true)]
    {
        let lhs = Tensor::<bf16>::randn(device, [130, 256], 1).unwrap();
        let rhs = Tensor::<bf16>::randn(device, [n, 256], 2).unwrap().t().unwrap();
        let mut out = Tensor::full(device, [side, side], guard).unwrap();
        let whole =
            if transposed { out.view_mut().unwrap().t().unwrap() } else { out.view_mut().unwrap() };
        let mut window = whole.narrow(0, 8, 130).unwrap().narrow(1, left, n).unwrap();
        Matmul::new(&lhs, &rhs).run_into(&mut window).unwrap();

        let (rows, columns) = (lhs.to_vec().unwrap(), rhs.t().unwrap().to_vec().unwrap());
        let seen = if transposed { out.t().unwrap() } else { out }.to_vec().unwrap();
        for (index, value) in seen.into_iter().enumerate() {
            let (row, column) = ((index / side).wrapping_sub(8), (index % side).wrapping_sub(left));
            if row < 130 && column < n {
                let terms = rows[256 * row..][..256].iter().zip(&columns[256 * column..]);
                let expected = terms.map(|(a, b)| a.to_f64() * b.to_f64()).sum::<f64>() as f32;
                assert_relative_eq!(
                    value.to_f32(),
                    expected,
                    epsilon = 1e-3,
                    max_relative = 1.0 / 128.0
                );
            } else {
                assert_eq!(value, guard, "element {index}, with {n} columns from {left}");
            }
        }
    }
}

/// The first column of `diag(values) * rhs`, padded to a size that takes the tensor cores.
fn scaled_ones(device: &Device, values: &[f32], factor: f32, precision: Precision) -> Vec<f32> {
    let side = 256;
    let mut diagonal = vec![0.0; side * side];
    for (index, &value) in values.iter().enumerate() {
        diagonal[index * (side + 1)] = value;
    }
    let lhs = Tensor::from_slice(device, &diagonal, [side, side]).unwrap();
    let rhs = Tensor::full(device, [side, side], factor).unwrap();
    let product = Matmul::new(&lhs, &rhs).precision(precision).run().unwrap();
    product.select(1, 0).unwrap().to_vec().unwrap()[..values.len()].to_vec()
}

fn split_precision_keeps_infinities_and_range(device: &Device) {
    let values = [f32::INFINITY, f32::NEG_INFINITY, 3.4025e38, 1e-30, 1.000_732_4, f32::NAN];
    let found = scaled_ones(device, &values, -0.5, Precision::Split);
    assert!(found[5].is_nan());
    assert_eq!(found[..2], [f32::NEG_INFINITY, f32::INFINITY]);
    for index in 2..5 {
        assert_relative_eq!(
            found[index],
            values[index] * -0.5,
            epsilon = 0.0,
            max_relative = 2f32.powi(-21)
        );
    }
}

fn tf32_rounds_its_inputs_to_nearest(device: &Device) {
    // Three quarters of the way to the next TF32 value: truncation would give 1.
    let value = 1.0 + 0.75 / 1024.0;
    let found = scaled_ones(device, &[value], 1.0, Precision::Tf32)[0];
    assert!(found == value || found == 1.0 + 1.0 / 1024.0, "{found}");
}

fn any_norm_may_come_first(device: &Device) {
    let draw = |shape: &[usize], seed| Tensor::<bf16>::randn(device, shape, seed).unwrap();
    let (x, long, weights) =
        (draw(&[1, 64], 1), draw(&[64, 2], 2), draw(&[24, 64], 3).t().unwrap());
    let (gain, spaced) = (draw(&[64], 4), long.narrow(1, 0, 1).unwrap().squeeze(1).unwrap());
    let unaligned = draw(&[65], 5).narrow(0, 1, 64).unwrap();
    let norms = [
        Norm::rms(&x),
        Norm::layer(&x).weight(&gain),
        Norm::rms(&x).weight(&gain).bias(&gain),
        Norm::rms(&x).weight(&spaced),
        Norm::rms(&x).weight(&unaligned),
        Norm::rms(&unaligned).weight(&gain),
        Norm::rms(&x).weight_f32(&gain.cast().unwrap()),
        Norm::rms(&x).axis(0).weight(&draw(&[1], 6)),
        Norm::rms(&draw(&[2, 1, 64], 7)).weight(&gain),
    ];
    let values = |product: Matmul<bf16>| product.output::<f32>().run().unwrap().to_vec().unwrap();
    for norm in norms {
        let apart = values(Matmul::new(&norm.run().unwrap(), &weights));
        assert_eq!(values(Matmul::normed(&norm, &weights)), apart, "{norm:?}");
    }

    let block = [&f16::ONE.to_le_bytes()[..], &[3; 32]].concat();
    let blocks =
        QuantizedTensor::from_blocks(device, QuantType::Q8_0, &block.repeat(4), [2, 64]).unwrap();
    let norm = Norm::rms(&x).weight(&gain);
    assert_eq!(
        values(Matmul::normed(&norm, &blocks)),
        values(Matmul::quantized(&norm.run().unwrap(), &blocks))
    );
}

fn a_norm_keeps_its_range_inside_a_product(device: &Device) {
    let full = |shape: &[usize], value| Tensor::full(device, shape, bf16::from_f32(value)).unwrap();
    let (gain, weights) = (full(&[2056], 0.5), full(&[3, 2056], 2.0).t().unwrap());
    for (value, eps, sum) in [(3e38, 1e-5, 2056.0), (-1e-38, 0.0, -2056.0), (0.0, 1e-5, 0.0)] {
        let norm = Norm::rms(&full(&[2056], value)).weight(&gain).eps(eps);
        let product = Matmul::normed(&norm, &weights).output::<f32>().run().unwrap();
        assert_eq!(product.to_vec().unwrap(), [sum; 3], "{value}");
    }
}

fn every_run_gives_the_same_bits(device: &Device) {
    let lhs = Tensor::<bf16>::randn(device, [24, 4096], 1).unwrap();
    let deep = Matmul::new(&lhs, &lhs.t().unwrap()).output::<f32>();
    let first = deep.run().unwrap().to_vec().unwrap();
    for _ in 0..3 {
        assert_eq!(deep.run().unwrap().to_vec().unwrap(), first);
    }
}

fn bad_calls_name_their_cause(device: &Device) {
    let ones = |shape: &[usize]| Tensor::full(device, shape, bf16::ONE).unwrap();
    let (a, b) = (ones(&[2, 3]), ones(&[3, 4]));
    let half = Tensor::<f16>::zeros(device, [4]).unwrap();
    let long = ones(&[1]).broadcast_to([1 << 31]).unwrap();
    let refusals = [
        (a.matmul(&a).err(), "matmul: [2, 3] by [2, 3]: the inner sizes differ: 3 and 2"),
        (ones(&[]).matmul(&a).err(), "at least one axis"),
        (
            ones(&[2, 2, 3]).matmul(&ones(&[5, 3, 4])).err(),
            "the batch axes [2] and [5] do not broadcast",
        ),
        (
            Matmul::new(&a, &b).bias(&ones(&[3])).run().err(),
            "the bias [3] does not broadcast to the result [2, 4]",
        ),
        (Matmul::new(&a, &b).residual(&half).run().err(), "the residual is f16"),
        (Matmul::new(&a, &b).bias(&half.cast::<f32>().unwrap()).run().err(), "the bias is f32"),
        (
            Matmul::new(&a, &b).residual(&ones(&[4])).residual(&ones(&[4])).run().err(),
            "more than one residual",
        ),
        (Matmul::new(&a, &b).output::<f16>().run().err(), "the output is f16"),
        (
            Matmul::new(&a, &b).run_into(&mut ones(&[4, 2])).err(),
            "the result is [2, 4] and the destination [4, 2]",
        ),
        (Matmul::normed(&Norm::rms(&a).eps(-1.0), &b).run().err(), "rms_norm: eps is -1"),
        (
            Matmul::normed(&Norm::rms(&ones(&[0, 3])).weight(&ones(&[4])), &b).run().err(),
            "the weight has shape [4]",
        ),
        (long.matmul(&long).err(), "M, N and K are at most"),
    ];
    for (error, cause) in refusals {
        let message = error.expect(cause).to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(a.matmul(&b).unwrap().to_vec().unwrap(), [bf16::from_f32(3.0); 8]);
}

gpu_test! {
    fn a_batch_may_pass_65535() {
        let device = Device::cuda(0).unwrap();
        for (dtype, side) in [(DType::BF16, 16), (DType::F16, 5), (DType::F32, 4)] {
            let shape = [70_000, side, side];
            Case::new("matmul").random("lhs", dtype, shape).random("rhs", dtype, shape).sampled(20_000).assert_on(&device);
        }
    }
}

gpu_test! {
    fn an_output_may_pass_2_to_the_31_elements() {
        let device = Device::cuda(0).unwrap();
        // Aligned rows leave by TMA, and the others through ordinary stores.
        for n in [49_152, 49_151] {
            let lhs = Tensor::<bf16>::randn(&device, [49_152, 64], 1).unwrap();
            let rhs = Tensor::<bf16>::randn(&device, [n, 64], 2).unwrap().t().unwrap();
            let product = lhs.matmul(&rhs).unwrap();
            let cpu_rhs = rhs.to_device(&Device::cpu()).unwrap();
            for row in [0, 43_690, 43_691, 43_692, 49_151] {
                let cpu_row = lhs.select(0, row).unwrap().to_device(&Device::cpu()).unwrap();
                let widen = |row: Tensor<bf16>| row.cast::<f32>().unwrap().to_vec().unwrap();
                let (found, expected) = (widen(product.select(0, row).unwrap()), widen(cpu_row.matmul(&cpu_rhs).unwrap()));
                assert_relative_eq!(found[..], expected[..], epsilon = 1e-4, max_relative = 1.0 / 128.0);
            }
        }
    }
}
