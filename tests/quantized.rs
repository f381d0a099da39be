//! Quantised weights: random calls, and what the reference cannot see.

use warpsmith::DType::{F32, U8};
use warpsmith::{
    Activation, Device, DeviceKind, Graph, Matmul, QuantType, QuantizedTensor, Result, Tensor,
    bf16, f16,
};
use warpsmith_check::matrix::quantized::{cases, dequantize, product, random_blocks};
use warpsmith_check::{BLOCK_FORMATS, BlockFormat, Case, Draw, FLOATS, on_every_backend};

on_every_backend!(
    any_bytes_convert_exactly,
    random_products_match_the_reference,
    an_offset_that_cancels_its_codes_costs_no_accuracy,
    empty_calls_work,
    destinations_and_views_of_the_weights_work,
    joined_weights_multiply_as_their_parts_do,
    deep_products_start_at_any_row_of_the_weights,
    a_gate_may_be_of_another_kind,
    a_graph_looks_up_rows_and_multiplies,
    bad_calls_name_their_cause,
);

fn weights(device: &Device, format: QuantType, shape: &[usize], seed: u64) -> QuantizedTensor {
    let (k, outer) = shape.split_last().unwrap();
    let blocks = random_blocks(
        BlockFormat::named(format.name()).unwrap(),
        [outer.iter().product(), *k],
        seed,
    );
    let bytes: Vec<u8> = blocks.values().map(|byte| byte as u8).collect();
    QuantizedTensor::from_blocks(device, format, &bytes, shape).unwrap()
}

#[test]
fn the_matrix_passes_on_the_cpu() {
    cases().iter().for_each(|case| case.assert_on(&Device::cpu()));
}

/// Among them are scales that are subnormal, infinite and NaN.
fn any_bytes_convert_exactly(device: &Device) {
    let mut random = fastrand::Rng::with_seed(1);
    for format in BLOCK_FORMATS {
        for dtype in FLOATS {
            let shape = [3, 2, 16 * format.bytes];
            let bytes: Vec<_> = (0..shape.iter().product()).map(|_| random.u8(..).into()).collect();
            let case = Case::new("dequantize").values("blocks", U8, shape, &bytes);
            case.arg("type", format.name).arg("out", dtype.name()).assert_on(device);
        }
    }
}

fn random_products_match_the_reference(device: &Device) {
    Draw::assert_cases(device, 200, |draw| {
        let (format, dtype, n) = (draw.pick(&BLOCK_FORMATS), draw.pick(&FLOATS), draw.size(40));
        let k = format.weights * draw.size(2_600 / format.weights);
        let rank = draw.below(3);
        let most_rows = draw.pick(&[8, 32, 70]);
        let outer = draw.shape(rank, most_rows);
        let (x, result) = ([&outer[..], &[k]].concat(), [&outer[..], &[n]].concat());
        let mut case = draw.view(product(format, dtype, &x, n), "x", dtype, &x);
        let out = draw.pick(&[dtype, F32]);
        if draw.one_in(2) {
            case = case.input("up", random_blocks(format, [n, k], 5));
        }
        for (name, shape) in [("bias", &[n][..]), ("residual", &result)] {
            if draw.one_in(2) {
                let dtype = draw.pick(&[dtype, out]);
                case = draw.view(case, name, dtype, shape);
            }
        }
        let activation = draw.pick(&[None, Some("silu"), Some("gelu"), Some("relu")]);
        case.arg("activation", activation)
            .arg("scale", draw.pick(&[1.0, -0.1]))
            .arg("out", out.name())
    });
}

/// Each weight is a small difference of large numbers, or the offset alone under a scale of 0.
fn an_offset_that_cancels_its_codes_costs_no_accuracy(device: &Device) {
    let format = BlockFormat::named("Q4_1").unwrap();
    for (scale, offset) in [(1.0, -15.01), (-3.0, 45.0), (0.0, 0.7), (1e-7, -9.0)] {
        let head = [scale, offset].map(|number| f16::from_f32(number).to_le_bytes());
        let block = Vec::from_iter(head.concat().into_iter().chain([0xff; 16]).map(f64::from));
        for dtype in FLOATS {
            let case = product(format, dtype, &[3, 96], 2).values("blocks", U8, [2, 60], &block);
            case.arg("out", "f32").assert_on(device);
        }
    }
}

