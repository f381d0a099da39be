//! Barriers in shared memory that count arrivals and bytes. Needs sm_90a.

use crate::Shared;

/// A barrier in eight bytes of shared memory.
///
/// A phase ends when all expected arrivals are in and all expected bytes have landed. The next
/// phase then begins; waiters name a phase by its parity.
#[derive(Clone, Copy)]
pub struct Mbarrier(Shared<u64>);

impl Mbarrier {
    /// The barrier that lives at `slot`.
    #[inline(always)]
    pub const fn at(slot: Shared<u64>) -> Self {
        Mbarrier(slot)
    }

    #[inline(always)]
    #[allow(dead_code, reason = "only the bodies of primitives call it")]
    pub(crate) const fn address(self) -> u32 {
        self.0.address()
    }

    /// Starts phase 0, expecting `arrivals` in each phase. One thread calls it, then
    /// [`publish_init`](Self::publish_init), then a barrier with the threads that will use it.
    #[inline(always)]
    #[track_caller]
    pub fn init(self, arrivals: u32) {
        primitive!(
            ptx = ptx!("mbarrier.init.shared::cta.b64 [{}], {};", in(reg32) self.address(), in(reg32) arrivals),
            sim = crate::sim::mbarrier::init(self.address(), arrivals),
        )
    }

    /// Makes this thread's [`init`](Self::init)s visible to the cluster and the copy engine.
    #[inline(always)]
    #[track_caller]
    pub fn publish_init() {
        primitive!(
            ptx = ptx!("fence.mbarrier_init.release.cluster;"),
            sim = crate::sim::barrier::publish_to_cluster()
        )
    }

    /// Arrives, releasing this thread's accesses to those that wait for the phase.
    #[inline(always)]
    #[track_caller]
    pub fn arrive(self) {
        primitive!(
            ptx = ptx!("mbarrier.arrive.shared::cta.b64 _, [{}];", in(reg32) self.address()),
            sim = crate::sim::mbarrier::arrive(self.address(), 0),
        )
    }

    /// Arrives, and makes the phase also wait for `bytes` more bytes from the copy engine.
    #[inline(always)]
    #[track_caller]
    pub fn arrive_expecting(self, bytes: u32) {
        primitive!(
            ptx = ptx!("mbarrier.arrive.expect_tx.shared::cta.b64 _, [{}], {};", in(reg32) self.address(), in(reg32) bytes),
            sim = crate::sim::mbarrier::arrive(self.address(), bytes),
        )
    }

    /// Arrives at the same barrier of block `rank` of the cluster, which must not have exited.
    #[inline(always)]
    #[track_caller]
    pub fn arrive_in(self, rank: u32) {
        primitive!(
            ptx = ptx!("mbarrier.arrive.shared::cluster.b64 _, [{}];", in(reg32) crate::cluster::remote(rank, self.address())),
            sim = crate::sim::mbarrier::arrive(crate::sim::shared::remote(rank, self.address()), 0),
        )
    }

    /// Waits until the latest phase of this `parity` has ended. On a fresh barrier, parity 1 has.
    #[inline(always)]
    #[track_caller]
    pub fn wait(self, parity: u32) {
        primitive!(
            ptx = ptx!(
                "{{ .reg .pred p; RETRY: mbarrier.try_wait.parity.shared::cta.b64 p, [{}], {}; @!p bra RETRY; }}",
                in(reg32) self.address(), in(reg32) parity
            ),
            sim = crate::sim::mbarrier::wait(self.address(), parity),
        )
    }

    /// As [`wait`](Self::wait), but it gives up after so many `cycles`, and so orders nothing.
    #[inline(always)]
    pub fn wait_at_most(self, parity: u32, cycles: u32) {
        portable!(
            ptx = ptx!(
                "{{ .reg .b32 start, time; .reg .pred done; mov.u32 start, %clock;",
                "AGAIN: mbarrier.test_wait.parity.shared::cta.b64 done, [{}], {};",
                "mov.u32 time, %clock; sub.u32 time, time, start; setp.ge.or.u32 done, time, {}, done;",
                "@!done bra AGAIN; }}",
                in(reg32) self.address(), in(reg32) parity, in(reg32) cycles
            ),
            host = _ = (parity, cycles),
        )
    }
}
