//! A warp's sums become results in its registers, and go from there to the tensor.

use warpsmith_device::{Float, rolled};
use warpsmith_tile::{GlobalTile, Octets, PerRow, RegisterTile, from_word};

use super::{COLUMNS, Params, Part, TEETH};
use crate::conv::Images;
use crate::gemm::epilogue::View;
use crate::math::{Activation, relu};

pub(super) struct Results<'a, T, const ROWS: usize> {
    p: &'a Params<T>,
    part: Part,
    /// As they were loaded: to convert them is to wait for them.
    bias_bits: PerRow<ROWS>,
}

impl<'a, T: Float, const ROWS: usize> Results<'a, T, ROWS> {
    #[inline(always)]
    pub fn new(p: &'a Params<T>, part: Part) -> Self {
        let (output, channels) = (&p.output, p.output_size[0]);
        let first = part.group * channels + part.corner[0];
        let rows = if output.bias.is_null() { 0 } else { channels.saturating_sub(part.corner[0]) };
        let bias_bits = PerRow::from_fn(|row| {
            let bias = output.bias.add(u64::from(first + row) * output.bias_stride);
            f32::from_bits(bias.load_word_if(row < rows))
        });
        Results { p, part, bias_bits }
    }

    /// What the sums of each comb start from.
    #[inline(always)]
    pub fn biases(&self) -> RegisterTile<ROWS, TEETH> {
        let mut sums = RegisterTile::ZERO;
        sums.map_rows(&self.bias_bits, |_, bits| from_word::<T>(bits.to_bits()).to_f32());
        sums
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn write(&self, mut sums: RegisterTile<ROWS, COLUMNS, Octets>) {
        let output = &self.p.output;
        if !matches!(output.activation, Activation::Identity) {
            sums.map_octets_in_turn(
                self.left()[0],
                #[inline(always)]
                |octet| output.activation.apply_many(octet),
            );
        }
        for which in rolled(0..2) {
            let residual = if which == 0 { output.residuals[0] } else { output.residuals[1] };
            if !residual.is_present() {
                break;
            }
            let added = RegisterTile::<ROWS, COLUMNS, Octets>::load(&self.part_of(&residual));
            sums.map_with(&added, |sum, added| sum + added);
        }
        if output.scale != 1.0 {
            sums.map(|value| value * output.scale);
        }
        if matches!(output.then, Activation::Relu) {
            sums.map(relu);
        }
        sums.store(&self.part_of(&output.y));
    }

    /// The channels and the columns from this part's first on.
    #[inline(always)]
    fn left(&self) -> [u32; 2] {
        [0, 1].map(|axis| self.p.output_size[axis].saturating_sub(self.part.corner[axis]))
    }

    #[inline(always)]
    fn part_of(&self, tensor: &Images<T>) -> GlobalTile<T> {
        let Part { image, group, corner: [row, column] } = self.part;
        let row = tensor.offset([image, group * self.p.output_size[0] + row, 0, 0]);
        let stride = u64::from(tensor.strides[1] as u32);
        GlobalTile::new(tensor.first.add(row.wrapping_add(column)), self.left(), [stride, 1])
    }
}
