//! Rules on the source that the compiler cannot hold.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

/// Each module of the library, and those that it must not name.
const LAYERS: [(&str, &[&str]); 5] = [
    ("limits.rs", &["ops", "backend", "plan", "problem"]),
    ("problem", &["ops", "backend", "plan"]),
    ("grid.rs", &["ops", "backend", "plan"]),
    ("plan", &["ops", "backend", "device", "launch"]),
    ("backend", &["ops"]),
];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The Rust files at or under `path`.
fn sources(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => {
            path.extension().is_some_and(|end| end == "rs").then_some(path).into_iter().collect()
        }
    }
}

/// A file without its comments, which may link to anything.
fn code(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap_or_else(|error| panic!("{path:?}: {error}"));
    text.lines().map(|line| line.split("//").next().unwrap_or("").to_owned() + "\n").collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The first segment of each path that `text` starts with: `a::b`, or `{a::b, c::{d, e}}`.
fn heads(text: &str) -> Vec<&str> {
    let (mut starts, mut depth) = (vec![0], 0);
    for (at, c) in text.char_indices() {
        depth += i32::from(c == '{') - i32::from(c == '}');
        match (depth, c) {
            (0, _) => break,
            (1, ',') if !text[at + 1..].trim_start().starts_with('}') => starts.push(at),
            _ => {}
        }
    }
    starts.into_iter().filter_map(|start| words(&text[start..]).next()).collect()
}

/// The top-level modules that a file names, directly or through the crate's re-exports.
fn modules_named(file: &Path) -> BTreeSet<String> {
    let source = root().join("host/src");
    let (lib, text) = (code(&source.join("lib.rs")), code(file));
    let home = |name: &str| {
        let mut exports = lib.split("pub use ").skip(1).filter_map(|rest| rest.split(';').next());
        let export = exports.find(|export| {
            name.starts_with(char::is_uppercase) && words(export).any(|word| word == name)
        });
        export.and_then(|export| words(export).next()).unwrap_or(name).to_owned()
    };
    let depth = file.strip_prefix(&source).unwrap().iter().filter(|&part| part != "mod.rs").count();
    let to_root = ["crate::".to_owned(), format!("use {}", "super::".repeat(depth))];
    let paths = to_root.iter().flat_map(|prefix| text.split(prefix).skip(1));
    paths.flat_map(heads).map(home).collect()
}

#[test]
fn each_layer_names_only_those_below_it() {
    let mut upward = Vec::new();
    for (layer, above) in LAYERS {
        let files = sources(root().join("host/src").join(layer));
        assert!(!files.is_empty(), "{layer} has no sources");
        for file in files {
            let named = modules_named(&file).into_iter();
            let wrong = named.filter(|module| above.contains(&module.as_str()));
            upward.extend(wrong.map(|module| format!("{} names {module}", file.display())));
        }
    }
    assert!(upward.is_empty(), "{}", upward.join("\n"));
}

#[test]
fn a_re_export_counts_as_its_module() {
    // It names `problem` only as `crate::Precision`.
    assert!(modules_named(&root().join("host/src/plan/matmul/outline.rs")).contains("problem"));
    assert_eq!(heads("{a::b, c::{d, e}, F,\n};\nuse g;"), ["a", "c", "F"]);
}

/// The lines of each `match` on an element type, or on its size, that have an arm for all other types
/// which does not refuse them. It relies on rustfmt's indentation.
fn wildcard_arms(text: &str) -> Vec<usize> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let lines: Vec<_> = text.lines().collect();
    let mut found = Vec::new();
    for (start, line) in lines.iter().enumerate() {
        if !(words(line).any(|word| word == "match") && line.trim_end().ends_with('{')) {
            continue;
        }
        let is_inside = |inner: &&&str| inner.trim().is_empty() || indent(inner) > indent(line);
        let body = (start + 2..).zip(lines[start + 1..].iter().take_while(is_inside));
        let arms: Vec<_> = body
            .filter(|(_, arm)| indent(arm) == indent(line) + 4)
            .filter_map(|(number, arm)| Some((number, arm.split_once("=>")?)))
            .filter(|(_, (pattern, _))| !pattern.contains(" if "))
            .collect();
        let names_a_type = |pattern: &str| {
            // `Dtype` is that of the safetensors crate, whose other types are not ours.
            !pattern.contains("Dtype::")
                && words(pattern)
                    .any(|word| ["F32", "F16", "BF16", "I32", "I64", "U8", "Bool"].contains(&word))
        };
        let is_on_size =
            ["dtype.size() {", "size_of::<T>() {"].iter().any(|end| line.trim_end().ends_with(end));
        if is_on_size || arms.iter().any(|(_, (pattern, _))| names_a_type(pattern)) {
            let takes_all = |pattern: &str| {
                words(pattern).all(|word| {
                    word.starts_with(|c: char| c == '_' || c.is_lowercase())
                        && !["true", "false"].contains(&word)
                }) && !pattern.contains('"')
            };
            let refuses = |result: &str| {
                ["bail!", "unreachable!", "Err("].iter().any(|way| result.contains(way))
            };
            let wildcards =
                arms.iter().filter(|(_, (pattern, result))| takes_all(pattern) && !refuses(result));
            found.extend(wildcards.map(|(number, _)| number));
        }
    }
    found
}

#[test]
fn no_wildcard_takes_a_new_type_for_an_old_one() {
    let mut found = Vec::new();
    for folder in ["host", "check", "cli", "device", "tile", "kernels-gpu"] {
        for file in sources(root().join(folder).join("src")) {
            let lines = wildcard_arms(&code(&file));
            found.extend(lines.iter().map(|line| format!("{}:{line}", file.display())));
        }
    }
    assert!(
        found.is_empty(),
        "match one of the enums of device/src/dispatch.rs:\n{}",
        found.join("\n")
    );
}

#[test]
fn a_wildcard_is_found_unless_it_refuses() {
    let dispatch =
        |last: &str| format!("match (dtype, n) {{\n    (DType::F16, 1) => a,\n    {last},\n}}\n");
    assert_eq!(wildcard_arms(&dispatch("(other, _) => b")), [3]);
    assert_eq!(wildcard_arms(&dispatch("_ => bail!(\"no\")")), [0; 0]);
    assert_eq!(wildcard_arms(&dispatch("(DType::F32, _) => b")), [0; 0]);
}
