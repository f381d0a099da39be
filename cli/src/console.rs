//! All printing. Text from files stays text, and a reader that has left costs no results.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Prints a line on the standard error. If that is closed, there is nowhere left to say so.
pub fn tell(line: impl Display) {
    _ = writeln!(io::stderr(), "{}", plain(line));
}

/// The standard output.
#[derive(Clone, Copy)]
pub struct Stdout {
    /// Whether the run writes files, and so must go on when nobody reads what it prints.
    pub has_other_results: bool,
}

impl Stdout {
    pub fn line(self, line: impl Display) -> io::Result<()> {
        match writeln!(io::stdout(), "{}", plain(line)) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe && self.has_other_results => Ok(()),
            result => result,
        }
    }
}

/// A progress bar, which shows only on a terminal.
pub fn progress_bar(len: usize) -> Result<ProgressBar> {
    let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}")?;
    Ok(ProgressBar::new(len as u64).with_style(style).with_finish(ProgressFinish::AndClear))
}

/// `text` with an escape, such as `\n`, for each character that would break a line, command a
/// terminal, reorder what follows or be illegal in XML.
pub fn plain(text: impl Display) -> String {
    let mut plain = String::new();
    for letter in text.to_string().chars() {
        let is_special = matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}');
        match letter.is_control() || is_special {
            true => plain.extend(letter.escape_default()),
            false => plain.push(letter),
        }
    }
    plain
}

/// [`plain`] text that Markdown shows as it is, inside a table too.
pub fn markdown(text: impl Display) -> String {
    let text = text.to_string();
    let mut escaped = String::new();
    for (at, letter) in text.char_indices() {
        let is_markup = match letter {
            // Inside a word, as in `conv_transpose`, it means nothing.
            '_' => {
                !(text[..at].ends_with(char::is_alphanumeric)
                    && text[at + 1..].starts_with(char::is_alphanumeric))
            }
            _ => r"\|`*~[]<>&$".contains(letter),
        };
        escaped.extend(is_markup.then_some('\\'));
        escaped.push(letter);
    }
    plain(escaped)
}
