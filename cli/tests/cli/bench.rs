//! `warpsmith bench`.

use std::fs;
use std::io::read_to_string;

use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::{assert_ran, read_json, unheard, warpsmith};

#[test]
fn it_writes_figures_merges_peers_and_goes_on_after_a_bad_row() {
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
fn it_reloads_with_new_peers_and_rejects_what_it_cannot_honour() {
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

const RUN: &str = "bench --device cpu --rounds 1 --workloads rows.json";

fn folder_with_rows(rows: impl ToString) -> TempDir {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("rows.json"), rows.to_string()).unwrap();
    folder
}

fn tiny(op: &str) -> Value {
    json!({"op": op, "name": "tiny", "dtype": "f32", "shape": [8], "note": "earns a warning"})
}

fn result(op: &str, name: &str) -> Value {
    json!({"op": op, "name": name, "dtype": "f32", "us": 2.0, "peer": "PyTorch", "peer_us": 6.0})
}

#[test]
fn a_run_with_no_results_keeps_the_earlier_files() {
    let folder = folder_with_rows(json!([tiny("epx")]));
    let outputs = ["out.json", "chart.svg"].map(|name| folder.path().join(name));
    outputs.iter().for_each(|path| fs::write(path, "earlier").unwrap());
    let run = warpsmith(folder.path(), &format!("{RUN} --json out.json --chart chart.svg"));
    assert_eq!(outputs.map(|path| fs::read_to_string(path).unwrap()), ["earlier"; 2]);
    assert_ran(run, false, &["1 of 1 rows failed"]);
}

#[test]
fn outputs_are_checked_before_the_run() {
    let folder = folder_with_rows(json!([tiny("exp")]));
    for (flags, cause) in [
        ("--json absent/out.json", "--json cannot be written: absent/out.json"),
        ("--chart absent/chart.svg", "--chart cannot be written: absent/chart.svg"),
        ("--json .", "--json cannot be written"),
        ("--json ./rows.json", "the file of --workloads"),
        ("--json out --chart ./out", "the file of --json"),
    ] {
        let (succeeded, text) = warpsmith(folder.path(), &format!("{RUN} {flags}"));
        assert!(!succeeded && text.contains(cause) && !text.contains("tiny"), "{text}");
    }
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn outputs_are_replaced_whole_or_sent_down_a_pipe() {
    let folder = folder_with_rows(json!([result("exp", "new")]));
    let bench = |flags: &str| warpsmith(folder.path(), &format!("bench --load rows.json {flags}"));
    for (flag, phrase) in [("--json", r#""name":"new""#), ("--chart", "new f32: 3.00x")] {
        let path = folder.path().join("out");
        fs::write(&path, "earlier").unwrap();
        let reader = fs::File::open(&path).unwrap();
        assert_ran(bench(&format!("{flag} out")), true, &[]);
        assert_eq!(read_to_string(reader).unwrap(), "earlier");
        assert!(fs::read_to_string(&path).unwrap().contains(phrase));
        assert_ran(bench(&format!("{flag} /dev/stdout")), true, &[phrase]);
    }
}

#[test]
fn results_are_written_when_nobody_reads_the_table() {
    let folder = folder_with_rows(json!([tiny("exp"), tiny("neg")]));
    assert_eq!(unheard(folder.path(), &format!("{RUN} --json out.json")), Some(0));
    assert_eq!(read_json(folder.path().join("out.json"))[1]["op"], "neg");
}

/// The simulator records graphs as a GPU does, and a row is refused unless its calls can be replayed.
#[test]
fn rows_with_a_number_among_their_options_are_timed_as_one_launch() {
    let folder = folder_with_rows(json!([
        {"op": "pad", "name": "a", "dtype": "f32", "shape": [4, 8], "pad": [1, 1], "value": 0.5},
        {"op": "masked_fill", "name": "b", "dtype": "bf16", "shape": [32], "value": -1},
        {"op": "clamp", "name": "c", "dtype": "f16", "shape": [32], "min": 0, "max": 1},
    ]));
    let arguments = "bench --device sim --workloads rows.json --rounds 1 --json out.json";
    assert_ran(warpsmith(folder.path(), arguments), true, &[]);
    assert_eq!(read_json(folder.path().join("out.json")).len(), 3);
}

#[test]
fn rows_mean_the_same_in_any_spelling() {
    let folder = folder_with_rows(
        r#"[
        {"op": "MatMul", "name": 7, "dtype": "BF16", "M": 4.0, "n": "8", "k": 1.6e1, "layout": " NT"},
        {"Op": "cast", "name": "a", "DType": "torch.bfloat16", "shape": [1e2], "to": "FP32"},
        {"op": "LayerNorm", "name": "b", "dtype": "half", "shape": [2.0, 24], "Axis": "0"},
        {"op": "clamp", "name": "c", "dtype": "float32", "shape": [25], "min": 0, "max": Infinity}
        ]"#,
    );
    let (succeeded, text) = warpsmith(folder.path(), &format!("{RUN} --json out.json"));
    assert!(succeeded && !text.contains("warning"), "{text}");
    let summary = |row: &Value| {
        let bytes = 1e3 * row["gbps"].as_f64().unwrap() * row["us"].as_f64().unwrap();
        json!([row["op"], row["name"], row["dtype"], bytes.round() as u64])
    };
    let expected = [
        json!(["matmul", "7", "bf16", 2 * (4 * 16 + 16 * 8 + 4 * 8)]),
        json!(["cast", "a", "bf16", 600]),
        json!(["layer_norm", "b", "f16", 2 * (48 + 2 + 48)]),
        json!(["clamp", "c", "f32", 200]),
    ];
    assert_eq!(
        Vec::from_iter(read_json(folder.path().join("out.json")).iter().map(summary)),
        expected
    );
}

#[test]
fn a_list_that_is_ambiguous_or_something_else_names_the_cause() {
    let exp = r#""op": "exp", "name": "a", "dtype": "f32""#;
    for (rows, cause) in [
        (format!(r#"[{{{exp}, "shape": [4], "Shape": [8]}}]"#), "row 1: `shape` is given twice"),
        (format!(r#"[{{{exp}, "shape": [4.5]}}]"#), "`shape`: invalid type: floating point `4.5`"),
        (format!(r#"[{{{exp}}}, {{"op": "exp", "name": null}}]"#), "row 2: `name` is missing"),
        ("```json\n[]\n```".into(), "text that starts with \"```json\""),
        ("<html>Sign in</html>".into(), "an HTML or XML page"),
    ] {
        assert_ran(warpsmith(folder_with_rows(rows).path(), RUN), false, &[cause]);
    }
}

#[test]
fn names_stay_text_in_the_table_and_the_chart() {
    let name = "a|b <i>*c*_ d_e\n\0\x1b[31m\u{ffff}";
    let folder = folder_with_rows(json!([result("x|\x07", name)]));
    let run = warpsmith(folder.path(), "bench --load rows.json --chart chart.svg --json out.json");
    let cell = r"a\|b \<i\>\*c\*\_ d_e\n\u{0}\u{1b}\[31m\u{ffff}";
    let bars = run.1.lines().map(|line| line.matches('|').count() - line.matches(r"\|").count());
    assert_eq!(Vec::from_iter(bars), [12, 12, 12, 0, 5, 5, 5]);
    assert_ran(run, true, &[&format!("| {cell} | f32"), &format!("{cell} f32 |")]);

    let chart = fs::read_to_string(folder.path().join("chart.svg")).unwrap();
    let chart = roxmltree::Document::parse(&chart).unwrap();
    let tooltip = chart.descendants().find(|node| node.has_tag_name("title")).unwrap();
    assert_eq!(tooltip.text(), Some(r"a|b <i>*c*_ d_e\n\u{0}\u{1b}[31m\u{ffff} f32: 3.00x"));
    assert_eq!(read_json(folder.path().join("out.json"))[0]["name"], name);
}

#[test]
fn each_of_many_rows_finds_its_peer_and_its_group() {
    const COUNT: usize = 5000;
    let row = |index: usize, us: usize| json!({"op": format!("op{}", index / 2), "name": index.to_string(), "dtype": "f32", "us": us});
    let folder = folder_with_rows(Value::from_iter((0..COUNT).map(|index| row(index, 1))));
    let peers = (0..COUNT).rev().map(|index| row(index, [2, 8][index % 2])).chain([row(0, 9)]);
    fs::write(folder.path().join("peers.json"), Value::from_iter(peers).to_string()).unwrap();
    let run = warpsmith(folder.path(), "bench --load rows.json --peers peers.json --chart c.svg");
    assert_eq!(run.1.matches("|    2 |          4.00x | 2.00x op").count(), COUNT / 2);
    assert_eq!(
        fs::read_to_string(folder.path().join("c.svg")).unwrap().matches("<circle").count(),
        COUNT
    );
    assert!(run.0 && run.1.contains("op0 0 f32 has several times"));
}
