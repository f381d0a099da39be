//! The list of probes.

use warpsmith::{Element, Float, Grid, bf16, f16};
use warpsmith_device::Kernel;
use warpsmith_device::tma::{PixelWalk, Swizzle, TensorMapSpec, TmaElement};
use warpsmith_kernels::conformance::{Params, canary, copies, tensor_cores, threads, tiles};

use super::{Input, Mapped, Probe};

const SWIZZLES: [Swizzle; 4] =
    [Swizzle::None, Swizzle::Bytes32, Swizzle::Bytes64, Swizzle::Bytes128];

/// Every probe, of every tier.
pub fn probes() -> Vec<Probe> {
    let integers = Input::Integers;
    let mut probes = vec![
        Probe::new("positions", threads::conform_positions())
            .grid(Grid::new_3d([3, 4, 2]))
            .args(&[2, 3, 5, 7, 11, 13, 17, 19]),
        Probe::new("loads and stores", threads::conform_memory()),
        Probe::new("shuffles and barriers", threads::conform_exchanges()),
        Probe::new("atomics", threads::conform_atomics()).grid(Grid::new(50)),
        Probe::new("arithmetic", threads::conform_arithmetic())
            .grid(Grid::new(9))
            .input(Input::Floats),
        Probe::new("canary barrier", canary::canary_barrier()).args(&[45]),
        Probe::new("canary shuffle", canary::canary_shuffle()).args(&[45]),
        Probe::new("canary mma", canary::canary_mma()).args(&[45]).input(integers(f16::DTYPE)),
        Probe::new("ldmatrix", tensor_cores::conform_ldmatrix()),
        Probe::new("stmatrix", tensor_cores::conform_stmatrix()),
        Probe::new("mma f16", tensor_cores::conform_mma_f16()).input(integers(f16::DTYPE)),
        Probe::new("mma bf16", tensor_cores::conform_mma::<bf16>()).input(integers(bf16::DTYPE)),
        Probe::new("mma tf32", tensor_cores::conform_mma::<f32>()).input(integers(f32::DTYPE)),
        Probe::new("tiles of a warp", tiles::conform_tiles()).input(integers(f16::DTYPE)),
        Probe::new("tiles of a warpgroup", tiles::conform_warpgroup_tiles())
            .input(integers(f16::DTYPE)),
        Probe::new("cp.async groups", copies::conform_cp_async()),
        Probe::new("cp.async arrival", copies::conform_cp_async_arrival()),
        Probe::new("cluster memory", copies::conform_cluster()).grid(Grid::new(8).cluster(4)),
        Probe::new("pipeline", copies::conform_pipeline()).grid(Grid::new(1).overlap_previous()),
        Probe::new("multicast", copies::conform_multicast())
            .grid(Grid::new(4).cluster(2))
            .map(Mapped::Input(spec(TmaElement::Bits16, Swizzle::Bytes128, &[64, 36], &[64, 32]))),
    ];
    probes.extend(tma());
    probes.extend(pixels());
    probes.extend(wgmma::<f16, 8, false, false>());
    probes.extend(wgmma::<bf16, 256, false, false>());
    probes.extend(wgmma::<f16, 144, false, true>());
    probes.extend(wgmma::<bf16, 16, true, false>());
    probes.extend(wgmma::<bf16, 128, true, true>());
    probes.extend(wgmma::<f32, 48, false, false>());
    probes
}

/// A tensor with a gap after each row.
fn spec(element: TmaElement, swizzle: Swizzle, shape: &[u64], tile: &[u32]) -> TensorMapSpec {
    let rank = shape.len();
    let (shape, tile) = (padded(shape), padded(tile));
    let mut strides = [0, (shape[0] * element.size() as u64).next_multiple_of(16) + 16, 0, 0, 0];
    for axis in 2..rank {
        strides[axis] = strides[axis - 1] * shape[axis - 1];
    }
    let mut spec = TensorMapSpec::new(0, element, shape, strides, tile, swizzle);
    spec.rank = rank;
    spec
}

fn padded<T: Copy + Default, const N: usize>(values: &[T]) -> [T; N] {
    std::array::from_fn(|index| values.get(index).copied().unwrap_or_default())
}

/// Tiles of every rank and swizzle, inside their tensor and over its edges.
fn tma() -> Vec<Probe> {
    use TmaElement::{Bits16, Bits32, Tf32};
    let plain = |element, shape, tile| spec(element, Swizzle::None, shape, tile);
    let mut probes = [
        copy_tile::<1>("rank 1", plain(Bits32, &[101], &[64]), [60], 0),
        copy_tile::<2>("before the start", plain(Bits16, &[50, 9], &[24, 7]), [-8, -3], 0),
        copy_tile::<2>("all outside", plain(Bits16, &[50, 9], &[24, 7]), [56, 0], 0),
        copy_tile::<3>("rank 3", plain(Bits32, &[13, 6, 5], &[8, 4, 3]), [8, 3, 3], 0),
        copy_tile::<4>("rank 4", plain(Bits16, &[21, 4, 3, 3], &[16, 3, 2, 2]), [8, 2, 0, 2], 128),
        copy_tile::<5>(
            "rank 5",
            plain(Bits32, &[6, 3, 3, 3, 3], &[4, 2, 2, 2, 2]),
            [4, 0, 2, 1, 2],
            0,
        ),
    ]
    .concat();
    let rounding = copy_tile::<2>("tf32", plain(Tf32, &[64, 32], &[64, 32]), [0, 0], 0);
    probes.extend(rounding.into_iter().take(1).map(|load| load.input(Input::Floats)));
    for swizzle in SWIZZLES {
        let width = swizzle.row_bytes() / 2;
        let spec = spec(Bits16, swizzle, &[u64::from(2 * width) - 3, 40], &[width, 24]);
        probes.extend(copy_tile(&format!("{swizzle:?} inside"), spec, [0, 5], 0));
        probes.extend(copy_tile(&format!("{swizzle:?} corner"), spec, [width as i32, 30], 1024));
        probes.extend(copy_tile(&format!("{swizzle:?} mid-pattern"), spec, [0, 5], 384));
    }
    probes
}

