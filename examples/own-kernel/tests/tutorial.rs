//! The tutorial shows the code that is tested here.

#[test]
fn the_tutorial_quotes_this_crate() {
    let tutorial = include_str!("../../../docs/writing-a-kernel.md");
    assert!(tutorial.contains(include_str!("../kernels/src/lib.rs")));
    assert!(tutorial.contains(include_str!("../kernels/src/matmul.rs")));
    assert!(tutorial.contains(include_str!("../build.rs")));
}
