//! Models that are split over files named `model-00001-of-00003.gguf`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::header::Header;
use crate::Result;
use crate::io::mapped::MappedFile;
use crate::io::{bad_content, failed};

const NUMBER: &str = "split.no";
const COUNT: &str = "split.count";
const TENSORS: &str = "split.tensors.count";

/// The header of the whole model, of which `own` is that of the file at `path`.
pub(super) fn joined(path: &Path, own: Header) -> Result<Header> {
    let (number, count) = place(&own);
    if count <= 1 {
        return Ok(own);
    }
    let name = Name::of(path).ok_or_else(|| {
        let hint = format!("their names must end as in `-00001-of-{count:05}.gguf`");
        bad_content(path, format!("it is part {} of {count}, and {hint}", number + 1))
    })?;
    let mut whole = Header { metadata: Default::default(), tensors: Vec::new() };
    for number in 0..count {
        let path = path.with_file_name(name.of_part(number));
        let mut part = Header::parse(&MappedFile::open(&path)?)?;
        let found = place(&part);
        if found != (number, count) {
            let claim = format!("it is part {} of {}", found.0 + 1, found.1);
            return Err(bad_content(&path, format!("{claim}, not {} of {count}", number + 1)));
        }
        // The earlier part's value replaces this one's.
        part.metadata.append(&mut whole.metadata);
        whole.metadata = part.metadata;
        whole.tensors.append(&mut part.tensors);
    }
    match whole.metadata.get(TENSORS).and_then(|total| total.as_integer::<usize>()) {
        Some(total) if total != whole.tensors.len() => Err(bad_content(
            path,
            format!("its parts have {} tensors of {total}", whole.tensors.len()),
        )),
        _ => Ok(whole),
    }
}

/// Which part a file is, from 0, and of how many.
fn place(header: &Header) -> (u64, u64) {
    let number = |key| header.metadata.get(key).and_then(|value| value.as_integer::<u32>());
    (number(NUMBER).unwrap_or(0).into(), number(COUNT).unwrap_or(1).into())
}

/// The GGUF file of a folder, or the first part of its split one.
pub(super) fn only_model(folder: &Path) -> Result<PathBuf> {
    let mut models = BTreeSet::new();
    for entry in fs::read_dir(folder).map_err(|cause| failed(folder, cause))? {
        let path = entry.map_err(|cause| failed(folder, cause))?.path();
        let name = path.file_name().unwrap_or_default();
        let is_gguf = path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("gguf"));
        if is_gguf && !name.as_encoded_bytes().starts_with(b".") {
            models.insert(Name::of(&path).map_or(name.into(), |name| name.of_part(0).into()));
        }
    }
    match Vec::<std::ffi::OsString>::from_iter(models).as_slice() {
        [only] => Ok(folder.join(only)),
        [] => Err(bad_content(folder, "the folder has no .gguf file")),
        several => Err(bad_content(folder, format!("the folder has several models: {several:?}"))),
    }
}

/// The name of a part, around its number.
struct Name<'a> {
    before: &'a str,
    after: &'a str,
}

impl<'a> Name<'a> {
    const DIGITS: usize = 5;

    fn of(path: &'a Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        let (start, after) = name.split_at(name.to_ascii_lowercase().rfind("-of-")?);
        let (before, number) = start.split_at_checked(start.len().checked_sub(Self::DIGITS)?)?;
        number.bytes().all(|byte| byte.is_ascii_digit()).then_some(Self { before, after })
    }

    fn of_part(&self, number: u64) -> String {
        format!("{}{:03$}{}", self.before, number + 1, self.after, Self::DIGITS)
    }
}
