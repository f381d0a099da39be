//! Headers that are written by hand to lie.

use warpsmith::{Gguf, Result};

use crate::assert_refused;

const U8: u32 = 0;
const U32: u32 = 4;
const ARRAY: u32 = 9;
const F32: u32 = 0;
const Q8_0: u32 = 8;

/// A file's bytes so far.
#[derive(Clone)]
struct File(Vec<u8>);

impl File {
    fn new(version: u32, tensors: u64, keys: u64) -> Self {
        Self(b"GGUF".into()).put(version).put(tensors).put(keys)
    }

    fn put(mut self, number: impl bytemuck::Pod) -> Self {
        self.0.extend(bytemuck::bytes_of(&number));
        self
    }

    fn name(self, name: &str) -> Self {
        name.bytes().fold(self.put(name.len() as u64), Self::put)
    }

    fn tensor(self, name: &str, sizes: &[u64], type_id: u32, offset: u64) -> Self {
        let start = self.name(name).put(sizes.len() as u32);
        sizes.iter().copied().fold(start, Self::put).put(type_id).put(offset)
    }

    /// Opens it, with 256 zeros after the header.
    fn open(&self) -> Result<Gguf> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("liar.gguf");
        std::fs::write(&path, [&self.0[..], &[0; 256]].concat()).unwrap();
        Gguf::open(path)
    }
}

#[test]
fn each_lie_is_named() {
    let (key, tensor) = (|| File::new(3, 0, 1).name("k"), || File::new(3, 1, 0));
    let nested = (0..9).fold(key().put(ARRAY), |file, _| file.put(ARRAY).put(1u64));
    let two = |second, offset| {
        File::new(3, 2, 0).tensor("a", &[9], F32, 0).tensor(second, &[1], F32, offset)
    };
    for (file, cause) in [
        (File::new(1, 0, 0), "version 1"),
        (File::new(3 << 24, 0, 0), "big-endian"),
        (File::new(3, u64::MAX, 0), "tensors, and the limit is 65536"),
        (File::new(3, 0, 60_000), "truncated"),
        (File::new(3, 0, 1).put(u64::MAX), "truncated"),
        (File::new(3, 0, 1).put(1u64).put(0xffu8), "not UTF-8"),
        (key().put(13u32), "key `k`: 13 is not a type"),
        (key().put(ARRAY).put(U8).put(1u64 << 40), "values, and the limit"),
        (key().put(ARRAY).put(U8).put(1u64 << 20), "key `k`: truncated"),
        (nested, "nested more than 8"),
        (File::new(3, 0, 2).name("k").put(U8).put(1u8).name("k").put(U8), "two keys are named `k`"),
        (File::new(3, 0, 1).name("general.alignment").put(U32).put(0u32), "power of two"),
        (tensor().tensor("t", &[1; 9], F32, 0), "9 axes"),
        (tensor().tensor("t", &[1 << 40; 2], F32, 0), "overflows"),
        (tensor().tensor("t", &[1 << 62], F32, 0), "tensor `t`: truncated"),
        (tensor().tensor("t", &[1], F32, u64::MAX - 31), "tensor `t`: truncated"),
        (tensor().tensor("t", &[1], F32, 4), "no multiple of 32"),
        (tensor().tensor("t", &[16, 2], Q8_0, 0), "not whole Q8_0 blocks"),
        (two("b", 32), "`a` and `b` overlap"),
        (two("a", 64), "two tensors are named `a`"),
    ] {
        assert_refused(file.open(), &["liar.gguf", cause]);
    }
}

#[test]
fn version_2_and_unknown_types_open() {
    let file = File::new(2, 2, 0).tensor("a", &[32, 2], Q8_0, 0).tensor("new", &[7], 99, 96);
    let file = file.open().unwrap();
    assert_eq!(file.get("a").unwrap().shape(), [2, 32]);
    assert_refused(
        file.get("new").unwrap().convert::<f32>(&warpsmith::Device::cpu()),
        &["type 99"],
    );
}
