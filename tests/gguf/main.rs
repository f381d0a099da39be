//! GGUF files, against those that `make_files.py` writes with Python's `gguf` package.

mod fuzz;
mod lies;

use std::fs;
use std::path::{Path, PathBuf};

use warpsmith::{Device, Gguf, GgufValue, QuantType, Result, Safetensors, bf16, f16};
use warpsmith_check::on_every_backend;

on_every_backend!(tensors_have_the_values_that_python_reads);

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/gguf").join(name)
}

#[track_caller]
fn assert_refused<T>(result: Result<T>, words: &[&str]) {
    let message = result.err().expect("must be refused").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message}");
}

/// The bits of each value, with every NaN made one.
fn bits(values: Vec<f32>) -> Vec<u32> {
    values.into_iter().map(|value| if value.is_nan() { !0 } else { value.to_bits() }).collect()
}

fn tensors_have_the_values_that_python_reads(device: &Device) {
    let file = Gguf::open(fixture("every-type.gguf")).unwrap();
    let values = Safetensors::open(fixture("every-type.safetensors")).unwrap();
    let mut formats = Vec::new();
    for expected in values.iter() {
        let stored = file.get(expected.name()).unwrap();
        assert!(stored.stored_type().eq_ignore_ascii_case(stored.name()));
        assert_eq!(stored.shape(), expected.shape());
        let expected = bits(expected.load(device).unwrap().to_vec().unwrap());
        assert_eq!(bits(stored.convert(device).unwrap().to_vec().unwrap()), expected);
        if let Some(format) = stored.quant_type() {
            let floats = stored.load_quantized(device).unwrap().dequantize().unwrap();
            assert_eq!(bits(floats.to_vec().unwrap()), expected, "{format}");
            formats.push(format);
        }
    }
    assert!(QuantType::ALL.iter().all(|format| formats.contains(format)));
    assert_eq!(file.get("I32").unwrap().load::<i32>(device).unwrap().to_vec().unwrap(), [1, -2, 3]);
    assert_eq!(file.get("BF16").unwrap().load::<bf16>(device).unwrap().shape(), [2, 3, 4]);
}

#[test]
fn metadata_keeps_its_types() {
    use GgufValue::*;
    let file = Gguf::open(fixture("every-type.gguf")).unwrap();
    for (key, value) in [
        ("u8", U8(u8::MAX)),
        ("u16", U16(u16::MAX)),
        ("u32", U32(u32::MAX)),
        ("u64", U64(u64::MAX)),
        ("i8", I8(i8::MIN)),
        ("i16", I16(i16::MIN)),
        ("i32", I32(i32::MIN)),
        ("i64", I64(i64::MIN)),
        ("f32", F32(0.5)),
        ("f64", F64(0.1)),
        ("bool", Bool(true)),
        ("tokens", Array(vec![String("▁a".into()), String("b".into())])),
        ("bytes", Array(vec![Bytes(vec![0xff])])),
        ("nested", Array(vec![Array(vec![I32(1), I32(2)]), Array(vec![I32(3)])])),
    ] {
        assert_eq!(file.metadata()[key], value, "{key}");
    }
    let get = |key: &str| &file.metadata()[key];
    assert_eq!((get("u16").as_integer(), get("i8").as_integer::<usize>()), (Some(65_535), None));
    assert_eq!((get("u8").as_f64(), get("bool").as_bool()), (Some(255.0), Some(true)));
    assert_eq!(get("tokens").as_array().unwrap()[1].as_str(), Some("b"));
}

#[test]
fn the_wrong_way_to_load_names_the_right_one() {
    let (file, cpu) = (Gguf::open(fixture("every-type.gguf")).unwrap(), &Device::cpu());
    let get = |name| file.get(name).unwrap();
    assert_eq!((get("IQ2_XXS").stored_type(), get("IQ2_XXS").shape()), ("IQ2_XXS", &[2, 512][..]));
    assert_refused(get("IQ2_XXS").load_quantized(cpu), &["every-type.gguf", "holds IQ2_XXS"]);
    assert_refused(get("IQ2_XXS").convert::<f32>(cpu), &["holds IQ2_XXS"]);
    assert_refused(get("Q4_K").load::<f16>(cpu), &["holds Q4_K", "convert"]);
    assert_refused(get("F16").load_quantized(cpu), &["holds f16, not quantised"]);
    assert_refused(file.get("absent"), &["no tensor `absent`"]);
    assert_refused(Gguf::open(fixture("every-type.safetensors")), &["Safetensors::open"]);
    assert_refused(Safetensors::open(fixture("every-type.gguf")), &["Gguf::open"]);
}

#[test]
fn a_split_model_opens_from_any_part_or_its_folder() {
    let folder = tempfile::tempdir().unwrap();
    let part = |number| folder.path().join(format!("Model-of-{number:05}-OF-00003.GGUF"));
    assert_refused(Gguf::open(folder.path()), &["no .gguf file"]);
    for number in 1..=3 {
        fs::copy(fixture(&format!("split-{number:05}-of-00003.gguf")), part(number)).unwrap();
    }
    fs::write(folder.path().join("._Model.gguf"), [0, 5, 0x16, 7]).unwrap();
    for path in [part(1), part(3), folder.path().into()] {
        let file = Gguf::open(path).unwrap();
        let firsts =
            file.iter().map(|it| it.load::<f32>(&Device::cpu()).unwrap().to_vec().unwrap()[0]);
        assert_eq!(firsts.collect::<Vec<_>>(), [0.0, 1.0, 2.0, 3.0, 4.0]);
        assert_eq!(file.metadata()["general.architecture"].as_str(), Some("llama"));
    }

    let renamed = folder.path().join("renamed.gguf");
    fs::rename(part(2), &renamed).unwrap();
    assert_refused(Gguf::open(part(1)), &["00002-OF-00003"]);
    assert_refused(Gguf::open(&renamed), &["part 2 of 3", "-00001-of-00003.gguf"]);
    assert_refused(Gguf::open(folder.path()), &["several models", "renamed.gguf"]);
    fs::copy(part(3), part(2)).unwrap();
    assert_refused(Gguf::open(part(1)), &["part 3 of 3, not 2 of 3"]);
}
