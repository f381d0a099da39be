//! The binary, run as a user runs it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::tempdir;
use warpsmith::{Device, Safetensors, SafetensorsWriter, Tensor};

/// Runs the binary in `folder`, and gives whether it succeeded and all that it printed.
fn warpsmith(folder: &Path, arguments: &str) -> (bool, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpsmith"));
    let output = command.current_dir(folder).args(arguments.split(' ')).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!text.contains("panicked"), "{text}");
    (output.status.success(), text)
}

#[track_caller]
fn assert_ran((succeeded, text): (bool, String), success: bool, phrases: &[&str]) {
    assert_eq!(succeeded, success, "{text}");
    assert!(phrases.iter().all(|phrase| text.contains(phrase)), "{text}");
}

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

fn read_json(path: PathBuf) -> Vec<Value> {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[test]
fn info_lists_every_backend() {
    assert_ran(warpsmith(Path::new("."), "info"), true, &["cuda:0", "cpu", "sim"]);
}

#[test]
fn check_runs_part_of_the_matrix() {
    let check = |filter| warpsmith(Path::new("."), &format!("check --device sim -v -f {filter}"));
    assert_ran(check("recip"), true, &["ok       recip", " 0 failed"]);
    assert_ran(check("nothing-is-called-this"), false, &["no cases"]);
}

#[test]
fn check_saves_results_and_goes_on_after_refusals_and_failures() {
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
fn check_fails_a_misspelt_view_and_warns_of_a_malformed_refusal() {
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
fn check_removes_the_earlier_result_of_a_refused_case() {
    let folder = tempdir().unwrap();
    for (args, saved) in [(r#"{"axes": [0]}"#, true), (r#"{"axes": [4]}"#, false)] {
        write_case(folder.path().join("sum"), "sum", args, None);
        assert_ran(warpsmith(folder.path(), "check . --device cpu --save out"), true, &[]);
        assert_eq!(folder.path().join("out/sum.safetensors").exists(), saved);
    }
}

#[test]
fn check_filters_by_the_file_name_alone() {
    let folder = tempdir().unwrap();
    fs::create_dir(folder.path().join("neg")).unwrap();
    for op in ["abs", "neg"] {
        write_case(folder.path().join("neg").join(op), op, "{}", None);
    }
    assert_ran(warpsmith(folder.path(), "check neg --device cpu -f neg"), true, &[": 1 right"]);
}

#[test]
fn bench_writes_figures_merges_peers_and_goes_on_after_a_bad_row() {
    let folder = tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let workloads = json!([
        {"op": "matmul", "name": "bad", "dtype": "f32", "m": 4, "n": 4},
        {"op": "matmul", "name": "tiny", "dtype": "bf16", "m": 8, "n": 16, "k": 32, "layout": "nt"},
        {"op": "exp", "name": "tiny", "dtype": "f16", "shape": [500], "shpae": 1},
        {"op": "stream", "name": "ceiling", "dtype": "f32", "shape": [1000]},
    ]);
    fs::write(path("rows.json"), format!("\u{feff}{workloads}")).unwrap();
    let run = warpsmith(folder.path(), "bench --device cpu --workloads rows.json --json out.json");
    assert_ran(run, false, &["the field `k` is missing", "`shpae`", "1 of 4 rows failed"]);
    let rows = read_json(path("out.json"));
    let figure = |row: usize, name: &str| rows[row][name].as_f64().unwrap();
    assert_eq!(Vec::from_iter(rows.iter().map(|row| &row["op"])), ["stream", "matmul", "exp"]);
    approx::assert_relative_eq!(figure(1, "tflops") * figure(1, "us"), 8192e-6, epsilon = 1e-9);
    approx::assert_relative_eq!(figure(2, "gbps") * figure(2, "us"), 2.0, epsilon = 1e-9);
    assert!(rows.iter().all(|row| row.get("of_ceiling").is_none()), "a CPU has no ceiling");

    let peers = json!([{"op": "exp", "name": "tiny", "dtype": "f16", "us": 3.0 * figure(2, "us")}]);
    fs::write(path("peers.json"), peers.to_string()).unwrap();
    let run = warpsmith(folder.path(), "bench --load out.json --peers peers.json --chart c.svg");
    assert_ran(run, true, &["exp vs PyTorch", "3.00x"]);
    assert!(fs::read_to_string(path("c.svg")).unwrap().contains("tiny f16: 3.00x"));
}

#[test]
fn bench_reloads_with_new_peers_and_rejects_what_it_cannot_honour() {
    let folder = tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let row = |op: &str, name: &str, gbps: f64, peer: &str| {
        json!({
            "op": op, "name": name, "dtype": "f32", "us": 10.0, "gbps": gbps,
            "peer": peer, "peer_us": 20.0,
        })
    };
    let results = json!([
        row("stream", "ceiling", 1000.0, "memcpy"),
        row("exp", "full", 500.0, "PyTorch"),
        row("exp", "empty", 0.0, "PyTorch"),
        row("matmul", "no-rows", 1.0, "cuBLAS"),
    ]);
    fs::write(path("old.json"), results.to_string()).unwrap();
    let peers = json!([{"op": "exp", "name": "full", "dtype": "f32", "us": 70.0}]);
    fs::write(path("peers.json"), peers.to_string()).unwrap();
    let bench = |arguments| warpsmith(folder.path(), &format!("bench {arguments}"));

    let run = bench("--load old.json --peers peers.json --json new.json");
    assert_ran(run, true, &["7.00x exp full", "|    1 |          0.50x | 0.50x exp full"]);
    let rows = read_json(path("new.json"));
    let column = |name| Vec::from_iter(rows.iter().map(|row| row[name].as_f64()));
    assert_eq!(column("peer_us"), [Some(20.0), Some(70.0), None, Some(20.0)]);
    assert_eq!(column("of_ceiling"), [None, Some(0.5), None, None]);

    assert_ran(bench("--load new.json exp"), true, &["7.00x", "50%"]);
    assert_ran(bench("--load old.json softmax"), false, &["no rows"]);
    assert_ran(bench("--load old.json --device cpu"), false, &["cannot be used with"]);
    assert_ran(bench("--device cpu --peers peers.json"), false, &["--peers has GPU times"]);
}
