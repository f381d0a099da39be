//! `.npy` and safetensors files: sound, damaged, and of other kinds.

use std::fs;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use warpsmith::{
    Device, Error, Npz, Result, Safetensors, SafetensorsWriter, StoredTensor, Tensor, bf16, f16,
};
use warpsmith_check::on_every_backend;

use crate::{assert_reals, assert_refused, fixture};

fn npy(name: &str) -> Result<StoredTensor> {
    StoredTensor::open_npy(fixture(&format!("{name}.npy")))
}

fn loads_every_form_of_npy(device: &Device) -> Result<()> {
    for name in ["version-1", "version-2", "version-3", "fortran", "big-endian-f4"] {
        assert_reals(npy(name)?.load::<f32>(device)?);
    }
    assert_reals(Tensor::<f16>::load_npy(device, fixture("f2.npy"))?);
    assert_reals(npy("bf16-bits")?.uint16_as_bf16()?.load::<bf16>(device)?);
    assert_reals(npy("bf16-bits")?.uint16_as_bf16()?.convert::<f32>(device)?);
    assert_reals(npy("big-endian-fortran-f8")?.convert::<bf16>(device)?);
    assert_eq!(npy("big-endian-i2")?.convert::<i32>(device)?.to_vec()?, Vec::from_iter(-5..19));
    assert_eq!(npy("bool")?.convert::<f32>(device)?.to_vec()?[..4], [1.0, 0.0, 0.0, 1.0]);
    let scalar = npy("rank-0")?.load::<f32>(device)?;
    assert_eq!((scalar.rank(), scalar.item()?), (0, 2.5));
    assert_eq!(npy("empty")?.load::<f32>(device)?.shape(), [3, 0, 2]);
    assert_eq!(npy("empty")?.convert::<f16>(device)?.shape(), [3, 0, 2]);
    Ok(())
}

fn loads_every_type_of_safetensors(device: &Device) -> Result<()> {
    let file = Safetensors::open(fixture("types.safetensors"))?;
    assert_eq!(file.metadata()["author"], "fixtures.py");
    assert_eq!(file.iter().len(), 15);
    assert_reals(file.get("f4")?.load::<f32>(device)?);
    assert_reals(file.get("f2")?.load::<f16>(device)?);
    assert_reals(file.get("f8")?.convert::<f32>(device)?);
    for (kind, first) in [("i", -5), ("u", 0)] {
        for size in [1, 2, 4, 8] {
            let stored = file.get(&format!("{kind}{size}"))?;
            assert_eq!(stored.stored_type(), format!("{kind}{}", 8 * size));
            assert_eq!(stored.convert::<i64>(device)?.to_vec()?, Vec::from_iter(first..first + 24));
            assert_eq!(stored.convert::<f16>(device)?.to_vec()?[0].to_f32(), first as f32);
        }
    }
    assert_eq!(file.get("rank-0")?.load::<f32>(device)?.item()?, 2.5);
    assert_eq!(file.get("empty")?.load::<f32>(device)?.shape(), [3, 0, 2]);
    assert_eq!(file.get("past-a-tie")?.convert::<f16>(device)?.item()?, f16::ONE + f16::EPSILON);

    let unaligned = Safetensors::open(fixture("unaligned.safetensors"))?;
    assert_reals(unaligned.get("f32")?.load::<f32>(device)?);
    assert_reals(unaligned.get("bf16")?.load::<bf16>(device)?);
    Ok(())
}

fn saves_the_bytes_that_python_verified(device: &Device) -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let reals = npy("fortran")?.load::<f32>(device)?;
    let transposed = npy("f2")?.load::<f16>(device)?.t()?;
    let vector = Tensor::from_slice(device, &[-5i64, -4, -3, -2], [4])?;
    let (scalar, empty) = (npy("rank-0")?.load::<f32>(device)?, npy("empty")?.load::<f32>(device)?);
    reals.save_npy(path("f32.npy"))?;
    transposed.save_npy(path("f16-transposed.npy"))?;
    npy("f2")?.convert::<bf16>(device)?.save_npy_as_uint16(path("bf16-bits.npy"))?;
    vector.save_npy(path("i64-vector.npy"))?;
    scalar.save_npy(path("rank-0.npy"))?;
    empty.save_npy(path("empty.npy"))?;
    SafetensorsWriter::new()
        .tensor("f32", &reals)
        .tensor("f16-transposed", &transposed)
        .tensor("i64-vector", &vector)
        .tensor("rank-0", &scalar)
        .tensor("empty", &empty)
        .metadata("author", "warpsmith")
        .save(path("all.safetensors"))?;
    for entry in fs::read_dir(folder.path()).unwrap().map(Result::unwrap) {
        let verified = fixture("saved").join(entry.file_name());
        assert_eq!(fs::read(entry.path()).unwrap(), fs::read(&verified).unwrap(), "{verified:?}");
    }
    Ok(())
}

