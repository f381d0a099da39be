//! Launches the elementwise kernels.

use warpsmith_device::Global;
use warpsmith_kernels::elementwise::{Map, Operand, Program, SLOT_BYTES};

use crate::backend::view::View;
use crate::plan::elementwise::{Variant, for_each_piece};
use crate::problem::elementwise::{Operation, PerTensor};
use crate::{Device, Error, Grid, Result};

/// Computes the first of `views` from the others.
///
/// # Safety
/// The views have one shape, not empty, and the number and types that `operation` takes. Nothing
/// else uses the output, except an input that is the very same view.
pub(crate) unsafe fn run(device: &Device, operation: Operation, views: &[View]) -> Result<()> {
    let job = Job { device, views };
    let dtypes = [0, 1, 2, 3].map(|i| views[i.min(views.len() - 1)].dtype);
    let Some(variant) = Variant::of(operation, dtypes) else {
        return match operation {
            // SAFETY: the caller's promise, and the program takes the same inputs in any float types.
            Operation::Snake => unsafe { run(device, Operation::Fused(&Program::SNAKE), views) },
            _ => Err(Error::invalid(
                "launch",
                format!("no kernel makes {} from {}", dtypes[0], dtypes[1]),
            )),
        };
    };
    match operation {
        Operation::Fill(bits) => job.launch::<_, 0>(variant, bits, 0),
        Operation::Copy | Operation::Cast => job.launch::<_, 1>(variant, (), 0),
        Operation::Unary(op) => job.launch::<_, 1>(variant, op, 0),
        Operation::Binary(op) => job.launch::<_, 2>(variant, op, 0),
        Operation::Integral(op) => job.launch::<_, 2>(variant, op, 0),
        Operation::Choose(constant) => job.launch::<_, 3>(variant, constant, 0),
        Operation::Snake => job.launch::<_, 3>(variant, (), 0),
        Operation::Fused(program) => job.launch::<_, { Program::MAX_INPUTS }>(
            variant,
            *program,
            program.slots() * SLOT_BYTES,
        ),
    }
}

/// The arguments of [`run`], under its contract.
struct Job<'a> {
    device: &'a Device,
    views: &'a [View],
}

impl Job<'_> {
    /// `N` is the number of inputs that the kernel has room for.
    fn launch<Op: Copy + 'static, const N: usize>(
        &self,
        variant: &Variant,
        op: Op,
        shared_bytes: u32,
    ) -> Result<()> {
        let kernel = variant.instance.kernel::<Map<Op, N>>();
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
            let (walk, blocks) = variant.walk(piece[0].len() as u32, &output, &inputs[..used]);
            let grid = Grid::new(blocks).shared(shared_bytes);
            // SAFETY: the operands describe registered views, in the types that the kernel was
            // chosen for. Each position belongs to one thread, which reads it before it writes it.
            unsafe { launch.run_shipped(kernel, grid, &Map { walk, output, inputs, op }) }
        })
    }
}
