//! A save holds little memory, and replaces its file in one step or not at all.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::fs;
use std::path::Path;

use warpsmith::{Device, DeviceKind, Result, Safetensors, SafetensorsWriter, Tensor, bf16};
use warpsmith_check::on_every_backend;

use crate::assert_refused;

/// Counts by thread, since tests run side by side.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

thread_local! {
    static HELD: Cell<isize> = const { Cell::new(0) };
    static PEAK: Cell<isize> = const { Cell::new(0) };
}

// SAFETY: every call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        let start = unsafe { System.alloc(layout) };
        if !start.is_null() {
            HELD.set(HELD.get() + layout.size() as isize);
            PEAK.set(PEAK.get().max(HELD.get()));
        }
        start
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size() as isize);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(start, layout) }
    }
}

/// The result of `work`, and the most bytes that it held at once.
pub fn with_peak<T>(work: impl FnOnce() -> T) -> (T, isize) {
    let before = HELD.get();
    PEAK.set(before);
    (work(), PEAK.get() - before)
}

fn names_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    entries.map(|entry| entry.file_name().into_string().unwrap()).collect()
}

fn any_view_is_saved_a_piece_at_a_time(device: &Device) -> Result<()> {
    const LEN: usize = 1_200_000;
    let (cpu, folder) = (&Device::cpu(), tempfile::tempdir().unwrap());
    let (npy, safetensors) = (folder.path().join("x.npy"), folder.path().join("x.safetensors"));
    let storage = Tensor::from_slice(device, &Vec::from_iter(0..LEN as i64), [LEN])?;
    // A simulated GPU's piece is in host memory too, and a real one loads a kernel.
    let allowed = if device.info().kind == DeviceKind::Cpu { 5 << 20 } else { 9 << 20 };
    // Rows longer than a piece; a transposition; a broadcast of overlapping windows.
    for (shape, strides) in
        [([2, LEN / 2], [LEN / 2, 1]), ([1000, 1200], [1, 1000]), ([3, LEN / 3], [0, 2])]
    {
        let view = storage.as_strided(shape, strides, 0)?;
        let (saved, peak) = with_peak(|| {
            view.save_npy(&npy)?;
            SafetensorsWriter::new().tensor("x", &view).save(&safetensors)
        });
        saved?;
        assert!(peak < allowed, "saving {view:?} held {peak} bytes");
        let element = |at| (at / shape[1] * strides[0] + at % shape[1] * strides[1]) as i64;
        let expected = Vec::from_iter((0..LEN).map(element));
        assert!(Tensor::<i64>::load_npy(cpu, &npy)?.to_vec()? == expected);
        assert!(Safetensors::open(&safetensors)?.get("x")?.load::<i64>(cpu)?.to_vec()? == expected);
    }
    Ok(())
}

on_every_backend!(any_view_is_saved_a_piece_at_a_time);

#[test]
fn a_failed_save_leaves_the_old_file_whole() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("kept");
    fs::write(&path, "old").unwrap();
    let one = Tensor::full(&Device::cpu(), [1], bf16::ONE)?;
    let writer = || SafetensorsWriter::new().tensor("a", &one);
    assert_refused(one.save_npy(&path), &["bf16", "save_npy_as_uint16"]);
    assert_refused(writer().tensor("a", &one).save(&path), &["`a` is taken"]);
    assert_refused(writer().save(path.join("inside-a-file")), &["inside-a-file"]);
    assert_refused(writer().save(folder.path()), &["not a regular file"]);
    assert_refused(writer().save(folder.path().join("absent/")), &["names a folder"]);
    if cfg!(target_os = "linux") {
        let vast = one.broadcast_to([1 << 58])?;
        assert_refused(writer().tensor("b", &vast).save(&path), &["its disk has"]);
        assert_refused(vast.save_npy_as_uint16(&path), &["its disk has"]);
    }
    assert_eq!(fs::read(&path).unwrap(), b"old");
    assert_eq!(names_in(folder.path()), ["kept"]);
    Ok(())
}

/// Runs itself again, in a process that the kernel kills once a file passes a small size.
#[cfg(target_os = "linux")]
#[test]
fn a_save_that_is_killed_leaves_nothing() -> Result<()> {
    use std::env;
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    use rustix::fs::{Mode, OFlags, open};

    const SAVE_TO: &str = "WARPSMITH_TEST_SAVE_TO";
    const SIGXFSZ: i32 = 25;
    if let Some(path) = env::var_os(SAVE_TO) {
        let tensor = Tensor::<f32>::zeros(&Device::cpu(), [1 << 20])?;
        return SafetensorsWriter::new().tensor("x", &tensor).save(path);
    }
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("kept");
    fs::write(&path, "old").unwrap();
    let child = Command::new("sh")
        .args(["-c", "ulimit -c 0; ulimit -f 64; exec \"$0\" a_save_that_is_killed"])
        .arg(env::current_exe().unwrap())
        .env(SAVE_TO, &path)
        .output()
        .unwrap();
    // Where a parent ignores the signal, the write fails instead.
    let failed = String::from_utf8_lossy(&child.stdout).contains("FileTooLarge");
    assert!(child.status.signal() == Some(SIGXFSZ) || failed, "{child:?}");
    assert_eq!(fs::read(&path).unwrap(), b"old");
    let allows_unnamed = open(folder.path(), OFlags::TMPFILE | OFlags::WRONLY, Mode::RUSR).is_ok();
    let names = names_in(folder.path());
    assert_eq!(names.len(), if allows_unnamed || failed { 1 } else { 2 }, "{names:?}");
    Ok(())
}

#[cfg(unix)]
#[test]
fn saving_keeps_links_permissions_and_open_readers() -> Result<()> {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let (cpu, folder) = (&Device::cpu(), tempfile::tempdir().unwrap());
    let (path, link) = (folder.path().join("x.npy"), folder.path().join("link.npy"));
    Tensor::full(cpu, [9000], 1i32)?.save_npy(&path)?;
    fs::set_permissions(&path, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&path, &link).unwrap();
    let open = warpsmith::StoredTensor::open_npy(&path)?;
    Tensor::full(cpu, [1], 2i32)?.save_npy(&link)?;
    assert_eq!(Tensor::<i32>::load_npy(cpu, &path)?.item()?, 2);
    assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(open.load::<i32>(cpu)?.to_vec()?, [1; 9000]);
    Ok(())
}

#[cfg(unix)]
#[test]
fn a_dangling_link_leads_to_the_new_file() -> Result<()> {
    use std::os::unix::fs::symlink;

    let (cpu, folder) = (&Device::cpu(), tempfile::tempdir().unwrap());
    let path = |name: &str| folder.path().join(name);
    fs::create_dir(path("runs")).unwrap();
    for (link, to) in [("latest", "runs/best"), ("runs/best", "7.npy"), ("loop", "loop")] {
        symlink(to, path(link)).unwrap();
    }
    let seven = Tensor::full(cpu, [1], 7i32)?;
    seven.save_npy(path("latest"))?;
    assert_eq!(Tensor::<i32>::load_npy(cpu, path("runs/7.npy"))?.item()?, 7);
    assert_refused(seven.save_npy(path("loop")), &["form a loop"]);
    assert!(["latest", "runs/best", "loop"].iter().all(|link| path(link).is_symlink()));
    Ok(())
}
