//! Exchanges between the lanes of a warp. Only [`sync`] orders memory, as in PTX.

use super::collective::{Group, exchange};
use super::fault::require;
use super::order::Published;
use crate::Arch;

/// `bar.warp.sync`.
#[track_caller]
pub(crate) fn sync() {
    exchange(Group::Warp, "warp sync", &[], |cluster, lanes| {
        let mut published = Published::default();
        lanes.clone().for_each(|lane| cluster.release(lane, &mut published));
        let view = published.view();
        cluster.threads[lanes].iter_mut().for_each(|lane| lane.view = view.clone());
        Ok(())
    });
}

/// `shfl.sync`: the `value` of lane `source`.
#[track_caller]
pub(crate) fn shuffle(value: u32, source: u32) -> u32 {
    exchange(Group::Warp, "shuffle", &[value, source], |cluster, lanes| {
        let lanes = &mut cluster.threads[lanes];
        for lane in 0..lanes.len() {
            let source = lanes[lane].mailbox[1] as usize;
            require!(source < lanes.len(), Divergence, "the block ends before lane {source}");
            lanes[lane].mailbox[2] = lanes[source].mailbox[0];
        }
        Ok(())
    })[2]
}

/// `vote.sync.ballot`.
#[track_caller]
pub(crate) fn ballot(vote: bool) -> u32 {
    exchange(Group::Warp, "ballot", &[vote.into()], |cluster, lanes| {
        let lanes = &mut cluster.threads[lanes];
        let votes = lanes.iter().rfold(0, |votes, lane| votes << 1 | lane.mailbox[0]);
        lanes.iter_mut().for_each(|lane| lane.mailbox[0] = votes);
        Ok(())
    })[0]
}

/// `elect.sync`: true in the first lane.
#[track_caller]
pub(crate) fn elect() -> bool {
    let mailbox = exchange(Group::Warp, "elect", &[0], |cluster, lanes| {
        cluster.threads[lanes.start].mailbox[0] = 1;
        cluster.require_tier(Arch::Sm90a, "elect")
    });
    mailbox[0] == 1
}
