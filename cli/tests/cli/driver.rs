//! The binary against stand-ins for the driver and cuBLAS.
#![cfg(target_os = "linux")]

#[path = "../../../tests/driver/stand_in.rs"]
mod stand_in;

use stand_in::Library::{Stub, Working};
use stand_in::LibraryPath;

/// All that the binary prints.
fn warpsmith(path: &LibraryPath, arguments: &[&str], variables: &[(&str, &str)]) -> String {
    let mut command = path.command(env!("CARGO_BIN_EXE_warpsmith"));
    command.args(arguments).env_remove("WARPSMITH_CUBLAS").envs(variables.iter().copied());
    let output = command.output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn info_says_when_a_newer_driver_would_be_faster() {
    let path = LibraryPath::new(&[(Working, &["libcuda.so.1"])]);
    let advice = |version, tier| {
        let variables = [("STAND_IN_CUDA", version), ("WARPSMITH_ARCH", tier)];
        let text = warpsmith(&path, &["info"], &variables);
        assert!(text.contains("stand-in"), "{text}");
        ["CUDA 12.6 or later would be faster", "overlaps launches"].map(|gain| text.contains(gain))
    };
    assert_eq!(advice("12020", "sm_90a"), [true, true]);
    assert_eq!(advice("12040", "sm_90a"), [true, false]);
    assert_eq!(advice("12060", "sm_90a"), [false, false]);
    assert_eq!(advice("12020", "sm_80"), [false, false]);
}

#[test]
fn bench_passes_by_a_stub_of_cublas_or_names_it() {
    let working = (Working, &["libcuda.so.1", "libcublas.so.13"][..]);
    let path = LibraryPath::new(&[(Stub, &["libcublas.so.13"]), working]);
    let workloads = tempfile::NamedTempFile::new().unwrap();
    let row = r#""op": "matmul", "name": "tiny", "dtype": "f32", "m": 8, "n": 8, "k": 8"#;
    std::fs::write(&workloads, format!("[{{{row}}}]")).unwrap();
    // The stand-in's kernels compute nothing, so only the heading means anything.
    let arguments = ["bench", "--workloads", workloads.path().to_str().unwrap()];
    let bench = |variables| warpsmith(&path, &arguments, variables);
    let text = bench(&[]);
    assert!(text.contains("beside cuBLAS 12.3"), "{text}");
    let text = bench(&[("WARPSMITH_CUBLAS", "Stub/libcublas.so.13")]);
    assert!(text.contains("Stub/libcublas.so.13 is a toolkit's stub"), "{text}");
}
