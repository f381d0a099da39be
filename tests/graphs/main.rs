//! A replay leaves every tensor as calling the closure again would.

mod capture;
mod random;
mod state;
mod writes;

use warpsmith::{Device, Graph, Result, Tensor, Tensors};

fn vector(device: &Device, values: &[f32]) -> Result<Tensor<f32>> {
    Tensor::from_slice(device, values, [values.len()])
}

fn message<T>(result: Result<T>) -> String {
    result.err().expect("the call should be refused").to_string()
}

fn records(device: &Device) -> bool {
    device.info().arch.is_some()
}

fn replay<I: Tensors, O: Tensors>(graph: &mut Graph<I, O>, times: usize) -> Result<()> {
    (0..times).try_for_each(|_| graph.replay())
}
