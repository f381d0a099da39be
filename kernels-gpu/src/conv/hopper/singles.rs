//! Results that leave one by one, whatever their phases and strides.
//!
//! Neighbouring threads take the phases of a column, and then those of the next, and each walks down the
//! channels. With one phase, two threads share a column.

use warpsmith_device::{Float, Shared, opaque, rolled, warp, wgmma};
use warpsmith_tile::from_word;

use super::writer::{PIECE, Writer};
use crate::conv::Images;
use crate::gemm::epilogue::View;
use crate::math::in_groups;

/// The results that a thread has in registers.
const BATCH: usize = 16;

/// Writes the staged piece, which starts at column `left`.
#[cfg_attr(target_arch = "nvptx64", inline(always))]
pub(super) fn write<T: Float>(writer: &Writer<T>, left: u32) {
    let ((rows, height), staged) = (writer.rows(), writer.by_rows());
    let (phases, shares) = (&rows.phases, u32::from(rows.phases.get() == 1));
    let row_step = phases.get() << shares;
    writer.sync();
    for round in rolled(0..row_step.div_ceil(2)) {
        let seat = round * wgmma::THREADS + opaque(writer.member);
        let (column, row) =
            if shares == 1 { (seat % PIECE, seat / PIECE) } else { phases.div_rem(seat) };
        let (site, (_, phase)) =
            (writer.site(left + column), phases.div_rem(writer.corner[0] + row));
        let ([y, x], exists) = writer.p.target.position(&rows, &site, phase);
        let count = phases.quotient(height + row_step - 1 - row) >> shares;
        let mut walk = Walk {
            from: staged.at([row, column]),
            step: staged.distance([row_step, 0]),
            first: [site.image, writer.channel(&rows, row), y, x],
            channel_step: 1 + shares,
            left: if exists & (column < PIECE) { count } else { 0 },
        };
        while walk.left > 0 {
            walk.write_batch(writer);
        }
        warp::sync();
    }
}

/// The results that a thread has yet to write of one phase of a column.
struct Walk {
    from: Shared<f32>,
    step: u32,
    /// The image, the channel, the row and the column of the next.
    first: [u32; 4],
    channel_step: u32,
    left: u32,
}

impl Walk {
    #[cfg_attr(target_arch = "nvptx64", inline(always))]
    fn write_batch<T: Float>(&mut self, writer: &Writer<T>) {
        let (output, count) = (&writer.p.target.output, self.left.min(BATCH as u32));
        let (mut values, step, wanted) =
            ([0.0; BATCH], opaque(self.step), || opaque((1 << count) - 1));
        let last = self.from.add((count - 1) * step).address();
        for i in 0..BATCH {
            values[i] =
                Shared::from_address(self.from.add(i as u32 * step).address().min(last)).load();
        }
        let at = |tensor: &Images<T>| {
            let (first, step) =
                (tensor.offset(self.first), opaque(tensor.offset([0, self.channel_step, 0, 0])));
            let base = tensor.first;
            move |i: usize| base.add(step.wrapping_mul(i as u32).wrapping_add(first))
        };
        if output.has_ending() {
            for which in rolled(0..2) {
                let residual = if which == 0 { output.residuals[0] } else { output.residuals[1] };
                if residual.is_present() {
                    let (at, wanted, mut words) = (at(&residual), wanted(), [0; BATCH]);
                    (0..BATCH).for_each(|i| words[i] = at(i).load_word_if(wanted & 1 << i));
                    (0..BATCH).for_each(|i| values[i] += from_word::<T>(words[i]).to_f32());
                }
            }
            output.epilogue().scale_and_rectify(core::array::from_mut(&mut values));
            if !output.then.is_short() {
                in_groups::<1, BATCH>(
                    &mut values,
                    #[inline(always)]
                    |one| output.then.apply(one),
                );
            }
        }
        let (at, wanted) = (at(&output.y), wanted());
        (0..BATCH).for_each(|i| at(i).store_if(wanted & 1 << i, T::from_f32(values[i])));
        self.first[1] += count * self.channel_step;
        (self.from, self.left) = (self.from.add(count * step), self.left - count);
    }
}
