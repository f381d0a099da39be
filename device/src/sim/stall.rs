//! Explains why no thread of a cluster can run.

use std::fmt::Write;

use super::fault::{Checked, FaultKind, violation};
use super::state::{Cluster, Status, Thread};

/// Called when nothing is left to run: that is the end only if no thread is waiting.
pub(super) fn require_all_exited(cluster: &mut Cluster<'_>) -> Checked {
    let first = |wanted: fn(Status) -> bool| cluster.threads.iter().position(|t| wanted(t.status));
    let Some(waiting) = first(|status| status != Status::Exited) else {
        return Ok(());
    };
    // Whoever waits at a barrier may only be held up by a thread that waits at an mbarrier.
    let (kind, culprit) = match first(|status| matches!(status, Status::Mbarrier { .. })) {
        Some(thread) => (FaultKind::Deadlock, thread),
        None if is_circular(cluster) => (FaultKind::Deadlock, waiting),
        None => (FaultKind::Divergence, waiting),
    };
    cluster.current = culprit;
    Err(violation(kind, format_args!("no thread can go on{}", census(cluster))))
}

/// Whether every thread waits at some barrier, so that none has left or strayed from its warp.
fn is_circular(cluster: &Cluster<'_>) -> bool {
    let size = cluster.launch.kernel.bounds.threads;
    let mut threads = cluster.threads.iter().filter(|thread| thread.index < size);
    threads.all(|thread| matches!(thread.status, Status::Barrier(_) | Status::ClusterBarrier))
}

/// One line for each run of threads in the same state.
fn census(cluster: &Cluster<'_>) -> String {
    const LINES: usize = 24;
    let alike = |a: &Thread, b: &Thread| {
        a.rank == b.rank && a.status == b.status && (a.status == Status::Exited || a.site == b.site)
    };
    let mut text = String::new();
    for run in cluster.threads.chunk_by(alike).take(LINES) {
        let Thread { rank, index, status, site, .. } = run[0];
        let block = &cluster.blocks[rank as usize];
        let state = match status {
            Status::Ready | Status::Exited => "exited".into(),
            Status::Collective(name) => format!("at {site}, for the other threads of a {name}"),
            Status::Barrier(id) => format!("at {site}, for barrier {id}"),
            Status::ClusterBarrier => format!("at {site}, for the cluster barrier"),
            Status::Mbarrier { address, parity } => {
                format!("at {site}, for parity {parity} of {}", block.describe_mbarrier(address))
            }
        };
        let last = index as usize + run.len() - 1;
        let _ = write!(text, "\n  block {:?}, threads {index}..={last}: {state}", block.position);
    }
    text
}
