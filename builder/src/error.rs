//! Why a build failed.

use std::io;
use std::path::{Path, PathBuf};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why kernels could not be compiled.
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The standard library's source, from which `core` is built for the GPU, is not installed.
    #[error(
        "compiling kernels needs the source of Rust's standard library: run `rustup component add \
         rust-src`, or set RUST_SRC_PATH to the `library` folder of a rust-src that matches rustc"
    )]
    MissingRustSrc,
    /// Cargo or rustc failed.
    #[error("the kernels do not compile for {tier}:\n{output}")]
    #[non_exhaustive]
    Compile {
        /// The tier being compiled.
        tier: &'static str,
        /// What the compiler printed.
        output: String,
    },
    /// The compiler's output cannot be used.
    #[error("kernel {kernel}: {cause}")]
    #[non_exhaustive]
    Kernel {
        /// The entry point.
        kernel: String,
        /// What is wrong with it.
        cause: &'static str,
    },
    /// `OUT_DIR` is not set.
    #[error("`Builder::build` is for build scripts, where OUT_DIR is set; use `compile` elsewhere")]
    NotABuildScript,
    /// A file or a program could not be used.
    #[error("{}: {source}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file or program.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
}

/// A build script's `main` prints its error with `Debug`, so that has to be the message too.
impl std::fmt::Debug for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        std::fmt::Display::fmt(self, f)
    }
}

/// Adds the path to an I/O error.
pub(crate) fn at(path: impl AsRef<Path>) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Io { path: path.as_ref().to_owned(), source }
}
