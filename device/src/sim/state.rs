//! The state of one running cluster. A launch without clusters has clusters of one block.

use std::panic::Location;

use super::Launch;
use super::atomic::{Atomics, Polling};
use super::barrier::{ClusterBarrier, NamedBarrier};
use super::collective::{Mailbox, Rendezvous};
use super::cp_async::Copies;
use super::fault::{Checked, Fault, Origin, Site, Violation, require};
use super::history::History;
use super::launch::Progress;
use super::ledger::{Ledger, Report};
use super::mbarrier::{Completions, Mbarrier};
use super::order::{Agent, Joiner, Published, Time, View};
use super::overlap::{Handover, Trace};
use super::shared::SharedMemory;
use super::tma::BulkStores;
use super::wgmma::Warpgroup;
use crate::Arch;

pub(super) const WARP: usize = 32;
pub(super) const WARPGROUP: usize = 128;

/// The agent of a copy that nothing has waited for. No view covers it.
pub(super) const IN_FLIGHT: Agent = Agent::MAX;

/// Why a thread is not running.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Status {
    Ready,
    /// At the named instruction, for the rest of its warp or warpgroup.
    Collective(&'static str),
    Barrier(u32),
    ClusterBarrier,
    Mbarrier {
        address: u32,
        parity: u32,
    },
    Exited,
}

pub(super) struct Thread {
    pub rank: u32,
    pub index: u32,
    pub status: Status,
    /// The primitive that the thread called last.
    pub site: Site,
    pub view: View,
    pub mailbox: Mailbox,
    pub copies: Copies,
    pub stores: Option<Box<BulkStores>>,
    pub polling: Polling,
    /// The phase of the cluster barrier in which it has arrived and not yet waited.
    pub cluster_phase: Option<u32>,
}

pub(super) struct Block {
    pub position: [u32; 3],
    pub shared: SharedMemory,
    pub barriers: [NamedBarrier; 16],
    pub mbarriers: Vec<Mbarrier>,
    pub warpgroups: Vec<Warpgroup>,
    pub live_threads: u32,
    pub handover: Handover,
}

pub(super) struct Cluster<'a> {
    pub launch: &'a Launch<'a>,
    pub ledger: &'a Ledger<'a>,
    pub trace: &'a Trace,
    /// Its place in the seeded order of the launch's clusters.
    pub turn: u64,
    pub tier: Arch,
    pub blocks: Vec<Block>,
    /// Block after block, each padded to whole warps by threads that have exited.
    pub threads: Vec<Thread>,
    /// The thread that is running.
    pub current: usize,
    /// For each warp, the mask of lanes that can run.
    pub ready: Vec<u32>,
    pub warps: Vec<Rendezvous>,
    pub barrier: ClusterBarrier,
    pub completions: Completions,
    /// The size of the parameters, as far as `Param::of` has told it.
    pub params_bytes: u64,
    /// What a thread acquires when it waits for the previous kernel.
    pub previous_kernel_done: Option<View>,
    pub now: Time,
    pub joiner: Joiner,
    /// The ordinary stores that a proxy fence has made visible to TMA and wgmma.
    pub fenced: Published,
    /// Its accesses to the global memory that the launch may write.
    pub history: History,
    pub atomics: Atomics,
    /// The names of the agents that follow the threads and the warps.
    engines: Vec<&'static str>,
}

impl<'a> Cluster<'a> {
    /// `memories` has one entry for each block.
    pub fn new(progress: &'a Progress<'a>, turn: u64, memories: Vec<SharedMemory>) -> Self {
        let Progress { turns, ledger, trace } = progress;
        let (launch, first_block) = (turns.launch, turns.first_block(turn));
        let size = launch.kernel.bounds.threads;
        let padded = u32::from(turns.block_size());
        let (site, view) = (Location::caller(), View::default());
        let mut threads = Vec::with_capacity(memories.len() * padded as usize);
        let mut blocks = Vec::new();
        for (rank, mut shared) in (0..).zip(memories) {
            shared.reset(launch.shared_bytes);
            blocks.push(Block {
                position: [first_block[0] + rank, first_block[1], first_block[2]],
                shared,
                barriers: Default::default(),
                mbarriers: Vec::new(),
                warpgroups: (0..size / WARPGROUP as u32).map(|_| Warpgroup::default()).collect(),
                live_threads: size,
                handover: Handover::default(),
            });
            threads.extend((0..padded).map(|index| Thread {
                rank,
                index,
                status: if index < size { Status::Ready } else { Status::Exited },
                site,
                view: view.clone(),
                mailbox: Mailbox::default(),
                copies: Copies::default(),
                stores: None,
                polling: Polling::default(),
                cluster_phase: None,
            }));
        }
        let present = |warp: &[Thread]| u32::MAX >> (warp[0].index + 32).saturating_sub(size);
        Self {
            launch,
            ledger,
            trace,
            turn,
            tier: launch.tier().unwrap_or(launch.arch),
            blocks,
            ready: threads.chunks(WARP).map(present).collect(),
            warps: threads.chunks(WARP).map(|_| Rendezvous::default()).collect(),
            threads,
            current: 0,
            barrier: ClusterBarrier::default(),
            completions: Completions::default(),
            params_bytes: 0,
            previous_kernel_done: None,
            now: 1,
            joiner: Joiner::default(),
            fenced: Published::default(),
            history: History::default(),
            atomics: Atomics::default(),
            engines: vec!["the previous kernel"],
        }
    }

