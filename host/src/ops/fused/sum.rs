//! The sum of any number of tensors.

use smallvec::SmallVec;
use warpsmith_device::Float;
use warpsmith_kernels::elementwise::{Binary, Program, Source, Step};

use crate::ops::elementwise::{Call, Input};
use crate::problem::elementwise::Operation;
use crate::{Result, Tensor, TensorMut};

/// Adds `terms` from first to last in f32, and rounds once into `out`. There is at least one.
pub(crate) fn sum_in_order<T: Float>(terms: &[&Tensor<T>], out: &mut TensorMut<T>) -> Result<()> {
    // More terms than one pass takes go through an f32 partial sum, which changes no bit.
    let (mut partial, mut rest): (Option<Tensor<f32>>, _) = (None, terms);
    loop {
        let mut inputs: SmallVec<[&dyn Input; Program::MAX_INPUTS]> =
            partial.iter().map(|partial| partial as _).collect();
        let (batch, later) = rest.split_at(rest.len().min(Program::MAX_INPUTS - inputs.len()));
        inputs.extend(batch.iter().map(|&term| term as _));
        let program = sum_of(inputs.len());
        let call =
            Call { name: "all_reduce", operation: Operation::Fused(&program), inputs: &inputs };
        if later.is_empty() {
            return call.run_into(out);
        }
        let next = call.run()?;
        drop(inputs);
        (partial, rest) = (Some(next), later);
    }
}

fn sum_of(count: usize) -> Program {
    let steps: [Step; Program::MAX_INPUTS] = std::array::from_fn(|input| {
        if input == 0 { Step::FIRST } else { Step::binary(Binary::Add, Source::Input(input as u8)) }
    });
    Program::new(&steps[..count]).expect("a program has more steps than inputs")
}
