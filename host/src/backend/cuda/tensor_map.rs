//! TMA descriptors.

use warpsmith_device::tma::{PixelWalk, Swizzle, TensorMap, TensorMapSpec, TmaElement};

use super::Context;
use super::bindings::{FILL_WITH_ZEROS, MapElement, MapPromotion, MapSwizzle, NO_INTERLEAVE};
use super::driver::describe;
use crate::{Error, Result};

/// The driver encodes at a multiple of 64 bytes.
#[repr(C, align(64))]
#[derive(Default)]
struct Aligned(TensorMap);

impl Context {
    pub fn tensor_map(&self, spec: &TensorMapSpec) -> Result<TensorMap> {
        let refuse = |cause: &str| Error::invalid("tensor_map", format!("{cause}: {spec:?}"));
        if !(1..=spec.shape.len()).contains(&spec.rank) {
            return Err(refuse("the rank must be 1 to 5"));
        }
        if spec.walk.is_some() && spec.rank != 4 {
            return Err(refuse("with a walk the rank must be 4"));
        }
        let element = match spec.element {
            TmaElement::Bits16 => MapElement::Bits16,
            TmaElement::Bits32 => MapElement::Bits32,
            TmaElement::Tf32 => MapElement::Tf32,
            _ => return Err(refuse("the element type is unknown")),
        };
        // Fetching 256 bytes for each miss helps a stream, but hurts rows that straddle cache lines.
        let promotion = match spec.strides[1].is_multiple_of(128) {
            true => MapPromotion::Bytes256,
            false => MapPromotion::Bytes128,
        };
        let swizzle = match spec.swizzle {
            Swizzle::None => MapSwizzle::None,
            Swizzle::Bytes32 => MapSwizzle::Bytes32,
            Swizzle::Bytes64 => MapSwizzle::Bytes64,
            Swizzle::Bytes128 => MapSwizzle::Bytes128,
            _ => return Err(refuse("the swizzle is unknown")),
        };
        self.bind()?;
        let mut map = Aligned::default();
        let (to, rank) = ((&raw mut map).cast(), spec.rank as u32);
        let (shape, strides) = (spec.shape.as_ptr(), spec.strides[1..].as_ptr());
        // SAFETY: `map` has the size and alignment of a descriptor, and the arrays cover the rank.
        let status = unsafe {
            match spec.walk {
                None => (self.bindings.encode_tensor_map)(
                    to,
                    element,
                    rank,
                    spec.address,
                    shape,
                    strides,
                    spec.tile.as_ptr(),
                    [1; 5].as_ptr(),
                    NO_INTERLEAVE,
                    swizzle,
                    promotion,
                    FILL_WITH_ZEROS,
                ),
                Some(PixelWalk { first, overhang, steps }) => (self.bindings.encode_pixel_map)(
                    to,
                    element,
                    rank,
                    spec.address,
                    shape,
                    strides,
                    first.map(i32::from).as_ptr(),
                    overhang.map(i32::from).as_ptr(),
                    spec.tile[0],
                    spec.tile[1],
                    [1, steps[0].into(), steps[1].into(), 1].as_ptr(),
                    NO_INTERLEAVE,
                    swizzle,
                    promotion,
                    FILL_WITH_ZEROS,
                ),
            }
        };
        status.result().map_err(|error| refuse(&describe(error)))?;
        Ok(map.0)
    }
}