fn empty_calls_work(device: &Device) {
    let format = BLOCK_FORMATS[0];
    for shape in [[0, 32], [3, 0]] {
        dequantize(format, shape, F32).assert_on(device);
    }
    for ([m, k], n) in [([0, 32], 2), ([2, 32], 0), ([2, 0], 3)] {
        product(format, F32, &[m, k], n).random("bias", F32, [n]).assert_on(device);
    }
}

fn destinations_and_views_of_the_weights_work(device: &Device) {
    let experts = weights(device, QuantType::Q6_K, &[3, 5, 256], 1);
    let part = experts.select(-1).unwrap().narrow(1, 3).unwrap();
    let floats =
        experts.dequantize::<f16>().unwrap().select(0, 2).unwrap().narrow(0, 1, 3).unwrap();
    for margin in [0, 8, 3] {
        let mut out = Tensor::<f16>::zeros(device, [3, margin + 256]).unwrap();
        part.dequantize_into(&mut out.narrow_mut(1, margin, 256).unwrap()).unwrap();
        let margin = Tensor::zeros(device, [3, margin]).unwrap();
        assert_eq!(
            out.to_vec().unwrap(),
            Tensor::cat(&[&margin, &floats], 1).unwrap().to_vec().unwrap()
        );
    }
    assert_eq!(
        part.to_device(&Device::cpu()).unwrap().dequantize::<f16>().unwrap().to_vec().unwrap(),
        floats.to_vec().unwrap()
    );

    for rows in [2, 9, 33] {
        let x = Tensor::<f16>::randn(device, [rows, 256], 2).unwrap();
        let (product, mut out) =
            (Matmul::quantized(&x, &part), Tensor::zeros(device, [3, rows]).unwrap());
        product.run_into(&mut out.view_mut().unwrap().t().unwrap()).unwrap();
        assert_eq!(out.t().unwrap().to_vec().unwrap(), product.run().unwrap().to_vec().unwrap());
    }
}

fn joined_weights_multiply_as_their_parts_do(device: &Device) -> Result<()> {
    let parts = [3, 0, 6].map(|rows| weights(device, QuantType::Q5_K, &[rows, 256], rows as u64));
    let x = Tensor::<f32>::randn(device, [2, 256], 1)?;
    let each = parts.iter().map(|part| Matmul::quantized(&x, part).run());
    assert_eq!(
        Matmul::quantized(&x, &QuantizedTensor::cat(&parts)?).run()?.to_vec()?,
        Tensor::cat(&each.collect::<Result<Vec<_>>>()?, 1)?.to_vec()?
    );
    Ok(())
}

/// The heads of such rows start anywhere in a vector, and the last step is not whole.
fn deep_products_start_at_any_row_of_the_weights(device: &Device) -> Result<()> {
    for (&format, rows) in QuantType::ALL.iter().zip([1, 12].into_iter().cycle()) {
        let depth = 40 * 256 + BlockFormat::named(format.name()).unwrap().weights;
        let part = weights(device, format, &[40, depth], 1).narrow(3, 35)?;
        let x = Tensor::<bf16>::randn(device, [rows, depth], 2)?;
        let found = Matmul::quantized(&x, &part).output::<f32>().run()?;
        let floats = part.to_device(&Device::cpu())?.dequantize::<f32>()?;
        let expected = x.to_device(&Device::cpu())?.cast::<f32>()?.matmul(&floats.t()?)?;
        let error = (found.to_device(&Device::cpu())? - &expected)?.abs()?.max([])?.item()?;
        assert!(error < 1e-4 * expected.abs()?.max([])?.item()?, "{format:?}: {error}");
    }
    Ok(())
}

