//! The binary, run as a user runs it.

mod bench;
mod check;
mod driver;
mod released;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io};

use serde_json::Value;

fn command(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpsmith"));
    command.current_dir(folder).args(arguments.split(' '));
    command
}

/// Runs the binary in `folder`, and gives whether it succeeded and all that it printed.
fn warpsmith(folder: &Path, arguments: &str) -> (bool, String) {
    let output = command(folder, arguments).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!text.contains("panicked"), "{text}");
    assert!(!text.contains(|letter: char| letter.is_control() && letter != '\n'), "{text:?}");
    (output.status.success(), text)
}

/// The exit code of a run whose standard output and error have no reader.
fn unheard(folder: &Path, arguments: &str) -> Option<i32> {
    let closed = || io::pipe().unwrap().1;
    command(folder, arguments).stdout(closed()).stderr(closed()).status().unwrap().code()
}

#[track_caller]
fn assert_ran((succeeded, text): (bool, String), success: bool, phrases: &[&str]) {
    assert_eq!(succeeded, success, "{text}");
    assert!(phrases.iter().all(|phrase| text.contains(phrase)), "{text}");
}

fn read_json(path: PathBuf) -> Vec<Value> {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[test]
fn info_lists_every_backend() {
    assert_ran(warpsmith(Path::new("."), "info"), true, &["cuda:0", "cpu", "sim"]);
}

#[test]
fn a_closed_pipe_is_no_panic() {
    for arguments in
        ["info", "check absent.safetensors", "bench --load absent.json", "bench no-such-row"]
    {
        assert_eq!(unheard(Path::new("."), arguments), Some(1), "{arguments}");
    }
}
