//! Telling what a file is, when it is not what was asked for.

use super::{gguf, npy, safetensors};

/// Every mark is within this many bytes of the start.
const HEAD_BYTES: usize = 512;
const QUOTED_CHARS: usize = 60;

const PYTORCH: &str = "a PyTorch checkpoint, which only Python can read: convert it to safetensors";
const ZIP: &[u8] = b"PK\x03\x04";

/// How a file starts, and what it then is.
const MARKS: &[(&[u8], &str)] = &[
    (
        b"version https://git-lfs",
        "a Git LFS pointer, which stands in for the real file: `git lfs pull` fetches that",
    ),
    (npy::MAGIC, "a .npy file, which StoredTensor::open_npy reads"),
    (gguf::MAGIC, "a GGUF file, which Gguf::open reads"),
    (b"\x89HDF", "an HDF5 file"),
    (b"\x1f\x8b", "compressed with gzip: unpack it first"),
    (ZIP, "a zip archive"),
    (b"\x00\x05\x16\x07", "the attributes that macOS keeps beside a file"),
    (b"\xff\xfe", "UTF-16 text: save it as UTF-8"),
    (b"\xfe\xff", "UTF-16 text: save it as UTF-8"),
    (&[0; 16], "zeros at its start, as an unfinished download is"),
];

/// What a file with these bytes is, in words that follow "it is".
#[doc(hidden)]
pub fn recognise_file(bytes: &[u8]) -> Option<String> {
    let head = &bytes[..bytes.len().min(HEAD_BYTES)];
    let mentions = |word: &[u8]| head.windows(word.len()).any(|window| window == word);
    let kind = match head {
        [] => "empty",
        // First, for the length of its header can look like any other mark.
        _ if safetensors::header_len(head).is_some() => {
            "a safetensors file, which Safetensors::open reads"
        }
        _ if head.starts_with(ZIP) && mentions(b".pkl") => PYTORCH,
        _ if head.starts_with(ZIP) && mentions(b".npy") => "an .npz archive, which Npz::open reads",
        [0x80, 2..=5, ..] if mentions(b"torch") || mentions(b"protocol_version") => PYTORCH,
        [0x80, 2..=5, ..] => "a Python pickle",
        _ => match MARKS.iter().find(|(mark, _)| head.starts_with(mark)) {
            Some((_, kind)) => kind,
            None => return recognise_text(head),
        },
    };
    Some(kind.into())
}

/// Text in place of data is mostly a server's answer to a failed download.
fn recognise_text(head: &[u8]) -> Option<String> {
    let chunk = head.utf8_chunks().next()?;
    let text = chunk.valid().trim_start_matches('\u{feff}').trim_start();
    // The head may end inside a character.
    let is_binary = chunk.valid().len() + 3 < head.len()
        || text.contains(|letter: char| letter.is_control() && !letter.is_whitespace());
    let start: String =
        text.lines().next().filter(|_| !is_binary)?.chars().take(QUOTED_CHARS).collect();
    Some(match text.starts_with('<') {
        true => "an HTML or XML page, as a failed download leaves".into(),
        false => format!("text that starts with {start:?}"),
    })
}