on_every_backend!(
    loads_every_form_of_npy,
    loads_every_type_of_safetensors,
    saves_the_bytes_that_python_verified,
);

#[test]
fn errors_name_the_file_the_tensor_and_the_cause() -> Result<()> {
    let (cpu, file) = (&Device::cpu(), Safetensors::open(fixture("types.safetensors"))?);
    assert_refused(file.get("f8")?.load::<f32>(cpu), &["types.safetensors", "`f8`", "f64", "f32"]);
    assert_refused(file.get("past-i32")?.convert::<i32>(cpu), &["2147483648 does not fit i32"]);
    assert_refused(file.get("absent"), &["no tensor `absent`"]);
    assert_refused(npy("bf16-bits")?.load::<bf16>(cpu), &["u16", "bf16"]);
    assert_refused(npy("f2")?.uint16_as_bf16(), &["f16", "u16"]);
    assert_refused(npy("complex"), &["complex.npy", "<c8"]);
    assert_refused(npy("structured"), &["structured arrays"]);
    assert_refused(npy("absent"), &["absent.npy"]);
    assert_refused(StoredTensor::open_npy(fixture("types.safetensors")), &["not a .npy file"]);
    assert_refused(Safetensors::open(fixture("f2.npy")), &["not a safetensors file"]);
    assert_refused(StoredTensor::open_npy(fixture("saved")), &["not a regular file"]);
    Ok(())
}

#[test]
fn a_type_that_cannot_be_loaded_spoils_only_its_tensor() -> Result<()> {
    let (cpu, path) = (&Device::cpu(), tempfile::NamedTempFile::new().unwrap());
    for dtype in ["F8_E4M3FNUZ", "F8_E5M2FNUZ", "F8_E4M3", "Q8_OF_THE_FUTURE"] {
        let header = format!(
            r#"{{"odd": {{"dtype": "{dtype}", "shape": [2, 2], "data_offsets": [0, 4]}},
                "x": {{"dtype": "F32", "shape": [], "data_offsets": [4, 8]}}}}"#
        );
        let parts =
            [&header.len().to_le_bytes(), header.as_bytes(), &[0; 4], &2.5f32.to_le_bytes()];
        fs::write(&path, parts.concat()).unwrap();
        let file = Safetensors::open(&path)?;
        assert_eq!(file.get("x")?.load::<f32>(cpu)?.item()?, 2.5);
        let (odd, dtype) = (file.get("odd")?, dtype.to_lowercase());
        assert_eq!((odd.stored_type(), odd.shape()), (dtype.as_str(), &[2, 2][..]));
        assert_refused(odd.convert::<f32>(cpu), &["`odd`", &dtype]);
    }
    Ok(())
}

#[test]
fn a_file_of_another_kind_is_told_what_it_is() {
    let read = |name| fs::read(fixture(name)).unwrap();
    let kinds: [(&[u8], &str); _] = [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n", "git lfs pull"),
        (b"\n<!DOCTYPE html>\n<html><title>404</title></html>", "an HTML or XML page"),
        (&read("pytorch.bin"), "a PyTorch checkpoint"),
        (
            b"\x80\x02\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19.\x80\x02}q\0(X\x10\0\0\0protocol_version",
            "PyTorch",
        ),
        (b"GGUF\x03\0\0\0", "a GGUF file"),
        (b"Entry not found", "text that starts with \"Entry not found\""),
        (&[0; 4096], "an unfinished download"),
        (b"", "it is empty"),
    ];
    let path = tempfile::NamedTempFile::new().unwrap();
    for (bytes, kind) in kinds {
        fs::write(&path, bytes).unwrap();
        assert_refused(Safetensors::open(&path), &["not a safetensors file", kind]);
        assert_refused(StoredTensor::open_npy(&path), &["not a .npy file", kind]);
        assert_refused(Npz::open(&path), &["not an .npz archive", kind]);
    }
    assert_refused(StoredTensor::open_npy(fixture("stored.npz")), &["Npz::open"]);
    assert_refused(Safetensors::open(fixture("f2.npy")), &["StoredTensor::open_npy"]);
    assert_refused(Npz::open(fixture("types.safetensors")), &["Safetensors::open"]);
}

/// Loads all that `bytes` holds, and demands a file error or no more elements than it has bytes.
fn load_all(bytes: &[u8], is_npy: bool) -> Result<()> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let load = |stored: &StoredTensor| {
        assert!(stored.convert::<f32>(&Device::cpu())?.len() <= bytes.len());
        Ok(())
    };
    let result = match is_npy {
        true => StoredTensor::open_npy(&file).and_then(|stored| load(&stored)),
        false => Safetensors::open(&file).and_then(|file| file.iter().try_for_each(load)),
    };
    assert!(matches!(result, Ok(()) | Err(Error::File { .. })), "{result:?}");
    result
}

