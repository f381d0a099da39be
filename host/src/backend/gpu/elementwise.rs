//! Launches the elementwise kernels.

use warpsmith_device::DType::{BF16, F16, F32, I32, I64};
use warpsmith_device::{Global, Kernel, bf16, f16};
use warpsmith_kernels::elementwise::{
    self as kernels, FUSED_LANES, FUSED_WIDTH, Map, Operand, Program, SLOT_BYTES,
};

use crate::backend::view::View;
use crate::plan::elementwise::{TileShape, for_each_piece};
use crate::problem::elementwise::{Operation, PerTensor};
use crate::{Device, Grid, Result};

/// An instance of a kernel, with the shape of its tile.
macro_rules! instance {
    ($kernel:ident, $($ty:ty),+; $width:literal, $lanes:literal) => {
        (kernels::$kernel::<$($ty),+, $width, $lanes>(), TileShape { width: $width, lanes: $lanes })
    };
}

/// The instance of a kernel that moves elements of this type as plain bits.
macro_rules! by_size {
    ($kernel:ident, $dtype:expr) => {
        match $dtype.size() {
            2 => instance!($kernel, u16; 8, 16),
            4 => instance!($kernel, u32; 4, 8),
            _ => instance!($kernel, u64; 2, 4),
        }
    };
}

/// The instance of a kernel for this float type.
macro_rules! by_float {
    ($kernel:ident, $dtype:expr) => {
        match $dtype {
            F32 => instance!($kernel, f32; 4, 8),
            F16 => instance!($kernel, f16; 8, 16),
            _ => instance!($kernel, bf16; 8, 16),
        }
    };
}

/// Computes the first of `views` from the others.
///
/// # Safety
/// The views have one shape, not empty, and the number and types that `operation` takes. Nothing
/// else uses the output, except an input that is the very same view.
pub(crate) unsafe fn run(device: &Device, operation: Operation, views: &[View]) -> Result<()> {
    let job = Job { device, views };
    let dtypes = [0, 1, 2, 3].map(|i| views[i.min(views.len() - 1)].dtype);
    match operation {
        Operation::Fill(bits) => job.launch(by_size!(fill, dtypes[0]), bits, 0),
        Operation::Unary(op) => job.launch(by_float!(unary, dtypes[0]), op, 0),
        Operation::Binary(op) => job.launch(by_float!(binary, dtypes[0]), op, 0),
        Operation::Fused(program) => job.interpret(program),
        Operation::Copy | Operation::Cast => {
            let kernel = match (dtypes[1], dtypes[0]) {
                (F32, F16) => instance!(cast, f32, f16; 4, 16),
                (F32, BF16) => instance!(cast, f32, bf16; 4, 16),
                (F32, I32) => instance!(cast, f32, i32; 4, 8),
                (F32, I64) => instance!(cast, f32, i64; 2, 8),
                (F16, F32) => instance!(cast, f16, f32; 4, 16),
                (F16, BF16) => instance!(cast, f16, bf16; 8, 16),
                (F16, I32) => instance!(cast, f16, i32; 4, 16),
                (F16, I64) => instance!(cast, f16, i64; 2, 8),
                (BF16, F32) => instance!(cast, bf16, f32; 4, 16),
                (BF16, F16) => instance!(cast, bf16, f16; 8, 16),
                (BF16, I32) => instance!(cast, bf16, i32; 4, 16),
                (BF16, I64) => instance!(cast, bf16, i64; 2, 8),
                (same, _) => by_size!(copy, same),
            };
            job.launch(kernel, (), 0)
        }
        Operation::Snake => {
            let kernel = match dtypes {
                [F32, F32, F32, F32] => instance!(snake, f32, f32; 4, 8),
                [F16, F16, F16, F16] => instance!(snake, f16, f16; 8, 16),
                [F16, F16, F32, F32] => instance!(snake, f16, f32; 8, 16),
                [BF16, BF16, BF16, BF16] => instance!(snake, bf16, bf16; 8, 16),
                [BF16, BF16, F32, F32] => instance!(snake, bf16, f32; 8, 16),
                _ => return job.interpret(&Program::SNAKE),
            };
            job.launch(kernel, (), 0)
        }
    }
}

/// The arguments of [`run`], under its contract.
struct Job<'a> {
    device: &'a Device,
    views: &'a [View],
}

impl Job<'_> {
    fn interpret(&self, program: &Program) -> Result<()> {
        let tile = TileShape { width: FUSED_WIDTH as u32, lanes: FUSED_LANES as u32 };
        self.launch((kernels::fused(), tile), *program, program.slots() * SLOT_BYTES)
    }

    fn launch<Op: Copy, const N: usize>(
        &self,
        (kernel, tile): (Kernel<Map<Op, N>>, TileShape),
        op: Op,
        shared_bytes: u32,
    ) -> Result<()> {
        let mut launch = self.device.launch();
        // Filled in place: `collect` moves whole inline arrays, which shows in a small call's time.
        let mut bases = PerTensor::<Global<u8>>::new();
        let mut layouts = PerTensor::new();
        for view in self.views {
            bases.push(launch.register(view.memory.clone()));
            layouts.push(view.layout);
        }
        for_each_piece(&layouts, &mut |piece| {
            let operand = |i: usize| {
                let (layout, dtype) = (&piece[i], self.views[i].dtype);
                let base = bases[i].add((layout.offset() - layouts[i].offset()) * dtype.size());
                match layout.is_contiguous() {
                    true => Operand::dense(base, dtype),
                    false => Operand::new(base, dtype, layout.shape(), layout.strides()),
                }
            };
            let (output, used) = (operand(0), piece.len() - 1);
            let inputs = std::array::from_fn(|i| if i < used { operand(1 + i) } else { output });
            let (walk, blocks) = tile.walk(piece[0].len() as u32, &output, &inputs[..used]);
            let grid = Grid::new(blocks).shared(shared_bytes);
            // SAFETY: the operands describe registered views, in the types that the kernel was
            // chosen for. Each position belongs to one thread, which reads it before it writes it.
            unsafe { launch.run_shipped(kernel, grid, &Map { walk, output, inputs, op }) }
        })
    }
}
