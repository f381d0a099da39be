//! Who has written and read each byte of global memory, kept for the lines that have been touched.

use std::ops::Range;

use foldhash::HashMap;

use super::fault::Site;
use super::order::{Agent, Time};
use super::state::{IN_FLIGHT, WARP};

/// As many bytes as a mask has bits.
pub(super) const LINE: u64 = u64::BITS as u64;

/// The number of each line that `range` touches, with the mask of its bytes there.
#[inline]
pub(super) fn lines(range: &Range<u64>) -> impl Iterator<Item = (u64, u64)> + use<> {
    let Range { start, end } = *range;
    (start / LINE..end.div_ceil(LINE)).map(move |line| {
        let (before, after) =
            (start.saturating_sub(line * LINE), ((line + 1) * LINE).saturating_sub(end));
        (line, u64::MAX << before & u64::MAX >> after)
    })
}

/// How global memory is accessed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Use {
    Load,
    /// Through a cache that does not see this launch's writes.
    ReadOnlyLoad,
    AsyncCopy,
    BulkLoad,
    Store,
    BulkStore,
    Atomic,
}

impl Use {
    #[inline]
    pub fn writes(self) -> bool {
        self.is_store() || self == Self::Atomic
    }

    #[inline]
    fn is_store(self) -> bool {
        matches!(self, Self::Store | Self::BulkStore)
    }

    /// Whether it may miss a write of its own launch, however well the two are ordered.
    fn is_incoherent(self) -> bool {
        matches!(self, Self::ReadOnlyLoad | Self::BulkLoad)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Load => "read",
            Self::ReadOnlyLoad => "read-only load",
            Self::AsyncCopy => "cp.async",
            Self::BulkLoad => "bulk load",
            Self::Store => "write",
            Self::BulkStore => "bulk store",
            Self::Atomic => "atomic",
        }
    }
}

/// One access to some bytes of a line.
#[derive(Clone, Copy)]
pub(super) struct Mark {
    pub bytes: u64,
    pub kind: Use,
    /// What must be waited for, and until when, to be ordered after it.
    pub agent: Agent,
    pub time: Time,
    /// The turn of its cluster, and the thread of that cluster that made or issued it.
    pub turn: u32,
    pub thread: u16,
    pub site: Site,
}

/// Two accesses that may not both happen.
pub(super) struct Conflict {
    pub address: u64,
    pub this: Mark,
    pub other: Mark,
    /// They are ordered, and `this` may miss `other` all the same.
    pub is_stale: bool,
}

/// The values that have been stored to a line, and which of its bytes have been read.
pub(super) struct Contents {
    values: [u8; LINE as usize],
    read: u64,
}

impl Contents {
    const NONE: Self = Self { values: [0; LINE as usize], read: 0 };

    /// What a store of `data` at `address` puts in line `number`. A read has no data.
    #[inline]
    pub fn of(data: &[u8], address: u64, number: u64) -> Self {
        let mut contents = Self::NONE;
        if data.is_empty() {
            return contents;
        }
        let to = &mut contents.values[address.saturating_sub(number * LINE) as usize..];
        let from = &data[(number * LINE).saturating_sub(address) as usize..];
        let count = to.len().min(from.len());
        to[..count].copy_from_slice(&from[..count]);
        contents
    }

    /// The bytes for which the order of two stores makes no difference to anybody.
    fn agreed(&self, other: &Self) -> u64 {
        let equal = |at: usize| u64::from(self.values[at] == other.values[at]) << at;
        (0..self.values.len()).map(equal).sum::<u64>() & !(self.read | other.read)
    }

    #[inline]
    fn assign(&mut self, mut bytes: u64, from: &Self) {
        while bytes != 0 {
            let start = bytes.trailing_zeros() as usize;
            let run = start..start + (bytes >> start).trailing_ones() as usize;
            self.values[run.clone()].copy_from_slice(&from.values[run]);
            bytes &= bytes.wrapping_add(1 << start);
        }
    }
}

pub(super) struct Line {
    number: u64,
    /// The last write of each byte: several, where they are unordered and agree.
    writes: Vec<Mark>,
    /// The reads since.
    reads: Vec<Mark>,
    contents: Contents,
}

impl Line {
    /// `contents` has what `this` stores. `follows` says whether it is ordered after an access.
    #[inline]
    pub fn conflict(
        &self,
        this: &Mark,
        contents: &Contents,
        mut follows: impl FnMut(&Mark) -> bool,
    ) -> Option<Conflict> {
        let reads = if this.kind.writes() { &self.reads[..] } else { &[] };
        let earlier = self.writes.iter().chain(reads);
        earlier.filter(|other| other.bytes & this.bytes != 0).find_map(|other| {
            let is_stale = follows(other);
            if is_stale && !this.kind.is_incoherent() {
                return None;
            }
            let mut bytes = other.bytes & this.bytes;
            // Tiles may overlap at an edge, and then store the same results twice.
            if this.kind.is_store() && other.kind.is_store() {
                bytes &= !self.contents.agreed(contents);
            }
            let address = self.number * LINE + u64::from(bytes.trailing_zeros());
            (bytes != 0).then_some(Conflict { address, this: *this, other: *other, is_stale })
        })
    }

