//! Absurd shapes, axes and options give a result or an error from every operation: no panic, no
//! hang and no fault in the simulator.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use warpsmith::{
    Attention, Conv1d, ConvTranspose, Device, Error, Generator, Matmul, Norm, Result, Rope,
    Sampler, Tensor, all_reduce, bf16,
};

/// More elements than any address space has room for, and not yet an overflow.
const VAST: usize = 1 << 47;

/// Results up to this size are computed and read back.
const MODEST: usize = 1 << 14;

/// Tiny or hopeless. The sizes between are merely slow.
fn size() -> impl Strategy<Value = usize> {
    let hopeless = [VAST, VAST + 1, 1 << 58, isize::MAX as usize, 1 << 63, usize::MAX];
    prop_oneof![6 => 0..4usize, 1 => select(hopeless.to_vec())]
}

fn sizes() -> impl Strategy<Value = Vec<usize>> {
    prop_oneof![8 => prop::collection::vec(size(), 0..5), 1 => prop::collection::vec(size(), 7..11)]
}

fn axis() -> impl Strategy<Value = isize> {
    prop_oneof![8 => -3..3isize, 1 => select(vec![isize::MIN, -9, 8, isize::MAX])]
}

/// The arguments of one trial; each operation takes those that it needs.
#[derive(Clone, Debug)]
struct Arguments {
    shapes: [Vec<usize>; 2],
    strides: Vec<usize>,
    axes: Vec<isize>,
    axis: isize,
    numbers: [usize; 4],
}

fn arguments() -> impl Strategy<Value = Arguments> {
    let shapes = prop_oneof![
        [sizes(), sizes()],
        sizes().prop_map(|shape| [shape.clone(), shape]),
        [size(), size(), size(), size()].prop_map(|[b, m, k, n]| [vec![b, m, k], vec![k, n]]),
        [size(), size(), size(), size()].prop_map(|[b, c, l, k]| [vec![b, c, l], vec![c, c, k]]),
        [size(), size(), size(), size()]
            .prop_map(|[b, h, l, d]| [vec![b, h, l, d], vec![b, 1, h, d]]),
    ];
    let numbers = [(); 4].map(|()| prop_oneof![Just(1), size()]);
    (
        shapes,
        prop::collection::vec(size(), 10),
        prop::collection::vec(axis(), 0..4),
        axis(),
        numbers,
    )
        .prop_map(|(shapes, strides, axes, axis, numbers)| Arguments {
            shapes,
            strides,
            axes,
            axis,
            numbers,
        })
}

/// A view of a small storage: with these strides if they fit, else one element repeated.
fn view(device: &Device, shape: &[usize], strides: &[usize]) -> Result<Tensor<bf16>> {
    let storage = Tensor::<bf16>::randn(device, [64], 0)?;
    let strided = storage.as_strided(shape, &strides[..shape.len()], strides[9]);
    strided.or_else(|_| storage.select(0, 5)?.broadcast_to(shape))
}

/// Accepts a refusal, or a tensor that can be read.
#[track_caller]
fn survives<T: warpsmith::Element>(result: Result<Tensor<T>>) {
    match result {
        Ok(tensor) if tensor.len() <= MODEST => {
            assert_eq!(tensor.to_vec().unwrap().len(), tensor.len())
        }
        Ok(_) | Err(Error::Invalid { .. } | Error::OutOfMemory { .. }) => {}
        Err(error) => panic!("{error}"),
    }
}

