//! All that the choice of a plan may depend on. Problems that share it share their plan.

use warpsmith_device::dispatch::FloatType;

use super::Problem;
use crate::{Activation, Precision};

/// A [`Problem`] without its addresses and strides.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Outline {
    pub float: FloatType,
    pub precision: Precision,
    /// The lhs and the rhs.
    pub sides: [Side; 2],
    /// K.
    pub depth: u32,
    pub matrices: u64,
    /// Whether the output's columns are contiguous.
    pub column_major: bool,
    /// How the output can be stored: this way round, and transposed.
    stores: [Store; 2],
    /// Whether TMA can move it and all that is added to it: the same two ways.
    slabs: [bool; 2],
    /// Whether the bias is then one for each row: the same two ways.
    row_biases: [bool; 2],
    /// Whether its columns are whole quads: the same two ways.
    quads: [bool; 2],
    /// The operand that has second weights.
    pub gated: Option<usize>,
    /// Whether the activation takes more than a comparison.
    pub is_curved: bool,
    pub has_residual: bool,
    pub rectifies: bool,
}

/// What matters of a [`MatrixView`](super::MatrixView).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Side {
    pub rows: u32,
    /// Its distinct elements.
    pub elements: u64,
    pub mn_major: bool,
    pub aligned: bool,
    /// The largest power of two, up to a cache line, that divides the bytes between its lines.
    pub pitch_alignment: u8,
}

/// The quickest way out of a persistent kernel that an output allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Store {
    /// By TMA.
    Tiles,
    /// Straight from the registers.
    Pairs,
    /// Through shared memory.
    Staged,
}

impl Outline {
    pub fn of(problem: &Problem) -> Self {
        let side = |side: usize| {
            let operand = &problem.operands[side];
            let pitch_bytes = operand.pitch() * problem.float.size() as u64;
            Side {
                rows: problem.rows()[side],
                elements: problem.elements(side),
                mn_major: operand.mn_major,
                aligned: operand.aligned,
                pitch_alignment: 1 << pitch_bytes.trailing_zeros().min(7),
            }
        };
        let store = |problem: &Problem| match problem.tiled_output() {
            Some(_) if problem.epilogue.is_linear() && problem.gate.is_none() => Store::Tiles,
            _ if problem.has_paired_output() => Store::Pairs,
            _ => Store::Staged,
        };
        let slabs =
            |problem: &Problem| problem.tiled_output().is_some() && problem.has_vector_addends();
        let (turned, activation) = (problem.transposed(), problem.epilogue.activation);
        Self {
            float: problem.float,
            precision: problem.precision,
            sides: [side(0), side(1)],
            depth: problem.depth,
            matrices: problem.matrices(),
            column_major: problem.epilogue.column_major,
            stores: [store(problem), store(&turned)],
            slabs: [slabs(problem), slabs(&turned)],
            row_biases: [problem.has_bias_per_row(), turned.has_bias_per_row()],
            quads: [turned.has_quads(), problem.has_quads()],
            gated: problem.gate.map(|gate| gate.side),
            has_residual: problem.epilogue.residual.is_present(),
            rectifies: problem.rectifies,
            is_curved: !matches!(
                activation,
                Activation::Identity | Activation::Relu | Activation::LeakyRelu(_)
            ),
        }
    }

    /// That of [`Problem::transposed`].
    pub fn transposed(&self) -> Self {
        let ([lhs, rhs], [straight, turned]) = (self.sides, self.stores);
        Self {
            sides: [rhs, lhs],
            column_major: !self.column_major,
            stores: [turned, straight],
            slabs: [self.slabs[1], self.slabs[0]],
            row_biases: [self.row_biases[1], self.row_biases[0]],
            quads: [self.quads[1], self.quads[0]],
            gated: self.gated.map(|side| 1 - side),
            ..*self
        }
    }

    /// M and N.
    pub fn rows(&self) -> [u32; 2] {
        self.sides.map(|side| side.rows)
    }

    /// How the output is stored, or else the partial sums of several slices.
    pub fn store(&self, slices: u32) -> Store {
        match slices {
            1 => self.stores[0],
            _ if self.rows()[1].is_multiple_of(2) && !self.column_major => Store::Pairs,
            _ => Store::Staged,
        }
    }

    /// Whether the output, the bias and the residual suit `wgmma_fused`.
    pub fn has_slabs(&self) -> bool {
        self.slabs[0]
    }

    /// Whether they suit `wgmma_wide` too.
    pub fn has_wide_slabs(&self) -> bool {
        self.slabs[0] && !self.row_biases[0]
    }

    /// Whether the columns of the output are whole quads. Those of its partial sums then are too.
    pub fn has_quads(&self) -> bool {
        self.quads[0] && self.column_major
    }

    pub fn operand_bytes(&self, side: usize) -> f64 {
        let copies = if self.gated == Some(side) { 2.0 } else { 1.0 };
        copies * self.sides[side].elements as f64 * self.float.size() as f64
    }

    pub fn outputs(&self) -> f64 {
        self.rows().map(f64::from).iter().product::<f64>() * self.matrices as f64
    }

    /// Bytes of one slice's partial sums. They lie as the output does, in lines of whole quads.
    pub fn slice_bytes(&self) -> u64 {
        let [m, n] = self.rows().map(u64::from);
        let (lines, line) = if self.column_major { (n, m) } else { (m, n) };
        (lines * line.next_multiple_of(4)).saturating_mul(4).saturating_mul(self.matrices)
    }
}
