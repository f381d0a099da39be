//! Which earlier kernels the simulator takes to be running when a kernel loads before its wait.

use warpsmith::{Arch, Device, Error, Graph, Grid, Result, Tensor};
use warpsmith_check::backends::small_sim;
use warpsmith_device::{Global, grid, kernel};

#[repr(C)]
#[derive(Clone, Copy)]
struct Params {
    early: Global<f32>,
    out: Global<f32>,
}

#[kernel(threads = 1)]
fn increment_early(p: &Params) {
    grid::release_next();
    let value = p.early.load();
    grid::wait_for_previous();
    p.out.store(value + 1.0);
}

/// `x + 1`, by a kernel that reads `x` before it waits.
fn increment(x: &Tensor<f32>, out: &mut Tensor<f32>) -> Result<()> {
    let mut launch = x.device().launch();
    let params = Params { early: launch.read(x)?, out: launch.write(out)? };
    // SAFETY: the kernel touches one element of each. The simulator needs no PTX, and runs one
    // kernel at a time.
    unsafe { launch.run(&[], increment_early(), Grid::new(1).overlap_previous(), &params) }
}

fn zeros<const N: usize>(device: &Device) -> [Tensor<f32>; N] {
    [(); N].map(|()| Tensor::zeros(device, [1]).unwrap())
}

#[track_caller]
fn assert_races<T>(result: Result<T>) {
    let Err(Error::Simulator(fault)) = result else { panic!("no fault") };
    assert!(fault.detail.contains("increment_early may still be writing"), "{fault}");
}

#[test]
fn weights_may_be_loaded_early_and_results_may_not() -> Result<()> {
    let [weights, mut a, mut b, mut c] = zeros(&small_sim(Arch::Sm90a));
    increment(&weights, &mut a)?;
    increment(&weights, &mut b)?;
    assert_races(increment(&b, &mut c));
    assert_races(increment(&a, &mut c));
    Ok(())
}

#[test]
fn whatever_else_is_on_the_stream_ends_the_overlap() -> Result<()> {
    let device = small_sim(Arch::Sm90a);
    let [x, mut a, mut b] = zeros(&device);
    let between: [&dyn Fn() -> Result<()>; 5] = [
        &|| device.synchronize(),
        &|| device.record()?.synchronize(),
        &|| x.to_vec().map(drop),
        &|| Tensor::from_slice(&device, &[0.0f32], [1]).map(drop),
        &|| Tensor::<f32>::zeros(&device, [1]).map(drop),
    ];
    for step in between {
        increment(&x, &mut a)?;
        step()?;
        increment(&a, &mut b)?;
        assert_eq!(b.item()?, 2.0);
    }
    Ok(())
}

#[test]
fn other_streams_and_lower_tiers_do_not_overlap() -> Result<()> {
    let device = small_sim(Arch::Sm90a);
    let [x, mut a, mut b] = zeros(&device);
    increment(&x, &mut a)?;
    increment(&a.to_device(&device.new_stream()?)?, &mut b)?;
    assert_eq!(b.item()?, 2.0);

    let [x, mut a, mut b] = zeros(&small_sim(Arch::Sm80));
    increment(&x, &mut a)?;
    increment(&a, &mut b)?;
    assert_eq!(b.item()?, 2.0);
    Ok(())
}

#[test]
fn the_kernels_of_a_graph_overlap_each_other_and_no_others() -> Result<()> {
    let device = small_sim(Arch::Sm90a);
    let [x, mut a, mut b, mut c] = zeros(&device);
    increment(&x, &mut a)?;
    let mut graph = Graph::capture(&device, || increment(&a, &mut b))?;
    graph.replay()?;
    drop(graph);
    increment(&b, &mut c)?;
    assert_eq!(c.item()?, 3.0);

    assert_races(Graph::capture(&device, || {
        increment(&x, &mut a)?;
        increment(&a, &mut b)
    }));
    Ok(())
}
