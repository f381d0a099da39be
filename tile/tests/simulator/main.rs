//! Every operation of the vocabulary, in the simulator, against plain arithmetic. The values are
//! small integers, so that every sum is exact.

mod copies;
mod products;
mod registers;

use warpsmith::{Arch, Device, Float, Grid, Tensor};
use warpsmith_device::tma::{TensorMap, TensorMapSpec, TmaElement};
use warpsmith_device::{Global, Kernel, Shared, thread};
use warpsmith_tile::{SharedLayout, SharedTile};

/// Rows of the input and of the output are this many elements apart.
const PITCH: u32 = 256;

/// What the output holds where nothing was written.
const UNTOUCHED: f32 = 96.0;

/// The value in every input at a row and a column: from -4 to 4, in no simple order.
fn input(row: u32, column: u32) -> f32 {
    ((row * 131 + column * 17 + row * column * 7 + column / 5) % 251 % 9) as f32 - 4.0
}

/// Which layout a kernel gives a tile.
#[derive(Clone, Copy, Debug, Default)]
struct Order {
    column_major: bool,
    chunked: bool,
}

impl Order {
    const ALL: [Order; 4] = [
        Order { column_major: false, chunked: false },
        Order { column_major: true, chunked: false },
        Order { column_major: false, chunked: true },
        Order { column_major: true, chunked: true },
    ];

    fn layout<T: Float>(self, [rows, columns]: [u32; 2]) -> SharedLayout<T> {
        let row_major = if self.chunked { SharedLayout::chunked } else { SharedLayout::new };
        match self.column_major {
            true => row_major(columns, rows).transposed(),
            false => row_major(rows, columns),
        }
    }
}

/// The choices of one run. Layouts are values, so one kernel serves them all.
#[derive(Clone, Copy, Debug, Default)]
struct Case {
    orders: [Order; 2],
    /// A tile's shape, or a product's depth.
    size: [u32; 2],
    /// The shape of the matrices, where edges matter.
    edges: [u32; 2],
    /// Selects the second of a kernel's two ways.
    other_way: bool,
}

#[repr(C)]
#[derive(Clone, Copy)]
struct Params<T> {
    /// For row-major tiles of the case's size, of the input and of the output.
    maps: [TensorMap; 2],
    input: Global<T>,
    output: Global<T>,
    case: Case,
}

/// Runs one block, and compares the output's corner of `shape` with `expected`, rounded to `T`. The
/// rest must be untouched.
#[track_caller]
fn check<T: Float>(
    kernel: Kernel<Params<T>>,
    arch: Arch,
    case: Case,
    shape: [u32; 2],
    expected: impl Fn(u32, u32) -> f32,
) {
    let (device, len) = (Device::sim(arch), (PITCH * PITCH) as usize);
    let values: Vec<T> =
        (0..len as u32).map(|i| T::from_f32(input(i / PITCH, i % PITCH))).collect();
    let from = Tensor::from_slice(&device, &values, [len]).unwrap();
    let mut to = Tensor::from_slice(&device, &vec![T::from_f32(UNTOUCHED); len], [len]).unwrap();

    let mut launch = device.launch();
    let (input, output) = (launch.read(&from).unwrap(), launch.write(&mut to).unwrap());
    let map = |first: Global<T>| {
        if arch != Arch::Sm90a || case.edges == [0; 2] {
            return TensorMap::default();
        }
        let (layout, size) = (SharedLayout::<T>::new(case.size[0], case.size[1]), size_of::<T>());
        let element = if size == 2 { TmaElement::Bits16 } else { TmaElement::Bits32 };
        let shape = [case.edges[1], case.edges[0]].map(u64::from);
        let (strides, address) = ([0, u64::from(PITCH) * size as u64], first.address());
        let spec =
            TensorMapSpec::new(address, element, shape, strides, layout.panel(), layout.swizzle());
        launch.tensor_map(&spec).unwrap()
    };
    let params = Params { maps: [map(input), map(output)], input, output, case };
    // SAFETY: the simulator checks every access.
    let outcome = unsafe { launch.run(&[], kernel, Grid::new(1), &params) };
    drop(launch);
    let context = format!("{} on {arch}, {case:?}", T::DTYPE);
    outcome.unwrap_or_else(|fault| panic!("{context}: {fault}"));

    for (i, found) in (0..).zip(to.to_vec().unwrap()) {
        let (row, column) = (i / PITCH, i % PITCH);
        let wanted =
            if row < shape[0] && column < shape[1] { expected(row, column) } else { UNTOUCHED };
        assert_eq!(found, T::from_f32(wanted), "row {row}, column {column} of {context}");
    }
}

/// Visits this thread's share of the places of a shape.
fn for_each_place([rows, columns]: [u32; 2], visit: impl Fn([u32; 2])) {
    for i in (thread::thread_idx()..rows * columns).step_by(thread::block_dim() as usize) {
        visit([i / columns, i % columns]);
    }
}

/// A tile at `offset` in shared memory, with the input from row `top` on. A barrier must follow.
fn filled<T: Float>(layout: SharedLayout<T>, offset: u32, top: u32) -> SharedTile<T> {
    let tile = layout.at(Shared::base().add(offset));
    for_each_place(tile.shape(), |[row, column]| {
        tile.at([row, column]).store(T::from_f32(input(top + row, column)));
    });
    tile
}

impl<T: Float> Params<T> {
    /// Waits for the block, and copies a shape of shared memory to the output.
    fn record(&self, shape: [u32; 2], value: impl Fn([u32; 2]) -> T) {
        thread::sync_threads();
        for_each_place(shape, |at| self.output.add(at[0] * PITCH + at[1]).store(value(at)));
    }
}
