//! Races on global memory between the clusters of a launch.
//!
//! Clusters run in parallel, each with a history of its own, and are entered here in the order of
//! their turns. Only atomics order one cluster after another, and a cluster makes its first when all
//! earlier turns have been entered. So a seed gives one verdict, however the host's threads run.

use std::collections::BTreeMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use foldhash::{HashMap, HashSet};

use super::fault::{Fault, FaultKind, Origin};
use super::history::{Conflict, History, Mark};
use super::launch::Turns;
use super::order::{Time, covers};

/// A place in [`Entries::releases`].
pub(super) type ReleaseId = usize;

/// What a cluster has left in an atomic word, for whoever acquires from it next.
pub(super) struct Release {
    pub word: u64,
    pub turn: u32,
    /// The cluster's own accesses, as a vector clock.
    pub times: Vec<Time>,
    /// What it hands on from earlier clusters.
    pub inherited: Vec<ReleaseId>,
}

impl Release {
    fn covers(&self, mark: &Mark) -> bool {
        self.turn == mark.turn && covers(&self.times, mark.agent, mark.time)
    }
}

/// All that a cluster did.
pub(super) struct Report {
    pub history: History,
    /// Empty unless it has had its turn already, and with that been checked.
    pub releases: Vec<Release>,
    pub fault: Option<Fault>,
}

pub(super) struct Ledger<'a> {
    turns: &'a Turns<'a>,
    entries: Mutex<Entries>,
    advanced: Condvar,
}

#[derive(Default)]
pub(super) struct Entries {
    /// The first turn that has not been entered.
    next_turn: u64,
    /// The clusters that have ended before an earlier one.
    early: BTreeMap<u64, Report>,
    pub history: History,
    releases: Vec<Release>,
    /// The last release to each word.
    pub latest: HashMap<u64, ReleaseId>,
    fault: Option<Fault>,
}

/// All the releases that one hands on, itself included, by their turns.
pub(super) type Ancestry = HashMap<u32, Vec<ReleaseId>>;

impl Entries {
    /// Whether `mark` is ordered before whoever has acquired `acquired`. `known` saves the walks.
    pub fn is_handed_on(
        &self,
        mark: &Mark,
        mut acquired: impl Iterator<Item = ReleaseId> + Clone,
        known: &mut HashMap<ReleaseId, Ancestry>,
    ) -> bool {
        let covers = |id: ReleaseId| self.releases[id].covers(mark);
        acquired.clone().any(covers)
            || acquired.any(|id| {
                let ancestry = known.entry(id).or_insert_with(|| self.ancestry(id));
                ancestry.get(&mark.turn).is_some_and(|ids| ids.iter().copied().any(covers))
            })
    }

    fn ancestry(&self, id: ReleaseId) -> Ancestry {
        let (mut ancestry, mut seen, mut open) =
            (Ancestry::default(), HashSet::default(), vec![id]);
        while let Some(id) = open.pop() {
            let release = &self.releases[id];
            ancestry.entry(release.turn).or_default().push(id);
            open.extend(release.inherited.iter().filter(|&&earlier| seen.insert(earlier)));
        }
        ancestry
    }
}

impl<'a> Ledger<'a> {
    pub fn new(turns: &'a Turns<'a>) -> Self {
        Self { turns, entries: Mutex::default(), advanced: Condvar::new() }
    }

    pub fn entries(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Blocks until every earlier cluster has been entered, and checks what this one has done so
    /// far. Its later accesses have to be checked one by one.
    pub fn await_turn(&self, turn: u64, history: &History) {
        let waited = self.advanced.wait_while(self.entries(), |entries| entries.next_turn < turn);
        self.audit(&mut waited.unwrap_or_else(PoisonError::into_inner), history);
    }

    /// Takes a cluster's report, and says whether the launch can still succeed.
    pub fn enter(&self, turn: u64, report: Report) -> bool {
        let is_sound = report.fault.is_none();
        let entries = &mut *self.entries();
        entries.early.insert(turn, report);
        while let Some(Report { history, releases, fault }) =
            entries.early.remove(&entries.next_turn)
        {
            if releases.is_empty() {
                self.audit(entries, &history);
            }
            entries.fault = entries.fault.take().or(fault);
            let is_released = |mark: &Mark| releases.iter().any(|release| release.covers(mark));
            entries.history.absorb(&history, is_released, self.turns.block_size());
            for release in releases {
                entries.latest.insert(release.word, entries.releases.len());
                entries.releases.push(release);
            }
            entries.next_turn += 1;
        }
        self.advanced.notify_all();
        is_sound && entries.fault.is_none()
    }

    /// The first fault in the order of the turns.
    pub fn verdict(&self) -> Result<(), Fault> {
        self.entries().fault.take().map_or(Ok(()), Err)
    }

    /// `history` has acquired nothing from other clusters.
    fn audit(&self, entries: &mut Entries, history: &History) {
        if entries.fault.is_none() {
            entries.fault = history.conflict_with(&entries.history).map(|conflict| Fault {
                kind: FaultKind::Race,
                kernel: self.turns.launch.kernel.name.into(),
                origin: Some(self.origin(&conflict.this)),
                detail: self.explain(&conflict),
            });
        }
    }

    fn origin(&self, mark: &Mark) -> Origin {
        let size = self.turns.block_size();
        let mut block = self.turns.first_block(mark.turn.into());
        block[0] += u32::from(mark.thread / size);
        Origin { block, thread: (mark.thread % size).into(), location: mark.site }
    }

    #[cold]
    pub fn explain(&self, Conflict { address, this, other, is_stale }: &Conflict) -> String {
        let Origin { block, thread, location } = self.origin(other);
        // Once a cluster has been entered, one of its marks stands for many threads.
        let party = match this.turn == other.turn {
            true => format!("thread {thread} of block {block:?}"),
            false => format!("block {block:?}"),
        };
        let relation = if *is_stale { "may not see" } else { "is not ordered with" };
        format!(
            "the {} of {} {relation} the {} by {party} at {location}",
            this.kind.name(),
            self.turns.launch.describe(*address),
            other.kind.name(),
        )
    }
}