fn npy_with_header(text: &str) -> Vec<u8> {
    [b"\x93NUMPY\x02\0", &(text.len() as u32).to_le_bytes()[..], text.as_bytes(), &[0; 8]].concat()
}

#[test]
fn lying_headers_are_refused() {
    assert_refused(load_all(b"\x93NUMPY\x02\0\xff\xff\xff\xff{", true), &["truncated"]);
    assert_refused(load_all(&npy_with_header(&"(".repeat(5000)), true), &["bad header"]);
    assert_refused(load_all(&npy_with_header(&" ".repeat(20_000)), true), &["limit"]);
    for shape in ["0xffffffffffffffff, 0xff", "-1,", "4294967296, 4294967296"] {
        let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({shape})}}");
        assert_refused(load_all(&npy_with_header(&header), true), &[shape]);
    }
}

fn sample_file() -> impl Strategy<Value = (Vec<u8>, bool)> {
    let names = &["version-1.npy", "version-3.npy", "types.safetensors", "unaligned.safetensors"];
    select(names).prop_map(|name| (fs::read(fixture(name)).unwrap(), name.ends_with("npy")))
}

pub fn seeded(cases: u32) -> ProptestConfig {
    let rng_seed = RngSeed::Fixed(8);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn a_truncated_file_is_refused((bytes, is_npy) in sample_file(), cut: Index) {
        prop_assert!(load_all(&bytes[..cut.index(bytes.len())], is_npy).is_err());
    }

    #[test]
    fn a_damaged_header_never_panics(
        (mut bytes, is_npy) in sample_file(),
        damage in prop::collection::vec(
            (0..128usize, prop_oneof![any::<u8>(), select(&b"0189(){}[],:'\"\\-+ejxUSOM"[..])]),
            1..4,
        ),
    ) {
        for (at, byte) in damage {
            bytes[at] = byte;
        }
        _ = load_all(&bytes, is_npy);
    }

    #[test]
    fn a_hostile_shape_loads_only_if_the_file_can_fill_it(
        shape in prop::collection::vec(select(&[0, 1, 2, 1 << 31, 1 << 32, 1 << 61, u64::MAX][..]), 0..11),
        order in select(&["True", "False"][..]),
    ) {
        let len = shape.iter().fold(1u64, |len, &size| len.saturating_mul(size));
        let sizes: String = shape.iter().map(|size| format!("{size},")).collect();
        let header = format!("{{'descr': '<f4', 'fortran_order': {order}, 'shape': ({sizes})}}");
        prop_assert!(load_all(&npy_with_header(&header), true).is_err() || len <= 2);

        let offsets = [0, len.saturating_mul(4)];
        let header = format!(r#"{{"x":{{"dtype":"F32","shape":{shape:?},"data_offsets":{offsets:?}}}}}"#);
        let data = vec![0; 4 * len.min(2) as usize];
        let file = [&header.len().to_le_bytes(), header.as_bytes(), &data].concat();
        prop_assert!(load_all(&file, false).is_err() || len <= 2);
    }
}

#[test]
fn masks_and_bytes_are_saved_as_numpy_saves_them() -> anyhow::Result<()> {
    let (cpu, folder) = (&Device::cpu(), tempfile::tempdir()?);
    let path = |name: &str| folder.path().join(name);
    let bytes = Tensor::<u8>::from_slice(cpu, &[0, 7, 255], [3])?;
    let mask = bytes.gt(0)?;
    bytes.save_npy(path("bytes.npy"))?;
    mask.save_npy(path("mask.npy"))?;
    SafetensorsWriter::new().tensor("bytes", &bytes).tensor("mask", &mask).save(path("both"))?;
    for (name, mark) in
        [("bytes.npy", "'|u1'"), ("mask.npy", "'|b1'"), ("both", "\"BOOL\""), ("both", "\"U8\"")]
    {
        assert!(String::from_utf8_lossy(&std::fs::read(path(name))?).contains(mark), "{name}");
    }
    let both = Safetensors::open(path("both"))?;
    assert_eq!(Tensor::<u8>::load_npy(cpu, path("bytes.npy"))?.to_vec()?, [0, 7, 255]);
    assert_eq!(
        Tensor::<warpsmith::Bool>::load_npy(cpu, path("mask.npy"))?.to_vec()?,
        [false, true, true]
    );
    assert_eq!(both.get("mask")?.load::<warpsmith::Bool>(cpu)?.to_vec()?, [false, true, true]);
    assert_eq!(both.get("bytes")?.convert::<warpsmith::Bool>(cpu)?.to_vec()?, [false, true, true]);
    Tensor::from_slice(cpu, &[256], [1])?.save_npy(path("large.npy"))?;
    let error = StoredTensor::open_npy(path("large.npy"))?.convert::<u8>(cpu).unwrap_err();
    assert!(error.to_string().contains("256 does not fit u8"), "{error}");
    Ok(())
}
