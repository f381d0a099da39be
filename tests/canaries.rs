//! rustc does not mark inline PTX as convergent, so only the builder's flags keep it from copying
//! a barrier into both arms of a branch. No simulation can see that; these tests read the PTX.

use std::fs;
use std::path::Path;

use warpsmith::Arch;

#[track_caller]
fn assert_count(kernel: &str, instruction: &str, expected: impl Fn(Arch) -> usize) {
    for &arch in Arch::ALL {
        let file = format!("ptx/conformance/{kernel}.{arch}.ptx");
        let ptx = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(&file)).unwrap();
        assert_eq!(ptx.matches(instruction).count(), expected(arch), "{instruction} in {file}");
    }
}

#[test]
fn a_barrier_is_not_duplicated() {
    assert_count("canary_barrier", "bar.sync", |_| 1);
}

#[test]
fn a_shuffle_is_not_duplicated() {
    assert_count("canary_shuffle", "shfl.sync", |_| 1);
}

#[test]
fn an_mma_is_not_duplicated() {
    assert_count("canary_mma", "mma.sync", |arch| if arch == Arch::Sm75 { 2 } else { 1 });
}
