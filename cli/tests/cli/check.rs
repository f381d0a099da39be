//! `warpsmith check`.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::tempdir;
use warpsmith::{Device, Safetensors, SafetensorsWriter, Tensor};

use crate::{assert_ran, unheard, warpsmith};

/// Writes a case whose input `x` is `[-1, 2, 3]`.
fn write_case(path: PathBuf, op: &str, args: &str, expected: Option<&[f32]>) {
    let tensor =
        |values: &[f32]| Tensor::from_slice(&Device::cpu(), values, [values.len()]).unwrap();
    let mut file = SafetensorsWriter::new().tensor("x", &tensor(&[-1.0, 2.0, 3.0]));
    if let Some(expected) = expected {
        file = file.tensor("expected", &tensor(expected));
    }
    file.metadata("op", op)
        .metadata("args", args)
        .save(path.with_extension("safetensors"))
        .unwrap();
}

#[test]
fn it_runs_part_of_the_matrix() {
    let check = |filter| warpsmith(Path::new("."), &format!("check --device sim -v -f {filter}"));
    assert_ran(check("recip"), true, &["ok       recip", " 0 failed"]);
    assert_ran(check("nothing-is-called-this"), false, &["no cases"]);
}

#[test]
fn it_saves_results_and_goes_on_after_refusals_and_failures() {
    let folder = tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let strided = r#"{"views": {"x": {"shape": [2], "strides": [2], "offset": 0}}}"#;
    write_case(path("a-refused"), "sum", r#"{"axes": [4]}"#, None);
    write_case(path("b-view"), "abs", strided, Some(&[1.0, 3.0]));
    write_case(path("c-python"), "clamp", r#"{"min": 0, "max": Infinity}"#, None);
    let check = || warpsmith(folder.path(), "check . --device cpu --save out");
    assert_ran(check(), true, &["2 right, 1 rightly refused, 0 failed"]);
    let saved = Safetensors::open(path("out/c-python.safetensors")).unwrap();
    let out = saved.get("out").unwrap().load::<f32>(&Device::cpu()).unwrap();
    assert_eq!(out.to_vec().unwrap(), [0.0, 2.0, 3.0]);
    assert!(!path("out/a-refused.safetensors").exists());

    write_case(path("d-wrong"), "neg", "{}", Some(&[1.0, -2.0, 3.0]));
    write_case(path("e-typo"), "sum", r#"{"axis": 0}"#, None);
    fs::write(path("f-damaged.safetensors"), "junk").unwrap();
    let phrases =
        ["at [2] got -3e0", "no option `axis`", "not a safetensors", "2 right", "3 failed"];
    assert_ran(check(), false, &phrases);
    assert_ran(warpsmith(folder.path(), "check . --save ."), false, &["would overwrite"]);
}

#[test]
fn it_fails_a_misspelt_view_and_warns_of_a_malformed_refusal() {
    let folder = tempdir().unwrap();
    let misspelt = r#"{"views": {"x": {"shape": [2], "strides": [1], "ofset": 1}}}"#;
    write_case(folder.path().join("view"), "abs", misspelt, None);
    let check = |file| warpsmith(folder.path(), &format!("check {file}.safetensors --device cpu"));
    assert_ran(check("view"), false, &["unknown field `ofset`"]);

    let x = Tensor::<f32>::zeros(&Device::cpu(), [3]).unwrap();
    let file = SafetensorsWriter::new().tensor("x", &x).metadata("op", "epx");
    file.metadata("error", "on purpose").save(folder.path().join("marked.safetensors")).unwrap();
    assert_ran(check("marked"), true, &["1 rightly refused", "warning", "malformed"]);
}

#[test]
fn it_removes_the_earlier_result_of_a_refused_case() {
    let folder = tempdir().unwrap();
    for (args, saved) in [(r#"{"axes": [0]}"#, true), (r#"{"axes": [4]}"#, false)] {
        write_case(folder.path().join("sum"), "sum", args, None);
        assert_ran(warpsmith(folder.path(), "check . --device cpu --save out"), true, &[]);
        assert_eq!(folder.path().join("out/sum.safetensors").exists(), saved);
    }
}

#[test]
fn it_filters_by_the_file_name_alone() {
    let folder = tempdir().unwrap();
    fs::create_dir(folder.path().join("neg")).unwrap();
    for op in ["abs", "neg"] {
        write_case(folder.path().join("neg").join(op), op, "{}", None);
    }
    assert_ran(warpsmith(folder.path(), "check neg --device cpu -f neg"), true, &[": 1 right"]);
}

#[test]
fn nothing_in_a_folder_is_skipped_in_silence() {
    let folder = tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    write_case(path("right"), "abs", "{}", None);
    fs::create_dir(path("more")).unwrap();
    fs::write(path("typo.safetensor"), "").unwrap();
    fs::write(path("._right.safetensors"), b"\0\x05\x16\x07").unwrap();
    let check = || warpsmith(folder.path(), "check . --device cpu");
    let skipped = ["skipping ./more:", "skipping ./typo.safetensor:", "skipping ./._right"];
    assert_ran(check(), true, &[&skipped[..], &["1 right"]].concat());

    write_case(path("wrong"), "neg", "{}", Some(&[0.0; 3]));
    fs::rename(path("wrong.safetensors"), path("CASE.SAFETENSORS")).unwrap();
    fs::write(path("lfs\n\x1b[2J.safetensors"), "version https://git-lfs.github.com/spec/v1\n")
        .unwrap();
    let phrases = ["FAILED   ./CASE.SAFETENSORS", r"lfs\n\u{1b}[2J", "Git LFS pointer", "2 failed"];
    assert_ran(check(), false, &phrases);
}

/// Checks a case whose tensors are all f64 but `x`, which is `[[1, 2], [4, 8]]` in f32.
fn check_doubles(metadata: Value, doubles: &[(&str, &[usize], &[f64])]) -> (bool, String) {
    let mut data = [1f32, 2.0, 4.0, 8.0].map(f32::to_le_bytes).concat();
    let x = json!({"dtype": "F32", "shape": [2, 2], "data_offsets": [0, 16]});
    let mut header = json!({"__metadata__": metadata, "x": x});
    for &(name, shape, values) in doubles {
        let start = data.len();
        data.extend(values.iter().flat_map(|value| value.to_le_bytes()));
        header[name] = json!({"dtype": "F64", "shape": shape, "data_offsets": [start, data.len()]});
    }
    let (folder, header) = (tempdir().unwrap(), header.to_string());
    let file = [&header.len().to_le_bytes(), header.as_bytes(), &data].concat();
    fs::write(folder.path().join("case.safetensors"), file).unwrap();
    warpsmith(folder.path(), "check . --device cpu")
}

#[test]
fn an_f64_expectation_is_rounded_to_the_results_type() {
    let tenths: (_, &[_], &[_]) = ("expected", &[2, 2], &[0.1, 0.2, 0.4, 0.8]);
    for args in [r#"{"factor": 0.1}"#, r#"{"Factor": "0.1", "OUT": "torch.bfloat16"}"#] {
        let run = check_doubles(json!({"op": "Scale", "Args": args}), &[tenths]);
        assert_ran(run, true, &["4 elements equal"]);
    }
    let run = check_doubles(json!({"op": "scale", "args": r#"{"factor": 0.100001}"#}), &[tenths]);
    assert_ran(run, false, &["4 of 4 elements are wrong"]);

    let argmax = || json!({"op": "argmax", "args": r#"{"axis": 1.0, "keepdim": "False"}"#});
    assert_ran(check_doubles(argmax(), &[("expected", &[2], &[1.0, 1.0])]), true, &["2 elements"]);
    assert_ran(
        check_doubles(argmax(), &[("expected", &[2], &[1.0, 1.5])]),
        false,
        &["cannot hold"],
    );
    let run = check_doubles(json!({"op": "rms_norm"}), &[("weight", &[2], &[1.0, 1.0])]);
    assert_ran(run, false, &["`weight`", "only `expected` and `tolerance` may be f64"]);
}

#[test]
fn a_tolerance_broadcasts() {
    // The second row is off by a half.
    let expected: (_, &[_], &[_]) = ("expected", &[2, 2], &[1.0, 2.0, 4.5, 8.5]);
    let within = |shape, values| {
        check_doubles(json!({"op": "abs"}), &[expected, ("tolerance", shape, values)])
    };
    assert_ran(within(&[], &[1.0]), true, &["within 0.50 of"]);
    assert_ran(within(&[1], &[0.25]), false, &["2 of 4 elements are wrong"]);
    assert_ran(within(&[2, 1], &[0.0, 2.0]), true, &["within 0.25 of"]);
    assert_ran(within(&[2], &[0.0, 2.0]), false, &["1 of 4 elements are wrong; at [1, 0]"]);
    assert_ran(within(&[3], &[1.0; 3]), false, &["does not broadcast"]);
}

#[test]
fn results_are_saved_when_nobody_reads_the_report() {
    let folder = tempdir().unwrap();
    for op in ["abs", "neg"] {
        write_case(folder.path().join(op), op, "{}", None);
    }
    assert_eq!(unheard(folder.path(), "check . --save out"), Some(0));
    let saved = Safetensors::open(folder.path().join("out/neg.safetensors")).unwrap();
    let out = saved.get("out").unwrap().load::<f32>(&Device::cpu()).unwrap();
    assert_eq!(out.to_vec().unwrap(), [1.0, -2.0, -3.0]);
}