    pub fn thread(&mut self) -> &mut Thread {
        &mut self.threads[self.current]
    }

    pub fn rank(&self) -> usize {
        self.threads[self.current].rank as usize
    }

    pub fn block(&mut self) -> &mut Block {
        let rank = self.rank();
        &mut self.blocks[rank]
    }

    pub fn wake(&mut self, thread: usize) {
        self.threads[thread].status = Status::Ready;
        self.ready[thread / WARP] |= 1 << (thread % WARP);
    }

    pub fn require_tier(&self, needed: Arch, instruction: &str) -> Checked {
        let tier = self.tier;
        require!(tier >= needed, IllegalInstruction, "{instruction} needs {needed}, not {tier}");
        Ok(())
    }

    /// The agent of the collective instructions of `thread`'s warp.
    pub fn warp_agent(&self, thread: usize) -> Agent {
        (self.threads.len() + thread / WARP) as Agent
    }

    pub fn first_engine(&self) -> Agent {
        (self.threads.len() + self.warps.len()) as Agent
    }

    /// The kernel before this one on the stream, all of whose accesses are at time 1.
    pub fn previous_kernel(&self) -> Agent {
        self.first_engine()
    }

    pub fn new_engine(&mut self, name: &'static str) -> Agent {
        self.engines.push(name);
        self.first_engine() + self.engines.len() as Agent - 1
    }

    /// Ends the present instant, so that what follows is not covered by what was published in it.
    pub fn tick(&mut self) -> Time {
        self.now += 1;
        self.now - 1
    }

    /// Adds all that is ordered before `thread`'s next access to `published`.
    pub fn release(&mut self, thread: usize, published: &mut Published) {
        let now = self.tick();
        published.merge(&self.threads[thread].view);
        published.add(self.warp_agent(thread), now);
        published.add(thread as Agent, now);
    }

    pub fn acquire(&mut self, thread: usize, view: &View) {
        let own = &mut self.threads[thread].view;
        *own = self.joiner.join(own, view);
    }

    pub fn describe(&self, agent: Agent) -> String {
        let of_block = |thread: &Thread| match self.blocks.len() {
            1 => String::new(),
            _ => format!(" of block {:?}", self.blocks[thread.rank as usize].position),
        };
        if agent == IN_FLIGHT {
            "a cp.async that is still in flight".into()
        } else if let Some(engine) = agent.checked_sub(self.first_engine()) {
            self.engines[engine as usize].into()
        } else if let Some(warp) = (agent as usize).checked_sub(self.threads.len()) {
            let thread = &self.threads[warp * WARP];
            format!("warp {}{}", thread.index as usize / WARP, of_block(thread))
        } else {
            let thread = &self.threads[agent as usize];
            format!("thread {}{}", thread.index, of_block(thread))
        }
    }

    /// Retires the running thread, which must leave nothing behind that still uses its block.
    pub fn exit(&mut self) -> Checked {
        self.thread().status = Status::Exited;
        self.block().live_threads -= 1;
        self.finish_bulk_stores()?;
        if self.block().live_threads == 0 {
            self.block().warpgroups.iter().try_for_each(Warpgroup::require_idle)?;
            self.require_no_incoming_copy()?;
        }
        Ok(())
    }

    /// Sums up a cluster that has stopped, and gives back its blocks' memories.
    pub fn into_report(self, outcome: Checked, memories: &mut Vec<SharedMemory>) -> Report {
        self.end_overlap();
        let fault = outcome.err().map(|violation| self.blame(*violation));
        memories.extend(self.blocks.into_iter().map(|block| block.shared));
        let releases = self.atomics.into_releases(self.turn as u32);
        Report { history: self.history, releases, fault }
    }

    /// Lays a violation at the running thread's door.
    fn blame(&self, Violation { kind, detail }: Violation) -> Fault {
        let thread = &self.threads[self.current];
        let block = self.blocks[thread.rank as usize].position;
        let origin = Some(Origin { block, thread: thread.index, location: thread.site });
        Fault { kind, kernel: self.launch.kernel.name.into(), origin, detail }
    }
}
