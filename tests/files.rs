//! `.npy` and safetensors files, against those that `files/fixtures.py` writes and reads.

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use warpsmith::{
    Device, Error, Float, Result, Safetensors, SafetensorsWriter, StoredTensor, Tensor, bf16, f16,
};
use warpsmith_check::on_every_backend;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files").join(name)
}

fn npy(name: &str) -> Result<StoredTensor> {
    StoredTensor::open_npy(fixture(&format!("{name}.npy")))
}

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
    assert_refused(Safetensors::open(fixture("saved")), &["not a regular file"]);
    Ok(())
}

#[test]
fn a_failed_save_leaves_the_old_file_whole() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("kept");
    fs::write(&path, "old").unwrap();
    let one = Tensor::full(&Device::cpu(), [1], bf16::ONE)?;
    let writer = || SafetensorsWriter::new().tensor("a", &one);
    assert_refused(one.save_npy(&path), &["bf16", "save_npy_as_uint16"]);
    assert_refused(writer().tensor("a", &one).save(&path), &["`a` is taken"]);
    assert_refused(writer().tensor("b", &one.broadcast_to([1 << 58])?).save(&path), &["memory"]);
    assert_refused(writer().save(path.join("inside-a-file")), &["inside-a-file"]);
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    Ok(())
}

#[cfg(unix)]
#[test]
fn saving_keeps_links_permissions_and_open_readers() -> Result<()> {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let (cpu, folder) = (&Device::cpu(), tempfile::tempdir().unwrap());
    let (path, link) = (folder.path().join("x.npy"), folder.path().join("link.npy"));
    Tensor::full(cpu, [9000], 1i32)?.save_npy(&path)?;
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&path, &link).unwrap();
    let open = StoredTensor::open_npy(&path)?;
    Tensor::full(cpu, [1], 2i32)?.save_npy(&link)?;
    assert_eq!(Tensor::<i32>::load_npy(cpu, &path)?.item()?, 2);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(open.load::<i32>(cpu)?.to_vec()?, [1; 9000]);
    Ok(())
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

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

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
