//! One matrix product in f32, by the `gemm` crate's kernels.
//!
//! Only its f32 part is a dependency: the other types would add a tenth to a cold build.

use gemm_common::Parallelism;

/// The first element of a matrix, and the distances between its rows and between its columns.
#[derive(Clone, Copy)]
pub(super) struct Matrix<Pointer>(pub Pointer, pub [usize; 2]);

impl<Pointer> Matrix<Pointer> {
    fn transposed(self) -> Self {
        let Self(first, [rows, columns]) = self;
        Self(first, [columns, rows])
    }
}

/// `out = lhs * rhs`, for sizes M, N and K.
pub(super) struct Multiplication {
    pub sizes: [usize; 3],
    pub out: Matrix<*mut f32>,
    pub lhs: Matrix<*const f32>,
    pub rhs: Matrix<*const f32>,
    /// Whether it is added to what `out` holds.
    pub accumulates: bool,
    /// Whether it takes all the threads.
    pub parallel: bool,
}

impl Multiplication {
    /// # Safety
    /// Every element of the three matrices is valid. Those of `out` are distinct, and nothing else
    /// uses them meanwhile.
    pub unsafe fn run(self) {
        let Self { sizes: [mut m, mut n, k], mut out, mut lhs, mut rhs, .. } = self;
        // The kernels are fast only down the output's columns.
        if out.1[1] < out.1[0] {
            (m, n, out, lhs, rhs) = (n, m, out.transposed(), rhs.transposed(), lhs.transposed());
        }
        let [o, a, b] = [out.1, lhs.1, rhs.1].map(|strides| strides.map(|stride| stride as isize));
        let threads = if self.parallel { Parallelism::Rayon(0) } else { Parallelism::None };
        // SAFETY: the caller's promise.
        #[rustfmt::skip]
        unsafe {
            gemm_f32::gemm::f32::get_gemm_fn()(
                m, n, k,
                out.0, o[1], o[0], self.accumulates,
                lhs.0, a[1], a[0],
                rhs.0, b[1], b[0],
                1.0, 1.0, false, false, false, threads,
            );
        };
    }
}
