//! NCCL, for one group whose ranks are threads. With `STAND_IN_STALL` set, no sum ever ends.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::Mutex;

use crate::cuda::{self, Handle};

const INVALID_ARGUMENT: i32 = 4;
const REMOTE_ERROR: i32 = 6;
const IN_PROGRESS: i32 = 7;

struct Group {
    joined: usize,
    /// By the number of the call, what each rank has sent.
    sent: BTreeMap<usize, BTreeMap<usize, Vec<u8>>>,
    aborted: Vec<usize>,
}

static GROUP: Mutex<Group> =
    Mutex::new(Group { joined: 0, sent: BTreeMap::new(), aborted: Vec::new() });

struct Comm {
    rank: usize,
    ranks: usize,
    calls: usize,
    /// A collective that reaches its stream only once the caller polls.
    deferred: Option<Box<dyn FnOnce()>>,
}

#[repr(C)]
struct Config {
    size: usize,
    magic: u32,
    version: u32,
    blocking: i32,
}

#[repr(C)]
struct Id([u8; 128]);

/// Sends `bytes` bytes, and once all have, writes what `combine` makes of them.
fn collective(
    comm: &mut Comm,
    (from, to, bytes): (usize, usize, usize),
    stream: Handle,
    combine: fn(&[Vec<u8>]) -> Option<Vec<u8>>,
) -> i32 {
    let Comm { rank, ranks, calls, .. } = *comm;
    let work = move || {
        let mut group = GROUP.lock().unwrap();
        if group.aborted.contains(&rank) {
            return true;
        }
        let sent = group.sent.entry(calls).or_default();
        let ours = || unsafe { std::slice::from_raw_parts(from as *const u8, bytes) }.to_vec();
        sent.entry(rank).or_insert_with(ours);
        let result = (sent.len() == ranks).then(|| sent.values().cloned().collect::<Vec<_>>());
        let Some(result) = result.and_then(|all| combine(&all)) else { return false };
        unsafe { result.as_ptr().copy_to(to as *mut u8, result.len()) };
        true
    };
    comm.calls += 1;
    comm.deferred = Some(Box::new(move || {
        cuda::queue(stream, work);
        cuda::start(stream);
    }));
    IN_PROGRESS
}

fn sum_f32(all: &[Vec<u8>]) -> Option<Vec<u8>> {
    let value = |bytes: &[u8]| f32::from_ne_bytes(bytes[..4].try_into().unwrap());
    let sum = |at| all.iter().map(|bytes| value(&bytes[at..])).sum::<f32>().to_ne_bytes();
    let stalls = std::env::var_os("STAND_IN_STALL").is_some();
    (!stalls).then(|| (0..all[0].len()).step_by(4).flat_map(sum).collect())
}

succeed!(ncclGetUniqueId ncclCommFinalize ncclCommDestroy);

export! {
    fn ncclGetVersion(version: &mut i32) { *version = 22_800 }
    fn ncclCommInitRankConfig(comm: &mut *mut Comm, ranks: i32, _id: Id, rank: i32, config: &Config) {
        if config.magic != 0xcafe_beef || config.blocking != 0 {
            return INVALID_ARGUMENT;
        }
        let (rank, ranks) = (rank as usize, ranks as usize);
        *comm = Box::leak(Box::new(Comm { rank, ranks, calls: 0, deferred: None }));
        GROUP.lock().unwrap().joined += 1;
    }
    fn ncclCommGetAsyncError(comm: &mut Comm, state: &mut i32) {
        comm.deferred.take().into_iter().for_each(|launch| launch());
        let group = GROUP.lock().unwrap();
        assert!(!group.aborted.contains(&comm.rank), "the communicator has been freed");
        *state = match group.aborted.is_empty() {
            true if group.joined < comm.ranks => IN_PROGRESS,
            true => 0,
            false => REMOTE_ERROR,
        }
    }
    fn ncclCommAbort(comm: &Comm) { GROUP.lock().unwrap().aborted.push(comm.rank) }
    fn ncclAllGather(from: usize, to: usize, words: usize, _type: i32, comm: &mut Comm, on: Handle) {
        return collective(comm, (from, to, 8 * words), on, |all| Some(all.concat()))
    }
    fn ncclAllReduce(from: usize, to: usize, n: usize, _type: i32, _op: i32, comm: &mut Comm, on: Handle) {
        return collective(comm, (from, to, 4 * n), on, sum_f32)
    }
}

#[unsafe(no_mangle)]
extern "C" fn ncclGetErrorString(status: i32) -> *const c_char {
    if status == REMOTE_ERROR { c"remote process exited" } else { c"invalid argument" }.as_ptr()
}
