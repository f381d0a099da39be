//! The rotary position embedding on the CPU.

use std::sync::OnceLock;

use rayon::prelude::*;
use warpsmith_device::Float;
use warpsmith_kernels::attention::rotated;
use warpsmith_kernels::index::Strided;

use super::gather::index_at;
use super::line::{TASK, vectorized};
use crate::Result;
use crate::problem::Flaw;
use crate::problem::attention::Rotation;
use crate::tensor::Writing;

/// `y` is contiguous, and holds `T`.
pub(crate) fn run<T: Float>(rotation: &Rotation, y: &mut Writing) -> Result<()> {
    let Rotation { x, tables, positions, counts, interleaved } = rotation;
    let (columns, step) = (x.shape()[3], x.layout.strides()[3]);
    let [count, pairs] = [0, 1].map(|axis| tables[0].shape()[axis]);
    let [by_batch, by_token] = rotation.position_strides();
    let strides =
        [&x.layout.strides()[..3], &[by_batch, 0, by_token], &[0, 0, usize::from(*counts)]];
    let rows = Strided::new(&x.shape()[..3], strides);
    let (position_at, bad) = (positions.as_ref().map(index_at), OnceLock::new());
    let (x, angles) = (
        x.host::<T>(),
        tables.each_ref().map(|table| (table.host::<f32>(), table.layout.strides()[0])),
    );

    y.host_mut::<T>()
        .par_chunks_mut(columns)
        .with_min_len(TASK.div_ceil(columns))
        .enumerate()
        .for_each(|(row, y)| {
            let [from, entry, counted] = rows.offsets(row as u64).map(|offset| offset as usize);
            y.iter_mut().enumerate().for_each(|(column, y)| *y = x[from + column * step]);
            let position = position_at
                .map_or(0, |position_at| position_at(entry))
                .saturating_add(counted as i64);
            if position as usize >= count {
                _ = bad.set(position);
                return;
            }
            let [cos, sin] =
                angles.map(|(table, pitch)| &table[position as usize * pitch..][..pairs]);
            vectorized(
                #[inline(always)]
                || {
                    for pair in 0..pairs {
                        let [a, b] = if *interleaved {
                            [2 * pair, 2 * pair + 1]
                        } else {
                            [pair, pairs + pair]
                        };
                        [y[a], y[b]] =
                            T::narrow(rotated(T::widen([y[a], y[b]]), cos[pair], sin[pair]));
                    }
                },
            );
        });
    bad.get().map_or(Ok(()), |&position| Err(Flaw::Position.error(position)))
}
