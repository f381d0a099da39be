//! The files that a build of kernels has read.

use std::fs;
use std::path::{self, PathBuf};

use crate::error::{Result, at};
use crate::{Builder, cargo, list};

/// The manifest, the lock file, and the sources of the crate and of its local dependencies.
pub(crate) fn inputs(builder: &Builder) -> Result<Vec<PathBuf>> {
    let root = path::absolute(&builder.kernels).map_err(at(&builder.kernels))?;
    let lock = root.ancestors().map(|folder| folder.join("Cargo.lock")).find(|lock| lock.exists());
    let mut inputs: Vec<_> = [root.join("Cargo.toml")].into_iter().chain(lock).collect();
    for file in list(&cargo::artifacts(builder))? {
        if file.extension().is_some_and(|extension| extension == "d") {
            inputs.extend(prerequisites(&fs::read_to_string(&file).map_err(at(&file))?));
        }
    }
    Ok(inputs)
}

/// What follows the colon in the Makefile rule that cargo or rustc writes beside an artifact.
pub(crate) fn prerequisites(rule: &str) -> Vec<PathBuf> {
    let paths = rule.split_once(": ").map_or("", |(_, paths)| paths).replace("\\ ", "\0");
    paths.split_whitespace().map(|path| path.replace('\0', " ").into()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_may_hold_spaces() {
        let found = prerequisites("/out/libk.a: /my\\ kernels/lib.rs /shared/lib.rs\n");
        assert_eq!(found, ["/my kernels/lib.rs", "/shared/lib.rs"].map(PathBuf::from));
    }
}
