//! No rank waits for ever. The ranks are threads here.

use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use warpsmith::{Communicator, CommunicatorId, Device, Error, Result, Tensor, f16};

use crate::{INSTALLED, assert_fails, in_child};

const BRIEFLY: Duration = Duration::from_millis(50);

fn on_two_ranks(body: impl Fn(&Device, &mut Communicator) -> Result<()> + Sync) -> Result<()> {
    let id = CommunicatorId::new()?;
    let run = |rank| {
        let device = Device::cuda(0)?;
        body(&device, &mut Communicator::join(&device, &id, rank, 2)?)
    };
    thread::scope(|scope| {
        let other = scope.spawn(|| run(1));
        run(0).and(other.join().unwrap())
    })
}

fn assert_sums(device: &Device, group: &mut Communicator) -> Result<()> {
    let mut tensor = Tensor::from_slice(device, &[1.0, group.rank() as f32], [2])?;
    group.all_reduce(&mut tensor)?;
    assert_eq!(tensor.to_vec()?, [2.0, 1.0]);
    Ok(())
}

fn sum_zeros(device: &Device, group: &mut Communicator, len: usize) -> Result<()> {
    group.all_reduce(&mut Tensor::<f32>::zeros(device, [len])?)
}

#[test]
fn unequal_shapes_fail_on_every_rank_and_the_group_goes_on() {
    in_child(&[INSTALLED], &[], || {
        on_two_ranks(|device, group| {
            assert_fails(sum_zeros(device, group, 1 + group.rank()), "rank 1 has f32 [2]");
            assert_sums(device, group)
        })
    });
}

#[test]
fn a_rank_that_runs_out_of_memory_tells_the_others() {
    in_child(&[INSTALLED], &[], || {
        let allocated = Barrier::new(2);
        on_two_ranks(|device, group| {
            // Both fit the GPU, and a third does not: the copy that a shared tensor needs.
            let mut tensor = Tensor::<f32>::zeros(device, [6 << 20])?;
            let _sharer = (group.rank() == 1).then(|| tensor.clone());
            allocated.wait();
            match (group.rank(), group.all_reduce(&mut tensor)) {
                (0, result) => assert_fails(result, "rank 1 cannot take part: out of memory"),
                (_, result) => assert!(matches!(result, Err(Error::OutOfMemory { .. }))),
            }
            assert_sums(device, group)
        })
    });
}

#[test]
fn so_does_one_with_no_room_to_widen_its_tensor() {
    in_child(&[INSTALLED], &[], || {
        let allocated = Barrier::new(2);
        on_two_ranks(|device, group| {
            // Only one rank finds room for its f32.
            let mut tensor = Tensor::<f16>::zeros(device, [7 << 20])?;
            allocated.wait();
            assert_fails(group.all_reduce(&mut tensor), "out of memory");
            assert_sums(device, group)
        })
    });
}

#[test]
fn joining_times_out() {
    in_child(&[INSTALLED], &[], || {
        let (device, id) = (Device::cuda(0)?, CommunicatorId::new()?);
        let alone = Communicator::join_with_timeout(&device, &id, 0, 2, BRIEFLY);
        assert_fails(alone, "the other ranks did not answer within 50ms");
        Ok(())
    });
}

#[test]
fn a_silent_rank_times_out_and_then_learns_of_the_abort() {
    in_child(&[INSTALLED], &[], || {
        let step = Barrier::new(2);
        on_two_ranks(|device, group| {
            step.wait();
            if group.rank() == 0 {
                group.set_timeout(BRIEFLY);
                assert_fails(sum_zeros(device, group, 4), "did not answer within 50ms");
                step.wait();
            } else {
                step.wait();
                assert_fails(sum_zeros(device, group, 4), "remote process exited");
            }
            assert_fails(sum_zeros(device, group, 4), "the communicator was aborted");
            Ok(())
        })
    });
}

#[test]
fn a_sum_that_never_ends_fails_and_frees_the_stream() {
    in_child(&[INSTALLED], &[("STAND_IN_STALL", "1")], || {
        on_two_ranks(|device, group| {
            // The other rank has to find out from NCCL.
            if group.rank() == 0 {
                group.set_timeout(Duration::from_secs(2));
            }
            assert_fails(sum_zeros(device, group, 4), "ncclAllReduce failed");
            device.synchronize()
        })
    });
}