/// Walks over three images of 7 by 5 pixels, and on past the last.
fn pixels() -> [Probe; 5] {
    let probe = |name: &str, [first, overhang]: [[i8; 2]; 2], steps, at: [i32; 4], shift: u32| {
        let mut spec = spec(TmaElement::Bits16, Swizzle::Bytes64, &[40, 7, 5, 3], &[32, 100, 1, 1]);
        spec.walk = Some(PixelWalk { first, overhang, steps });
        Probe::new(&format!("tma pixels {name}"), copies::conform_tma_pixels())
            .map(Mapped::Input(spec))
            .args(&[&at.map(i32::cast_unsigned)[..], &[shift, 64 * 100]].concat())
    };
    [
        probe("padded before", [[-1, -2], [0, 0]], [1, 1], [0, 3, -1, 0], 0),
        probe("padded after", [[0, 0], [3, 1]], [1, 1], [32, 8, 5, 1], 0),
        probe("cropped", [[1, 1], [-2, -1]], [1, 1], [0, 1, 1, 0], 0x0102),
        probe("strided", [[-1, -1], [1, 1]], [2, 3], [0, 1, 2, 0], 0x0201),
        probe("past the batch", [[-1, -1], [0, 0]], [1, 1], [0, -1, 0, 4], 0),
    ]
}

/// A load of the tile at `corner` to `offset` in shared memory, and a store where one is legal.
fn copy_tile<const RANK: usize>(
    name: &str,
    spec: TensorMapSpec,
    corner: [i32; RANK],
    offset: u32,
) -> Vec<Probe> {
    let mut args: [u32; 7] = padded(&corner.map(i32::cast_unsigned));
    args[5] = spec.tile[..RANK].iter().product::<u32>() * spec.element.size() as u32;
    args[6] = offset;
    let load = Probe::new(&format!("tma load {name}"), copies::conform_tma_load::<RANK>());
    let store = Probe::new(&format!("tma store {name}"), copies::conform_tma_store::<RANK>());
    let mut probes = vec![load.map(Mapped::Input(spec)).args(&args)];
    if corner.iter().all(|&coordinate| coordinate >= 0) {
        probes.push(store.map(Mapped::Output(spec)).args(&args));
    }
    probes
}

/// Every swizzle, with operands that start at its pattern, along a row and some rows down.
fn wgmma<T: Float, const N: usize, const A_MN: bool, const B_MN: bool>() -> Vec<Probe> {
    let major = |mn| if mn { "MN" } else { "K" };
    let shape = format!("{} n{N} {}-{}", T::DTYPE, major(A_MN), major(B_MN));
    let mut probes = Vec::new();
    for swizzle in SWIZZLES {
        let width = swizzle.row_bytes();
        for (place, rows, along) in [("aligned", 0, 0), ("along", 0, width / 2), ("down", 3, 0)] {
            let operand = |start: u32, mn_major: bool| {
                // A K-major row has room for its 32 bytes further along; an MN-major one is full.
                let along = if mn_major || width < 64 { 16 * along } else { along };
                let (leading, stride) = if width == 16 { (4112, 144) } else { (2048, 1024) };
                [start + rows * width + along, leading, stride, swizzle as u32]
            };
            let kernel = tensor_cores::conform_wgmma::<T, N, A_MN, B_MN>();
            let probe = Probe::new(&format!("wgmma {shape} {swizzle:?} {place}"), kernel);
            let args = [operand(1024, A_MN), operand(16 << 10, B_MN)];
            probes.push(probe.input(Input::Integers(T::DTYPE)).args(args.as_flattened()));
        }
    }
    probes
}

impl Probe {
    fn new(name: &str, kernel: Kernel<Params>) -> Self {
        let (grid, input) = (Grid::new(1), Input::Noise);
        Self { name: format!("conformance {name}"), kernel, grid, input, args: [0; 8], map: None }
    }

    fn grid(self, grid: Grid) -> Self {
        Self { grid, ..self }
    }

    fn input(self, input: Input) -> Self {
        Self { input, ..self }
    }

    fn args(self, args: &[u32]) -> Self {
        Self { args: padded(args), ..self }
    }

    fn map(self, map: Mapped) -> Self {
        Self { map: Some(map), ..self }
    }
}