/// The weights of a product with many rows become floats 2^26 at a time.
#[test]
fn a_large_matrix_is_multiplied_in_bands() {
    let (format, n) = (BLOCK_FORMATS[0], (1 << 16) + 3);
    let case = product(format, F32, &[9, 1024], n).random("bias", F32, [n]);
    case.random("residual", F32, [9, n]).sampled(2_000).assert_on(&Device::cpu());
}

fn a_gate_may_be_of_another_kind(device: &Device) {
    let x = Tensor::<f32>::randn(device, [2, 256], 1).unwrap();
    let [gate, up] =
        [QuantType::Q4_K, QuantType::Q8_0].map(|format| weights(device, format, &[6, 256], 2));
    let dense = up.dequantize::<f32>().unwrap().t().unwrap();
    let first = || Matmul::quantized(&x, &gate).activation(Activation::Silu);
    let times = |second: Matmul<f32>| first().run()?.mul(&second.run()?)?.to_vec();
    assert_eq!(
        first().gated(&up).run().unwrap().to_vec().unwrap(),
        times(Matmul::quantized(&x, &up)).unwrap()
    );
    assert_eq!(
        first().gated(&dense).run().unwrap().to_vec().unwrap(),
        times(Matmul::new(&x, &dense)).unwrap()
    );
}

fn a_graph_looks_up_rows_and_multiplies(device: &Device) {
    let table = weights(device, QuantType::Q4_0, &[5, 64], 1);
    let step = move |token: &Tensor<i32>| {
        let x = table.dequantize_rows::<bf16, _>(token)?;
        Matmul::quantized(&x, &table).activation(Activation::Silu).gated(&table).run()
    };
    let token = |number| Tensor::from_slice(device, &[number], [1]).unwrap();
    let (before, expected) = (device.launch_count(), step(&token(3)).unwrap());
    if device.info().kind != DeviceKind::Cpu {
        assert_eq!(device.launch_count() - before, 2);
    }
    let mut graph = Graph::with_inputs(device, &token(0), step).unwrap();
    assert_eq!(graph.run(&token(3)).unwrap().to_vec().unwrap(), expected.to_vec().unwrap());
}

fn bad_calls_name_their_cause(device: &Device) {
    #[track_caller]
    fn assert_refused<T>(result: Result<T>, cause: &str) {
        let message = result.err().expect("must be refused").to_string();
        assert!(message.contains(cause), "{message}");
    }
    let device = &device.new_stream().unwrap();
    let blocks = |bytes, shape: &[usize]| {
        QuantizedTensor::from_blocks(device, QuantType::Q4_0, &vec![0; bytes], shape)
    };
    assert_refused(blocks(18, &[2, 16]), "not whole blocks of 32");
    assert_refused(blocks(0, &[]), "not whole blocks");
    assert_refused(blocks(20, &[32]), "it takes 18 bytes, and 20 are given");

    let [row, matrix] = [blocks(18, &[32]), blocks(36, &[2, 32])].map(Result::unwrap);
    let x = |len| Tensor::<f32>::zeros(device, [len]).unwrap();
    let index = Tensor::from_slice(device, &[-1i64], [1]).unwrap();
    assert_refused(row.narrow(0, 1), "one row");
    assert_refused(matrix.select(2), "select");
    assert_refused(QuantizedTensor::cat(&[&matrix; 0]), "no tensors");
    assert_refused(QuantizedTensor::cat(&[&row, &row]), "one row");
    assert_refused(QuantizedTensor::cat(&[&matrix, &row]), "more than their first axes");
    assert_refused(matrix.dequantize_into(&mut x(64)), "the destination [64]");
    assert_refused(row.dequantize_rows::<f32, _>(&index), "not a matrix");
    assert_refused(
        matrix.dequantize_rows::<f32, _>(&index).and_then(|rows| rows.to_vec()),
        "index -1",
    );
    assert_refused(Matmul::quantized(&x(32), &row).run(), "not a matrix");
    assert_refused(Matmul::quantized(&x(31), &matrix).run(), "31 and 32");
    assert_refused(
        Matmul::quantized(&x(32), &matrix).gated(&matrix.narrow(0, 1).unwrap()).run(),
        "other sizes",
    );
}
