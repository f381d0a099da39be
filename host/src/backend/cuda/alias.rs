//! Gives a shared library a second name, for this process.
//!
//! cudarc asks the loader for `libcuda.so` before `libcuda.so.1`, and cannot be told otherwise. But
//! the loader answers with a loaded library of that SONAME before it looks at any folder, and finds
//! symbols in a library's dependencies too. So an empty library that depends on the driver will do.

use std::io::Write;
use std::path::Path;

use libloading::Library;

/// Has later requests for `alias` find the symbols of `target`, which is loaded. It fails without a
/// folder for temporary files, and has no effect while another library answers to `alias`.
pub(super) fn register(alias: &str, target: &Path) -> Option<()> {
    let mut file = tempfile::NamedTempFile::new().ok()?;
    file.write_all(&empty_library(alias, target)?).ok()?;
    // SAFETY: the library has no code, and its one dependency has been initialised.
    let library = unsafe { Library::new(file.path()) }.ok()?;
    std::mem::forget(library);
    Some(())
}

/// A little-endian ELF64 shared object with no symbols.
fn empty_library(soname: &str, needed: &Path) -> Option<Vec<u8>> {
    const PROGRAM_HEADERS: u64 = 64;
    const DYNAMIC: u64 = PROGRAM_HEADERS + 3 * 56;
    const HASH_TABLE: u64 = DYNAMIC + 8 * 16;
    const SYMBOLS: u64 = HASH_TABLE + 16;
    const STRINGS: u64 = SYMBOLS + 24;

    let machine = match std::env::consts::ARCH {
        "x86_64" => 62,
        "aarch64" => 183,
        _ => return None,
    };
    let needed = needed.as_os_str().as_encoded_bytes();
    let strings = [b"", soname.as_bytes(), needed, b""].join(&0);
    let (soname_at, needed_at) = (1, 2 + soname.len() as u64);
    // Readable and writable but not executable, so that a `noexec` folder serves too.
    let segment = |kind: u64, at, bytes, align| [kind | 6 << 32, at, at, at, bytes, bytes, align];

    let words: &[&[u64]] = &[
        &[u64::from_le_bytes(*b"\x7fELF\x02\x01\x01\0"), 0],
        &[3 | machine << 16 | 1 << 32, 0], // ET_DYN, of version 1, with no entry point
        &[PROGRAM_HEADERS, 0, 64 << 32 | 56 << 48, 3], // no sections, and three segments
        &segment(1, 0, STRINGS + strings.len() as u64, 1 << 16), // PT_LOAD
        &segment(2, DYNAMIC, HASH_TABLE - DYNAMIC, 8), // PT_DYNAMIC
        &segment(0x6474_e551, 0, 0, 16),   // PT_GNU_STACK
        &[1, needed_at, 14, soname_at],    // DT_NEEDED, DT_SONAME
        &[5, STRINGS, 10, strings.len() as u64], // DT_STRTAB, DT_STRSZ
        &[6, SYMBOLS, 11, 24],             // DT_SYMTAB, DT_SYMENT
        &[4, HASH_TABLE, 0, 0],            // DT_HASH, DT_NULL
        &[1 | 1 << 32, 0],                 // one bucket and one chain, both empty
        &[0; 3],                           // the null symbol
    ];
    Some(words.concat().into_iter().flat_map(u64::to_le_bytes).chain(strings).collect())
}
