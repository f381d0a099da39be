//! Kernels that exercise each primitive, so that a GPU and the simulator can be compared bit for
//! bit. They compute nothing useful: they write down what the primitives returned.

pub mod canary;
pub mod copies;
pub mod tensor_cores;
pub mod threads;
pub mod tiles;

use bytemuck::Pod;
use warpsmith_device::tma::TensorMap;
use warpsmith_device::{Global, Shared, rolled, thread};

/// The threads in a block, unless a kernel says otherwise: one warpgroup.
pub const THREADS: u32 = 128;

/// The words of input and of output that every kernel gets.
pub const WORDS: u32 = 32 << 10;

/// The parameters of every conformance kernel.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Params {
    /// For the kernels that use TMA.
    pub map: TensorMap,
    /// [`WORDS`] words.
    pub input: Global<u32>,
    /// [`WORDS`] words, zero at the start.
    pub output: Global<u32>,
    /// What they mean is up to the kernel.
    pub args: [u32; 8],
}

impl Params {
    /// This thread's value in the given row of the input, seen as rows of [`THREADS`] `T`s.
    #[inline(always)]
    #[track_caller]
    fn operand<T: Pod>(&self, row: u32) -> T {
        self.input.cast().add(row * THREADS + thread::thread_idx()).load()
    }

    /// Writes this thread's word in the given row of the output, which has one for each thread.
    #[inline(always)]
    #[track_caller]
    fn record(&self, row: u32, word: u32) {
        let threads = thread::grid_dim_x() * thread::block_dim();
        self.output.add(row * threads).add(thread::index_1d()).store(word);
    }

    /// Writes one word in each row from `first_row` on.
    #[inline(always)]
    #[track_caller]
    fn record_all<const N: usize>(&self, first_row: u32, words: [u32; N]) {
        for index in 0..N {
            self.record(first_row + index as u32, words[index]);
        }
    }

    /// Copies the start of the input to the start of shared memory. A barrier must follow.
    #[inline(always)]
    #[track_caller]
    fn fill_shared(&self, bytes: u32) {
        for turn in rolled(0..bytes / 16 / THREADS) {
            let chunk = turn * THREADS + thread::thread_idx();
            Shared::<[u32; 4]>::base().add(chunk).store(self.operand(turn));
        }
    }

    /// Copies `bytes` of shared memory to this block's share of the output.
    #[inline(always)]
    #[track_caller]
    fn record_shared(&self, from: Shared<u8>, bytes: u32) {
        let to = self.output.add(thread::block_idx_x() * bytes / 4);
        let mut word = thread::thread_idx();
        while word < bytes / 4 {
            to.add(word).store(from.cast().add(word).load());
            word += THREADS;
        }
    }
}
