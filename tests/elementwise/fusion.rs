//! Snake and fused expressions.

use std::ops::{Add, Div, Mul, Sub};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use warpsmith::{DType, Device, Expr, Float, Fused, Result, Tensor, bf16, f16};
use warpsmith_check::{Case, FLOATS, on_every_backend};

on_every_backend!(
    snake_on_decoder_shapes,
    snake_has_the_bits_of_its_five_operations,
    snake_refuses_parameters_of_a_third_type,
    random_expressions_equal_the_unfused_chain,
    expressions_at_the_limits_run,
    an_unused_input_still_broadcasts,
    sums_of_more_ranks_than_a_pass_takes_round_once,
);

fn snake_on_decoder_shapes(device: &Device) {
    let plain = [(5, 7), (33, 32), (1025, 13), (128, 16), (256, 192)].map(|(t, c)| vec![c, t]);
    let batched = [&[2][..], &[1, 2], &[2, 3]].map(|batch| [batch, &[32, 64]].concat());
    for shape in plain.iter().chain(&batched) {
        let per_channel = [shape[shape.len() - 2], 1];
        for (dtype, parameters) in
            FLOATS.into_iter().flat_map(|dtype| [(dtype, dtype), (dtype, DType::F32)])
        {
            Case::new("snake")
                .random("x", dtype, shape)
                .random("alpha", parameters, per_channel)
                .random("inv_beta", parameters, per_channel)
                .assert_on(device);
        }
    }
}

/// The bits of each element, with all NaNs alike.
fn bits<T: Float>(tensor: &Tensor<T>) -> Result<Vec<Option<u32>>> {
    let values = tensor.to_vec()?.into_iter().map(T::to_f32);
    Ok(values.map(|value| (!value.is_nan()).then(|| value.to_bits())).collect())
}

fn snake_has_the_bits_of_its_five_operations(device: &Device) -> Result<()> {
    fn compare<T: Float>(device: &Device) -> Result<()> {
        let mut x = Tensor::<T>::randn(device, [5, 700], 1)?;
        let alpha = Tensor::from_slice(device, &[1e-3f32, 0.7, -50.0, 7e4, 1e20], [5, 1])?;
        let inv_beta = Tensor::<f32>::randn(device, [700], 2)?;
        let wide = x.cast::<f32>()?;
        let expected = bits(&(&wide + (&alpha * &wide)?.sin()?.sqr()? * &inv_beta)?.cast::<T>()?)?;
        assert_eq!(bits(&x.snake(&alpha, &inv_beta)?)?, expected);

        let fused = Fused::new(|[b, x, a]| b * (x * a).sin().sqr() + x)?;
        assert_eq!(
            bits(&fused.run_as::<T>([inv_beta.as_input(), x.as_input(), alpha.as_input()])?)?,
            expected
        );

        let mut transposed = Tensor::<T>::zeros(device, [700, 5])?;
        x.snake_into(&alpha, &inv_beta, &mut transposed.view_mut()?.t()?)?;
        assert_eq!(bits(&transposed.t()?)?, expected);

        x.snake_in_place(&alpha, &inv_beta)?;
        assert_eq!(bits(&x)?, expected);
        Ok(())
    }
    compare::<f32>(device)?;
    compare::<f16>(device)?;
    compare::<bf16>(device)
}

fn snake_refuses_parameters_of_a_third_type(device: &Device) -> Result<()> {
    let (x, half) = (Tensor::<bf16>::zeros(device, [4])?, Tensor::<f16>::zeros(device, [4])?);
    let message = x.snake(&x, &half).unwrap_err().to_string();
    assert_eq!(message, "snake: inv_beta is f16, and must be f32 or of the input's type, bf16");
    Ok(())
}

/// One step of a random expression: an operation, the earlier values that it takes, and a constant.
type Instruction = (usize, [prop::sample::Index; 2], f32);
const OPERATIONS: usize = 48;

/// Applies an instruction to tensors or to symbolic values, which have the same methods.
macro_rules! apply {
    ($op:expr, $a:expr, $b:expr, $c:expr) => {{
        let (a, b, c) = ($a, $b, $c);
        match $op {
            0 => a.neg(),
            1 => a.abs(),
            2 => a.sqr(),
            3 => a.sqrt(),
            4 => a.recip(),
            5 => a.exp(),
            6 => a.log(),
            7 => a.sin(),
            8 => a.cos(),
            9 => a.tanh(),
            10 => a.sigmoid(),
            11 => a.relu(),
            12 => a.leaky_relu(c),
            13 => a.gelu(),
            14 => a.gelu_tanh(),
            15 => a.silu(),
            16 => a.clamp(-1.0, c),
            17 => a * c,
            18 => c + a,
            19 => a - c,
            20 => c - a,
            21 => a / c,
            22 => c / a,
            23 => a.maximum(b),
            24 => a.minimum(b),
            op => [Add::add, Sub::sub, Mul::mul, Div::div][op % 4](a, b),
        }
    }};
}

