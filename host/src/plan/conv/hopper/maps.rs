//! The tensor map by which the copy engine reads the input.

use warpsmith_device::tma::{PixelWalk, TensorMapSpec, TmaElement};
use warpsmith_kernels::conv::hopper::{self, Access, BOX_POINTS, Boxes, PANEL_POINTS};

use super::Layout;
use crate::Float;
use crate::plan::conv::Operands;
use crate::plan::conv::footprint::Footprint;
use crate::plan::conv::tiling::SLAB_BYTES;

/// `None` if threads gather it.
pub(super) fn input<T: Float>(
    footprint: &Footprint,
    layout: &Layout,
    operands: &Operands<T>,
) -> Option<TensorMapSpec> {
    let (Footprint { problem, packing, .. }, x) = (footprint, &operands.x);
    let row_bytes = layout.window_slabs * SLAB_BYTES;
    let channels = (row_bytes / size_of::<T>()) as u32;
    let bits = if size_of::<T>() == 2 { TmaElement::Bits16 } else { TmaElement::Bits32 };
    let windows = |address, element, shape, strides, walk| {
        let swizzle = hopper::window_layout::<T>(layout.window_slabs == 4).swizzle();
        let tile = [channels, (layout.points / layout.cluster) as u32, 1, 1];
        let mut spec = TensorMapSpec::new(address, element, shape, strides, tile, swizzle);
        spec.walk = Some(walk);
        spec
    };
    let in_order = |axes: [usize; 4]| {
        let [height, width] = problem.input;
        let sizes = [problem.images, problem.filter.groups * problem.filter.inputs, height, width];
        // The driver wants a real stride even on an axis of size 1.
        let stride = |axis: usize| if sizes[axis] > 1 { x.strides[axis] } else { 0 };
        let strides = axes.map(|axis| (stride(axis) * size_of::<T>() as u64).max(16));
        (axes.map(|axis| sizes[axis] as u64), strides)
    };
    Some(match layout.sheet.access {
        Access::Engine => {
            let (shape, strides) = in_order([1, 3, 2, 0]);
            let element = if packing.tf32() { TmaElement::Tf32 } else { bits };
            windows(x.first.address(), element, shape, strides, layout.sheet.walk(footprint)?)
        }
        Access::Packed => {
            let repack = layout.repack(footprint)?;
            let shape = [channels as usize, repack.points, 1, repack.rows(footprint)];
            let strides =
                [size_of::<T>(), row_bytes, row_bytes * repack.points, row_bytes * repack.points];
            let [shape, strides] = [shape, strides].map(|axes| axes.map(|size| size as u64));
            let walk = PixelWalk { first: [0; 2], overhang: [0; 2], steps: [1; 2] };
            windows(operands.packed_input.address(), bits, shape, strides, walk)
        }
        Access::Panels => {
            let (([width, height, depth, images], strides), panel) =
                (in_order([3, 2, 1, 0]), hopper::panel_layout::<T>());
            let (shape, tile) = (
                [width * height, 1, depth, images],
                [PANEL_POINTS, 1, channels / layout.cluster as u32, 1],
            );
            TensorMapSpec::new(x.first.address(), bits, shape, strides, tile, panel.swizzle())
        }
        Access::Boxes => {
            let ((shape, strides), tile) = (in_order([3, 2, 1, 0]), [BOX_POINTS, 1, channels, 1]);
            TensorMapSpec::new(
                x.first.address(),
                bits,
                shape,
                strides,
                tile,
                Boxes::swizzle(size_of::<T>()),
            )
        }
        _ => return None,
    })
}
