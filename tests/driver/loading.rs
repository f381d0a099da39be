//! Finding the real libraries behind a toolkit's stubs.

use warpsmith::{CommunicatorId, Device, Graph, Result, Tensor};

use crate::stand_in::Library::{Stub, Working};
use crate::{INSTALLED, assert_fails, in_child};

fn best_is_the_gpu() -> Result<()> {
    let device = Device::best()?;
    assert_eq!(device.info().name, "stand-in", "{:?}", device.fallback_reason());
    Ok(())
}

#[test]
fn a_stub_does_not_hide_the_driver() {
    in_child(&[(Stub, &["libcuda.so"]), INSTALLED], &[], best_is_the_gpu);
}

#[test]
fn nor_does_one_that_has_the_drivers_own_name() {
    in_child(&[(Stub, &["libcuda.so", "libcuda.so.1"]), INSTALLED], &[], best_is_the_gpu);
}

#[test]
fn a_driver_with_both_names_needs_no_temporary_file() {
    let driver = (Working, &["libcuda.so", "libcuda.so.1"][..]);
    in_child(&[driver], &[("TMPDIR", "missing")], best_is_the_gpu);
}

#[test]
fn a_stub_that_cannot_be_passed_by_is_named() {
    in_child(&[(Stub, &["libcuda.so"]), INSTALLED], &[], || {
        // SAFETY: the stub has no initialisers. cudarc keeps the first library that it finds.
        unsafe { warpsmith::cudarc::driver::sys::culib() };
        assert_fails(Device::cuda(0), "Stub/libcuda.so is a toolkit's stub");
        Ok(())
    });
}

#[test]
fn a_stub_alone_is_named() {
    in_child(&[(Stub, &["libcuda.so"])], &[], || {
        // The machine may have a real driver.
        if let Some(reason) = Device::best()?.fallback_reason().map(ToString::to_string) {
            let is_named = reason.contains("Stub/libcuda.so is a toolkit's stub");
            assert!(is_named || reason.starts_with("no GPU"), "{reason}");
        }
        Ok(())
    });
}

#[test]
fn a_stub_does_not_hide_nccl() {
    in_child(&[(Stub, &["libnccl.so.2"]), INSTALLED], &[], || CommunicatorId::new().map(drop));
}

/// The stand-in refuses a module that is not whole PTX.
#[test]
fn the_driver_is_given_a_shipped_kernel_as_text() {
    in_child(&[INSTALLED], &[], || Tensor::<f32>::zeros(&Device::cuda(0)?, [8])?.exp().map(drop));
}

/// Launches three kernels that are new, in a capture.
fn capture_new_kernels() -> Result<Option<String>> {
    let device = Device::cuda(0)?;
    let x = Tensor::<f32>::zeros(&device, [8, 8])?;
    let mut graph = Graph::capture(&device, || x.exp()?.cumsum(1)?.softmax(1))?;
    graph.replay()?;
    Ok(graph.fallback_reason().map(String::from))
}

#[test]
fn a_capture_compiles_its_new_kernels() {
    in_child(&[INSTALLED], &[], || capture_new_kernels().map(|reason| assert_eq!(reason, None)));
}

#[test]
fn a_kernel_that_the_driver_refuses_in_a_capture_is_named() {
    in_child(&[INSTALLED], &[("STAND_IN_REFUSES", "softmax")], || {
        assert_fails(capture_new_kernels(), "softmax");
        Ok(())
    });
}
