//! The simulator's tensor maps: the driver's rules, in an encoding of its own.

use bytemuck::cast;

use super::fault::{Checked, require};
use super::state::Cluster;
use crate::tma::{PixelWalk, Swizzle, TensorMap, TensorMapSpec, TmaElement};

const SIGNATURE: u64 = u64::from_le_bytes(*b"simmap01");

/// In the order of their discriminants.
const ELEMENTS: [TmaElement; 3] = [TmaElement::Bits16, TmaElement::Bits32, TmaElement::Tf32];
const SWIZZLES: [Swizzle; 4] =
    [Swizzle::None, Swizzle::Bytes32, Swizzle::Bytes64, Swizzle::Bytes128];

/// What `cuTensorMapEncodeTiled` or `cuTensorMapEncodeIm2col` does for a GPU.
///
/// # Errors
/// Says which of the driver's rules `spec` breaks.
pub fn encode_tensor_map(spec: &TensorMapSpec) -> Result<TensorMap, String> {
    validate(spec).map_err(|rule| format!("a tensor map needs {rule}, but is {spec:?}"))?;
    let [a, b, c, d, e] = spec.tile;
    let small = [a, b, c, d, e, spec.element as u32, spec.rank as u32, spec.swizzle as u32];
    let mut words = [0; 16];
    words[..2].copy_from_slice(&[SIGNATURE, spec.address]);
    words[2..7].copy_from_slice(&spec.shape);
    words[7..12].copy_from_slice(&spec.strides);
    // The first stride has no meaning.
    words[7] = spec
        .walk
        .map_or(0, |walk| cast([cast(walk.first), cast(walk.overhang), walk.steps, [1; 2]]));
    words[12..].copy_from_slice(&cast::<_, [u64; 4]>(small));
    Ok(TensorMap(words))
}

impl Cluster<'_> {
    /// Decodes the map at `address`, among the parameters.
    pub(super) fn tensor_map(&self, address: u64) -> Checked<TensorMapSpec> {
        self.check_param(address, size_of::<TensorMap>(), 64)?;
        // SAFETY: the bytes lie within the parameters.
        let words = unsafe { (address as *const [u64; 16]).read_unaligned() };
        require!(words[0] == SIGNATURE, IllegalInstruction, "the tensor map was never encoded");
        let five = |first: usize| std::array::from_fn(|axis| words[first + axis]);
        let [.., a, b, c, d] = words;
        let [tile @ .., element, rank, swizzle] = cast::<_, [u32; 8]>([a, b, c, d]);
        let [first, overhang, steps, has_walk] = cast::<_, [[u8; 2]; 4]>(words[7]);
        let walk = PixelWalk { first: cast(first), overhang: cast(overhang), steps };
        Ok(TensorMapSpec {
            address: words[1],
            element: ELEMENTS[element as usize],
            rank: rank as usize,
            shape: five(2),
            strides: five(7),
            tile,
            swizzle: SWIZZLES[swizzle as usize],
            walk: (has_walk != [0; 2]).then_some(walk),
        })
    }
}

fn validate(spec: &TensorMapSpec) -> Result<(), &'static str> {
    let rule = |holds: bool, rule| holds.then_some(()).ok_or(rule);
    let rank = spec.rank;
    rule((1..=5).contains(&rank), "a rank of 1 to 5")?;
    rule(spec.address.is_multiple_of(16), "an address aligned to 16 bytes")?;
    let sizes = spec.shape[..rank].iter().all(|size| (1..=1 << 32).contains(size));
    rule(sizes, "1 to 2^32 elements along each axis")?;
    let strides = spec.strides[1..rank].iter().all(|&s| s.is_multiple_of(16) && s < 1 << 40);
    rule(strides, "strides that are multiples of 16 bytes, below 2^40")?;
    if let Some(PixelWalk { first, overhang, steps }) = spec.walk {
        rule(rank == 4, "a rank of 4, with a walk")?;
        let fits = (1..=256).contains(&spec.tile[0]) && (1..=1024).contains(&spec.tile[1]);
        rule(fits, "a tile of 1 to 256 channels of 1 to 1024 pixels")?;
        rule(steps.iter().all(|step| (1..=8).contains(step)), "a walk in steps of 1 to 8")?;
        let end = |axis: usize| spec.shape[1 + axis] as i64 + i64::from(overhang[axis]);
        rule((0..2).all(|axis| i64::from(first[axis]) < end(axis)), "a walk that has pixels")?;
    } else {
        let tiles = spec.tile[..rank].iter().all(|size| (1..=256).contains(size));
        rule(tiles, "a tile of 1 to 256 elements along each axis")?;
    }
    let row_bytes = spec.tile[0] * spec.element.size() as u32;
    rule(row_bytes.is_multiple_of(16), "tile rows that are multiples of 16 bytes")?;
    // The driver also takes narrower rows, whose layout PTX does not document.
    let fills_swizzle = spec.swizzle == Swizzle::None || row_bytes == spec.swizzle.row_bytes();
    rule(fills_swizzle, "tile rows as wide as its swizzle")
}
