//! Overlap with the neighbouring kernels of the stream. Below sm_90a kernels never overlap, and
//! these do nothing.

/// Waits until the previous kernel has finished and its writes are visible.
///
/// A kernel launched to overlap its predecessor calls this before it touches global memory.
#[inline(always)]
#[track_caller]
pub fn wait_for_previous() {
    primitive!(
        ptx = if cfg!(tier = "sm_90a") {
            ptx!("griddepcontrol.wait;")
        },
        sim = crate::sim::global::wait_for_previous_kernel()
    )
}

/// Lets the next kernel start, and run as far as its [`wait_for_previous`].
#[inline(always)]
#[track_caller]
pub fn release_next() {
    primitive!(
        ptx = if cfg!(tier = "sm_90a") {
            ptx!("griddepcontrol.launch_dependents;")
        },
        sim = ()
    )
}
