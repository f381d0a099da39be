//! Starts one process per rank on this machine, and sums a tensor across them with NCCL.
//!
//! `cargo run --example nccl -- [RANKS]`. With fewer GPUs than ranks, they share.

use std::error::Error;
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, io};

use warpsmith::{Communicator, CommunicatorId, Device, Float, Tensor, bf16, f16};

type Result<T = (), E = Box<dyn Error>> = std::result::Result<T, E>;

fn main() -> Result {
    let numbers = env::args().skip(1).map(|arg| arg.parse()).collect::<Result<Vec<usize>, _>>()?;
    match numbers[..] {
        [] => start_ranks(2),
        [ranks] => start_ranks(ranks),
        [ranks, rank] => run_rank(rank, ranks),
        _ => Err("usage: nccl [RANKS]".into()),
    }
}

fn start_ranks(ranks: usize) -> Result {
    // SAFETY: no other thread runs yet. The ranks inherit these, and talk over loopback only.
    unsafe {
        env::set_var("NCCL_SOCKET_IFNAME", "lo");
        env::set_var("NCCL_IB_DISABLE", "1");
    }
    let gpus = Device::cuda_count()?;
    let id = CommunicatorId::new()?;
    let mut children = Vec::new();
    for rank in 0..ranks {
        let mut command = Command::new(env::current_exe()?);
        command.args([ranks.to_string(), rank.to_string()]).stdin(Stdio::piped());
        if gpus < ranks {
            // NCCL refuses two ranks on one GPU unless it takes them for different machines.
            command.env("NCCL_HOSTID", format!("rank-{rank}"));
        }
        let mut child = command.spawn()?;
        child.stdin.take().ok_or("the rank has no input")?.write_all(id.as_bytes())?;
        children.push(child);
    }
    let statuses = children.iter_mut().map(|child| child.wait()).collect::<io::Result<Vec<_>>>()?;
    match statuses.iter().position(|status| !status.success()) {
        Some(rank) => Err(format!("rank {rank} failed").into()),
        None => Ok(()),
    }
}

fn run_rank(rank: usize, ranks: usize) -> Result {
    let mut id = Vec::new();
    io::stdin().read_to_end(&mut id)?;
    let device = Device::cuda(rank % Device::cuda_count()?.max(1))?;
    let mut group = Communicator::join(&device, &CommunicatorId::from_bytes(&id)?, rank, ranks)?;

    sum_and_check::<f32>(&device, &mut group)?;
    sum_and_check::<f16>(&device, &mut group)?;
    sum_and_check::<bf16>(&device, &mut group)?;

    let mut ones = Tensor::full(&device, [3], bf16::ONE)?;
    group.all_reduce_narrow(&mut ones)?;
    assert_eq!(ones.to_vec()?, [bf16::from_f32(ranks as f32); 3]);

    if let Err(error) = group.all_reduce(&mut Tensor::<f32>::zeros(&device, [rank + 1])?) {
        println!("rank {rank}: as it should, a call with unequal shapes failed: {error}");
    }

    // The other ranks leave, and the first does not wait for them for ever.
    if rank == 0 && ranks > 1 {
        group.set_timeout(Duration::from_secs(2));
        let error = group.all_reduce(&mut ones).err().ok_or("a sum without the others ended")?;
        println!("rank 0: as it should, a call that no other rank made failed: {error}");
        device.synchronize()?;
    }
    Ok(())
}

/// Each rank sends a transposed view of multiples of 1/4, whose sums f32 holds exactly.
fn sum_and_check<T: Float>(device: &Device, group: &mut Communicator) -> Result {
    const SHAPE: [usize; 2] = [1000, 1003];
    let value = |rank: usize, i: usize| ((i * 7 + rank * 13) % 251) as f32 / 4.0;
    let indices = 0..SHAPE[0] * SHAPE[1];

    let ours: Vec<_> = indices.clone().map(|i| T::from_f32(value(group.rank(), i))).collect();
    let mut tensor = Tensor::from_slice(device, &ours, SHAPE)?.t()?;
    group.all_reduce(&mut tensor)?;

    let expected =
        indices.map(|i| T::from_f32((0..group.ranks()).map(|rank| value(rank, i)).sum()));
    if !tensor.t()?.to_vec()?.into_iter().eq(expected) {
        return Err(format!("the {} sum is wrong", T::DTYPE).into());
    }
    println!(
        "rank {} of {} on {device}: the {} sum is right",
        group.rank(),
        group.ranks(),
        T::DTYPE
    );
    Ok(())
}
