//! The main loop for `mma.sync` and for the FMA units, in which every thread loads and multiplies.
//!
//! It is pipelined twice: later steps travel to a ring of shared-memory stages while this one is
//! multiplied, and a slice's operands travel to registers while the slice before it is. The one
//! barrier of a step comes before its last slice, so that there is work to hide the restart.

use warpsmith_device::{Shared, cp_async, thread};

/// Brings the operands of each step into shared memory.
pub trait Loader {
    /// Stages in the ring, at least 2. They start at the base of shared memory.
    const STAGES: u32;
    /// Bytes in a stage.
    const STAGE_BYTES: u32;
    /// Whether [`fetch`](Self::fetch) uses `cp.async`.
    const ASYNCHRONOUS: bool;

    /// What a thread keeps in registers on the way.
    type Held: Copy;

    /// Bytes between the stages, for a loader that learns its size at run time.
    #[inline(always)]
    fn stage_pitch(&self) -> u32 {
        Self::STAGE_BYTES
    }

    /// Starts loading a step for `stage`. Steps come in order, from 0.
    fn fetch(&mut self, step: u32, stage: Shared<u8>) -> Self::Held;

    /// The first steps that [`fetch_whole`](Self::fetch_whole) can load.
    #[inline(always)]
    fn whole_steps(&self) -> u32 {
        0
    }

    /// As [`fetch`](Self::fetch), for a step that touches no edge of the operands.
    #[inline(always)]
    fn fetch_whole(&mut self, step: u32, stage: Shared<u8>) -> Self::Held {
        self.fetch(step, stage)
    }

    /// Writes what [`fetch`](Self::fetch) returned, most of a step later.
    fn deposit(&self, held: &Self::Held, stage: Shared<u8>);
}

/// A warp's sums, and how it reads a stage.
pub trait Multiplier {
    /// Slices in a step, an even number.
    const SLICES: u32;

    /// A thread's operands for one slice. Only the last slice's must be copies: for the others, a
    /// place in the stage will do.
    type Operands;

    /// Reads the operands of one slice.
    fn read(&self, stage: Shared<u8>, slice: u32) -> Self::Operands;

    /// Adds their product to the sums.
    fn multiply(&mut self, operands: &Self::Operands);
}

/// Adds `steps` steps, at least 1, to the sums. Shared memory is free for reuse afterwards.
#[inline(always)]
pub fn run<L: Loader, M: Multiplier>(loader: &mut L, multiplier: &mut M, steps: u32) {
    let pitch = loader.stage_pitch();
    let stage = |index: u32| Shared::<u8>::base().add(index * pitch);
    let ahead = L::STAGES - 1;
    let unchecked = loader.whole_steps().min(steps).saturating_sub(ahead);

    // `held` needs a value even in the steps that fetch nothing.
    let mut held = loader.fetch(0, stage(0));
    loader.deposit(&held, stage(0));
    commit::<L>();
    for step in 1..ahead {
        if step < steps {
            held = loader.fetch(step, stage(step));
            loader.deposit(&held, stage(step));
        }
        commit::<L>();
    }
    await_stage::<L>();

    let after = |index: u32| if index == ahead { 0 } else { index + 1 };
    let (mut reading, mut writing) = (0, ahead);
    let mut operands = multiplier.read(stage(reading), 0);
    // Most steps need no test of an edge, and ptxas schedules a loop without branches far better.
    for step in 0..unchecked {
        for slice in 1..M::SLICES {
            let next = multiplier.read(stage(reading), slice);
            // ptxas moves no read ahead of an asynchronous copy, so these must come first.
            if slice == 1 {
                held = loader.fetch_whole(step + ahead, stage(writing));
                commit::<L>();
            }
            multiplier.multiply(&core::mem::replace(&mut operands, next));
        }
        loader.deposit(&held, stage(writing));
        await_stage::<L>();
        (writing, reading) = (reading, after(reading));
        let next = multiplier.read(stage(reading), 0);
        multiplier.multiply(&core::mem::replace(&mut operands, next));
    }
    for step in unchecked..steps {
        let fetches = step + ahead < steps;
        if fetches {
            held = loader.fetch(step + ahead, stage(writing));
        }
        commit::<L>();
        for slice in 1..M::SLICES {
            let next = multiplier.read(stage(reading), slice);
            multiplier.multiply(&operands);
            operands = next;
        }
        if fetches {
            loader.deposit(&held, stage(writing));
        }
        await_stage::<L>();
        // The last step reads its own stage again, which is cheaper than a branch.
        if step + 1 < steps {
            (writing, reading) = (reading, after(reading));
        }
        let next = multiplier.read(stage(reading), 0);
        multiplier.multiply(&operands);
        operands = next;
    }
    thread::sync_threads();
}

#[inline(always)]
fn commit<L: Loader>() {
    if L::ASYNCHRONOUS {
        cp_async::commit();
    }
}

/// Waits until the oldest stage in flight has landed, from every thread.
#[inline(always)]
fn await_stage<L: Loader>() {
    const { assert!(L::STAGES >= 2 && L::STAGES <= 5) };
    match (L::ASYNCHRONOUS, L::STAGES) {
        (false, _) => {}
        (true, 2) => cp_async::wait::<0>(),
        (true, 3) => cp_async::wait::<1>(),
        (true, 4) => cp_async::wait::<2>(),
        (true, _) => cp_async::wait::<3>(),
    }
    thread::sync_threads();
}
