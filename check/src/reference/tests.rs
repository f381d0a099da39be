//! The judge is judged: by PyTorch's answers, and by results that are wrong on purpose.

use std::path::Path;

use warpsmith::DType::{F16, F32};
use warpsmith::Device;

use super::Reference;
use crate::array::round;
use crate::{AnyTensor, Array, Case, CaseTensor, case_files, json};

#[test]
fn agrees_with_pytorch_on_values_tolerances_and_refusals() {
    let files = case_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/cases")).unwrap();
    for path in files.cases {
        let case = Case::load(&path).unwrap();
        let Some(expected) = &case.expected else {
            assert!(Reference::of(&case).is_err(), "{path:?} must be refused");
            continue;
        };
        let reference = Reference::of(&case).unwrap();
        assert_eq!(reference.dtype(), expected.dtype(), "{path:?}");
        assert_eq!(reference.shape(), expected.shape(), "{path:?}");
        for (i, theirs) in expected.values().enumerate() {
            let (ours, tolerance) = (reference.at(i), case.tolerance.as_ref().map(|t| t.get(i)));
            let value = round(ours.value, expected.dtype());
            let same = value == theirs || value.is_nan() && theirs.is_nan();
            let close = (value - theirs).abs() <= tolerance.unwrap_or(0.0) / 64.0;
            assert!(same || close, "{path:?}[{i}]: {value} against {theirs}");
            if let Some(tolerance) = tolerance.filter(|_| theirs.is_finite()) {
                let ratio = round(ours.tolerance, F32) / tolerance;
                assert!((0.999..1.001).contains(&ratio), "{path:?}[{i}]: tolerance times {ratio}");
            }
        }
    }
}

fn judge(case: &Case, shape: &[usize], values: &[f64]) -> Result<(), String> {
    let result = Array::new(F32, shape, values.iter().copied());
    let result = AnyTensor::upload(&Device::cpu(), &result).unwrap();
    case.judge(&result).map(drop).map_err(|error| error.to_string())
}

#[test]
fn wrong_values_shapes_and_types_fail() {
    let sum = |dtype| Case::new("sum").values("x", dtype, [2, 2], &[1., 2., 3., 4.]).arg("axes", 1);
    assert_eq!(judge(&sum(F32), &[2], &[3.0, 7.0]), Ok(()));
    assert!(judge(&sum(F32), &[2], &[3.0, 7.0001]).unwrap_err().contains("at [1]"));
    assert!(judge(&sum(F32), &[2], &[f64::NAN, 7.0]).unwrap_err().contains("at [0]"));
    assert!(judge(&sum(F32), &[2, 1], &[3.0, 7.0]).unwrap_err().contains("expected f32[2]"));
    assert!(judge(&sum(F16), &[2], &[3.0, 7.0]).unwrap_err().contains("expected f16[2]"));
}

#[test]
fn the_sign_of_a_zero_counts_only_where_the_bits_are_promised() {
    let of_zero = |op| Case::new(op).values("x", F32, [1], &[-0.0]);
    for op in ["sqrt", "contiguous"] {
        assert_eq!(judge(&of_zero(op), &[1], &[-0.0]), Ok(()));
        assert!(judge(&of_zero(op), &[1], &[0.0]).unwrap_err().contains("expected -0e0"));
    }
    let stored = of_zero("sqrt").expect(Array::new(F32, &[1], [-0.0]));
    for case in [of_zero("relu"), of_zero("max").arg("keepdim", true), of_zero("sin"), stored] {
        assert_eq!(judge(&case, &[1], &[0.0]), Ok(()));
        assert_eq!(judge(&case, &[1], &[-0.0]), Ok(()));
    }
}

#[test]
fn a_sample_includes_the_last_element() {
    let case = Case::new("neg").values("x", F32, [100, 101], &[1.0]).sampled(64);
    let mut values = vec![-1.0; 10_100];
    assert_eq!(judge(&case, &[100, 101], &values), Ok(()));
    values[10_099] = 1.0;
    assert!(judge(&case, &[100, 101], &values).unwrap_err().contains("at [99, 100]"));
}

#[test]
fn operations_without_case_files_give_known_answers() {
    let with_x = |op, name| Case::new(op).values(name, F32, [2, 2], &[1., 2., 3., 4.]);
    let cat = with_x("cat", "x0").values("x1", F32, [2, 1], &[5., 6.]).arg("axis", -1);
    assert_eq!(judge(&cat, &[2, 3], &[1., 2., 5., 3., 4., 6.]), Ok(()));
    let pad = with_x("pad", "x").arg("pad", [1, 0]).arg("value", 9);
    assert_eq!(judge(&pad, &[2, 3], &[9., 1., 2., 9., 3., 4.]), Ok(()));
    let select = with_x("index_select", "x").values("indices", warpsmith::DType::I64, [1], &[1.]);
    assert_eq!(judge(&select.arg("axis", 1), &[2, 1], &[2., 4.]), Ok(()));
    let fused = with_x("fused", "x").arg("expression", json!(["sub", ["sqr", "x"], 1]));
    assert_eq!(judge(&fused, &[2, 2], &[0., 3., 8., 15.]), Ok(()));
    assert!(judge(&fused, &[2, 2], &[0., 3., 8., 15.0001]).is_err());
}
