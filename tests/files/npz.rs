//! `.npz` archives.

use std::fs;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use warpsmith::{Device, Error, Npz, Result, f16};
use warpsmith_check::on_every_backend;

use crate::formats::seeded;
use crate::saving::with_peak;
use crate::{assert_reals, assert_refused, fixture};

const ARCHIVES: [&str; 3] = ["stored.npz", "deflated.npz", "zip64.npz"];

fn loads_what_numpy_saved(device: &Device) -> Result<()> {
    for name in ARCHIVES {
        let archive = Npz::open(fixture(name))?;
        let listed = archive.iter().map(|stored| (stored.name(), stored.stored_type()));
        let expected = [
            ("arr_0", "f32"),
            ("empty", "f32"),
            ("labels", "unsupported"),
            ("layer/größe", "f64"),
            ("rank-0", "i64"),
        ];
        assert_eq!(Vec::from_iter(listed), expected);
        assert_reals(archive.get("arr_0")?.load::<f32>(device)?);
        assert_reals(archive.get("layer/größe")?.convert::<f16>(device)?);
        assert_eq!(archive.get("rank-0")?.load::<i64>(device)?.item()?, 7);
        assert_eq!(archive.get("empty")?.load::<f32>(device)?.shape(), [3, 0, 2]);
        assert_refused(archive.get("labels")?.load::<f32>(device), &[name, "`labels`", "<U3"]);
        assert_refused(archive.get("absent"), &[name, "no tensor `absent`"]);
    }
    Ok(())
}

on_every_backend!(loads_what_numpy_saved);

#[test]
fn an_array_is_unpacked_only_when_it_is_loaded() -> Result<()> {
    let (archive, peak) = with_peak(|| Npz::open(fixture("sparse.npz")));
    assert!(peak < 200_000, "opening held {peak} bytes");
    let values = archive?.get("x")?.load::<f32>(&Device::cpu())?.to_vec()?;
    assert_eq!((values.len(), values.iter().sum(), values.last()), (1 << 20, 3.0, Some(&3.0)));
    Ok(())
}

/// The values of the array `name` in an archive of these bytes.
fn load(bytes: &[u8], name: &str) -> Result<Vec<f32>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    Npz::open(&file)?.get(name)?.convert(&Device::cpu())?.to_vec()
}

/// A fixture with `field` written at `offset` into the central directory's last record.
fn forged(name: &str, offset: usize, field: &[u8]) -> Vec<u8> {
    let mut bytes = fs::read(fixture(name)).unwrap();
    let record = bytes.windows(4).rposition(|mark| mark == b"PK\x01\x02").unwrap();
    bytes[record + offset..][..field.len()].copy_from_slice(field);
    bytes
}

#[test]
fn bombs_and_lies_are_refused_before_memory_is_spent() {
    let (flags, method, checksum, size, position) = (8, 10, 16, 24, 42);
    let lies = [
        (
            forged("sparse.npz", size, &4_000_000_000u32.to_le_bytes()),
            "cannot unpack to 4000000000",
        ),
        (forged("sparse.npz", size, &1000u32.to_le_bytes()), "does not unpack to 1000 bytes"),
        (forged("sparse.npz", size, &100_000u32.to_le_bytes()), "truncated"),
        (forged("stored.npz", size, &9u32.to_le_bytes()), "cannot unpack to 9"),
        (forged("deflated.npz", position, &[0; 4]), "overlaps"),
        (forged("sparse.npz", flags, &[1]), "encrypted"),
        (forged("sparse.npz", method, &[12]), "not deflate"),
    ];
    for (bytes, cause) in lies {
        let (result, peak) = with_peak(|| load(&bytes, "x"));
        assert_refused(result, &[cause]);
        assert!(peak < 200_000, "{cause}: {peak} bytes");
    }
    assert_refused(load(&forged("sparse.npz", checksum, &[0; 4]), "x"), &["x.npy", "checksum"]);
}

proptest! {
    #![proptest_config(seeded(1000))]

    #[test]
    fn a_damaged_archive_gives_the_right_values_or_an_error(
        name in select(&ARCHIVES[..]),
        damage in prop::collection::vec((any::<Index>(), select(&[0, 1, 8, 0x7f, 0xff][..])), 1..4),
        cut in prop::option::weighted(0.1, any::<Index>()),
    ) {
        let mut bytes = fs::read(fixture(name)).unwrap();
        let right = load(&bytes, "arr_0").unwrap();
        for (at, byte) in damage {
            *at.get_mut(&mut bytes) = byte;
        }
        bytes.truncate(cut.map_or(usize::MAX, |cut| cut.index(bytes.len())));
        match load(&bytes, "arr_0") {
            Ok(values) => prop_assert_eq!(values, right),
            Err(error) => prop_assert!(matches!(error, Error::File { .. }), "{}", error),
        }
    }
}
