//! Decides whether GPU tests run or show as ignored, which libtest fixes at compile time.

use std::process::Command;

fn main() {
    println!("cargo::rustc-check-cfg=cfg(gpu_present)");
    println!("cargo::rerun-if-env-changed=WARPSMITH_GPU_TESTS");
    let present = match std::env::var("WARPSMITH_GPU_TESTS") {
        Ok(choice) => choice != "0",
        Err(_) => Command::new("nvidia-smi")
            .arg("--list-gpus")
            .output()
            .is_ok_and(|list| list.stdout.starts_with(b"GPU ")),
    };
    if present {
        println!("cargo::rustc-cfg=gpu_present");
    }
}
