//! One operation of each family on the best device, as a program sees it: an eager call, its
//! allocation and the wait for its end. `warpsmith bench` measures the kernels alone.

use std::time::Instant;

use criterion::Criterion;
use warpsmith::DType::{BF16, F32};
use warpsmith::Device;
use warpsmith_check::Case;

fn cases() -> Vec<Case> {
    let square = [1024, 1024];
    let with_x = |op| Case::new(op).random("x", BF16, square);
    let conv =
        |op| Case::new(op).random("x", BF16, [1, 128, 2048]).random("weight", BF16, [128, 128, 8]);
    vec![
        Case::new("matmul").random("lhs", BF16, square).random("rhs", BF16, square),
        Case::new("matmul").random("lhs", F32, square).random("rhs", F32, square),
        conv("conv_transpose").arg("stride", 4),
        conv("conv1d").arg("dilation", 3),
        Case::new("add").random("lhs", BF16, square).random("rhs", BF16, [1024]),
        Case::new("contiguous").permuted("x", BF16, square, [1, 0]),
        with_x("gelu"),
        with_x("snake").random("alpha", F32, [1024, 1]).random("inv_beta", F32, [1024, 1]),
        with_x("sum").arg("axes", 0),
        with_x("softmax"),
    ]
}

fn main() -> anyhow::Result<()> {
    let mut criterion = Criterion::default().configure_from_args();
    let device = Device::best()?;
    for case in cases() {
        let inputs = case.upload(&device)?;
        case.clone().sampled(256).judge(&case.call(&inputs)?)?;
        criterion.bench_function(&format!("{device}/{}/{}", case.op(), case.dtype()?), |bencher| {
            bencher.iter_custom(|calls| {
                let start = Instant::now();
                for _ in 0..calls {
                    case.call(&inputs).unwrap();
                }
                device.synchronize().unwrap();
                start.elapsed()
            });
        });
    }
    criterion.final_summary();
    Ok(())
}
