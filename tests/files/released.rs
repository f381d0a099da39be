//! The files that release 0.1.0 wrote still load, and are still what a save writes.

use std::fs;

use warpsmith::{Device, Result, Safetensors, SafetensorsWriter, StoredTensor, Tensor, bf16, f16};

use crate::{assert_reals, fixture};

#[test]
fn released_tensors_load_and_are_saved_alike() -> Result<()> {
    let (cpu, folder) = (&Device::cpu(), tempfile::tempdir().unwrap());
    let old = |name: &str| fixture("../released/tensors").join(name);
    let new = |name: &str| folder.path().join(name);
    let integers = [i64::MIN, -1, i64::MAX];

    let single = Tensor::<f32>::load_npy(cpu, old("f32.npy"))?;
    let half = Tensor::<f16>::load_npy(cpu, old("f16.npy"))?;
    let brain = StoredTensor::open_npy(old("bf16.npy"))?.uint16_as_bf16()?.load::<bf16>(cpu)?;
    let scalar = Tensor::<i32>::load_npy(cpu, old("i32.npy"))?;
    let long = Tensor::<i64>::load_npy(cpu, old("i64.npy"))?;
    single.save_npy(new("f32.npy"))?;
    half.save_npy(new("f16.npy"))?;
    brain.save_npy_as_uint16(new("bf16.npy"))?;
    scalar.save_npy(new("i32.npy"))?;
    long.save_npy(new("i64.npy"))?;
    let floats = SafetensorsWriter::new().tensor("f32", &single).tensor("f16", &half);
    let all = floats.tensor("bf16", &brain).tensor("i32", &scalar).tensor("i64", &long);
    all.metadata("step", "7").save(new("all.safetensors"))?;
    for name in ["f32.npy", "f16.npy", "bf16.npy", "i32.npy", "i64.npy", "all.safetensors"] {
        assert_eq!(fs::read(new(name)).unwrap(), fs::read(old(name)).unwrap(), "{name}");
    }

    let file = Safetensors::open(old("all.safetensors"))?;
    assert_reals(file.get("f32")?.load::<f32>(cpu)?);
    assert_reals(file.get("f16")?.load::<f16>(cpu)?);
    assert_reals(file.get("bf16")?.load::<bf16>(cpu)?);
    assert_eq!(file.get("i32")?.load::<i32>(cpu)?.item()?, -7);
    assert_eq!(file.get("i64")?.load::<i64>(cpu)?.to_vec()?, integers);
    assert_eq!(file.metadata()["step"], "7");
    Ok(())
}
