//! Elementwise operations on the CPU.
//!
//! All float arithmetic runs as a [`Program`], the same that a GPU interprets, on blocks of positions that
//! stay in the first cache. The interpreter is compiled once for each instruction set.

mod memory;

use std::ops::Range;

use bytemuck::Pod;
use pulp::{Simd, WithSimd};
use rayon::prelude::*;
use warpsmith_device::{Bool, DType, with_word};
use warpsmith_kernels::elementwise::{Binary, Constant, Machine, Program, Source, Step, low_bytes};

use crate::backend::view::View;
use crate::problem::elementwise::{Operation, PerTensor};
use memory::Memory;

/// The positions that go through each step together.
const LANES: usize = 128;
/// The positions of one task: enough to pay for waking a thread.
const TASK: usize = 1 << 16;

/// Computes the first of `views` from the others.
///
/// # Safety
/// The views are in host memory. They have one shape, not empty, and the number and types that
/// `operation` takes. Nothing else uses the output, except an input that is the very same view.
pub(crate) unsafe fn run(operation: Operation, views: &[View]) {
    // SAFETY: the caller's promise; the tasks below take distinct positions.
    let tensors: PerTensor<_> = views.iter().map(|view| unsafe { Memory::new(view) }).collect();
    let (output, inputs) = (&tensors[0], &tensors[1..]);
    let len = views[0].layout.len();
    let program = match operation {
        Operation::Fill(bits) => return in_tasks(len, &|positions| output.fill(positions, bits)),
        Operation::Copy | Operation::Cast if output.dtype() == inputs[0].dtype() => {
            return in_tasks(len, &|positions| output.copy_from(&inputs[0], positions));
        }
        Operation::Binary(op) if tensors.iter().all(|tensor| tensor.is_dense(DType::F32)) => {
            return in_tasks(len, &|positions| {
                vectorised(DenseBinary { op, tensors: &tensors, positions })
            });
        }
        Operation::Integral(op) => {
            return in_blocks(len, &|block| {
                let input =
                    |index: u32| inputs[index as usize].read_integers::<LANES>(block.clone());
                output.write_integers(block.clone(), &op.apply(input));
            });
        }
        Operation::Choose(constant) => {
            return in_blocks(
                len,
                &|block| with_word!(output.dtype(), W => choose::<W>(&tensors, constant, block)),
            );
        }
        Operation::Copy | Operation::Cast => &Program::of([Step::FIRST]),
        Operation::Unary(op) => &Program::of([Step::FIRST, Step::apply(op)]),
        Operation::Binary(op) => &Program::of([Step::FIRST, Step::binary(op, Source::Input(1))]),
        Operation::Snake => &Program::SNAKE,
        Operation::Fused(program) => program,
    };
    in_tasks(len, &|positions| vectorised(Interpret { program, output, inputs, positions }));
}

fn in_tasks(len: usize, task: &(dyn Fn(Range<usize>) + Sync)) {
    if len <= TASK {
        return task(0..len);
    }
    (0..len.div_ceil(TASK)).into_par_iter().for_each(|i| task(i * TASK..len.min((i + 1) * TASK)));
}

/// As [`in_tasks`], with up to [`LANES`] positions at a time.
fn in_blocks(len: usize, block: &(dyn Fn(Range<usize>) + Sync)) {
    in_tasks(len, &|task| {
        task.clone().step_by(LANES).for_each(|start| block(start..task.end.min(start + LANES)))
    });
}

fn choose<W: Pod>(tensors: &[Memory], constant: Constant, block: Range<usize>) {
    let mut values = tensors[1].gather::<W, LANES>(block.clone());
    let mask = tensors[2].gather::<Bool, LANES>(block.clone());
    let chosen = match constant {
        Constant::Bits(bits) => [low_bytes(bits); LANES],
        Constant::None => tensors[3].gather(block.clone()),
    };
    for ((value, flag), chosen) in values.iter_mut().zip(mask).zip(chosen) {
        *value = if flag.get() { chosen } else { *value };
    }
    tensors[0].scatter(block, &values);
}

fn vectorised(work: impl WithSimd<Output = ()>) {
    pulp::Arch::new().dispatch(work);
}

struct Interpret<'a> {
    program: &'a Program,
    output: &'a Memory,
    inputs: &'a [Memory],
    positions: Range<usize>,
}

impl WithSimd for Interpret<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        let slots = [[0.0; LANES]; Program::MAX_SLOTS];
        let mut block =
            Block { steps: self.program.steps(), inputs: self.inputs, positions: 0..0, slots };
        for start in self.positions.clone().step_by(LANES) {
            block.positions = start..self.positions.end.min(start + LANES);
            let values = self.program.run(&mut block);
            self.output.write(block.positions.clone(), values);
        }
    }
}

/// Up to [`LANES`] positions.
struct Block<'a> {
    steps: &'a [Step],
    inputs: &'a [Memory],
    positions: Range<usize>,
    slots: [[f32; LANES]; Program::MAX_SLOTS],
}

impl Machine<LANES> for Block<'_> {
    #[inline(always)]
    fn step(&self, index: u32) -> Step {
        self.steps[index as usize]
    }

    #[inline(always)]
    fn input(&self, index: u32) -> [f32; LANES] {
        self.inputs[index as usize].read(self.positions.clone())
    }

    #[inline(always)]
    fn slot(&self, index: u32) -> [f32; LANES] {
        self.slots[index as usize]
    }

    #[inline(always)]
    fn save(&mut self, index: u32, values: &[f32; LANES]) {
        self.slots[index as usize] = *values;
    }
}

/// One cheap operation on contiguous f32, where copying through blocks would be most of the work.
struct DenseBinary<'a> {
    op: Binary,
    tensors: &'a [Memory],
    positions: Range<usize>,
}

impl WithSimd for DenseBinary<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        /// Few enough to stay in registers.
        const WIDTH: usize = 32;
        let Self { op, tensors, positions } = self;
        let [output, lhs, rhs] = [0, 1, 2].map(|i| tensors[i].first::<f32>());
        let tail = positions.end - positions.len() % WIDTH;
        // SAFETY: the tensors are dense, so a position is an offset; these are this task's alone.
        unsafe {
            for at in (positions.start..tail).step_by(WIDTH) {
                combine::<WIDTH>(op, output.add(at), lhs.add(at), rhs.add(at));
            }
            for at in tail..positions.end {
                combine::<1>(op, output.add(at), lhs.add(at), rhs.add(at));
            }
        }
    }
}

/// # Safety
/// Each pointer is valid for `N` elements.
#[inline(always)]
unsafe fn combine<const N: usize>(op: Binary, output: *mut f32, lhs: *const f32, rhs: *const f32) {
    // SAFETY: the caller's promise. Both reads come before the write, which may alias them.
    unsafe {
        let mut values = lhs.cast::<[f32; N]>().read();
        op.apply(&mut values, &rhs.cast::<[f32; N]>().read());
        output.cast::<[f32; N]>().write(values);
    }
}
