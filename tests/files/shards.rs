//! Sharded checkpoints, and models' folders.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};
use warpsmith::{Device, Result, Safetensors, SafetensorsWriter, Tensor};

use crate::assert_refused;

const INDEX: &str = "model.safetensors.index.json";
const FIRST: &str = "model-00001-of-00002.safetensors";
const SECOND: &str = "model-00002-of-00002.safetensors";
const WHOLE: [(&str, i32); 3] = [("a", 1), ("b", 2), ("c", 3)];

fn write_shard(path: &Path, scalars: &[(&str, i32)]) {
    let add = |file: SafetensorsWriter, &(name, value): &(&str, i32)| {
        file.tensor(name, &Tensor::full(&Device::cpu(), [], value).unwrap())
    };
    scalars.iter().fold(SafetensorsWriter::new(), add).metadata("format", "pt").save(path).unwrap();
}

fn write_index(folder: &Path, weight_map: Value) {
    let index = json!({"metadata": {"total_size": 12}, "weight_map": weight_map});
    fs::write(folder.join(INDEX), format!("{index:#}")).unwrap();
}

/// [`WHOLE`] as `transformers` saves it.
fn model() -> TempDir {
    let folder = tempdir().unwrap();
    write_shard(&folder.path().join(FIRST), &[("a", 1), ("c", 3)]);
    write_shard(&folder.path().join(SECOND), &[("b", 2)]);
    write_index(folder.path(), json!({"a": FIRST, "b": SECOND, "c": FIRST}));
    fs::write(folder.path().join("config.json"), r#"{"model_type": "llama"}"#).unwrap();
    folder
}

#[track_caller]
fn assert_holds(path: &Path, expected: &[(&str, i32)]) {
    let file = Safetensors::open(path).unwrap();
    let value = |name| file.get(name)?.load::<i32>(&Device::cpu())?.item();
    let found = file.iter().map(|stored| (stored.name(), value(stored.name()).unwrap()));
    assert_eq!(Vec::from_iter(found), expected);
}

#[test]
fn an_index_and_its_folder_open_as_one_file() -> Result<()> {
    let model = model();
    let index = model.path().join(INDEX);
    assert_holds(&index, &WHOLE);
    assert_holds(model.path(), &WHOLE);
    assert_holds(&model.path().join(SECOND), &[("b", 2)]);
    let file = Safetensors::open(model.path())?;
    assert_eq!(json!(file.metadata()), json!({"format": "pt", "total_size": "12"}));
    assert_refused(file.get("d"), &[INDEX, "no tensor `d`"]);

    let from_windows =
        format!("\u{feff}{}", fs::read_to_string(&index).unwrap().replace('\n', "\r\n"));
    fs::remove_file(&index).unwrap();
    fs::write(model.path().join(INDEX.to_uppercase()), from_windows).unwrap();
    assert_holds(model.path(), &WHOLE);
    Ok(())
}

#[test]
fn no_tensor_is_lost_and_the_index_decides_between_copies() {
    let model = model();
    write_shard(&model.path().join(SECOND), &[("a", -1), ("b", 2), ("unlisted", 4)]);
    write_index(model.path(), json!({"a": FIRST, "b": SECOND, "c": format!("./{FIRST}")}));
    assert_holds(model.path(), &[("a", 1), ("b", 2), ("c", 3), ("unlisted", 4)]);
    write_index(model.path(), json!({"b": SECOND, "c": FIRST}));
    assert_refused(Safetensors::open(model.path()), &["two tensors are named `a`"]);
}

#[test]
fn missing_lying_and_escaping_shards_are_named() {
    let model = model();
    let open = || Safetensors::open(model.path());
    let absolute = model.path().join(SECOND);
    let climbing = Path::new("..").join(model.path().file_name().unwrap()).join(SECOND);
    for shard in [json!(absolute), json!(climbing), json!(""), json!("."), json!(2)] {
        write_index(model.path(), json!({"a": FIRST, "b": shard}));
        assert_refused(open(), &[INDEX, "`b`", "no file inside the index's folder"]);
    }
    for (weight_map, words) in [
        (json!({"a": FIRST, "b": "gone.safetensors"}), "the shard gone.safetensors is missing"),
        (json!({"a": FIRST, "b": FIRST}), "00001-of-00002.safetensors has no tensor `b`"),
        (json!({"a": INDEX}), "not a safetensors file"),
        (json!({}), "names no tensors"),
        (json!(null), "nor an index with a `weight_map`"),
    ] {
        write_index(model.path(), weight_map);
        assert_refused(open(), &[INDEX, words]);
    }

    write_index(model.path(), json!({"a": FIRST, "b": SECOND}));
    let bytes = fs::read(&absolute).unwrap();
    fs::write(&absolute, &bytes[..bytes.len() - 1]).unwrap();
    assert_refused(open(), &[SECOND, "truncated"]);
    fs::write(model.path().join(INDEX), r#"{"weight_map": {"a": "mod"#).unwrap();
    assert_refused(open(), &[INDEX, "bad JSON", "EOF"]);
}

#[test]
fn a_folder_opens_only_if_it_has_one_checkpoint() {
    let folder = tempdir().unwrap();
    let (folder, path) = (folder.path(), |name: &str| folder.path().join(name));
    fs::write(path("pytorch_model.bin"), "").unwrap();
    assert_refused(Safetensors::open(folder), &["no .safetensors file", "pytorch_model.bin"]);
    write_shard(&path("model.safetensors"), &WHOLE);
    fs::write(path("._model.safetensors"), b"\0\x05\x16\x07").unwrap();
    assert_holds(folder, &WHOLE);
    write_shard(&path("adapter.SafeTensors"), &[("d", 4)]);
    assert_refused(Safetensors::open(folder), &["adapter.SafeTensors, model.safetensors"]);
    write_index(folder, json!({"a": "model.safetensors"}));
    assert_holds(folder, &WHOLE);

    let sharded = model();
    write_shard(&sharded.path().join("model.safetensors"), &[("stale", 0)]);
    assert_refused(Safetensors::open(sharded.path()), &["several checkpoints", INDEX]);
    for name in ["model.safetensors", INDEX, SECOND] {
        fs::remove_file(sharded.path().join(name)).unwrap();
    }
    assert_refused(Safetensors::open(sharded.path()), &["it has shards, and no", INDEX]);
}

#[cfg(unix)]
#[test]
fn a_snapshot_in_hugging_faces_cache_opens_through_its_links() {
    let (model, blobs, snapshot) = (model(), tempdir().unwrap(), tempdir().unwrap());
    for (hash, name) in [("0a", INDEX), ("1b", FIRST), ("2c", SECOND)] {
        fs::copy(model.path().join(name), blobs.path().join(hash)).unwrap();
        std::os::unix::fs::symlink(blobs.path().join(hash), snapshot.path().join(name)).unwrap();
    }
    assert_holds(snapshot.path(), &WHOLE);
}
