//! Builds stand-ins for NVIDIA's libraries, and puts them on a child process's library path.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::{env, fs};

use tempfile::TempDir;

/// A crate in `libraries/`.
#[derive(Clone, Copy, Debug)]
pub enum Library {
    Stub,
    Working,
}

impl Library {
    /// The file, compiled on first use.
    fn file(self) -> &'static Path {
        static FILES: [OnceLock<PathBuf>; 2] = [const { OnceLock::new() }; 2];
        FILES[self as usize].get_or_init(|| {
            let name = format!("{self:?}").to_lowercase();
            let mut roots = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
            let source = format!("tests/driver/libraries/{name}.rs");
            let source = roots.find_map(|root| root.join(&source).canonicalize().ok()).unwrap();
            let file = Path::new(env!("CARGO_TARGET_TMPDIR"))
                .join(format!("{}-{name}.so", env!("CARGO_PKG_NAME")));
            let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
            rustc.args(["--edition=2024", "--crate-type=cdylib", "-Cstrip=symbols"]);
            // A toolkit's stub has the driver's SONAME too.
            rustc.arg("-Clink-arg=-Wl,-soname,libcuda.so.1").arg(source).arg("-o").arg(&file);
            assert!(rustc.status().unwrap().success());
            file
        })
    }
}

/// The folders of a library path. Each is named after the library that it holds.
pub struct LibraryPath {
    root: TempDir,
    folders: Vec<PathBuf>,
}

impl LibraryPath {
    /// Each folder has one library, under the given names.
    pub fn new(folders: &[(Library, &[&str])]) -> Self {
        let root = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let fill = |&(library, names): &(Library, &[&str])| {
            let folder = root.path().join(format!("{library:?}"));
            fs::create_dir(&folder).unwrap();
            names.iter().for_each(|name| fs::hard_link(library.file(), folder.join(name)).unwrap());
            folder
        };
        Self { folders: folders.iter().map(fill).collect(), root }
    }

    /// A command that runs `program` with this library path.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env("LD_LIBRARY_PATH", env::join_paths(&self.folders).unwrap());
        command.env_remove("WARPSMITH_ARCH").current_dir(&self.root);
        command
    }
}
