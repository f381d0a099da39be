//! Fused expressions as programs for a machine with one accumulator.
//!
//! A GPU cannot index its registers, so the only values in registers are the accumulator and the
//! operand of the current step. What must wait goes to a numbered slot; a chain of operations needs
//! none. Every step works on a whole array of lanes, which pays for decoding it.

use core::mem::offset_of;

use warpsmith_device::{Param, opaque, rolled};

use super::operations::{each_pair, truth};
use super::{Binary, Comparison, Unary};
use crate::math::each;

/// Where a step finds its operand.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    /// An input tensor.
    Input(u8),
    /// A slot that an earlier step saved.
    Slot(u8),
    /// The same value in every lane.
    Constant(f32),
}

/// An operation on two values. A choice among three is two `Keep`s and a `Merge`.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pair {
    /// One that tensors have too.
    Arithmetic(Binary),
    /// 1 where it holds, else 0.
    Compare(Comparison),
    /// `lhs` where `rhs != 0` has this value, and else no bits.
    Keep(bool),
    /// The bits of both.
    Merge,
}

impl Pair {
    #[inline(always)]
    fn apply<const LANES: usize>(self, lhs: &mut [f32; LANES], rhs: &[f32; LANES]) {
        // Tested alone, it spares most steps one of two indirect branches.
        if let Self::Arithmetic(op) = self {
            return op.apply(lhs, rhs);
        }
        core::hint::cold_path();
        match self {
            Self::Arithmetic(_) => {}
            Self::Compare(op) => each_pair(lhs, rhs, |a, b| truth(op.holds(a, b))),
            Self::Keep(wanted) => {
                each_pair(lhs, rhs, |a, b| if (b != 0.0) == wanted { a } else { 0.0 })
            }
            Self::Merge => each_pair(lhs, rhs, |a, b| f32::from_bits(a.to_bits() | b.to_bits())),
        }
    }
}

/// What becomes of a fetched operand.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combine {
    /// `accumulator = operand`.
    Replace,
    /// `accumulator = op(accumulator, operand)`.
    AsRhs(Pair),
    /// `accumulator = op(operand, accumulator)`.
    AsLhs(Pair),
}

/// What a step does to the accumulator.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// Applies an operation to it.
    Apply(Unary),
    /// Fetches an operand, and combines the two.
    Fetch(Source, Combine),
}

/// One instruction.
#[repr(C, align(16))]
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    /// What it computes.
    pub action: Action,
    /// The slot that gets a copy of the result, or [`Step::UNSAVED`].
    pub save: u32,
}

impl Step {
    /// Says that only the next step needs the result.
    pub const UNSAVED: u32 = u32::MAX;

    /// Reads the first input.
    pub const FIRST: Self = Self::fetch(Source::Input(0), Combine::Replace);

    /// A step that applies `op` to the accumulator.
    pub const fn apply(op: Unary) -> Self {
        Step { action: Action::Apply(op), save: Self::UNSAVED }
    }

    /// A step that computes `op(accumulator, operand)`.
    pub const fn binary(op: Binary, operand: Source) -> Self {
        Self::fetch(operand, Combine::AsRhs(Pair::Arithmetic(op)))
    }

    /// A step that fetches an operand.
    pub const fn fetch(source: Source, combine: Combine) -> Self {
        Step { action: Action::Fetch(source, combine), save: Self::UNSAVED }
    }
}

/// What a [`Program`] runs on.
pub trait Machine<const LANES: usize> {
    /// One step of the program.
    fn step(&self, index: u32) -> Step;
    /// Reads the lanes of an input.
    fn input(&self, index: u32) -> [f32; LANES];
    /// Reads a slot.
    fn slot(&self, index: u32) -> [f32; LANES];
    /// Writes a slot.
    fn save(&mut self, index: u32, values: &[f32; LANES]);
}

/// A sequence of steps that fits in a kernel's parameters.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Program {
    steps: [Step; Self::MAX_STEPS],
    len: u32,
    /// One bit for each input that a step after the first fetches.
    later_inputs: u32,
}

