//! Overlap with the neighbouring kernels of the stream. Below sm_90a kernels never overlap, and
//! these do nothing. The optimiser still stops at them, so that a kernel's modules differ in nothing else.

/// Waits until the previous kernel has finished and its writes are visible.
///
/// A kernel launched to overlap its predecessor calls this before it reads what an earlier kernel
/// that may still be running writes, and before it writes what one reads or writes. Those are the
/// previous kernel and, if that calls [`release_next`] before its own wait, the one before, and so on.
#[inline(always)]
#[track_caller]
pub fn wait_for_previous() {
    primitive!(
        ptx = if cfg!(tier = "sm_90a") { ptx!("griddepcontrol.wait;") } else { ptx!("") },
        sim = crate::sim::overlap::wait_for_previous()
    )
}

/// Lets the next kernel start, and run as far as its [`wait_for_previous`].
#[inline(always)]
#[track_caller]
pub fn release_next() {
    primitive!(
        ptx = if cfg!(tier = "sm_90a") {
            ptx!("griddepcontrol.launch_dependents;")
        } else {
            ptx!("")
        },
        sim = crate::sim::overlap::release_next()
    )
}
