//! The stand-in driver reads host memory only when the stream is waited for.

use warpsmith::{Device, Result, Tensor};

use crate::{INSTALLED, in_child};

/// Uploads tensors of these lengths from one buffer, which it overwrites after each.
fn assert_arrive(device: &Device, lengths: impl Iterator<Item = usize>) -> Result<()> {
    let mut data = vec![0; 1 << 20];
    let mut tensors = Vec::new();
    for (number, len) in (1..).zip(lengths) {
        data[..len].fill(number);
        tensors.push(Tensor::<i32>::from_slice(device, &data[..len], [len])?);
    }
    data.fill(0);
    for (number, tensor) in (1..).zip(tensors) {
        assert!(tensor.to_vec()?.iter().all(|&value| value == number), "upload {number} changed");
    }
    Ok(())
}

#[test]
fn the_data_may_change_once_an_upload_returns() {
    in_child(&[INSTALLED], &[], || {
        assert_arrive(&Device::cuda(0)?, [1, 1000, 1 << 20, 3].into_iter())
    });
}

#[test]
fn uploads_in_flight_do_not_overwrite_each_other() {
    in_child(&[INSTALLED], &[], || {
        let (busy, idle) = (Device::cuda(0)?, Device::cuda(0)?);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..4 {
            let waiting = Tensor::from_slice(&idle, &[7i32; 50_000], [50_000])?;
            assert_arrive(&busy, (0..60).map(|_| random.usize(1..100_000)))?;
            assert_eq!(waiting.to_vec()?, [7; 50_000]);
        }
        Ok(())
    });
}

#[test]
fn small_uploads_do_not_wait_for_the_stream() {
    in_child(&[INSTALLED], &[], || {
        let device = Device::cuda(0)?;
        let mut tensor = Tensor::<f32>::zeros(&device, [10_000])?;
        // Many times the staging memory, with the stream always a step behind the host.
        let mut earlier = device.record()?;
        for _ in 0..500 {
            tensor.upload(&[1.0; 10_000])?;
            assert!(!earlier.is_complete()?);
            std::mem::replace(&mut earlier, device.record()?).synchronize()?;
        }
        Ok(())
    });
}
