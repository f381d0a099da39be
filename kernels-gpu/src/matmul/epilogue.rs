//! From f32 sums to the output, for any strides and alignment.

use warpsmith_device::math::{fma, max_nan};
use warpsmith_device::{DType, Float, Global, Shared, rolled, warp};

use super::matrices::{Matrices, from_word};
use super::schedule::Work;
use crate::math::Activation;

/// Matrices shaped like the output, of f32 or of the operands' type. Absent ones are null.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Plane {
    /// Where they are.
    pub matrices: Matrices<u8>,
    /// Whether they hold f32.
    pub is_f32: bool,
}

/// `out = activation(scale * sum + bias) + residual`, rounded once.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Epilogue {
    /// The result.
    pub out: Plane,
    /// Added before the activation.
    pub bias: Plane,
    /// Added after it.
    pub residual: Plane,
    /// Elements between the results of neighbouring slices of K.
    pub slice_stride: u64,
    /// M.
    pub rows: u32,
    /// N.
    pub columns: u32,
    /// Multiplies the sum.
    pub scale: f32,
    /// The function in the middle.
    pub activation: Activation,
    /// Whether a warp's lanes should go down the output's columns, as those are contiguous.
    pub column_major: bool,
    /// Whether the output is plain f32 whose rows are whole, aligned pairs.
    pub stores_pairs: bool,
}

/// Evenly spaced elements of one output matrix.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub batch: [u32; 2],
    pub row: u32,
    pub column: u32,
    /// Rows and columns from each element to the next.
    pub step: (u32, u32),
    /// How many of them lie inside the matrix.
    pub len: u32,
}

impl Plane {
    /// Stands for no bias or no residual.
    pub const ABSENT: Plane = Plane {
        matrices: Matrices {
            data: Global::NULL,
            batch_strides: [0; 2],
            row_stride: 0,
            column_stride: 0,
        },
        is_f32: false,
    };

    /// Whether there are any matrices.
    #[inline(always)]
    pub fn is_present(&self) -> bool {
        !self.matrices.data.is_null()
    }

    /// The first element of a run and the step to the next.
    #[inline(always)]
    fn locate<E>(&self, run: &Run) -> (Global<E>, u64) {
        let first = self.matrices.offset(run.batch, run.row, run.column);
        (self.matrices.data.cast().add(first), self.matrices.step(run.step.0, run.step.1))
    }

    #[inline(always)]
    fn load<T: Float, const LEN: usize>(&self, run: &Run) -> [f32; LEN] {
        if T::DTYPE == DType::F32 || self.is_f32 {
            self.load_as::<f32, LEN>(run)
        } else {
            self.load_as::<T, LEN>(run)
        }
    }

    #[inline(always)]
    fn load_as<E: Float, const LEN: usize>(&self, run: &Run) -> [f32; LEN] {
        let (mut at, step) = self.locate::<E>(run);
        let mut words = [0; LEN];
        for i in 0..LEN {
            words[i] = at.load_word_if((i as u32) < run.len);
            at = at.add(step);
        }
        core::array::from_fn(|i| from_word::<E>(words[i]).to_f32())
    }

    #[inline(always)]
    fn store_as<E: Float, const LEN: usize>(&self, run: &Run, offset: u64, values: &[f32; LEN]) {
        let (first, step) = self.locate::<E>(run);
        let (mut at, values) = (first.add(offset), E::narrow(*values));
        for i in 0..LEN {
            if (i as u32) < run.len {
                at.store(values[i]);
            }
            at = at.add(step);
        }
    }
}

