//! Measures and strains the runtime on a GPU: the cost of a call, many threads on shared streams,
//! running out of memory, and all-reduce. Exits with an error if a result is wrong.
//!
//! `cargo run --release --example stress -- [OPERATIONS]`

use std::error::Error;
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use warpsmith::{Device, Graph, Tensor, all_reduce, bf16};

type Result<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;
type Operation = fn(&Tensor<f32>) -> warpsmith::Result<Tensor<f32>>;

const THREADS: usize = 8;
const STREAMS: usize = 4;
const MIB: f64 = (1 << 20) as f64;

fn main() -> Result {
    let operations = std::env::args().nth(1).map_or(Ok(1_000_000), |count| count.parse())?;
    let device = Device::cuda(0)?;
    println!("{}", device.info().name);
    time_calls(&device)?;
    share_streams(&device, operations)?;
    exhaust_memory(&device)?;
    reduce_four_ranks(&device)
}

fn time_calls(device: &Device) -> Result {
    /// Fewer than the driver's queue holds, so that the host never waits for the GPU.
    const CALLS: usize = 500;
    let operations: [(&str, Operation); _] = [
        ("exp", |x| x.exp()),
        ("add", |x| x.add(x)),
        ("sum", |x| x.sum([1])),
        ("softmax", |x| x.softmax(-1)),
        ("matmul", |x| x.matmul(x)),
    ];
    let x = Tensor::<f32>::randn(device, [32, 32], 1)?;
    let per_call = |work: &mut dyn FnMut() -> warpsmith::Result<()>| -> Result<f64> {
        let mut seconds = Vec::new();
        for _ in 0..21 {
            device.synchronize()?;
            let start = Instant::now();
            work()?;
            seconds.push(start.elapsed().as_secs_f64());
        }
        seconds.sort_by(f64::total_cmp);
        Ok(seconds[seconds.len() / 2] * 1e6 / CALLS as f64)
    };

    println!(
        "microseconds per call on f32 [32, 32]:  eager (host)  graph (host)  graph (until done)"
    );
    for (name, operation) in operations {
        let mut calls = || (0..CALLS).try_for_each(|_| operation(&x).map(drop));
        let eager = per_call(&mut calls)?;
        let mut graph = Graph::capture(device, calls)?;
        let queued = per_call(&mut || graph.replay())?;
        let done = per_call(&mut || graph.replay().and_then(|()| device.synchronize()))?;
        println!("  {name:<37} {eager:12.2} {queued:13.3} {done:19.2}");
    }
    Ok(())
}

/// Threads take tensors from a shared shelf, work on them on any stream, and put the results back.
/// Each tensor is a ramp plus a known number, and most are dropped with work still pending.
fn share_streams(device: &Device, operations: usize) -> Result {
    const ROUNDS: usize = 10;
    let streams =
        (0..STREAMS).map(|_| device.new_stream()).collect::<warpsmith::Result<Vec<_>>>()?;
    let mut shelf = Vec::new();
    for side in [4, 8, 16, 31, 64, 100, 256, 700].repeat(2) {
        shelf.push(Mutex::new((
            Tensor::from_slice(device, &ramp(side * side, 0.0), [side, side])?,
            0.0,
        )));
    }

    let start = Instant::now();
    let (mut done, mut reserved) = (0, Vec::new());
    for round in 0..ROUNDS {
        thread::scope(|scope| {
            let (streams, shelf) = (&streams, &shelf);
            let quota = operations.div_ceil(ROUNDS * THREADS);
            let spawn = |thread| {
                scope.spawn(move || churn(streams, shelf, round * THREADS + thread, quota))
            };
            for worker in (0..THREADS).map(spawn).collect::<Vec<_>>() {
                done += worker.join().map_err(|_| "a thread panicked")??;
            }
            Result::Ok(())
        })?;
        for slot in &shelf {
            let (tensor, base) = &*slot.lock().map_err(|_| "a thread panicked")?;
            expect_ramp(tensor, *base)?;
        }
        reserved.push(device.memory_stats().reserved_bytes as f64 / MIB);
    }
    let seconds = start.elapsed().as_secs_f64();
    println!(
        "{done} operations from {THREADS} threads on {STREAMS} streams are right ({seconds:.1} s)"
    );
    println!("  MiB reserved after each tenth: {reserved:.0?}");
    println!("  MiB in use at the end: {:.1}", device.memory_stats().used_bytes as f64 / MIB);
    Ok(())
}

