//! NumPy's `.npz` archives.

use std::path::Path;
use std::sync::Arc;

use super::catalog::Catalog;
use super::mapped::MappedFile;
use super::npy::{Flaw, Header, MAX_PREAMBLE_BYTES};
use super::stored::Source;
use super::zip::{self, Member};
use super::{StoredTensor, recognise_file};
use crate::Result;

/// A memory-mapped `.npz` archive, from NumPy's `savez` or `savez_compressed`. No other program may
/// change it while it is open.
///
/// ```no_run
/// use warpsmith::{Device, Npz};
///
/// let archive = Npz::open("batch.npz")?;
/// for stored in archive.iter() {
///     println!("{}: {}{:?}", stored.name(), stored.stored_type(), stored.shape());
/// }
/// let images = archive.get("images")?.convert::<f32>(&Device::best()?)?;
/// # Ok::<(), warpsmith::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Npz {
    tensors: Catalog,
}

impl Npz {
    /// Maps the archive and checks its arrays' headers. No elements are unpacked yet.
    ///
    /// A member that holds no numbers, such as an array of strings, is listed with the type
    /// `unsupported` and no axes, and says what it is when it is loaded.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let file = MappedFile::open(path.as_ref())?;
        if !file.bytes.starts_with(b"PK") {
            return Err(file.is_not("an .npz archive", "it does not start as a zip archive does"));
        }
        let members = zip::members(&file)?;
        if !members.is_empty() && members.iter().all(|member| array_name(member).is_none()) {
            return Err(file.is_not("an .npz archive", "it has no .npy files"));
        }
        let tensors = members.into_iter().map(|member| describe(&file, member));
        Ok(Self { tensors: Catalog::new(&file.path, tensors.collect::<Result<Vec<_>>>()?)? })
    }

    /// Every array, in the order of their names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &StoredTensor> {
        self.tensors.iter()
    }

    /// The array called `name`. NumPy calls those that were given no name `arr_0`, `arr_1` and so on.
    pub fn get(&self, name: &str) -> Result<&StoredTensor> {
        self.tensors.get(name)
    }
}

fn array_name(member: &Member) -> Option<&str> {
    let (name, extension) = member.name.rsplit_once('.')?;
    extension.eq_ignore_ascii_case("npy").then_some(name)
}

fn describe(file: &Arc<MappedFile>, member: Member) -> Result<StoredTensor> {
    let name = array_name(&member).unwrap_or(&member.name).to_owned();
    let head = member.head(file, MAX_PREAMBLE_BYTES)?;
    let cause = match Header::parse(&head, member.len) {
        Ok(header) => {
            let source = Source::Zipped(member, header.elements.clone());
            return Ok(header.into_tensor(file, name, source));
        }
        Err(Flaw::Damaged(cause)) => return Err(member.error(file, cause)),
        Err(Flaw::Unsupported(cause)) => cause,
        Err(Flaw::NotNpy) => {
            format!("it is {}", recognise_file(&head).as_deref().unwrap_or("not a .npy file"))
        }
    };
    Ok(StoredTensor::new(file, name, "unsupported".into(), Vec::new(), Source::Unsupported(cause)))
}