    /// Notes an access of the running cluster, in place of those that it stands for.
    #[inline]
    pub fn note(&mut self, this: Mark, contents: &Contents, follows: impl Fn(&Mark) -> bool) {
        if this.kind.writes() {
            erase(&mut self.writes, this.bytes, follows);
            erase(&mut self.reads, this.bytes, |_| true);
            self.contents.assign(this.bytes, contents);
            // An atomic reads too.
            self.contents.read |= if this.kind.is_store() { 0 } else { this.bytes };
            return self.writes.push(this);
        }
        self.contents.read |= this.bytes;
        erase(&mut self.reads, this.bytes, follows);
        // As in shared memory, two readers stand for all, and are of different warps if any are.
        let mut peers = self.reads.iter_mut().filter(|other| other.bytes == this.bytes);
        let warp = |mark: &Mark| usize::from(mark.thread) / WARP;
        match (peers.next(), peers.next()) {
            (Some(first), Some(_)) if warp(first) == warp(&this) => *first = this,
            (Some(_), Some(second)) => *second = this,
            _ => self.reads.push(this),
        }
    }

    /// Turns `thread`'s copy of `bytes`, which was in flight, into a read by `agent` at `time`.
    pub fn land(&mut self, bytes: u64, thread: u16, (agent, time): (Agent, Time)) {
        let is_it = |read: &&mut Mark| {
            read.agent == IN_FLIGHT && read.thread == thread && read.bytes & bytes != 0
        };
        if let Some(read) = self.reads.iter_mut().find(is_it) {
            (read.agent, read.time) = (agent, time);
        }
    }

    /// Adds the accesses of a cluster that has ended. Nothing can be ordered after those that it has
    /// not released, so few marks will do for them.
    fn absorb(&mut self, later: &Self, is_released: &impl Fn(&Mark) -> bool, block_size: u16) {
        let written = later.writes.iter().fold(0, |bytes, write| bytes | write.bytes);
        erase(&mut self.writes, written, |write| write.agent != IN_FLIGHT);
        erase(&mut self.reads, written, |_| true);
        self.contents.assign(written, &later.contents);
        self.contents.read |= later.contents.read;
        for (marks, theirs) in [(&mut self.writes, &later.writes), (&mut self.reads, &later.reads)]
        {
            let unreleased = marks.iter().filter(|mark| mark.agent == IN_FLIGHT);
            let closed = unreleased.fold(0, |bytes, mark| bytes | mark.bytes);
            let source = |mark: &Mark| (mark.agent, mark.turn, mark.thread / block_size, mark.kind);
            for mark in theirs.iter().filter(|mark| mark.bytes & !closed != 0) {
                let mark =
                    if is_released(mark) { *mark } else { Mark { agent: IN_FLIGHT, ..*mark } };
                match marks.last_mut() {
                    Some(last)
                        if mark.agent == IN_FLIGHT
                            && source(last) == source(&mark)
                            && std::ptr::eq(last.site, mark.site) =>
                    {
                        last.bytes |= mark.bytes
                    }
                    _ => marks.push(mark),
                }
            }
        }
    }
}

/// Takes `bytes` out of the marks that are `superseded`.
#[inline]
fn erase(marks: &mut Vec<Mark>, bytes: u64, superseded: impl Fn(&Mark) -> bool) {
    marks.retain_mut(|mark| {
        if mark.bytes & bytes != 0 && superseded(mark) {
            mark.bytes &= !bytes;
        }
        mark.bytes != 0
    });
}

#[derive(Default)]
pub(super) struct History {
    /// In the order of their first use, so that a seed always reports the same conflict.
    lines: Vec<Line>,
    places: HashMap<u64, usize>,
}

impl History {
    pub fn get(&self, number: u64) -> Option<&Line> {
        self.places.get(&number).map(|&place| &self.lines[place])
    }

    #[inline]
    pub fn line(&mut self, number: u64) -> &mut Line {
        let place = *self.places.entry(number).or_insert_with(|| {
            let (writes, reads) = Default::default();
            self.lines.push(Line { number, writes, reads, contents: Contents::NONE });
            self.lines.len() - 1
        });
        &mut self.lines[place]
    }

    /// The first conflict with `other`, none of whose accesses is ordered with any of these.
    pub fn conflict_with(&self, other: &Self) -> Option<Conflict> {
        self.lines.iter().find_map(|ours| {
            let theirs = other.get(ours.number)?;
            ours.writes
                .iter()
                .chain(&ours.reads)
                .find_map(|mark| theirs.conflict(mark, &ours.contents, |_| false))
        })
    }

    /// Adds the history of a cluster that has ended, and whose blocks have `block_size` threads.
    pub fn absorb(&mut self, later: &Self, is_released: impl Fn(&Mark) -> bool, block_size: u16) {
        for line in &later.lines {
            self.line(line.number).absorb(line, &is_released, block_size);
        }
    }
}
