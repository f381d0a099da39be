//! All-reduce within a process.

use warpsmith_device::Float;

use crate::ops::fused::sum_in_order;
use crate::{Error, Result, Tensor};

/// Replaces each tensor with the sum of all. They may be on any mix of devices and streams.
///
/// The sum is taken once, on the first GPU among them: in f32, in the order of the slice, and
/// rounded once. So every rank gets the same bits, whatever the size and the devices. Data moves
/// between GPUs directly where they are linked, else through the host.
///
/// ```
/// use warpsmith::{Device, Tensor, all_reduce};
///
/// let mut ranks = [
///     Tensor::from_slice(&Device::best()?, &[1.0f32, 2.0], [2])?,
///     Tensor::from_slice(&Device::cpu(), &[10.0, 20.0], [2])?,
/// ];
/// all_reduce(&mut ranks)?;
/// assert_eq!(ranks[1].to_vec()?, [11.0, 22.0]);
/// # Ok::<(), warpsmith::Error>(())
/// ```
///
/// Integers cannot be summed:
///
/// ```compile_fail,E0277
/// fn sum(ranks: &mut [warpsmith::Tensor<i32>]) -> warpsmith::Result<()> {
///     warpsmith::all_reduce(ranks)
/// }
/// ```
///
/// # Errors
/// If the shapes differ or memory runs out. No tensor is changed then.
pub fn all_reduce<T: Float>(ranks: &mut [Tensor<T>]) -> Result<()> {
    let [first, _, ..] = &*ranks else { return Ok(()) };
    if let Some(rank) = ranks.iter().position(|tensor| tensor.shape() != first.shape()) {
        let cause = format!(
            "rank {rank} has shape {:?}, and rank 0 has {:?}",
            ranks[rank].shape(),
            first.shape()
        );
        return Err(Error::invalid("all_reduce", cause));
    }
    ranks.iter().try_for_each(Tensor::ensure_may_detach)?;
    let root =
        ranks.iter().find(|tensor| tensor.device().stream().is_some()).unwrap_or(first).device();

    let gathered = ranks.iter().map(|tensor| tensor.to_device(root)).collect::<Result<Vec<_>>>()?;
    // SAFETY: the sum writes every element.
    let mut sum = unsafe { Tensor::uninit(root, first.shape()) }?;
    sum_in_order(&gathered.iter().collect::<Vec<_>>(), &mut sum.view_mut()?)?;
    drop(gathered);

    // Everything is allocated before the first tensor changes.
    let sums =
        ranks.iter().map(|tensor| sum.to_device(tensor.device())).collect::<Result<Vec<_>>>()?;
    for (tensor, sum) in ranks.iter_mut().zip(sums) {
        // In place where that is possible, for the memory may be a caller's buffer.
        if tensor.is_writable() {
            tensor.copy_from(&sum)?;
        } else {
            tensor.detach(sum);
        }
    }
    Ok(())
}