fn random_expressions_equal_the_unfused_chain(device: &Device) -> Result<()> {
    let x = Tensor::<bf16>::randn(device, [3, 411], 1)?;
    let row = Tensor::<f32>::randn(device, [412], 2)?.narrow(0, 1, 411)?;
    let column = Tensor::<f16>::randn(device, [3, 1], 3)?;
    let widened =
        [x.cast()?, row.clone(), column.cast()?].map(|input| input.broadcast_to([3, 411]));
    let widened = widened.into_iter().collect::<Result<Vec<Tensor<f32>>>>()?;
    let inputs = [x.as_input(), row.as_input(), column.as_input()];

    let instructions = prop::collection::vec(
        (0..OPERATIONS, any::<[prop::sample::Index; 2]>(), -2f32..2.0),
        0..20,
    );
    let config = Config {
        failure_persistence: None,
        rng_seed: RngSeed::Fixed(1),
        ..Config::with_cases(200)
    };
    let outcome = TestRunner::new(config).run(&instructions, |instructions: Vec<Instruction>| {
        // One operand is always recent, so that most of the instructions bear on the result.
        let operands = |[a, b]: [prop::sample::Index; 2], count: usize| {
            let (recent, any) = (count - 1 - a.index(3), b.index(count));
            if a.index(6) % 2 == 0 { (recent, any) } else { (any, recent) }
        };
        let fused = Fused::new(|inputs: [Expr; 3]| {
            let mut values = inputs.to_vec();
            for &(op, picks, constant) in &instructions {
                let (a, b) = operands(picks, values.len());
                values.push(apply!(op, values[a], values[b], constant));
            }
            values[values.len() - 1]
        });
        let mut values = widened.clone();
        for &(op, picks, constant) in &instructions {
            let (a, b) = operands(picks, values.len());
            values.push(apply!(op, &values[a], &values[b], constant)?);
        }
        prop_assume!(fused.is_ok());
        let (fused, unfused) = (fused?, &values[values.len() - 1]);
        prop_assert!(bits(&fused.run_as::<f32>(inputs)?)? == bits(unfused)?, "{fused:?}");
        prop_assert!(bits(&fused.run_as::<f16>(inputs)?)? == bits(&unfused.cast::<f16>()?)?);
        prop_assert!(bits(&fused.run_as::<bf16>(inputs)?)? == bits(&unfused.cast::<bf16>()?)?);
        Ok(())
    });
    outcome.unwrap();
    Ok(())
}

fn expressions_at_the_limits_run(device: &Device) -> Result<()> {
    let tensors: Vec<_> =
        (1..=8).map(|n| Tensor::full(device, [1000], n as f32)).collect::<Result<_>>()?;
    // Every input waits in a slot for its second use.
    let horner =
        Fused::new(|x: [Expr; 8]| x[1..].iter().chain(&x).fold(x[0], |sum, &x| 2.0 * sum + x))?;
    let expected = (2..=8).chain(1..=8).fold(1.0, |sum, x| 2.0 * sum + x as f32);
    assert_eq!(horner.run(std::array::from_fn(|i| &tensors[i]))?.to_vec()?, [expected; 1000]);

    let count = Fused::new(|[x]| (0..63).fold(x, |x, _| x + 1.0))?;
    assert_eq!(count.run([&tensors[0]])?.to_vec()?, [64.0; 1000]);
    Ok(())
}

fn an_unused_input_still_broadcasts(device: &Device) -> Result<()> {
    let (x, shape) = (Tensor::full(device, [], 3f32)?, Tensor::zeros(device, [2])?);
    assert_eq!(Fused::new(|[x, _]| -x)?.run([&x, &shape])?.to_vec()?, [-3.0; 2]);
    Ok(())
}

fn sums_of_more_ranks_than_a_pass_takes_round_once(device: &Device) {
    for ranks in [8, 9, 15, 16] {
        let add_rank = |case: Case, rank| case.random(&format!("rank{rank}"), DType::BF16, [700]);
        (0..ranks).fold(Case::new("all_reduce"), add_rank).assert_on(device);
    }
}

#[test]
fn expressions_past_a_limit_are_refused() {
    let nine_inputs = Fused::new(|x: [Expr; 9]| x[0]).unwrap_err();
    assert_eq!(nine_inputs.to_string(), "fused: the expression has 9 inputs, and may have 1 to 8");
    for length in [64, 100_000] {
        let too_long = Fused::new(|[x]| (0..length).fold(x, |x, _| x + 1.0)).unwrap_err();
        assert!(too_long.to_string().contains("steps, and the limit is 64"), "{too_long}");
    }
    let too_wide = Fused::new(|[x]| {
        let terms: Vec<_> = (0..9).map(|n| x + n as f32).collect();
        terms.iter().chain(&terms).fold(x, |product, &term| product.sin() * term)
    });
    assert!(too_wide.unwrap_err().to_string().contains("over 8 values"));
}
