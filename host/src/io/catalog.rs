//! Stored tensors by name: what every format of several tensors opens to.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{StoredTensor, bad_content};
use crate::Result;

#[derive(Clone, Debug)]
pub(super) struct Catalog {
    /// The file that was opened, which need not hold the tensors itself.
    path: PathBuf,
    tensors: BTreeMap<String, StoredTensor>,
}

impl Catalog {
    /// Refuses two tensors of one name, since one would be lost.
    pub fn new(path: &Path, each: impl IntoIterator<Item = StoredTensor>) -> Result<Self> {
        let mut tensors = BTreeMap::new();
        for tensor in each {
            if let Some(twin) = tensors.insert(tensor.name.clone(), tensor) {
                return Err(bad_content(path, format!("two tensors are named `{}`", twin.name)));
            }
        }
        Ok(Self { path: path.into(), tensors })
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &StoredTensor> {
        self.tensors.values()
    }

    pub fn get(&self, name: &str) -> Result<&StoredTensor> {
        let absent = || bad_content(&self.path, format!("there is no tensor `{name}`"));
        self.tensors.get(name).ok_or_else(absent)
    }
}