/// Runs at least `quota` operations, and says how many.
fn churn(
    streams: &[Device],
    shelf: &[Mutex<(Tensor<f32>, f32)>],
    seed: usize,
    quota: usize,
) -> Result<usize> {
    let mut random = fastrand::Rng::with_seed(seed as u64);
    let mut done = 0;
    while done < quota {
        let slot = &shelf[random.usize(..shelf.len())];
        let (x, base) = slot.lock().map_err(|_| "a thread panicked")?.clone();
        let mut x = x.to_device(&streams[random.usize(..STREAMS)])?;
        let step = if base > 100.0 { -1.0 } else { 1.0 };
        done += match random.u32(..6) {
            0 => {
                x = x.scale(2.0)?.to_device(&streams[random.usize(..STREAMS)])?.sub(&x)?;
                2
            }
            1 => {
                x = x.t()?.contiguous()?.neg()?.t()?.abs()?;
                3
            }
            2 => {
                x = x.cast::<warpsmith::f16>()?.cast()?;
                2
            }
            3 => {
                let side = x.shape()[0];
                x = x.broadcast_to([2, side, side])?.mean([0])?;
                1
            }
            4 => {
                let one = Tensor::full(x.device(), [1, 1], 1.0)?;
                x = x.reshape([-1, 1])?.matmul(&one)?.reshape(x.shape())?;
                2
            }
            _ => {
                let half = x.shape()[0] / 2;
                let top = x.narrow(0, 0, half)?.relu()?;
                x.narrow_mut(0, 0, half)?.copy_from(&top)?;
                2
            }
        };
        x = (x + step)?;
        done += 1;
        if random.u32(..500) == 0 {
            expect_ramp(&x, base + step)?;
        }
        *slot.lock().map_err(|_| "a thread panicked")? = (x, base + step);
    }
    Ok(done)
}

/// Small whole numbers, which f16 holds exactly.
fn ramp(len: usize, base: f32) -> Vec<f32> {
    (0..len).map(|i| (i % 1009) as f32 + base).collect()
}

fn expect_ramp(tensor: &Tensor<f32>, base: f32) -> Result {
    let is_right = tensor.to_vec()? == ramp(tensor.len(), base);
    is_right.then_some(()).ok_or_else(|| format!("{tensor:?} is wrong").into())
}

fn exhaust_memory(device: &Device) -> Result {
    const BLOCK: usize = 1 << 29;
    let mut hoard = Vec::new();
    let error = loop {
        match Tensor::full(device, [BLOCK], 1.0f32) {
            Ok(tensor) => hoard.push(tensor),
            Err(error @ warpsmith::Error::OutOfMemory { .. }) => break error,
            Err(error) => return Err(error.into()),
        }
    };
    println!("after {} tensors of 2 GiB: {error}", hoard.len());

    // The blocks are now cached by one stream, and another wants them as a single piece.
    let len = hoard.len() * BLOCK / 2;
    drop(hoard);
    let large = Tensor::full(&device.new_stream()?, [len], 3.0f32)?;
    if large.select(0, -1)?.sqr()?.item()? != 9.0 {
        return Err("the result after running out of memory is wrong".into());
    }
    println!("  then a tensor of {:.0} MiB works", (len * 4) as f64 / MIB);
    Ok(())
}

fn reduce_four_ranks(device: &Device) -> Result {
    const LEN: usize = 10_000_019;
    let rank = |seed| Tensor::<bf16>::randn(&device.new_stream()?, [LEN], seed);
    let mut ranks = (0..4).map(rank).collect::<warpsmith::Result<Vec<_>>>()?;
    let mut sums = vec![0.0f32; LEN];
    for rank in &ranks {
        sums.iter_mut().zip(rank.to_vec()?).for_each(|(sum, value)| *sum += value.to_f32());
    }
    all_reduce(&mut ranks)?;
    for rank in &ranks {
        if !rank.to_vec()?.into_iter().eq(sums.iter().map(|&sum| bf16::from_f32(sum))) {
            return Err("the all-reduce is wrong".into());
        }
    }
    println!("all-reduce of {LEN} bf16 over 4 streams is right on every rank");
    Ok(())
}