fn try_everything(device: &Device, arguments: &Arguments) {
    let Arguments { shapes, strides, axes, axis, numbers: [a, b, c, d] } = arguments.clone();
    survives(Tensor::<f32>::zeros(device, &shapes[0]));
    survives(Tensor::<bf16>::randn(device, &shapes[0], 0));
    survives(Tensor::full(device, &shapes[0], 1i64));
    survives(Tensor::from_slice(device, &[1, 2], &shapes[0]));
    let (Ok(x), Ok(y)) = (view(device, &shapes[0], &strides), view(device, &shapes[1], &strides))
    else {
        return;
    };

    survives(x.reshape(&shapes[1]));
    survives(x.reshape(&axes));
    survives(x.permute(&axes));
    survives(x.transpose(axis, a as isize));
    survives(x.narrow(axis, a, b));
    survives(x.select(axis, a as isize));
    survives(x.squeeze(axis));
    survives(x.unsqueeze(axis));
    survives(x.broadcast_to(&shapes[1]));
    survives(x.contiguous());
    survives(x.to_device(&Device::cpu()));

    survives(x.exp());
    survives(x.cast::<i32>());
    survives(x.add(&y));
    survives(x.snake(&y, &y));
    survives(x.softmax(axis));
    survives(Norm::layer(&x).weight(&y).axis(axis).run());
    survives(Tensor::cat(&[&x, &y], axis));
    survives(x.pad(&[[a, b], [c, d]], bf16::ONE));
    survives(
        Tensor::from_slice(device, &[a as i64, b as i64], [2])
            .and_then(|at| x.index_select(axis, &at)),
    );

    survives(x.pad_reflect(&[[a, b], [c, d]]));
    survives(x.pad_replicate(&[[a, b]]));
    survives(x.flip(&axes));
    survives(x.repeat(&shapes[1]));
    survives(x.triu(a as isize));
    survives(x.flatten(axis, a as isize));
    survives(x.split(axis, [a, b]).map(|parts| parts[1].clone()));
    survives(x.chunk(axis, a).map(|parts| parts[0].clone()));
    survives(Tensor::stack(&[&x, &y], axis));
    survives(Tensor::<i64>::arange(device, a as i64, b as i64, c as i64));
    survives(x.lt(&y).and_then(|mask| mask.where_cond(&x, &y)));
    survives(x.cumsum(axis));
    survives(x.topk(a, axis).map(|(values, _)| values));
    survives(Norm::rms(&x).axis(axis).run_on_sum(&y).map(|(sum, _)| sum));
    if let Ok(zeros) =
        Tensor::<i32>::zeros(device, []).and_then(|zero| zero.broadcast_to(y.shape()))
    {
        let (mut target, table) = (x.clone(), Tensor::zeros(device, [3, 1]).unwrap());
        survives(x.gather(axis, &zeros));
        survives(target.index_add(axis, &zeros, &y).map(|()| target));
        survives(Rope::new(&x, &table, &table).positions(&zeros).run());
        survives(Attention::new(&x, &y, &y).window(a).run());
        survives(Attention::new(&x, &x, &x).block_table(&zeros).run());
    }

    let mut target = x.clone();
    survives(target.copy_from(&y).map(|()| target));
    let mut ranks = [x.clone(), y.clone()];
    survives(all_reduce(&mut ranks).map(|()| ranks[1].clone()));

    // These can make a small result of a vast input, which is right but takes for ever.
    if x.len() > MODEST || y.len() > MODEST {
        return;
    }
    assert!(x.to_string().ends_with(&device.to_string()));
    survives(x.sum(&axes));
    survives(x.max(&axes));
    survives(x.argmin(axis));
    survives(x.var(&axes, a));
    survives(x.isnan().and_then(|mask| mask.all(&axes)));
    survives(Sampler::new(&x).top_k(a).run(&mut Generator::new(device, 0).unwrap()));
    survives(x.matmul(&y));
    survives(Matmul::normed(&Norm::rms(&x).weight(&y), &x).run());
    survives(Matmul::new(&x, &y).bias(&y).residual(&x).run());
    survives(Conv1d::new(&x, &y).stride(a).padding(b).dilation(c).groups(d).run());
    survives(
        ConvTranspose::new(&x, &y)
            .stride(a)
            .padding(b)
            .dilation(c)
            .output_padding(d - d.min(1))
            .run(),
    );
}

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn every_operation_survives(device: &Device) {
    let cases = if device.info().kind == warpsmith::DeviceKind::Sim { 300 } else { 3000 };
    proptest!(seeded(cases), |(arguments in arguments())| try_everything(device, &arguments));
}

warpsmith_check::on_every_backend!(every_operation_survives);