impl Epilogue {
    /// Whether the sums are only rounded.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        let adds = self.bias.is_present() || self.residual.is_present();
        !adds && self.scale == 1.0 && matches!(self.activation, Activation::Identity)
    }

    /// Whether it is cheap enough to apply in registers: at most a scale, a bias of
    /// halves along the columns in aligned pairs, and ReLU. That is a linear layer.
    pub fn is_linear(&self) -> bool {
        let Matrices { data, batch_strides, row_stride, column_stride } = self.bias.matrices;
        let is_vector =
            batch_strides == [0; 2] && (row_stride == 0 || self.rows == 1) && column_stride == 1;
        let is_paired = !self.bias.is_f32 && is_vector && data.address().is_multiple_of(4);
        let is_cheap = matches!(self.activation, Activation::Identity | Activation::Relu);
        (is_paired || !self.bias.is_present()) && is_cheap && !self.residual.is_present()
    }

    /// Finishes a warp's row of tensor-core fragments where they are. They start at `column`, and
    /// the matrix has an even number of columns.
    #[inline(always)]
    pub(super) fn finish_linear<T: Float>(&self, column: u32, fragments: &mut [[f32; 4]]) {
        let column = column + warp::lane() % 4 * 2;
        let pairs = self.bias.matrices.data.cast::<u32>().add(column / 2);
        let columns = if self.bias.is_present() { self.columns.saturating_sub(column) } else { 0 };
        let floor =
            if matches!(self.activation, Activation::Relu) { 0.0 } else { f32::NEG_INFINITY };
        for i in 0..fragments.len() {
            let word = pairs.add(4 * i).load_word_if(8 * (i as u32) < columns);
            let bias = T::widen([from_word(word), from_word(word >> 16)]);
            for j in 0..4 {
                fragments[i][j] = max_nan(fma(fragments[i][j], self.scale, bias[j % 2]), floor);
            }
        }
    }

    /// Finishes and stores one thread's run of sums.
    #[inline(always)]
    pub(super) fn finish<T: Float, const LEN: usize>(
        &self,
        run: &Run,
        slice: u32,
        mut sums: [f32; LEN],
    ) {
        // Adding -0 changes nothing, not even the sign of a zero.
        let load = |plane: &Plane| {
            if plane.is_present() { plane.load::<T, LEN>(run) } else { [-0.0; LEN] }
        };
        let (bias, residual) = (load(&self.bias), load(&self.residual));
        for i in 0..LEN {
            sums[i] = fma(sums[i], self.scale, bias[i]);
        }
        self.activation.apply(&mut sums);
        for i in 0..LEN {
            sums[i] += residual[i];
        }
        self.store::<T, LEN>(run, slice, &sums);
    }

    #[inline(always)]
    fn store<T: Float, const LEN: usize>(&self, run: &Run, slice: u32, values: &[f32; LEN]) {
        let offset = u64::from(slice) * self.slice_stride;
        if T::DTYPE == DType::F32 || self.out.is_f32 {
            self.out.store_as::<f32, LEN>(run, offset, values);
        } else {
            self.out.store_as::<T, LEN>(run, offset, values);
        }
    }

    /// Stores a warp's row of tensor-core fragments, which starts at `work`'s row and column.
    #[inline(always)]
    pub(super) fn store_fragments<T: Float>(
        &self,
        work: &Work,
        fragments: &[[f32; 4]],
        patch: Patch,
    ) {
        if !self.stores_pairs {
            let spill = |_, j: usize| patch.write_fragments(&fragments[4 * j..]);
            return self.store_patches::<T>(work, [1, fragments.len() / 4], patch, spill);
        }
        // Four lanes fill a 32-byte sector, so these need no detour through shared memory.
        let (row, column) = (work.row + warp::lane() / 4, work.column + warp::lane() % 4 * 2);
        for half in 0..2 {
            let (row, out) = (row + 8 * half as u32, self.out.matrices.cast::<f32>());
            let first =
                out.at(work.batch, row, column).add(u64::from(work.slice) * self.slice_stride);
            let columns = if row < self.rows { self.columns.saturating_sub(column) } else { 0 };
            for i in 0..fragments.len() {
                if 8 * (i as u32) < columns {
                    first
                        .add(8 * i)
                        .store_array([fragments[i][2 * half], fragments[i][2 * half + 1]]);
                }
            }
        }
    }

    /// Stores a warp's `down` by `across` patches of sums, which start at `work`'s row and column.
    ///
    /// `spill(down, across)` writes one of them to `patch`. Passing through shared memory lets the
    /// lanes follow the output's contiguous axis, and lets one copy of the code serve every patch.
    #[inline(always)]
    pub(super) fn store_patches<T: Float>(
        &self,
        work: &Work,
        [down, across]: [usize; 2],
        patch: Patch,
        spill: impl Fn(usize, usize),
    ) {
        let inside = |start: u32, end: u32, size: u32| end.saturating_sub(start).div_ceil(size);
        for i in rolled(0..inside(work.row, self.rows, Patch::ROWS).min(down as u32)) {
            for j in rolled(0..inside(work.column, self.columns, Patch::COLUMNS).min(across as u32))
            {
                // Registers cannot be indexed at run time, so each patch has a branch of its own.
                for index in 0..down * across {
                    if index as u32 == i * across as u32 + j {
                        spill(index / across, index % across);
                    }
                }
                warp::sync();
                self.store_patch::<T>(
                    work,
                    work.row + i * Patch::ROWS,
                    work.column + j * Patch::COLUMNS,
                    patch,
                );
                warp::sync();
            }
        }
    }

    #[inline(always)]
    fn store_patch<T: Float>(&self, work: &Work, top: u32, left: u32, patch: Patch) {
        if self.is_plain() {
            let (run, sums) = self.read_run::<16>(work, top, left, patch, 0);
            return self.store::<T, 16>(&run, work.slice, &sums);
        }
        // In two turns, which halves the code of the activations.
        for turn in rolled(0..2) {
            let (run, sums) = self.read_run::<8>(work, top, left, patch, 8 * turn);
            self.finish::<T, 8>(&run, work.slice, sums);
        }
    }

    /// `LEN` of this lane's 16 sums of the patch at `top` and `left`, from its `first`th on.
    #[inline(always)]
    fn read_run<const LEN: usize>(
        &self,
        work: &Work,
        top: u32,
        left: u32,
        patch: Patch,
        first: u32,
    ) -> (Run, [f32; LEN]) {
        let lane = warp::lane();
        let (down, across, step) = match self.column_major {
            true => (lane % 16, 2 * first + lane / 16, (0, 2)),
            false => (first, lane, (1, 0)),
        };
        let (row, column) = (top + down, left + across);
        let (rows, columns) = (self.rows.saturating_sub(row), self.columns.saturating_sub(column));
        let along = if self.column_major { columns.div_ceil(2) } else { rows };
        let len = if rows.min(columns) > 0 { along } else { 0 };
        let mut sums = [0.0; LEN];
        for i in 0..LEN {
            sums[i] =
                patch.at(down, across).add(i as u32 * (step.0 * Patch::PITCH + step.1)).load();
        }
        (Run { batch: work.batch, row, column, step, len }, sums)
    }
}