impl Program {
    /// The most inputs of a program.
    pub const MAX_INPUTS: usize = 8;
    /// The most slots of a program: as many as fit in the smallest shared memory.
    pub const MAX_SLOTS: usize = 8;
    /// The most steps of a program.
    pub const MAX_STEPS: usize = 64;

    /// Snake of the inputs `x`, `alpha` and `inv_beta`.
    pub const SNAKE: Self = Self::of([
        Step { save: 0, ..Step::FIRST },
        Step::binary(Binary::Mul, Source::Input(1)),
        Step::apply(Unary::Sin {}),
        Step::apply(Unary::Sqr {}),
        Step::binary(Binary::Mul, Source::Input(2)),
        Step::binary(Binary::Add, Source::Slot(0)),
    ]);

    /// A program of these steps, unless they are too many.
    pub const fn new(steps: &[Step]) -> Option<Self> {
        if steps.len() > Self::MAX_STEPS {
            return None;
        }
        let mut program = Program {
            steps: [Step::apply(Unary::Neg {}); Self::MAX_STEPS],
            len: 0,
            later_inputs: 0,
        };
        while (program.len as usize) < steps.len() {
            let step = steps[program.len as usize];
            if let (1.., Action::Fetch(Source::Input(input), _)) = (program.len, step.action) {
                program.later_inputs |= 1 << input;
            }
            program.steps[program.len as usize] = step;
            program.len += 1;
        }
        Some(program)
    }

    /// A program of a few steps.
    pub const fn of<const N: usize>(steps: [Step; N]) -> Self {
        Self::new(&steps).expect("too many steps")
    }

    /// Its steps.
    pub fn steps(&self) -> &[Step] {
        &self.steps[..self.len as usize]
    }

    /// The number of slots that it uses.
    pub fn slots(&self) -> u32 {
        let saves = self.steps().iter().filter(|step| step.save != Step::UNSAVED);
        saves.map(|step| step.save + 1).max().unwrap_or(0)
    }

    /// One step of a program that is among a kernel's parameters.
    #[inline(always)]
    pub(super) fn step_of(program: Param<Self>, index: u32) -> Step {
        // SAFETY: this is the field's type.
        let steps = unsafe { program.field::<[Step; Self::MAX_STEPS]>(offset_of!(Program, steps)) };
        steps.at(index).load()
    }

    /// Visits the inputs that a step after the first fetches.
    #[inline(always)]
    pub(super) fn for_each_later_input(&self, visit: impl Fn(u32)) {
        let mut rest = self.later_inputs;
        for _ in rolled(0..rest.count_ones()) {
            visit(rest.trailing_zeros());
            rest &= rest - 1;
        }
    }

    /// Runs the steps and returns the accumulator.
    #[inline(always)]
    pub fn run<const LANES: usize>(&self, machine: &mut impl Machine<LANES>) -> [f32; LANES] {
        let mut accumulator = [0.0; LANES];
        for index in rolled(0..self.len) {
            let Step { action, save } = machine.step(index);
            match action {
                Action::Apply(op) => op.apply(&mut accumulator),
                Action::Fetch(source, combine) => {
                    let operand = match source {
                        Source::Input(input) => machine.input(input.into()),
                        Source::Slot(slot) => machine.slot(slot.into()),
                        Source::Constant(value) => [value; LANES],
                    };
                    combine.apply(&mut accumulator, operand);
                }
            }
            if save != Step::UNSAVED {
                machine.save(save, &accumulator);
            }
        }
        accumulator
    }
}

impl Combine {
    #[inline(always)]
    fn apply<const LANES: usize>(self, accumulator: &mut [f32; LANES], mut operand: [f32; LANES]) {
        match self {
            Combine::AsRhs(op) => return op.apply(accumulator, &operand),
            Combine::AsLhs(op) => op.apply(&mut operand, accumulator),
            // A plain copy would have the two share registers, and every other step move one aside.
            Combine::Replace => {
                let one = f32::from_bits(opaque(1f32.to_bits()));
                each(&mut operand, |x| x * one);
            }
        }
        *accumulator = operand;
    }
}

impl core::fmt::Debug for Program {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        self.steps().fmt(f)
    }
}
