//! The race detector: who last wrote and read each piece of one block's shared memory.

use super::fault::Site;
use super::order::{Agent, Published, Time, View};

/// The widest access of one thread, and the unit in which the history is kept.
const GRANULE: usize = 16;

/// One access. The default is "none", which every view covers.
#[derive(Clone, Copy, Default)]
pub(super) struct Stamp {
    pub agent: Agent,
    pub time: Time,
    pub site: Option<Site>,
}

/// The access to be checked, and what is ordered before it.
pub(super) struct Access<'a> {
    pub stamp: Stamp,
    pub view: &'a View,
    /// The thread that makes or issues the access and its warp, which program order covers.
    pub own: [Agent; 2],
    /// Agents below this are threads.
    pub threads: Agent,
}

impl Access<'_> {
    fn follows(&self, earlier: &Stamp) -> bool {
        self.view.covers(earlier.agent, earlier.time)
            || earlier.agent == self.own[0]
            || earlier.agent == self.own[1]
    }

    fn by_own_warp(&self, other: &Stamp) -> bool {
        other.agent < self.threads && other.agent / 32 == self.stamp.agent / 32
    }
}

/// Why an access is refused.
pub(super) enum Hazard {
    Unwritten,
    AfterWrite(Stamp),
    AfterRead(Stamp),
    /// An asynchronous engine reads an ordinary store that no proxy fence has covered.
    Unfenced(Stamp),
}

/// The history of bytes that have only been accessed together.
#[derive(Clone, Copy, Default)]
struct Cell {
    write: Stamp,
    /// The latest read, and one more that is not ordered before it, from another warp if there is
    /// one. Two readers stand for all: a barrier that is missing for one is missing for others.
    reads: [Stamp; 2],
}

impl Cell {
    fn read(&mut self, access: &Access<'_>) -> Result<(), Hazard> {
        if self.write.time == 0 {
            return Err(Hazard::Unwritten);
        }
        if !access.follows(&self.write) {
            return Err(Hazard::AfterWrite(self.write));
        }
        let [latest, other] = &self.reads;
        let superseded = latest.agent == access.stamp.agent || access.follows(latest);
        if !superseded && (!access.by_own_warp(latest) || access.follows(other)) {
            self.reads[1] = self.reads[0];
        }
        self.reads[0] = access.stamp;
        Ok(())
    }

    fn write(&mut self, access: &Access<'_>) -> Result<(), Hazard> {
        if !access.follows(&self.write) {
            return Err(Hazard::AfterWrite(self.write));
        }
        if let Some(read) = self.reads.iter().find(|read| !access.follows(read)) {
            return Err(Hazard::AfterRead(*read));
        }
        *self = Self { write: access.stamp, ..Self::default() };
        Ok(())
    }
}

/// For each granule, 1, 2, 4, 8 or 16 cells of equal size: as few as its accesses allow.
#[derive(Default)]
pub(super) struct Shadow {
    granules: Vec<Vec<Cell>>,
}

impl Shadow {
    /// Forgets all history, keeping the allocations.
    pub fn reset(&mut self, bytes: usize) {
        let count = bytes.div_ceil(GRANULE);
        if self.granules.len() < count {
            self.granules.resize_with(count, Vec::new);
        }
        for cells in &mut self.granules[..count] {
            cells.clear();
            cells.push(Cell::default());
        }
    }

    pub fn read(&mut self, at: usize, bytes: usize, access: &Access<'_>) -> Result<(), Hazard> {
        self.visit(at, bytes, |cell| cell.read(access))
    }

    /// A read through the asynchronous proxy, which sees the stores of agents below `engines` only
    /// once they are `fenced`.
    pub fn read_async(
        &mut self,
        at: usize,
        bytes: usize,
        access: &Access<'_>,
        (fenced, engines): (&Published, Agent),
    ) -> Result<(), Hazard> {
        self.visit(at, bytes, |cell| {
            cell.read(access)?;
            let Stamp { agent, time, .. } = cell.write;
            if agent < engines && !fenced.covers(agent, time) {
                return Err(Hazard::Unfenced(cell.write));
            }
            Ok(())
        })
    }

    pub fn write(&mut self, at: usize, bytes: usize, access: &Access<'_>) -> Result<(), Hazard> {
        self.visit(at, bytes, |cell| cell.write(access))?;
        for cells in &mut self.granules[at / GRANULE..][..bytes / GRANULE] {
            cells.truncate(1);
        }
        Ok(())
    }

    /// Replaces the stamp of a write that was in flight.
    pub fn land(&mut self, at: usize, bytes: usize, stamp: Stamp) {
        self.cells(at, bytes).iter_mut().for_each(|cell| cell.write = stamp);
    }

    /// The range is whole granules, or an aligned power of two within one.
    #[inline]
    fn visit(
        &mut self,
        at: usize,
        bytes: usize,
        mut check: impl FnMut(&mut Cell) -> Result<(), Hazard>,
    ) -> Result<(), Hazard> {
        let mut start = at;
        while start < at + bytes {
            self.cells(start, bytes.min(GRANULE)).iter_mut().try_for_each(&mut check)?;
            start += GRANULE;
        }
        Ok(())
    }

    #[inline]
    fn cells(&mut self, at: usize, bytes: usize) -> &mut [Cell] {
        let cells = &mut self.granules[at / GRANULE];
        while cells.len() * bytes < GRANULE {
            halve(cells);
        }
        let count = cells.len();
        &mut cells[at % GRANULE * count / GRANULE..][..bytes * count / GRANULE]
    }
}

fn halve(cells: &mut Vec<Cell>) {
    cells.extend_from_within(..);
    for index in (1..cells.len()).rev() {
        cells[index] = cells[index / 2];
    }
}
