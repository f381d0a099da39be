//! The passes of a sort.

use smallvec::SmallVec;
use warpsmith_kernels::sort::{SHARE, THREADS, TILE};

/// Which kernel runs a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    Shortlist,
    Sort,
    Merge,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Step {
    pub method: Method,
    pub piece: u32,
    /// The blocks along one line.
    pub across: u32,
    /// The lines of a block.
    pub down: u32,
    /// The length of a line afterwards.
    pub len: u32,
}

/// The passes that leave the first `k` of each line of `len`.
pub(crate) fn steps(mut len: u32, k: u32) -> SmallVec<[Step; 4]> {
    /// A shorter line is sorted whole, several to a block.
    const SHORT: u32 = 2 * THREADS;
    /// What a thread of a shortlist reads is a multiple of the first, up to the second.
    const SHARES: [u32; 2] = [SHARE as u32, u32::BITS];

    let mut steps = SmallVec::new();
    while k <= THREADS && len > SHORT {
        let piece = THREADS * (TILE / k / SHARES[0] * SHARES[0]).min(SHARES[1]);
        let across = len.div_ceil(piece);
        len = len / piece * k + (len % piece).min(k);
        steps.push(Step { method: Method::Shortlist, piece, across, down: 1, len });
        if across == 1 {
            return steps;
        }
    }
    let mut piece = len.next_power_of_two().clamp(SHARE as u32, TILE);
    steps.push(Step {
        method: Method::Sort,
        piece,
        across: len.div_ceil(TILE),
        down: TILE / piece,
        len,
    });
    while piece < len {
        steps.push(Step {
            method: Method::Merge,
            piece,
            across: len.div_ceil(THREADS),
            down: 1,
            len,
        });
        piece *= 2;
    }
    steps.last_mut().expect("there is a sort").len = k;
    steps
}

#[cfg(test)]
mod tests {
    use super::Method::*;
    use super::*;

    #[test]
    fn few_of_a_long_line_need_no_merge() {
        let outline =
            |len, k| Vec::from_iter(steps(len, k).iter().map(|step| (step.method, step.len)));
        assert_eq!(outline(128, 8), [(Sort, 8)]);
        assert_eq!(outline(128_256, 50), [(Shortlist, 800), (Shortlist, 50)]);
        assert_eq!(outline(8_193, 50), [(Shortlist, 51), (Sort, 50)]);
        assert_eq!(outline(5_000, 300), [(Sort, 5_000), (Merge, 5_000), (Merge, 300)]);
    }
}
