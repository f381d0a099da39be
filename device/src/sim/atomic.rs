//! Atomics, which acquire and release: within a cluster, and from one cluster to a later one.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, AtomicU32, Ordering};

use foldhash::HashMap;

use super::fault::require;
use super::history::{Conflict, Contents, Mark, Use};
use super::ledger::{Ancestry, Release, ReleaseId};
use super::order::{Agent, Published};
use super::scheduler::{execute, give_way};
use super::state::Cluster;

/// How often a thread may see the same value at the same address before it counts as stuck.
const POLL_LIMIT: u32 = 100_000;

/// A thread's latest atomic access, to recognise a spin that never ends.
#[derive(Default)]
pub(super) struct Polling {
    seen: (u64, u32),
    repeats: u32,
}

/// The words on which a cluster has used atomics.
#[derive(Default)]
pub(super) struct Atomics {
    words: BTreeMap<u64, Published>,
    /// What earlier clusters left in them. A thread has acquired it if its view covers the agent.
    inherited: Vec<(Agent, ReleaseId)>,
    ancestries: HashMap<ReleaseId, Ancestry>,
    /// From the first atomic on, every earlier cluster is in the ledger.
    has_turn: bool,
}

impl Atomics {
    pub fn into_releases(self, turn: u32) -> Vec<Release> {
        let release = |(word, published): (u64, Published)| {
            let known = self.inherited.iter().filter(|&&(agent, _)| published.covers(agent, 1));
            let inherited = known.map(|&(_, id)| id).collect();
            Release { word, turn, inherited, times: published.into_times() }
        };
        self.words.into_iter().map(release).collect()
    }
}

impl Cluster<'_> {
    /// Takes out all that has been released to `word`.
    fn take_published(&mut self, word: u64) -> Published {
        if !std::mem::replace(&mut self.atomics.has_turn, true) {
            self.ledger.await_turn(self.turn, &self.history);
        }
        self.atomics.words.remove(&word).unwrap_or_else(|| {
            let mut published = Published::default();
            if let Some(&id) = self.ledger.entries().latest.get(&word) {
                let agent = self.new_engine("an earlier cluster");
                self.atomics.inherited.push((agent, id));
                published.add(agent, 1);
            }
            published
        })
    }

    /// Checks an access of the running thread against the earlier clusters, if their time has come.
    /// Until then it has acquired nothing from them, and the ledger checks its history as a whole.
    #[inline]
    pub(super) fn conflict_with_earlier(
        &mut self,
        line: u64,
        mark: &Mark,
        contents: &Contents,
    ) -> Option<Conflict> {
        if !self.atomics.has_turn {
            return None;
        }
        let Atomics { inherited, ancestries, .. } = &mut self.atomics;
        let (view, entries) = (&self.threads[self.current].view, self.ledger.entries());
        let acquired = inherited.iter().filter(|&&(agent, _)| view.covers(agent, 1));
        let acquired = acquired.map(|&(_, id)| id);
        let follows = |other: &Mark| entries.is_handed_on(other, acquired.clone(), ancestries);
        entries.history.get(line)?.conflict(mark, contents, follows)
    }
}

/// `atom.acq_rel`: replaces a word by its `update`, and returns what it held.
#[track_caller]
pub(crate) fn update(address: u64, update: &dyn Fn(u32) -> u32) -> u32 {
    let before = execute(|cluster| {
        let (thread, mut published) = (cluster.current, cluster.take_published(address));
        // After the acquisition it is a write like any other, which follows the earlier atomics.
        // Only the values of plain stores are ever compared.
        cluster.acquire(thread, &published.view());
        let checked = cluster.write_global(address, &[0; 4], Use::Atomic, thread as Agent);
        cluster.release(thread, &mut published);
        cluster.atomics.words.insert(address, published);
        checked?;

        // SAFETY: the word is aligned and in a writable region, which the launch vouches for.
        let word = unsafe { AtomicU32::from_ptr(address as *mut u32) };
        let before = word.update(Ordering::AcqRel, Ordering::Acquire, update);
        let polling = &mut cluster.thread().polling;
        let repeats = if polling.seen == (address, before) { polling.repeats + 1 } else { 0 };
        *polling = Polling { seen: (address, before), repeats };
        require!(repeats < POLL_LIMIT, Deadlock, "a spin on a global word that stays {before}");
        Ok(before)
    });
    give_way();
    before
}

/// `st.relaxed.sys`. The slot belongs to the host, so it is in no region and has no history.
pub(crate) fn report(address: u64, value: i64) {
    // SAFETY: the launch vouches for the slot, which all its users access atomically or later.
    unsafe { AtomicI64::from_ptr(address as *mut i64) }.store(value, Ordering::Relaxed);
}
