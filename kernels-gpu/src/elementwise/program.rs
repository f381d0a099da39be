//! Fused expressions as programs for a machine with one accumulator.
//!
//! A GPU cannot index its registers, so the only values in registers are the accumulator and the
//! operand of the current step. What must wait goes to a numbered slot; a chain of operations needs
//! none. Every step works on a whole array of lanes, which pays for decoding it.

use warpsmith_device::{Param, rolled};

use super::{Binary, Unary};

/// Where a step finds its operand.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// An input tensor.
    Input(u32),
    /// A slot that an earlier step saved.
    Slot(u32),
}

/// One instruction, of 16 bytes.
#[repr(C, align(16))]
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// `accumulator = op(accumulator)`.
    Unary(Unary),
    /// `slot = accumulator`.
    Save(u32),
    /// Fetches an operand, and combines it with the accumulator.
    Fetch(Source, Combine),
}

/// What becomes of a fetched operand.
#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Combine {
    /// `accumulator = operand`.
    Replace,
    /// `accumulator = op(accumulator, operand)`.
    AsRhs(Binary),
    /// `accumulator = op(operand, accumulator)`.
    AsLhs(Binary),
}

/// What a [`Program`] runs on.
pub trait Machine<const LANES: usize> {
    /// Reads the lanes of an input.
    fn input(&self, index: u32) -> [f32; LANES];
    /// Reads a slot.
    fn slot(&self, index: u32) -> [f32; LANES];
    /// Writes a slot.
    fn save(&mut self, index: u32, values: &[f32; LANES]);

    /// Runs the steps and returns the accumulator.
    #[inline(always)]
    fn run(&mut self, steps: impl Iterator<Item = Step>) -> [f32; LANES] {
        let mut accumulator = [0.0; LANES];
        for step in steps {
            match step {
                Step::Unary(op) => op.apply(&mut accumulator),
                Step::Save(slot) => self.save(slot, &accumulator),
                Step::Fetch(source, combine) => {
                    let mut operand = match source {
                        Source::Input(input) => self.input(input),
                        Source::Slot(slot) => self.slot(slot),
                    };
                    match combine {
                        Combine::Replace => accumulator = operand,
                        Combine::AsRhs(op) => op.apply(&mut accumulator, &operand),
                        Combine::AsLhs(op) => {
                            op.apply(&mut operand, &accumulator);
                            accumulator = operand;
                        }
                    }
                }
            }
        }
        accumulator
    }
}

/// A sequence of steps that fits in a kernel's parameters.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Program {
    steps: [Step; Self::MAX_STEPS],
    len: u32,
}

impl Program {
    /// The most inputs of a program.
    pub const MAX_INPUTS: usize = 8;
    /// The most slots of a program: as many as fit in the smallest shared memory.
    pub const MAX_SLOTS: usize = 8;
    /// The most steps of a program.
    pub const MAX_STEPS: usize = 128;

    /// Snake of the inputs `x`, `alpha` and `inv_beta`.
    pub const SNAKE: Self = Self::of([
        Step::Fetch(Source::Input(0), Combine::Replace),
        Step::Save(0),
        Step::Fetch(Source::Input(1), Combine::AsRhs(Binary::Mul)),
        Step::Unary(Unary::Sin {}),
        Step::Unary(Unary::Sqr {}),
        Step::Fetch(Source::Input(2), Combine::AsRhs(Binary::Mul)),
        Step::Fetch(Source::Slot(0), Combine::AsRhs(Binary::Add)),
    ]);

    /// A program of these steps, unless they are too many.
    pub const fn new(steps: &[Step]) -> Option<Self> {
        let mut all = [Step::Save(0); Self::MAX_STEPS];
        let Some((used, _)) = all.split_at_mut_checked(steps.len()) else { return None };
        used.copy_from_slice(steps);
        Some(Program { steps: all, len: steps.len() as u32 })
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
        let end = |step: &Step| if let Step::Save(slot) = step { slot + 1 } else { 0 };
        self.steps().iter().map(end).max().unwrap_or(0)
    }

    /// Its steps, in a kernel whose parameters `params` hold it.
    #[inline(always)]
    pub(super) fn steps_among<'a, P>(&'a self, params: &'a P) -> impl Iterator<Item = Step> {
        let steps = Param::of(params, &self.steps);
        rolled(0..self.len).map(move |index| steps.at(index).load())
    }
}

impl core::fmt::Debug for Program {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        self.steps().fmt(f)
    }
}
