//! Streams, threads, memory, all-reduce, other crates' buffers, and faults.

use std::thread;

use warpsmith::cudarc::driver::CudaContext;
use warpsmith::{
    Arch, Communicator, CommunicatorId, Device, DeviceKind, Error, Event, Graph, Launch,
    PinnedBuffer, Result, Tensor, TensorMut, Unavailable, all_reduce, bf16,
};
use warpsmith_check::backends::cuda;

warpsmith_check::on_every_backend!(
    threads_share_tensors_across_streams,
    tensors_outlive_their_device,
    events_are_ordered,
    all_reduce_rounds_once_in_rank_order,
    all_reduce_takes_views_and_refuses_unequal_shapes,
    impossible_sizes_leave_the_device_usable,
    devices_do_not_mix,
);

const _: () = {
    const fn crosses_threads<T: Send + Sync>() {}
    crosses_threads::<(Device, Tensor<f32>, TensorMut<f32>, Event, Error, Launch)>();
    crosses_threads::<(Graph<Tensor<f32>, Tensor<f32>>, PinnedBuffer<f32>, Communicator)>();
};

fn vector(device: &Device, values: &[f32]) -> Result<Tensor<f32>> {
    Tensor::from_slice(device, values, [values.len()])
}

fn message<T>(result: Result<T>) -> String {
    result.err().expect("the call should be refused").to_string()
}

#[test]
fn the_best_device_is_a_gpu_or_says_why_not() -> Result<()> {
    let device = Device::best()?;
    match device.fallback_reason() {
        None => assert_eq!(device.info().kind, DeviceKind::Cuda),
        Some(reason) => {
            assert_eq!(device.info().kind, DeviceKind::Cpu);
            assert_eq!(reason.to_string(), message(Device::cuda(0)));
        }
    }
    let missing = Device::cuda(usize::MAX).unwrap_err();
    assert!(matches!(missing, Error::Unavailable(_)), "{missing}");
    if Device::cuda_count().is_ok() {
        assert!(matches!(missing, Error::Unavailable(Unavailable::NoGpu { .. })), "{missing}");
    }
    Ok(())
}

fn threads_share_tensors_across_streams(device: &Device) -> Result<()> {
    let shared = Tensor::full(device, [300], 2.0f32)?;
    let work = |step: f32| -> Result<Tensor<f32>> {
        let mut x = shared.clone();
        for _ in 0..5 {
            x = (x.to_device(&device.new_stream()?)? + step)?;
        }
        Ok(x)
    };
    thread::scope(|scope| {
        for (step, worker) in [1.0, 2.0, 3.0].map(|step| (step, scope.spawn(move || work(step)))) {
            assert_eq!(worker.join().unwrap()?.sub(&shared)?.to_vec()?, [5.0 * step; 300]);
        }
        Ok(())
    })
}

fn tensors_outlive_their_device(device: &Device) -> Result<()> {
    let x = vector(&device.new_stream()?, &[3.0])?;
    assert_eq!(thread::spawn(move || x.sqr()?.item()).join().unwrap()?, 9.0);
    Ok(())
}

fn events_are_ordered(device: &Device) -> Result<()> {
    let other = device.new_stream()?;
    let start = device.record()?;
    Tensor::full(device, [1 << 20], 1.0f32)?;
    other.wait(&device.record()?)?;
    let end = other.record()?;
    assert!(!end.elapsed_since(&start)?.is_zero());
    assert!(start.elapsed_since(&end)?.is_zero());
    assert!(start.is_complete()? && end.is_complete()?);
    Ok(())
}

fn all_reduce_rounds_once_in_rank_order(device: &Device) -> Result<()> {
    let devices = [device.clone(), Device::cpu(), device.new_stream()?, Device::sim(Arch::Sm80)];
    // Column 0 is lost to rounding in bf16 partial sums, and column 1 depends on the order.
    let rows = [[256.0, 1e30], [1.0, 1.0], [1.0, -1e30], [0.0, 5.0]];
    let rank = |(device, row): (&Device, [f32; 2])| {
        Tensor::from_slice(device, &row.map(bf16::from_f32).repeat(301), [301, 2])
    };
    let mut ranks = devices.iter().zip(rows).map(rank).collect::<Result<Vec<_>>>()?;
    all_reduce(&mut ranks)?;
    for (rank, device) in ranks.iter().zip(&devices) {
        assert!(rank.device().shares_memory_with(device));
        assert_eq!(rank.to_vec()?, [258.0, 5.0].map(bf16::from_f32).repeat(301));
    }
    Ok(())
}

fn all_reduce_takes_views_and_refuses_unequal_shapes(device: &Device) -> Result<()> {
    let x = vector(device, &[1.0, 2.0, 3.0, 4.0])?.reshape([2, 2])?;
    let owned_view = x.scale(10.0)?.t()?;
    let mut ranks = [x.clone(), owned_view, vector(device, &[100.0])?.broadcast_to([2, 2])?];
    all_reduce(&mut ranks)?;
    for rank in &ranks {
        assert_eq!(rank.to_vec()?, [111.0, 132.0, 123.0, 144.0]);
    }
    assert_eq!(x.to_vec()?, [1.0, 2.0, 3.0, 4.0]);

    let refusal = message(all_reduce(&mut [x.clone(), x.reshape([4])?]));
    assert_eq!(refusal, "all_reduce: rank 1 has shape [4], and rank 0 has [2, 2]");
    all_reduce::<f32>(&mut [])?;
    all_reduce(&mut [x.narrow(0, 0, 0)?, x.narrow(0, 2, 0)?])
}