/// A warp's 16x32 sums on their way out, in shared memory.
#[derive(Clone, Copy)]
pub(super) struct Patch(pub Shared<f32>);

impl Patch {
    pub const ROWS: u32 = 16;
    pub const COLUMNS: u32 = 32;
    pub const BYTES: u32 = Self::ROWS * Self::PITCH * 4;
    /// Padded, so that reading down a column is nearly free of bank conflicts.
    const PITCH: u32 = Self::COLUMNS + 4;

    /// This warp's patch among one for each warp, at the base of shared memory.
    #[inline(always)]
    pub fn of_warp(warp: u32) -> Self {
        Patch(Shared::<u8>::base().add(warp * Self::BYTES).cast())
    }

    #[inline(always)]
    pub fn at(self, row: u32, column: u32) -> Shared<f32> {
        self.0.add(row * Self::PITCH + column)
    }

    /// Writes four tensor-core fragments, side by side.
    #[inline(always)]
    pub fn write_fragments(self, fragments: &[[f32; 4]]) {
        let first = self.at(warp::lane() / 4, warp::lane() % 4 * 2);
        for i in 0..4 {
            let [a, b, c, d] = fragments[i];
            first.add(8 * i as u32).store_array([a, b]);
            first.add(8 * i as u32 + 8 * Self::PITCH).store_array([c, d]);
        }
    }
}
