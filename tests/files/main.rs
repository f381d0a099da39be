//! Tensors in files, against those that `fixtures.py` writes and reads.

mod formats;
mod npz;
mod released;
mod saving;
mod shards;

use std::path::{Path, PathBuf};

use warpsmith::{Float, Result, Tensor};

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files").join(name)
}

/// Demands the values that most fixtures hold.
#[track_caller]
fn assert_reals<T: Float>(tensor: Tensor<T>) {
    assert_eq!(tensor.shape(), [2, 3, 4]);
    let expected: Vec<T> = (-5..19).map(|n| T::from_f32(n as f32 / 4.0)).collect();
    assert_eq!(tensor.to_vec().unwrap(), expected);
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &[&str]) {
    let message = result.err().expect("must be refused").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}