#[test]
fn a_communicator_refuses_bad_arguments() -> Result<()> {
    assert_eq!(
        message(CommunicatorId::from_bytes(&[0; 5])),
        "CommunicatorId: an id has 128 bytes, and this has 5"
    );
    let (cpu, id) = (Device::cpu(), CommunicatorId::from_bytes(&[0; 128])?);
    assert_eq!(message(Communicator::join(&cpu, &id, 2, 2)), "join: there is no rank 2 of 2");
    assert_eq!(
        message(Communicator::join(&cpu, &id, 0, 2)),
        "join: NCCL needs a real GPU, not cpu"
    );
    Ok(())
}

fn impossible_sizes_leave_the_device_usable(device: &Device) -> Result<()> {
    let x = vector(device, &[2.0])?;
    let endless = x.broadcast_to([1 << 56])?;
    for result in
        [Tensor::zeros(device, [1 << 56]), Tensor::randn(device, [1 << 56], 0), endless.exp()]
    {
        assert!(matches!(result, Err(Error::OutOfMemory { .. })), "{result:?}");
    }
    assert!(matches!(endless.to_vec(), Err(Error::OutOfMemory { .. })));
    assert!(message(Tensor::<f32>::zeros(device, [1 << 32, 1 << 32])).contains("overflows"));
    assert!(message(Tensor::<f32>::zeros(device, [1; 9])).contains("rank 9"));
    assert_eq!(x.sqr()?.item()?, 4.0);
    Ok(())
}

fn devices_do_not_mix(device: &Device) -> Result<()> {
    let (ours, theirs) = (vector(device, &[1.0])?, vector(&Device::sim(Arch::Sm75), &[1.0])?);
    let refusal = message(ours.add(&theirs));
    assert!(refusal.starts_with("add: the tensors are on different devices"), "{refusal}");
    assert_eq!(ours.add(&theirs.to_device(device)?)?.item()?, 2.0);
    Ok(())
}

#[test]
fn statistics_follow_the_tensors() -> Result<()> {
    let device = Device::sim(Arch::Sm80);
    let view = Tensor::<f32>::zeros(&device.new_stream()?, [256])?.narrow(0, 0, 1)?;
    assert_eq!(device.memory_stats().used_bytes, 1024);
    drop(view);
    let stats = device.memory_stats();
    assert_eq!((stats.used_bytes, stats.peak_used_bytes, stats.reserved_bytes), (0, 1024, 0));
    Ok(())
}

type AnyResult<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// The first GPU in a context of its own: its statistics are the test's, and to the library it is
/// a second GPU.
fn separate_context() -> AnyResult<Device> {
    cuda();
    Ok(Device::from_cudarc(&CudaContext::new_non_primary(0, 0)?.new_stream()?)?)
}

/// Ones, behind a few milliseconds of queued work.
fn slow_ones(device: &Device) -> Result<Tensor<f32>> {
    (0..64).try_fold(Tensor::full(device, [1 << 25], -63.0f32)?, |x, _| x + 1.0)
}

warpsmith_check::gpu_test! {
    fn the_pool_reuses_and_gives_back() -> AnyResult {
        let device = separate_context()?;
        let mut x = Tensor::<f32>::zeros(&device, [1 << 20])?;
        for _ in 0..100 {
            x = (x + 1.0)?;
        }
        assert!(device.memory_stats().system_allocations <= 2);

        let graph = Graph::capture(&device, || (0..100).try_fold(x.clone(), |x, _| x.neg()))?;
        assert!(device.memory_stats().peak_used_bytes <= 3 * (4 << 20));
        assert_eq!(graph.outputs()?.select(0, -1)?.item()?, 100.0);

        drop(graph);
        drop(x);
        device.trim_memory()?;
        assert_eq!(device.memory_stats().reserved_bytes, 0);
        Ok(())
    }

    fn a_block_is_not_reused_while_another_stream_reads_it() -> Result<()> {
        let (home, busy) = (cuda(), cuda());
        let ones = slow_ones(&busy)?;
        let x = Tensor::full(&home, [1 << 25], 5.0f32)?;
        let sum = ones.add(&x)?;
        drop(x);
        let _reuser = Tensor::full(&home, [1 << 25], f32::NAN)?;
        assert_eq!(sum.to_device(&home)?.select(0, -1)?.item()?, 6.0);
        Ok(())
    }

    fn all_reduce_crosses_contexts() -> AnyResult {
        let mut ranks = [slow_ones(&cuda())?, slow_ones(&separate_context()?)?];
        assert!(message(ranks[0].add(&ranks[1])).contains("different devices"));
        all_reduce(&mut ranks)?;
        for rank in &ranks {
            assert!(rank.to_vec()?.iter().all(|&sum| sum == 2.0));
        }
        Ok(())
    }

    fn cudarc_slices_come_back_with_our_work_done() -> AnyResult {
        let device = cuda();
        // `new_stream` would synchronise the context, which CUDA forbids while other tests capture.
        let stream = CudaContext::new(0)?.default_stream().fork()?;
        let mut x = Tensor::from_cudarc(&device, stream.alloc_zeros::<f32>(1 << 25)?)?;
        x.copy_from(&slow_ones(&device)?)?;

        let view = x.narrow(0, 0, 1)?;
        let x = x.into_cudarc().expect_err("a view shares the slice");
        drop(view);
        let slice = x.into_cudarc().expect("nothing else holds the slice");
        assert!(stream.clone_dtoh(&slice)?.iter().all(|&value| value == 1.0));

        assert!(vector(&device, &[1.0])?.into_cudarc().is_err());
        assert!(message(Tensor::from_cudarc(&Device::cpu(), slice)).contains("on cpu"));
        Ok(())
    }
}
