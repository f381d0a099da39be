//! A stream's cache of device memory.
//!
//! A dropped buffer's block goes back to its pool at once, although the GPU may still be working
//! on it. The block keeps its [`Usage`], so its next writer waits as it would for any buffer: on
//! the same stream, not at all.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use cudarc::driver::sys::CUresult;
use cudarc::driver::{DriverError, result};
use parking_lot::Mutex;

use super::Context;
use super::buffer::{Buffer, Origin};
use super::driver::During;
use super::queue::Usage;
use crate::{Error, Result};

/// `WARPSMITH_POOL=off` makes every buffer an allocation of its exact size, freed when it is
/// dropped, so that compute-sanitizer sees its bounds.
static CACHING: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("WARPSMITH_POOL").is_none_or(|value| value != "off"));

const SMALLEST_BLOCK: usize = 512;

pub(super) struct Pool {
    context: Arc<Context>,
    /// Idle blocks by size, the most recently used last.
    idle: Mutex<BTreeMap<usize, Vec<Block>>>,
}

struct Block {
    address: u64,
    usage: Usage,
}

impl Pool {
    pub fn new(context: Arc<Context>) -> Arc<Self> {
        let pool = Arc::new(Self { context, idle: Mutex::default() });
        pool.context.add_pool(&pool);
        pool
    }

    pub fn allocate(self: &Arc<Self>, bytes: usize) -> Result<Arc<Buffer>> {
        let mut capacity = block_size(bytes);
        let cached = self.idle.lock().get_mut(&capacity).and_then(Vec::pop);
        let block = match cached {
            Some(block) => block,
            None => match self.reserve(capacity)? {
                Some(block) => block,
                None => {
                    // The last resort: give back all that is cached, and do not round up.
                    self.context.trim()?;
                    capacity = bytes.max(1);
                    self.reserve(capacity)?
                        .ok_or_else(|| Error::out_of_memory(&self.context, bytes))?
                }
            },
        };
        self.context.meter().start_using(capacity);
        Ok(Buffer::new(block.address, capacity, block.usage, Origin::Pool(self.clone())))
    }

    /// Takes back the block of a buffer that is being dropped.
    pub fn recycle(&self, address: u64, capacity: usize, usage: Usage) {
        let block = Block { address, usage };
        self.context.meter().stop_using(capacity);
        if *CACHING && capacity == size_class(capacity) {
            self.idle.lock().entry(capacity).or_default().push(block);
        } else {
            // This fails only in a context that a fault has destroyed, with all its memory.
            _ = self.release(block, capacity);
        }
    }

    /// A new block from the driver; `None` if there is no room.
    fn reserve(&self, capacity: usize) -> Result<Option<Block>> {
        if capacity > self.context.info().memory_bytes {
            return Ok(None);
        }
        self.context.bind()?;
        // SAFETY: the context is current. Nothing reads the memory before it is written.
        let address = match unsafe { result::malloc_sync(capacity) } {
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => return Ok(None),
            address => address.during("allocating device memory")?,
        };
        self.context.meter().reserve(capacity);
        Ok(Some(Block { address, usage: Usage::default() }))
    }

    fn release(&self, block: Block, capacity: usize) -> Result<()> {
        block.usage.synchronize()?;
        self.context.bind()?;
        self.context.meter().release(capacity);
        // SAFETY: no buffer has the block, and no queue is working on it.
        unsafe { result::free_sync(block.address) }.during("freeing device memory")
    }

    pub fn trim(&self) -> Result<()> {
        let idle = std::mem::take(&mut *self.idle.lock());
        for (capacity, blocks) in idle {
            blocks.into_iter().try_for_each(|block| self.release(block, capacity))?;
        }
        Ok(())
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // As in `recycle`.
        _ = self.trim();
    }
}

/// The size of the block that serves a request.
pub(super) fn block_size(bytes: usize) -> usize {
    if *CACHING { size_class(bytes) } else { bytes.max(1) }
}

/// Rounds up to one of eight sizes per power of two: at most an eighth is wasted, and a program
/// with ever-changing shapes still finds its blocks again.
fn size_class(bytes: usize) -> usize {
    let bytes = bytes.max(SMALLEST_BLOCK);
    let step = (1 << (bytes.ilog2() - 3)).max(SMALLEST_BLOCK);
    bytes.checked_next_multiple_of(step).unwrap_or(usize::MAX)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn size_classes_fit_snugly_and_are_stable(bits: usize, shift in 0..usize::BITS) {
            let bytes = bits >> shift;
            let class = size_class(bytes);
            prop_assert!(class >= bytes && class - bytes <= (bytes / 8).max(SMALLEST_BLOCK));
            prop_assert_eq!(size_class(class), class);
        }
    }
}
