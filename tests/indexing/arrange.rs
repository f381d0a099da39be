use warpsmith::{DType, Device, Result, Tensor, bf16, shape};
use warpsmith_check::{Case, Draw, on_every_backend};

use crate::{assert_refused, is_cpu};

on_every_backend!(
    random_rearrangements_match_the_reference,
    rows_far_longer_or_shorter_than_a_block_match_the_reference,
    any_padding_is_one_launch,
    ranges_have_exact_steps,
    bad_calls_name_their_cause
);

fn random_rearrangements_match_the_reference(device: &Device) {
    Draw::assert_cases(device, 1200, |draw| {
        let (op, rank, dtype) = (
            draw.pick(&["pad", "pad", "flip", "repeat", "tril", "triu"]),
            1 + draw.size(4),
            draw.pick(&DType::ALL),
        );
        let shape = draw.shape(rank, 900);
        let case = draw.view(Case::new(op), "x", dtype, &shape);
        match op {
            "pad" => {
                let (mode, axes) =
                    (draw.pick(&["constant", "reflect", "replicate"]), draw.below(rank.min(3) + 1));
                let limits = shape
                    .iter()
                    .rev()
                    .take(axes)
                    .map(|&size| if mode == "reflect" { size.min(12) } else { 7 });
                let widths = Vec::from_iter(
                    limits.flat_map(|limit| [limit; 2]).map(|limit| draw.below(limit)),
                );
                case.arg("pad", widths).arg("mode", mode).arg("value", 1)
            }
            "flip" => case.arg("axes", Vec::from_iter((0..rank).filter(|_| draw.one_in(2)))),
            "repeat" => case.arg(
                "counts",
                Vec::from_iter((0..rank + draw.below(2)).map(|_| draw.pick(&[1, 1, 1, 2, 3]))),
            ),
            _ => case.arg("diagonal", draw.pick(&[i64::MIN, -9, -1, 0, 0, 1, 30, i64::MAX])),
        }
    });
    Case::new("pad")
        .random("x", DType::F16, [3, 0])
        .arg("pad", [9, 2])
        .arg("value", 2)
        .assert_on(device);
    Case::new("flip").random("x", DType::F16, []).assert_on(device);
}

fn rows_far_longer_or_shorter_than_a_block_match_the_reference(device: &Device) {
    for (shape, widths) in [([2, 1_050_001], [5_000, 9_000, 0, 0]), ([9_001, 1], [0, 0, 700, 3])] {
        let case = Case::new("pad").random("x", DType::U8, shape).arg("pad", widths);
        case.arg("mode", "reflect").assert_on(device);
    }
}

fn any_padding_is_one_launch(device: &Device) -> Result<()> {
    let (x, widths) = (Tensor::<bf16>::zeros(device, [4, 5, 6])?.t()?, [[1, 2], [3, 0], [2, 2]]);
    let before = device.launch_count();
    x.pad(&widths, bf16::ONE)?;
    x.pad_reflect(&widths)?;
    x.pad_replicate(&widths)?;
    assert_eq!(device.launch_count() - before, if is_cpu(device) { 0 } else { 3 });
    Ok(())
}

fn ranges_have_exact_steps(device: &Device) -> Result<()> {
    let top = Tensor::<i64>::arange(device, i64::MAX - 3, i64::MAX, 2)?;
    assert_eq!(top.to_vec()?, [i64::MAX - 3, i64::MAX - 1]);
    let across = Tensor::<i64>::arange(device, i64::MIN, i64::MAX, i64::MAX)?;
    assert_eq!(across.to_vec()?, [i64::MIN, -1, i64::MAX - 1]);
    assert_eq!(Tensor::<u8>::arange(device, 4, 4, 1)?.shape(), [0]);
    assert_eq!(Tensor::<i32>::arange(device, -1, -4, -1)?.to_vec()?, [-1, -2, -3]);
    for (end, len) in [(0.3, 3), (0.31, 4), (0.7, 7), (1.0, 10), (1e-9, 1)] {
        assert_eq!(Tensor::<bf16>::arange(device, 0.0, end, 0.1)?.len(), len, "{end}");
    }
    Ok(())
}

#[test]
fn parts_are_views_with_the_sizes_of_pytorch() -> Result<()> {
    let x = Tensor::<i32>::arange(&Device::cpu(), 0, 12, 1)?.reshape(shape![2usize, -1])?;
    let sizes = |parts: Vec<Tensor<i32>>| Vec::from_iter(parts.iter().map(|part| part.shape()[1]));
    assert_eq!(sizes(x.chunk(1, 4)?), [2, 2, 2]);
    assert_eq!(sizes(x.narrow(1, 0, 0)?.chunk(1, 2)?), [0, 0]);
    let parts = x.split(-1, [1, 0, 5])?;
    assert_eq!((parts[2].offset(), Tensor::cat(&parts, 1)?.to_vec()?), (1, x.to_vec()?));
    assert_eq!(Tensor::stack(&[&x, &x], 1)?.flatten(1, -1)?.shape(), [2, 12]);
    assert_eq!(x.sum([])?.flatten(0, -1)?.shape(), [1]);
    Ok(())
}

fn bad_calls_name_their_cause(device: &Device) -> Result<()> {
    let x = Tensor::<f32>::zeros(device, [2, 3])?;
    assert_refused(x.pad_reflect(&[[3, 0]]), "less than the size of its axis");
    assert_refused(x.narrow(1, 0, 0)?.pad_replicate(&[[1, 0]]), "nothing to replicate");
    assert_refused(x.flip([1, -1]), "twice");
    assert_refused(x.repeat([2]), "fewer than the axes");
    assert_refused(x.repeat([usize::MAX, 2]), "overflows");
    assert_refused(x.select(0, 0)?.tril(0), "needs two axes");
    assert_refused(x.split(1, [1, usize::MAX, 3]), "do not add up");
    assert_refused(x.chunk(1, 0), "the count is 0");
    assert_refused(x.flatten(1, 0), "comes after");
    assert_refused(Tensor::stack(&[&x, &x.t()?], 0), "[2, 3] and [3, 2] differ");
    assert_refused(Tensor::<i32>::arange(device, 0, 5, 0), "steps of 0 do not lead");
    assert_refused(Tensor::<i32>::arange(device, 0, 5, -1), "steps of -1 do not lead");
    assert_refused(Tensor::<f32>::arange(device, 0.0, f32::NAN, 1.0), "to NaN");
    assert_refused(Tensor::<f32>::arange(device, 0.0, 1e30, 1.0), "overflows");
    Ok(())
}
