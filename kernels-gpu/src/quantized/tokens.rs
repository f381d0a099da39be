//! The halves that a split's warps multiply, on their way through shared memory: this step's, and the next's.

use warpsmith_device::{Global, Shared, cp_async, opaque, thread, warp};
use warpsmith_tile::{HalfStrip, Strip};

use super::RUN;
use super::product::Task;
use super::stream::STEP;

/// The bytes of a step of one token. A run more spreads the tokens over the banks.
const PITCH: u32 = 2 * (STEP + RUN as u32);

/// The shared memory of one split.
#[inline(always)]
pub const fn token_bytes(rows: u32) -> u32 {
    2 * rows * PITCH
}

/// There are at most `MOST`.
pub(super) struct Tokens<const MOST: usize> {
    memory: Shared<u8>,
    /// This lane's vector of the first token that its warp copies, in step 0.
    own: Global<u16>,
}

impl<const MOST: usize> Tokens<MOST> {
    #[inline(always)]
    pub fn new(task: &Task) -> Self {
        let token = task.first + u64::from(task.tile) * u64::from(task.depth);
        // A step of nothing pins the address here, outside the loop.
        Tokens {
            memory: task.common_memory.add(task.split * token_bytes(task.rows)),
            own: task.x.first.cast().add(token).add(8 * warp::lane()).stepped(0),
        }
    }

    /// The warps take the tokens in turn. Past their end they have zeros.
    #[inline(always)]
    pub fn start(&self, task: &Task, step: u32) {
        let (lane, mut token, mut from) =
            (opaque(warp::lane()), task.tile, self.own.add(step * STEP));
        let (to, is_inside) =
            (self.of(task, step).add(16 * lane), step * STEP + 8 * lane < task.depth);
        while token < task.rows {
            // A copy holds its registers for long, so many tokens go by fours.
            for _ in 0..if MOST > 8 { 4 } else { 1 } {
                if token < task.rows {
                    cp_async::copy_vector_or_zeros(to.add(token * PITCH).cast(), from, is_inside);
                }
                from = from.stepped(2 * u64::from(task.tiles) * u64::from(task.depth));
                token = opaque(token + task.tiles);
            }
        }
        cp_async::commit();
    }

    /// Waits for the step that was started, and for the split's other warps to be done with the one before.
    #[inline(always)]
    pub fn wait(&self, task: &Task) {
        cp_async::wait::<0>();
        thread::barrier_sync(1 + task.split, task.tiles * warp::SIZE);
    }

    /// Reads a step from its `first` run on, by the strip of tokens and the run. Tokens past the last repeat it.
    #[inline(always)]
    pub fn reader<T>(
        &self,
        task: &Task,
        step: u32,
        first: u32,
    ) -> impl Fn(usize, usize) -> HalfStrip<T> + use<T, MOST> {
        let [row, quarter] = Strip::<u8>::own_place();
        let own = |strip: u32| (8 * strip + row).min(task.rows - 1) * PITCH + 8 * quarter;
        let firsts =
            [own(0), own(1)].map(|own| self.of(task, step).add(2 * first * RUN as u32 + own));
        move |strip, run| {
            HalfStrip::from_words(firsts[strip].add((2 * run * RUN) as u32).cast().load())
        }
    }

    #[inline(always)]
    fn of(&self, task: &Task, step: u32) -> Shared<u8> {
        self.memory.add(step % 2 * task.rows * PITCH)
    }
}
