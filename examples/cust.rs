//! Runs warpsmith on a program's own `cust` stream and buffers, without copying them.
//!
//! `cargo run --features cust --example cust`

use std::error::Error;
use std::sync::Arc;

use warpsmith::cust::memory::DeviceBuffer;
use warpsmith::cust::stream::{Stream, StreamFlags};
use warpsmith::{Device, Tensor, bf16, cust};

fn main() -> Result<(), Box<dyn Error>> {
    let _context = cust::quick_init()?;
    let stream = Arc::new(Stream::new(StreamFlags::NON_BLOCKING, None)?);
    let input = DeviceBuffer::from_slice(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?;
    let output = DeviceBuffer::from_slice(&[0u16; 6])?;
    let address = output.as_device_ptr().as_raw();

    let device = Device::from_cust(&stream)?;
    let x = Tensor::<f32>::from_cust(&device, input)?.reshape([2, 3])?;
    let mut y = Tensor::<bf16>::from_cust(&device, output)?.reshape([3, 2])?;
    y.copy_from(&x.sqr()?.t()?.cast()?)?;

    let output = y.into_cust().map_err(|y| format!("{y:?} is still shared"))?;
    assert_eq!(output.as_device_ptr().as_raw(), address, "the buffer is the caller's own");
    let squares: Vec<_> = output.as_host_vec()?.into_iter().map(bf16::from_bits).collect();
    assert_eq!(squares, [1.0, 16.0, 4.0, 25.0, 9.0, 36.0].map(bf16::from_f32));
    println!("transposed squares, in cust's buffer: {squares:?}");
    Ok(())
}
