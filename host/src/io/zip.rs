//! The members of a zip archive, stored or deflated.

use std::borrow::Cow;
use std::fmt::Display;
use std::ops::Range;

use miniz_oxide::inflate::{TINFLStatus, decompress_slice_iter_to_slice};
use rawzip::{CompressionMethod, ZipArchive};

use super::mapped::MappedFile;
use crate::backend::try_zeroed_vec;
use crate::{Error, Result};

/// Deflate spends at least two bits on a run of 258 bytes.
const MAX_RATIO: u64 = 1032;

#[derive(Clone, Debug)]
pub(super) struct Member {
    pub name: String,
    /// The size once unpacked.
    pub len: usize,
    packed: Range<usize>,
    is_deflated: bool,
    checksum: u32,
}

/// The archive's files. Their sizes add up to at most [`MAX_RATIO`] times that of the archive.
pub(super) fn members(file: &MappedFile) -> Result<Vec<Member>> {
    let damaged = |cause| file.error(format!("truncated or damaged zip archive: {cause}"));
    let archive = ZipArchive::from_slice(&file.bytes[..]).map_err(damaged)?;
    let mut members = Vec::new();
    for record in archive.entries() {
        let record = record.map_err(damaged)?;
        if record.is_dir() {
            continue;
        }
        let entry = archive.get_entry(record.wayfinder()).map_err(damaged)?;
        let (start, end) = entry.compressed_data_range();
        let (method, len) = (record.compression_method(), record.uncompressed_size_hint());
        let member = Member {
            name: String::from_utf8_lossy(record.file_path().as_bytes()).into(),
            len: len as usize,
            packed: start as usize..end as usize,
            is_deflated: method == CompressionMethod::DEFLATE,
            checksum: record.crc32(),
        };
        if record.flags().is_encrypted() {
            return Err(member.error(file, "it is encrypted"));
        }
        let is_possible = match method {
            CompressionMethod::STORE => len == end - start,
            CompressionMethod::DEFLATE => len / MAX_RATIO <= end - start,
            _ => return Err(member.error(file, format!("it is packed with {method}, not deflate"))),
        };
        if !is_possible {
            return Err(member.error(file, format!("{} bytes cannot unpack to {len}", end - start)));
        }
        members.push(member);
    }
    members.sort_by_key(|member| member.packed.start);
    match members.array_windows().find(|[first, next]| next.packed.start < first.packed.end) {
        Some([first, next]) => Err(next.error(file, format!("it overlaps `{}`", first.name))),
        None => Ok(members),
    }
}

impl Member {
    /// The first `most` bytes, which cost no more than that to unpack.
    pub fn head<'a>(&self, file: &'a MappedFile, most: usize) -> Result<Cow<'a, [u8]>> {
        let (packed, len) = (&file.bytes[self.packed.clone()], self.len.min(most));
        if !self.is_deflated {
            return Ok(packed[..len].into());
        }
        let mut bytes = try_zeroed_vec(len)?;
        match decompress_slice_iter_to_slice(&mut bytes, [packed].into_iter(), false, true) {
            Ok(unpacked) if unpacked == self.len => Ok(bytes.into()),
            Err(TINFLStatus::HasMoreOutput) if len < self.len => Ok(bytes.into()),
            _ => {
                Err(self.error(file, format!("damaged: it does not unpack to {} bytes", self.len)))
            }
        }
    }

    /// All the bytes, checked against their checksum.
    pub fn read<'a>(&self, file: &'a MappedFile) -> Result<Cow<'a, [u8]>> {
        let bytes = self.head(file, self.len)?;
        match rawzip::crc32(&bytes) == self.checksum {
            true => Ok(bytes),
            false => Err(self.error(file, "damaged: its checksum is wrong")),
        }
    }

    pub fn error(&self, file: &MappedFile, cause: impl Display) -> Error {
        file.error(format!("`{}`: {cause}", self.name))
    }
}
