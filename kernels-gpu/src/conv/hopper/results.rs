//! A warpgroup's sums become results in its registers, up to the residuals. They then leave through shared
//! memory, so that neighbouring threads write neighbouring results.

use warpsmith_device::{Float, Shared, opaque, rolled, warp};
use warpsmith_tile::{PerRow, RegisterTile, from_word};

use super::params::Item;
use super::quads::Quads;
use super::writer::{HALF, Half, PIECE, Writer};
use super::{Params, singles};
use crate::conv::Grain;
use crate::gemm::epilogue::PerChannel;
use crate::gemm::hopper::WARPS_IN_GROUP;
use crate::math::{Activation, snake};

/// A warp's view of its warpgroup's results.
pub(super) struct Results<'a, T> {
    p: &'a Params<T>,
    band: u32,
    group: u32,
    /// Their first row in the band, and their first point.
    corner: [u32; 2],
    warp: u32,
    /// As they were loaded: to convert them is to wait for them.
    bias_bits: PerRow<16>,
}

impl<'a, T: Float> Results<'a, T> {
    /// For the sums at a row of the band and a column of the item. Their biases load behind the products.
    #[inline(always)]
    pub fn new(
        p: &'a Params<T>,
        item: &Item,
        band: u32,
        [row, column]: [u32; 2],
        warp: u32,
    ) -> Self {
        let (corner, bias_bits) = ([row, item.first_column + column], PerRow::splat(0.0));
        let (results, output) =
            (Results { p, band, group: item.group, corner, warp, bias_bits }, &p.target.output);
        let bias = |channel: u32| output.bias.add(u64::from(channel) * output.bias_stride);
        let bias_bits = results
            .per_row(|channel| f32::from_bits(bias(channel).load_word_if(!output.bias.is_null())));
        Results { bias_bits, ..results }
    }

    /// A value of each of this warp's rows' channels. Rows past the band's end repeat its last.
    #[inline(always)]
    fn per_row(&self, value: impl Fn(u32) -> f32) -> PerRow<16> {
        let (rows, top) =
            (self.p.band(self.band).rows, self.corner[0] + self.warp % WARPS_IN_GROUP * 16);
        PerRow::from_fn(
            #[inline(always)]
            |row| value(self.p.target.channel(&rows, self.group, (top + row).min(rows.count - 1))),
        )
    }

    /// It only reads the sums: ptxas would copy them all to change some behind a branch.
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    pub fn write<const COLUMNS: usize>(
        &self,
        sums: &RegisterTile<16, COLUMNS>,
        staging: Shared<u8>,
    ) {
        let (p, output) = (self.p, &self.p.target.output);
        let biases = self.bias_bits.map(|bits| from_word::<T>(bits.to_bits()).to_f32());
        let activates =
            !matches!(output.activation, Activation::Identity) | output.snake.is_present();
        let writer = Writer::new(p, self.band, self.group, self.corner, self.warp, staging);
        let (quads, mut tail, mut left) = (Quads::new(&writer), RegisterTile::ZERO, 0);
        loop {
            let mut halves = Self::biased(sums, left, &biases);
            for _ in rolled(0..if activates { 2 } else { 0 }) {
                // Registers cannot be indexed at run time, so the halves swap places past one copy of the code.
                let activated = self.activated(halves[0].part([0, 0]));
                let [first, second] = &mut halves;
                first.map_with(second, |_, second| second);
                second.map_with(&activated, |_, activated| activated);
            }
            writer.sync();
            if p.exit == Grain::ChannelQuads {
                writer.stage_columns(&halves);
                quads.write_channels(&writer, left);
            } else {
                writer.stage_rows(&halves, &mut tail);
                match p.exit {
                    Grain::RowQuads => quads.write_rows(&writer, left),
                    _ => singles::write(&writer, left),
                }
            }
            warp::sync();
            left = opaque(left + PIECE);
            if left >= p.width {
                break;
            }
        }
    }

    /// The piece from column `left` on, with its biases.
    #[inline(always)]
    fn biased<const COLUMNS: usize>(
        sums: &RegisterTile<16, COLUMNS>,
        left: u32,
        biases: &PerRow<16>,
    ) -> [Half; 2] {
        // Otherwise every piece would get its biases before the loop, in registers of its own.
        let pinned = |value: f32| f32::from_bits(opaque(value.to_bits()));
        let biases = biases.map(pinned);
        let half = |number: usize| {
            let mut half = sums.part_from([0, number * HALF % COLUMNS]);
            half.map_rows(&biases, |sum, bias| pinned(sum + bias));
            half
        };
        match left {
            0 => [half(0), half(1)],
            _ if left == PIECE || COLUMNS == 2 * PIECE as usize => [half(2), half(3)],
            _ => [half(4), half(5)],
        }
    }

    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn activated(&self, mut half: Half) -> Half {
        let output = &self.p.target.output;
        half.map_batches::<{ HALF / 2 }>(
            #[inline(always)]
            |batch| output.activation.apply_many(batch),
        );
        if output.snake.is_present() {
            let load = |values: &PerChannel| self.per_row(|channel| values.get::<T>(channel));
            let [alpha, inv_beta] = output.snake.per_channel();
            half.map_rows_by_two(&[load(&alpha), load(&inv_beta)], snake);
        }
        half
    }
}
