//! Reading a header that may lie.

use bytemuck::Pod;

use crate::io::mapped::end_within;

/// The longest header. The largest vocabularies take a tenth of it.
const MAX_HEADER_BYTES: usize = 100_000_000;
/// The most values in a header, those in arrays included. The largest vocabularies have a quarter.
const MAX_VALUES: usize = 1 << 22;

/// A result whose error is the cause alone.
pub(super) type Parsed<T> = Result<T, String>;

pub(super) struct Cursor<'a> {
    bytes: &'a [u8],
    pub position: usize,
    values_left: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8], position: usize) -> Self {
        Self { bytes, position, values_left: MAX_VALUES }
    }

    pub fn number<T: Pod>(&mut self) -> Parsed<T> {
        self.take(size_of::<T>() as u64).map(bytemuck::pod_read_unaligned)
    }

    /// Bytes that follow their length.
    pub fn string(&mut self) -> Parsed<&'a [u8]> {
        let len = self.number()?;
        self.take(len)
    }

    pub fn name(&mut self) -> Parsed<String> {
        const MAX_BYTES: usize = u16::MAX as usize;
        match self.string()? {
            bytes if bytes.len() > MAX_BYTES => {
                Err(format!("a name has {} bytes, and the limit is {MAX_BYTES}", bytes.len()))
            }
            bytes => {
                str::from_utf8(bytes).map(Into::into).map_err(|_| "a name is not UTF-8".into())
            }
        }
    }

    /// A number of `things`, each of which takes at least `least_bytes` of what is left.
    pub fn count(&mut self, things: &str, least_bytes: usize, limit: usize) -> Parsed<usize> {
        let count: u64 = self.number()?;
        if count > limit as u64 {
            return Err(format!("it claims {count} {things}, and the limit is {limit}"));
        }
        self.values_left = (self.values_left.checked_sub(count as usize))
            .ok_or_else(|| format!("the header has more than {MAX_VALUES} values"))?;
        self.end_of(count * least_bytes as u64).map(|_| count as usize)
    }

    /// The length of an array.
    pub fn len(&mut self, least_bytes: usize) -> Parsed<usize> {
        self.count("values", least_bytes, MAX_VALUES)
    }

    fn take(&mut self, len: u64) -> Parsed<&'a [u8]> {
        let start = self.position;
        self.position = self.end_of(len)?;
        Ok(&self.bytes[start..self.position])
    }

    fn end_of(&self, len: u64) -> Parsed<usize> {
        match end_within(self.position as u128 + u128::from(len), self.bytes.len())? {
            end @ ..=MAX_HEADER_BYTES => Ok(end),
            _ => Err(format!("the header is longer than {MAX_HEADER_BYTES} bytes")),
        }
    }
}
