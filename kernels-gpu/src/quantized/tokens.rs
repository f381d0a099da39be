//! The halves that a split's warps multiply, on their way through shared memory: this turn's step, and the next's.

use warpsmith_device::{Global, Shared, cp_async, rolled, warp};
use warpsmith_tile::{SharedRows, SharedStrip};

use super::product::{STEP, Task};
use super::stream::PANEL_LANES;

const PITCH: u32 = 2 * STEP;
/// The tokens of one copy.
const AT_ONCE: u32 = warp::SIZE / PANEL_LANES;

/// The shared memory of one split.
#[inline(always)]
pub const fn token_bytes(rows: u32) -> u32 {
    2 * rows * PITCH
}

pub(super) struct Tokens {
    memory: Shared<u8>,
    /// This lane's first vector of its first token.
    own: Global<u8>,
    /// The halves from there to the end of the warp's work.
    halves: i32,
}

impl Tokens {
    /// `memory` has room for all the splits.
    #[inline(always)]
    pub fn new(task: &Task, memory: Shared<u8>) -> Self {
        let (token, past) = Self::own_place(task);
        Tokens {
            memory: memory.add(task.split * token_bytes(task.rows)),
            own: task.p.x.first.add(2 * task.token(token)).add(past),
            halves: task.depth_left() - (past / 2) as i32,
        }
    }

    /// Starts a turn's step on its way. The warps take the tokens in turn. Past the end
    /// they have zeros.
    #[inline(always)]
    pub fn fetch(&self, task: &Task, turn: u32) {
        let ((first, own), before) = (Self::own_place(task), turn * task.splits * STEP);
        let (mut from, left) = (self.own.stepped((2 * before).into()), self.halves - before as i32);
        for round in rolled(0..task.rounds(task.rows.div_ceil(AT_ONCE))) {
            let token = first + round * task.tiles * AT_ONCE;
            let to = self.stage(task, turn).vector(token, own);
            if token < task.rows {
                for past in (0..PITCH / SharedRows::PANEL).map(|panel| panel * SharedRows::PANEL) {
                    cp_async::copy_vector_or_zeros(
                        to.add(past),
                        from.add(past),
                        left > (past / 2) as i32,
                    );
                }
            }
            from = from.stepped(u64::from(2 * task.tiles * AT_ONCE) * u64::from(task.p.depth));
            warp::sync();
        }
    }

    /// A turn's step, by strips of tokens. Those past the last repeat it.
    #[inline(always)]
    pub fn read(&self, task: &Task, turn: u32) -> [SharedStrip; 2] {
        [0, 8].map(|first| self.stage(task, turn).strip(|row| (first + row).min(task.rows - 1)))
    }

    /// This lane's first token, and the bytes before its vector in a panel.
    #[inline(always)]
    fn own_place(task: &Task) -> (u32, u32) {
        (task.tile * AT_ONCE + warp::lane() / PANEL_LANES, warp::lane() % PANEL_LANES * 16)
    }

    #[inline(always)]
    fn stage(&self, task: &Task, turn: u32) -> SharedRows {
        SharedRows::new(self.memory.add(turn % 2 * task.rows * PITCH), PITCH)
    }
}
