//! The binary reads the files of release 0.1.0, and writes the same ones.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::tempdir;
use warpsmith::{Device, Safetensors};

use crate::{command, read_json};

fn released() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/released")
}

/// Runs the binary among the released files, with `output` last, and gives its standard output.
fn run_into(arguments: &str, output: &Path) -> String {
    let run = command(&released(), arguments).arg(output).output().unwrap();
    assert!(run.status.success() && run.stderr.is_empty(), "{run:?}");
    String::from_utf8(run.stdout).unwrap()
}

#[test]
fn results_merge_and_report_as_they_did() {
    let folder = tempdir().unwrap();
    let json = folder.path().join("merged.json");
    for arguments in ["--load results.json --peers peers.json", "--load merged.json"] {
        let table = run_into(&format!("bench {arguments} --json"), &json);
        assert_eq!(table, fs::read_to_string(released().join("merged.md")).unwrap());
        assert_eq!(read_json(json.clone()), read_json(released().join("merged.json")));
    }
}

#[test]
fn workloads_give_results_with_the_fields_that_they_had() {
    let folder = tempdir().unwrap();
    let json = folder.path().join("results.json");
    run_into(
        "bench decode-1,upsample-8 --device cpu --rounds 1 --workloads workloads/cpu.json --json",
        &json,
    );
    let new = read_json(json);
    for old in &read_json(released().join("results.json"))[..2] {
        let title = ["op", "name", "dtype"];
        let row = new.iter().find(|row| title.iter().all(|key| row[key] == old[key])).unwrap();
        assert!(old.as_object().unwrap().keys().all(|key| !row[key].is_null()), "{row}");
        for rate in ["tflops", "gbps"] {
            let [now, then] =
                [row, old].map(|row| row[rate].as_f64().unwrap() * row["us"].as_f64().unwrap());
            approx::assert_relative_eq!(now, then, max_relative = 1e-9);
        }
    }
}

#[test]
fn cases_save_what_they_did() {
    let folder = tempdir().unwrap();
    let report = run_into("check cases --device cpu --save", folder.path());
    assert!(report.ends_with("15 right, 2 rightly refused, 0 failed\n"), "{report}");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 15);
    for old in fs::read_dir(released().join("saved")).unwrap().map(Result::unwrap) {
        let [then, now] = [old.path(), folder.path().join(old.file_name())]
            .map(|path| Safetensors::open(path).unwrap().get("out").unwrap().clone());
        assert_eq!((now.stored_type(), now.shape()), (then.stored_type(), then.shape()));
        // The last bits of a sum or of a function such as `exp` may change between releases.
        let name = old.file_name().into_string().unwrap();
        if !["conv", "matmul", "mean", "snake", "softmax"].iter().any(|op| name.starts_with(op)) {
            let values = |out: warpsmith::StoredTensor| {
                format!("{:?}", out.convert::<f32>(&Device::cpu()).unwrap().to_vec().unwrap())
            };
            assert_eq!(values(now), values(then), "{name}");
        }
    }
}
