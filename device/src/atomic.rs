//! Counters between blocks, and reports to the host. There are no float atomics: their order would change results.

use crate::Global;

/// Adds to `counter` and returns what it held.
///
/// It acquires and releases: a thread that sees this addition also sees what this thread wrote
/// before it, or saw through a barrier.
#[inline(always)]
#[track_caller]
pub fn fetch_add(counter: Global<u32>, value: u32) -> u32 {
    primitive!(
        ptx = ptx_value!(reg32: u32, "atom.acq_rel.gpu.global.add.u32 {}, [{}], {};", in(reg64) counter.address(), in(reg32) value),
        sim = crate::sim::atomic::update(counter.address(), &|old| old.wrapping_add(value)),
    )
}

/// Counts one of `expected` arrivals, and tells the last one so. That one leaves the counter at
/// zero again, and sees what the others wrote, as with [`fetch_add`].
#[inline(always)]
#[track_caller]
pub fn arrive_is_last(counter: Global<u32>, expected: u32) -> bool {
    let last = expected - 1;
    let earlier: u32 = primitive!(
        ptx = ptx_value!(reg32: u32, "atom.acq_rel.gpu.global.inc.u32 {}, [{}], {};", in(reg64) counter.address(), in(reg32) last),
        sim = crate::sim::atomic::update(counter.address(), &|old| if old >= last {
            0
        } else {
            old + 1
        }),
    );
    earlier == last
}

/// Leaves a word in a `slot` that was zero, for [`collect`] in any block. It orders nothing else.
#[doc(hidden)]
#[inline(always)]
#[track_caller]
pub fn post(slot: Global<u64>, word: u32) {
    primitive!(
        ptx = ptx!("st.relaxed.gpu.global.u64 [{}], {};", in(reg64) slot.address(), in(reg64) 1 << 32 | u64::from(word)),
        sim = {
            crate::sim::atomic::update(slot.address(), &|_| word);
            crate::sim::atomic::update(slot.address() + 4, &|_| 1);
        },
    )
}

/// Waits for the word that is [posted](post) in `slot`, by a block that is known to have started.
#[doc(hidden)]
#[inline(always)]
#[track_caller]
pub fn collect(slot: Global<u64>) -> u32 {
    primitive!(
        ptx = loop {
            let held = ptx_value!(reg64: u64, "ld.relaxed.gpu.global.u64 {}, [{}];", in(reg64) slot.address());
            if held != 0 {
                break held as u32;
            }
        },
        sim = {
            while crate::sim::atomic::update(slot.address() + 4, &|flag| flag) == 0 {}
            crate::sim::atomic::update(slot.address(), &|word| word)
        },
    )
}

/// Leaves `value` in `slot`, which may be in the host's memory. If several threads do, one of their
/// values stays. It orders nothing, and no kernel may read the slot.
#[doc(hidden)]
#[inline(always)]
pub fn report(slot: Global<i64>, value: i64) {
    primitive!(
        ptx =
            ptx!("st.relaxed.sys.global.b64 [{}], {};", in(reg64) slot.address(), in(reg64) value),
        sim = crate::sim::atomic::report(slot.address(), value),
    )
}
